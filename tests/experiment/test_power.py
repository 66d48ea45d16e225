"""The two methods behind a plan, against each other and against real experiments."""

import numpy as np
import pytest
from planned_runs import case, simulate
from scipy.stats import kurtosis, skew

import anyreg as ar
from anyreg.experiment.deciding import Goal
from anyreg.experiment.outcome import Bins, Outcome
from anyreg.experiment.planned_looks import PeriodLooks, RowLooks
from anyreg.experiment.power import Contest, normal_power
from anyreg.experiment.simulated_power import RUNS, Simulation

VALUES = np.random.default_rng(0).lognormal(0, 0.7, 50_000)
SKEWED = Outcome(VALUES.mean(), VALUES.std(), bins=Bins.of(VALUES, VALUES), multiplied=True)
RATE = Outcome(0.1, 0.3, rate=True)
RISE = Goal(lower_is_better=True, declared=True, guardrail=True, margin=0.3, relative=True)


def test_bins_keep_a_pilots_moments():
    assert SKEWED.bins.chances @ SKEWED.bins.powers[:, :2, 0] == pytest.approx([0, 1], abs=1e-9)
    assert SKEWED.bins.shape == pytest.approx([skew(VALUES), kurtosis(VALUES, fisher=False)])


@pytest.mark.parametrize("timetable", [RowLooks(0.05, 3.0), PeriodLooks(3.0, 100.0, 2.0, 3.0)])
@pytest.mark.parametrize(
    ("outcome", "share", "goal", "effect", "rows"),
    [
        (Outcome(0.0, 1.0), 0.5, Goal(), 0.3, 700),
        (RATE, 0.1, Goal(), -0.03, 9000),
        (RATE, 0.5, RISE, 0.0, 7000),
        (SKEWED, 0.2, Goal(), 0.1, 12_000),
    ],
)
def test_the_methods_agree_where_one_takes_over(timetable, outcome, share, goal, effect, rows):
    contest = Contest(outcome, np.array([1 - share, share]), goal, 3.0)
    simulation = Simulation(contest, timetable)
    for monitoring in timetable.monitorings:
        looks = timetable.looks(monitoring, timetable.length_for(rows))
        normal = normal_power(contest, effect, looks)
        assert 0.4 < normal[0] < 0.99
        assert simulation.power(effect, looks) == pytest.approx(normal, abs=3 * 0.5 / RUNS**0.5)


def test_a_drawn_plan_is_repeatable_and_agrees_with_itself():
    options = {"pilot": {"y": VALUES**2}, "metric": "y"}
    table = ar.plan(**options, effect="60%")
    assert table.to_dicts() == ar.plan(**options, effect="60%").to_dicts()
    rows = table[0]["rows"]
    assert ar.plan(**options, effect="60%", rows=rows)[0] == table[0]
    assert ar.plan(**options, rows=rows)[0]["lift"] == pytest.approx(0.6, rel=0.03)


@pytest.mark.simulation
@pytest.mark.parametrize(
    "name",
    [
        "Rate 10%, lift 30%",
        "Rate 1%, lift 150%, 90/10",
        "Normal, 1.2 sd",
        "Skewed, a covariate",
        "Lognormal(1), shifted",
        "Daily, 5% buy",
        "Daily, units, 7d window",
        "Margin 0.005, rate 0.1%",
        "Margin 20%, rate 10%, daily",
    ],
)
def test_planned_power_is_within_five_points_of_real_experiments(name):
    (draw, options), rng, runs = case(name), np.random.default_rng(1), 120
    errors = [
        simulate(draw, options, row, runs, rng)[0] - row["power"] for row in ar.plan(**options)
    ]
    standard_error = np.sqrt(0.8 * 0.2 / runs)
    assert np.max(np.abs(errors)) < 0.05 + 2 * standard_error
    assert abs(np.mean(errors)) < 0.05 + standard_error / np.sqrt(len(errors))
