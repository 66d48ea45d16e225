"""Any text gives an answer or an `AnyregError`, soon. FUZZ_ROUNDS makes the search longer."""

import csv
import io
import json
import os
import random
import time
from contextlib import contextmanager, suppress

import pytest

import anyreg as ar
from anyreg.errors import AnyregError, DataError
from anyreg.reading.opening import open_file
from anyreg.regression.blocks import BlockReader

words = str.split
SEEDS = range(int(os.environ.get("FUZZ_ROUNDS", 80)))
LONG = ["9" * 5000, "1" * 40_000 + "x", "1" + " " * 40_000 + "x", "1," * 9000, "(" * 3000]
PIECES = [
    *words("0 1 12 950 1.050 0.5 2,5 1,234 1e5 1e999 1e-320 inf - + − ( ) $ € % . , ' e NA x yes"),
    *words("2024-02-30 2024-01-31 9999-12-31 0001-01-01 31/12/24 1/2/2024 Jan T23:59:59 Z PM"),
    *["+23:59", "-05:00", " ", "\u00a0", "٣", "²", "\0", "\ud800", " 25:61", ".123456789"],
]
HEADS = ["y", "x", "Y", "X", "Total", "sep=", "#", "{", "[", "\ufeff", "\x1a", "\udce9", "\0"]
ATOMS = words("x y g id `x` nope 0 1 2 -1 1e400 0.5 'a' '2024-01-01' [1,2] [] None 99% . Poly")
FORMS = [
    *(f"{{}} {sign} {{}}" for sign in words("+ - * / : ** ^ % // > == & | ~ in")),
    *(f"{name}({{}})" for name in words("I C Q log scale center sum any mean observed")),
    *(f"{name}({{}}, {{}})" for name in words("C poly bs cap coalesce power scale")),
    *[
        "({})",
        "C(g, levels={})",
        "C(g, Treatment({}))",
        "bs(x, df={})",
        "C({}, Helmert({}))",
        "{}(",
    ],
]
ROWS = {
    "y": [at * 7 % 11 for at in range(60)],
    "x": [at / 7 for at in range(60)],
    "g": ["a", "b", "c"] * 20,
    "id": list(range(60)),
}


@pytest.fixture(scope="module", autouse=True)
def _imported():
    ar.fit("y ~ g", ROWS).summary()
    ar.Experiment("g", "y").update(ROWS).summary()


@contextmanager
def answered(given):
    start = time.process_time()
    with suppress(AnyregError):
        yield
    assert time.process_time() - start < 1, repr(given)[:300]


def counted(formula, text):
    reader = BlockReader(formula)
    with open_file(ar.File("fuzz"), text.encode(errors="surrogatepass")) as source:
        list(reader.read(source))
    return reader.intake.counts.read


def test_headers():
    for rng in map(random.Random, SEEDS):
        pieces = [*HEADS, *PIECES, rng.choice(LONG), *',;\t| "\n\r' * 4]
        text = "".join(rng.choices(pieces, k=rng.randrange(30))) + rng.choice(["", "\ny,x\n1,2\n"])
        with answered(text):
            counted(rng.choice(["y ~ x", "y ~ ."]), text)


def test_numbers_and_dates():
    for rng in map(random.Random, SEEDS):
        pieces = rng.sample(PIECES, 3) + rng.choices(LONG, k=rng.random() < 0.2)
        cells = [
            "".join(rng.choices(pieces, k=rng.randint(1, 2))) for _ in range(rng.randint(1, 6))
        ]
        formula = rng.choice(["y ~ 1", "x ~ y", "x ~ C(y)"])
        rows = [{"y": cell, "x": 1} for cell in cells]
        writer = csv.writer(table := io.StringIO(), delimiter=rng.choice(",;"))
        writer.writerows([("y", "x"), *((cell, 1) for cell in cells)])
        for text in (table.getvalue(), "\n".join(map(json.dumps, rows))):
            with answered(text):
                assert counted(formula, text) == len(cells)
        with answered(rows):
            list(BlockReader(formula, time=rng.choice([None, "y"])).read(rows))


def test_the_rows_counted_are_the_rows_written():
    strays = ['"cut', '27"', '"', '"a"b', 'a"b"', '""', '"a""']
    for rng in map(random.Random, SEEDS):
        separator, end = rng.choice([",", ";", "\t", " ", ", "]), rng.choice(["\n", "\r\n", "\r"])
        usual, place = rng.choice(["ok", '"ok"', '"two\nlines"']), rng.randrange(3)
        notes = ["note"] + [usual] * rng.choice([2, 5, 40, 400])
        for _ in range(rng.randrange(4)):
            notes[rng.randrange(len(notes))] = rng.choice(strays)
        rows = [["y", "x"], *([f"{rng.randrange(9)}", f"{rng.random():.2f}"] for _ in notes[1:])]
        lines = ([*row[:place], note, *row[place:]] for row, note in zip(rows, notes, strict=True))
        text = end.join(map(separator.join, lines)) + rng.choice(["", end])
        with answered(text):
            assert counted("y ~ x", text) == len(notes) - 1, text[:300]


def expression(rng, depth):
    if not depth or rng.random() < 0.2:
        return rng.choice([*LONG, "0x" + "f" * 5000] if rng.random() < 0.04 else ATOMS)
    return rng.choice(FORMS).format(expression(rng, depth - 1), expression(rng, depth - 1))


def test_formulas_and_metrics():
    for rng in map(random.Random, SEEDS):
        text = expression(rng, rng.randint(1, 3))
        with answered(text):
            ar.fit(f"y ~ {text}", ROWS).summary()
        with answered(text):
            ar.Experiment("g", text, "a", unit=rng.choice([None, "id"])).update(ROWS).summary()


def test_a_number_of_thousands_of_digits(saved, read):
    for data in ({"y": [10**5000]}, saved('{"y": ' + "9" * 5000 + "}")):
        with pytest.raises(DataError, match="row 1"):
            read("y ~ 1", data)
