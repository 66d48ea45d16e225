"""Ids that are numbered in arrays, against a dict of their labels one by one."""

import copy
import pickle
import uuid

import numpy as np
import pyarrow as pa
import pytest

from anyreg.errors import DataError
from anyreg.reading.column_types import Cells, Ids, Labels, concatenate, read_labels
from anyreg.reading.ids import FEW_CELLS, read_ids
from anyreg.reading.numbering import Numbering

ODD = [
    *("7", "7.0", "7.", "+7.00", "-7", "007", "7.5", " 7", "7 ", "\t7\n", "\x1f7", "7\xa0", "1e3"),
    *("", " ", "NA", "na", "null", "<NA>", "#N/A", "TRUE", "true", " False", "a", "a\0", "a\0\0"),
    *("2026-03-02", "2026-03-02T00:00:00", "2026-03-02 01:00+01:00", "2026-13-45", "a.b@c.0"),
    *("\xe9", "e\u0301", "\xff", "x" * 8, "x" * 9, "x" * 64, "x" * 65, "x" * 5000, None),
]


def columns(rng, size):
    small, wide = rng.integers(-5, 300, size), rng.integers(-(2**63), 2**63, 50)
    gaps, uuids = rng.random(size) < 0.1, [uuid.UUID(bytes=rng.bytes(16)) for _ in range(40)]
    odd = [ODD[at] for at in rng.integers(len(ODD), size=size)]
    raw = pa.array([uuids[at % 40].bytes for at in small], pa.binary(16), mask=gaps)
    return [
        small,
        small.tolist(),
        small.astype(np.int16),
        rng.choice(wide, size),
        rng.choice(wide, size).view(np.uint64),
        [int(one) * 10**20 for one in small],
        np.where(gaps, np.nan, small),
        small / 2,
        small > 100,
        pa.array(small, mask=gaps),
        pa.array(small.astype(str)).dictionary_encode(),
        pa.array([f"user_{one**3}" for one in small], pa.string_view()),
        pa.array([str(uuids[at % 40]) for at in small], pa.large_string()),
        raw[1:],
        pa.ExtensionArray.from_storage(pa.uuid(), raw),
        pa.chunked_array([odd[:1], odd[1:]], pa.string()),
        pa.array(odd, pa.string())[1:],
        pa.nulls(size, pa.string()),
        [*odd, 7, 7.0, "\ud800"],
    ]


def spelt(cells):
    labels, words = read_labels(cells)
    return [labels.names[code] if code >= 0 else None for code in labels.codes], words


def numbers_by_dict(names, known):
    return [-1 if name is None else known.setdefault(name, len(known)) for name in names]


@pytest.mark.parametrize("seed", range(30))
def test_batches_of_any_kinds_are_numbered_as_their_labels(seed):
    rng, numbering, known = np.random.default_rng(seed), Numbering(), {}
    for step in range(24):
        kinds = columns(rng, rng.choice([3, 7, 30, FEW_CELLS + 2, 700]))
        values = kinds[rng.integers(len(kinds) if step > seed % 4 else 4)]
        is_text = getattr(values, "type", None) == pa.string()
        cells = Cells("user", values, typed=not (is_text and rng.random() < 0.5))
        (names, words), (ids, found_words) = spelt(cells), read_ids(cells)
        assert found_words == words
        if rng.random() < 0.3:  # an update that fails
            copy.copy(numbering).number(read_ids(Cells("user", kinds[rng.integers(12)]))[0])
        assert numbering.number(ids).tolist() == numbers_by_dict(names, known)
        assert (numbering.names, numbering.count) == (list(known), len(known))
        if step % 9 == 8:
            numbering = [Numbering.of(numbering.names), pickle.loads(pickle.dumps(numbering))][
                seed % 2
            ]


def test_chunks_of_different_kinds_are_joined():
    rng = np.random.default_rng(0)
    parts = [Cells("user", values) for size in (5, 400) for values in columns(rng, size)]
    names = [name for cells in parts for name in spelt(cells)[0]]
    joined = concatenate([read_ids(cells)[0] for cells in parts])
    assert Numbering().number(joined).tolist() == numbers_by_dict(names, {})


@pytest.mark.parametrize("spelling", [int, "user_{}".format, "{:070d}".format])
def test_the_table_grows_and_widens(spelling):
    rng, numbering, known = np.random.default_rng(0), Numbering(), {}
    for size in (200, 5000, 150_000):
        values = [spelling(one) for one in (rng.integers(size, size=size) << 8).tolist()]
        ids, _ = read_ids(Cells("user", values))
        assert isinstance(ids, Ids)
        assert numbering.number(ids).tolist() == numbers_by_dict(map(str, values), known)
    assert numbering.names == list(known)
    for name in [*map(str, values[:50]), *filter(None, ODD), "0", "-0", str(2**63), "9" * 5000]:
        one = Labels(np.zeros(1, np.int32), [name])
        assert numbering.number(one).tolist() == numbers_by_dict([name], known)


@pytest.mark.parametrize("kind", [np.float32, np.float64])
def test_a_float_that_cannot_be_exact_is_refused(kind):
    values = np.arange(1000).astype(kind)
    values[600] = 2.0 ** (np.finfo(kind).nmant + 1)
    with pytest.raises(DataError, match=r"row 601.*too large a float"):
        read_ids(Cells("user", values))
