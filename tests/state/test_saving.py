"""Saved state: continuing, old versions, damage and rival writers."""

import copy
import json
import pickle
import shutil
import zipfile

import numpy as np
import pytest
from saved_models import COMMANDS, FIXTURES, MODELS, SINCE_FORMAT_2, answer, commanded, fed

import anyreg as ar
from anyreg.state.archive import VERSION

# The later rows repeat every 22 rows, which widens intervals, and a bounded mean's is now cut.
OTHER_INTERVALS = {"linear", "fixed", "poisson", "counted_fit", "exact"}
# Its bets are the same, but their wealth is now bounded more closely.
OTHER_INTERVALS |= {"bounded_policy"}
# These have another variance guard than in release 0.1.0, which moves what rests on it.
GUARDED = {"stop_at", "stopped", "dot", "clustered", "clustered_logistic", "bandit", "pending"}
GUARDED |= {"weighted", "policy"}
# So have these, which a new experiment would also read otherwise: its blanks, or its stop_at.
READ_AS_THEN = {"experiment", "units", "unit_sums", "counted_experiment"}
MOVED = ("std_error", "lower", "upper", "p_value", "log_e_value")
# Release 0.1.0 withheld nothing, but here the split is off, or users repeat with no unit.
DOUBTFUL = {"units", "experiment", "weighted", "counted_experiment"}


def released_answer(saved):
    rows = json.loads(saved.with_suffix(".json").read_text())
    if saved.parent.name == "version-1" and saved.stem in OTHER_INTERVALS:
        return [{name: row[name] for name in ("term", "n", "estimate")} for row in rows]
    if saved.parent.name == "version-1" and saved.stem in GUARDED | READ_AS_THEN:
        rows = [{name: row[name] for name in row if not name.endswith(MOVED)} for row in rows]
    return [row | {"decision": "withheld"} for row in rows] if saved.stem in DOUBTFUL else rows


def assert_same_answer(found, expected, tolerance):
    for row, wanted in zip(found, expected, strict=True):
        for name, value in wanted.items():
            assert row[name] == (
                pytest.approx(value, rel=tolerance) if isinstance(value, float) else value
            )


@pytest.mark.parametrize("name", MODELS)
def test_save_load_and_continue_equals_one_run(name, tmp_path):
    path, expected = tmp_path / "state", answer(fed(fed(MODELS[name](), 0), 1))
    model = fed(ar.load(MODELS[name]().save(path) and path), 0)
    answer(model)
    model.save(path)
    assert ar.load(path).settings == MODELS[name]().settings
    for twin in (ar.load(path), copy.deepcopy(model), pickle.loads(pickle.dumps(model))):
        assert_same_answer(answer(fed(twin, 1)), expected, 1e-10)


@pytest.mark.parametrize(
    ("version", "name"),
    [("version-1", name) for name in MODELS if name not in SINCE_FORMAT_2]
    + [(f"version-{VERSION}", name) for name in MODELS],
)
def test_every_released_format_opens_and_continues(version, name):
    saved = FIXTURES / version / f"{name}.anyreg"
    expected = released_answer(saved)
    assert_same_answer(answer(fed(ar.load(saved), 1)), expected, 1e-6)


@pytest.mark.parametrize("name", sorted(GUARDED - {"bandit", "pending"}))
def test_a_released_model_gets_about_the_intervals_of_a_new_one(name):
    """It lacks the sums over neighbouring rows, without which the guard errs wide."""
    released, new = ar.load(FIXTURES / "version-1" / f"{name}.anyreg"), fed(MODELS[name](), 0)
    found, expected = (answer(fed(model, 1))[-1] for model in (released, new))
    assert 0.99 < (found["upper"] - found["lower"]) / (expected["upper"] - expected["lower"]) < 1.05


def test_a_released_policy_value_keeps_its_bets_and_only_narrows():
    saved = FIXTURES / "version-1" / "bounded_policy.anyreg"
    model = fed(ar.load(saved), 1)
    released = json.loads(saved.with_suffix(".json").read_text())
    for now, then in zip(answer(model), released, strict=True):
        assert then["lower"] < now["lower"] < now["upper"] < then["upper"]
        assert now["time"] == then["time"]
    odds = model._saved()["stakes"]["odds"]
    assert odds / (1 + odds) == pytest.approx(0.8 / 2 ** np.arange(16))


