"""`--state`: the saved model that a run continues."""

import math
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, TypeVar

import anyreg
from anyreg.cli.output import notify

if TYPE_CHECKING:
    from anyreg import Experiment, PolicyValue, Regression

M = TypeVar("M", bound="Regression | Experiment | PolicyValue")
_REMEDY = "Give the options that it was started with, or start again with a new --state file."


class State(Generic[M]):
    """A model, and the file that it is kept in, if any."""

    def __init__(self, model: M, path: Path | None) -> None:
        self.model, self._path = model, path
        self._saved = model.sources[:]

    def save(self) -> None:
        """Write the model if it has read anything since, and has a usable row."""
        records = self.model.sources[:]  # whatever file is counted gives a new one
        counted = list(map(id, records)) != list(map(id, self._saved))
        if self._path and self.model.n and (counted or self.model.replaces_rows):
            self.model.save(self._path)
            self._saved = records


@contextmanager
def resumed(fresh: M, path: Path | None) -> Iterator[State[M]]:
    """The saved model, or else the fresh one. Other writers wait until the block ends."""
    from anyreg.state.archive import locked

    with ExitStack() as stack:
        if path:
            try:
                stack.enter_context(locked(path, wait=False))
            except anyreg.StateError:
                notify(f"Waiting for another run to finish with {path}.")
                stack.enter_context(locked(path))
        yield State(_load(fresh, path) if path and os.path.exists(path) else fresh, path)


def _load(fresh: M, path: Path) -> M:
    from anyreg.reading.resuming import rows_on_record

    saved = anyreg.load(path)
    if not isinstance(saved, type(fresh)):
        raise anyreg.StateError(
            f"{path} holds a saved {type(saved).__name__}, but this command needs a saved "
            f"{type(fresh).__name__}. Name another --state file."
        )
    if not isinstance(saved, anyreg.PolicyValue):
        _declare(saved, fresh.settings)
    same = saved.settings == fresh.settings
    before, now = ({}, {}) if same else (_meanings(saved, saved), _meanings(fresh, saved))
    differences = [
        f"{_flag(name)} {saved.settings.get(name)!r}, but this run has {value!r}"
        for name, value in fresh.settings.items()
        if saved.settings.get(name) != value and not _same(name, before.get(name), now[name])
    ]
    if differences:
        raise anyreg.StateError(f"{path} was saved with {'; '.join(differences)}. {_REMEDY}")
    if not saved.replaces_rows and saved.n > rows_on_record(saved.sources):
        notify(
            f"{path} holds rows that were added in Python, with no record of their source. "
            "A file that holds them too will count them again."
        )
    return saved


def _declare(saved: "Regression | Experiment", given: dict[str, Any]) -> None:
    """A run may add to what was declared, since a withheld decision asks for that."""
    added = {
        option: given[option]
        for option in saved.DECLARATIONS
        if not (before := saved.settings[option])
        or (isinstance(before, list) and set(before) <= set(given[option]))
    }
    if any(added.values()):
        saved.declare(**added)


def _meanings(model: M, saved: M) -> dict[str, Any]:
    """The settings, with one spelling for those that Python and the flags can write in several."""
    settings = dict(model.settings)
    if isinstance(model, anyreg.Experiment) and isinstance(saved, anyreg.Experiment):
        from anyreg.experiment.control import recognised_control

        plan = model.protocol
        settings["margin"] = {name: (it.margin, it.relative) for name, it in plan.goals.items()}
        arms = list(dict.fromkeys(saved.arms()["arm"])) if saved.n else []
        control = settings["control"] = plan.control or recognised_control(dict.fromkeys(arms, 1))
        if isinstance(plan.split, tuple) and control and len(arms) == len(plan.split):
            settings["split"] = plan.shares(arms, control)
        settings |= {name: set(it) for name, it in settings.items() if isinstance(it, list)}
        for option in ("pooled", "independent"):
            settings[option] = bool(settings[option])
    return settings


def _same(option: str, saved: Any, given: Any) -> bool:
    if option == "split" and saved and given:
        # Shares are scaled to add up to 1 again at each load, which may move their last digit.
        one, other = (dict(enumerate(it)) if isinstance(it, tuple) else it for it in (saved, given))
        return one.keys() == other.keys() and all(math.isclose(one[k], other[k]) for k in one)
    if option != "formula" or saved == given:
        return bool(saved == given)
    from anyreg.formula.absorbed_factors import split_effects
    from anyreg.formula.parsing import parse_formula

    # Parsing tells which spaces matter, but not what `.` leaves out.
    same_text = "".join(saved.split()) == "".join(given.split())
    (one, effects), (other, given_effects) = split_effects(saved), split_effects(given)
    return same_text and effects == given_effects and parse_formula(one) == parse_formula(other)


def _flag(option: str) -> str:
    return "the formula" if option == "formula" else f"--{option.replace('_', '-')}"
