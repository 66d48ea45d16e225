"""Arms that differ only in case are one arm."""

import numpy as np
import pytest

import anyreg as ar

ARMS = ["Old", "new", "OLD", "New", "old", "NEW"] * 50
Y = np.random.default_rng(0).normal(size=300)


@pytest.mark.parametrize("unit", [None, "user"])
@pytest.mark.parametrize("cut", [1, 2, 150])
def test_one_arm_under_its_first_spelling(cut, unit, tmp_path):
    def test():
        return ar.Experiment("arm", "y", "oLD", split={"OLD": 1, "NEW": 1}, unit=unit)

    def rows(arms, part=slice(None)):
        return {"arm": arms[part], "y": Y[part], "user": np.arange(300)[part]}

    test().update(rows(ARMS, slice(cut))).save(tmp_path / "state")
    resumed = ar.load(tmp_path / "state").update(rows(ARMS, slice(cut, None)))
    clean = test().update(rows(["Old", "new"] * 150))
    assert list(resumed.arms()["arm"]) == ["Old", "new"]
    assert resumed.summary()["estimate"] == pytest.approx(clean.summary()["estimate"])


def test_saved_arms_that_differ_in_case_stay_apart(tmp_path):
    earlier = ar.Experiment("arm", "y", "old")
    earlier._data.reader.intake.group_names = None  # as release 0.1.0 read
    earlier.update({"arm": ["Old", "old"] * 150, "y": Y}).save(tmp_path / "state")
    arms = ar.load(tmp_path / "state").update({"arm": ["old", "OLD", "old"], "y": Y[:3]}).arms()
    assert dict(zip(arms["arm"], arms["n"], strict=True)) == {"old": 152, "Old": 151}