def test_a_released_bandit_starts_its_averages_with_its_next_decision():
    bandit = ar.load(FIXTURES / "version-1" / "pending.anyreg")
    assert bandit.difference(1, 0)[0]["estimate"] == pytest.approx(0.08999, abs=1e-5)  # as it was
    bandit.learn_many(range(60, 100), np.zeros(40))
    assert (bandit.n, bandit.best(), bandit.difference(1, 0)[0]["upper"]) == (100, None, np.inf)
    rng = np.random.default_rng(0)
    for _ in range(20):
        decisions = bandit.choose_many(np.c_[np.ones(150), rng.normal(size=150)])
        bandit.learn_many(decisions, rng.normal(1.0 * (decisions.arms == 1)))
    row = bandit.difference(1, 0)[0]
    assert (bandit.best(), 0 < row["lower"] < 1 < row["upper"]) == (1, True)


def test_a_released_experiment_says_what_its_metrics_meant():
    notes = ar.load(FIXTURES / "version-1" / "unit_sums.anyreg").summary().notes
    assert any("y > 0 means observed(sum(y > 0))" in note for note in notes)


@pytest.mark.parametrize("name", COMMANDS)
@pytest.mark.parametrize("version", sorted(folder.name for folder in FIXTURES.iterdir()))
def test_a_released_state_knows_its_counted_files(version, name, tmp_path):
    saved = FIXTURES / version / f"{name}.anyreg"
    expected = released_answer(saved)
    state = shutil.copyfile(saved, tmp_path / "state")
    assert commanded(name, state, 0).n == 100
    assert_same_answer(answer(commanded(name, state, 1)), expected, 1e-6)


@pytest.fixture
def path(tmp_path):
    fed(MODELS["linear"](), 0).save(tmp_path / "state")
    return tmp_path / "state"


def rewrite(path, old, new):
    with zipfile.ZipFile(path) as archive:
        parts = {name: archive.read(name) for name in archive.namelist()}
    assert old.encode() in parts["state.json"]
    parts["state.json"] = parts["state.json"].replace(old.encode(), new.encode())
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in parts.items():
            archive.writestr(name, content)


def test_a_damaged_file_is_refused_or_harmless(path):
    whole, expected, refused = path.read_bytes(), answer(ar.load(path)), 0
    for at in np.linspace(0, len(whole) - 1, 60).astype(int):
        for damaged in (whole[:at], whole[:at] + bytes([whole[at] ^ 4]) + whole[at + 1 :]):
            path.write_bytes(damaged)
            try:
                assert answer(ar.load(path)) == expected
            except ar.StateError:
                refused += 1
    assert refused > 110


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (f'"version": {VERSION}', '"version": 99', "newer anyreg"),
        ('"kind": "linear"', '"kind": "Popen"', "no known kind"),
        ('"text": "log(w)"', '"text": "load(w)"', "not a known transform"),
        ("y ~ g + log(w)", "y ~ open(w)", "open"),
        ('"<f8"', '"|O"', "damaged"),
    ],
)
def test_an_edited_file_runs_nothing(path, old, new, message):
    rewrite(path, old, new)
    with pytest.raises(ar.StateError, match=message):
        ar.load(path)


def test_two_writers_cannot_lose_each_others_rows(path):
    first, second = ar.load(path), ar.load(path)
    fed(first, 1).save(path).save(path)
    with pytest.raises(ar.StateError, match="another writer"):
        fed(second, 1).save(path)
    assert ar.load(path).n == 200


def test_saving_overwrites_nothing_else_and_a_failed_write_leaves_the_old_state(path, monkeypatch):
    (other := path.with_name("rows.csv")).write_text("y\n1\n")
    with pytest.raises(ar.StateError, match="not an anyreg state"):
        ar.load(path).save(other)
    with pytest.raises(ar.StateError, match="folder that exists"):
        ar.load(path).save(path.with_name("missing") / "state")

    def full(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("os.fsync", full)
    with pytest.raises(ar.StateError, match="No space"):
        fed(ar.load(path), 1).save(path)
    assert (other.read_text(), ar.load(path).n) == ("y\n1\n", 100)
