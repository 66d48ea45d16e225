"""The file holds the schema's fields and nothing of the code, and is believed no further."""

import ast
import json
import re
import time
import zipfile
from pathlib import Path

import numpy as np
import pytest
from saved_models import FIXTURES, MODELS, answer, fed

import anyreg as ar
from anyreg.inference.boundary import MixtureBoundary

BY_USERS_NAMES = ("missing", "missing_words", "target", "cells")
PACKAGE = Path(ar.__file__).parent


class Saved:
    """A state whose JSON can be edited, and written back with the right checksums."""

    def __init__(self, source, path):
        with zipfile.ZipFile(source) as archive:
            self.parts = {name: archive.read(name) for name in archive.namelist()}
        self.document, self.path = json.loads(self.parts["state.json"]), path

    def load(self):
        with zipfile.ZipFile(self.path, "w") as archive:
            for name, content in (self.parts | {"state.json": json.dumps(self.document)}).items():
                archive.writestr(name, content)
        return ar.load(self.path)


def saved(name, tmp_path):
    fed(MODELS[name](), 0).save(tmp_path / "state")
    return Saved(tmp_path / "state", tmp_path / "edited")


def upper_ends(model):
    return [row["upper"] for row in answer(model) if row["upper"] is not None]


def objects(value):
    """The JSON objects of a document, with one item standing for each list."""
    if isinstance(value, dict):
        yield value
        for name, part in value.items():
            if name not in BY_USERS_NAMES and "doubtful" not in value:
                yield from objects(part)
    elif isinstance(value, list) and value:
        yield from objects(value[-1])


@pytest.mark.parametrize("name", MODELS)
def test_no_class_or_private_name_is_saved(name, tmp_path):
    source = "".join(path.read_text("utf-8") for path in PACKAGE.rglob("*.py"))
    classes = set(re.findall(r"^class (\w+)", source, re.MULTILINE))
    words = set(re.findall(r'"(\w+)"', saved(name, tmp_path).parts["state.json"].decode()))
    assert not words & classes
    assert not [word for word in words if word.startswith("_")]


@pytest.mark.parametrize("name", ["version_1.py", "version_1_monitor.py"])
def test_the_migration_imports_nothing_else_of_the_package(name):
    tree = ast.parse((PACKAGE / "state" / name).read_text("utf-8"))
    imports = [node for node in ast.walk(tree) if isinstance(node, ast.Import | ast.ImportFrom)]
    assert imports
    own = r"anyreg(?!\.state\.version_1)|from \."
    assert not [node for node in imports if re.search(own, ast.unparse(node))]


@pytest.mark.parametrize("name", ["linear", "poisson", "experiment", "units", "bandit", "policy"])
def test_a_state_that_lacks_any_field_is_refused(name, tmp_path):
    state = saved(name, tmp_path)
    for part in objects(state.document):
        for field in list(part):
            whole = dict(part)
            del part[field]
            with pytest.raises(ar.StateError):
                state.load()
            part.clear()
            part.update(whole)
    assert state.load().n > 90


@pytest.mark.parametrize("name", ["linear", "experiment", "pending"])
def test_a_version_1_state_that_lacks_a_field_is_refused_or_whole(name, tmp_path):
    state = Saved(FIXTURES / "version-1" / f"{name}.anyreg", tmp_path / "edited")
    expected, refused = answer(state.load()), 0
    last_of_class = {
        one["class"]: one["fields"] for one in state.document["objects"] if "class" in one
    }
    for fields in last_of_class.values():
        for field in list(fields)[::3]:
            kept = fields.pop(field)
            try:
                assert answer(state.load()) == expected  # the constructor has made it again
            except ar.StateError:
                refused += 1
            fields[field] = kept
    assert refused > 5


@pytest.mark.parametrize("shape", [[10**6, 10**6], [10**30], [3, 2000, 2000], [-1]])
@pytest.mark.parametrize("version", [1, 2])
def test_a_claim_of_huge_arrays_is_refused_at_once(version, shape, tmp_path):
    if version == 1:
        state = Saved(FIXTURES / "version-1" / "arrays.anyreg", tmp_path / "edited")
        [one for one in state.document["objects"] if len(one.get("shape", ())) == 3][-1][
            "shape"
        ] = shape
    else:
        state = saved("arrays", tmp_path)
        state.document["model"]["state"]["estimator"]["ledger"]["open_epoch"]["sums"]["array"][
            1
        ] = shape
    start = time.process_time()
    with pytest.raises(ar.StateError, match="damaged"):
        state.load()
    assert time.process_time() - start < 1


def test_settings_cannot_claim_a_larger_bandit_than_the_file_holds(tmp_path):
    state = saved("pending", tmp_path)
    state.document["model"]["settings"] |= {"arms": list(range(10_000)), "n_features": 2000}
    with pytest.raises(ar.StateError, match="arms and features"):
        state.load()


@pytest.mark.parametrize("name", ["linear", "fixed", "poisson", "experiment", "pending", "policy"])
def test_a_running_test_keeps_the_boundary_that_it_began_with(name, tmp_path, monkeypatch):
    expected = upper_ends(fed(fed(MODELS[name](), 0).save(tmp_path / "state"), 1))
    old = FIXTURES / "version-1" / f"{name}.anyreg"
    released = upper_ends(fed(ar.load(old), 1))
    monkeypatch.setattr(
        MixtureBoundary, "open_ended", lambda: MixtureBoundary(np.array([0.01]), np.ones(1))
    )
    assert upper_ends(fed(fed(MODELS[name](), 0), 1)) != pytest.approx(expected, rel=0.01)
    assert upper_ends(fed(ar.load(tmp_path / "state"), 1)) == pytest.approx(expected, rel=1e-6)
    assert upper_ends(fed(ar.load(old), 1)) == pytest.approx(released, rel=1e-6)


def leaves(value):
    """Every place in a document, as its container and key."""
    for key in range(len(value)) if isinstance(value, list) else value:
        yield value, key
        if isinstance(value[key], list | dict):
            yield from leaves(value[key])


ODD_VALUES = [None, True, -1, 0, 1, 7, 10**12, 10**40, 0.5, float("nan"), "", "x", [], {}, [[0]]]


def fuzz(name, version, rng, folder, edits):
    """Edit one value at a time, and give each edit with what then went wrong, if anything."""
    state = (
        saved(name, folder)
        if version == 2
        else Saved(FIXTURES / "version-1" / f"{name}.anyreg", folder / "edited")
    )
    places = list(leaves(state.document))
    answer(fed(state.load(), 1))  # which compiles
    for at in rng.integers(len(places), size=edits):
        (holder, key), odd = places[at], ODD_VALUES[rng.integers(len(ODD_VALUES))]
        kept, holder[key], start, fault = holder[key], odd, time.process_time(), None
        try:
            with np.errstate(all="ignore"):
                str(state.load().summary())
        except ar.AnyregError:
            pass
        except Exception as error:
            fault = error
        holder[key] = kept
        yield key, odd, "slow" if time.process_time() - start > 1 else fault


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize("name", ["linear", "poisson", "experiment", "units", "bandit", "policy"])
def test_any_edit_gives_an_answer_or_an_error_within_a_second(name, version, tmp_path):
    edits = fuzz(name, version, np.random.default_rng(0), tmp_path, 20)
    assert not [edit for edit in edits if edit[-1]]


def test_an_edited_number_is_refused(tmp_path):
    state = saved("arrays", tmp_path)
    state.document["model"]["state"]["order"]["squares"] += 1
    with pytest.raises(ar.StateError, match="changed since it was saved"):
        state.load()
