"""An experiment's options, checked once."""

import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import date
from typing import Any

import numpy as np

from anyreg.arguments import amount, is_number, one_of
from anyreg.arrays import Floats
from anyreg.errors import DataError, OptionError
from anyreg.experiment.deciding import CORRECTIONS, Goal
from anyreg.experiment.windows import Window
from anyreg.inference.declared import Bounded
from anyreg.inference.monitoring import Monitoring
from anyreg.reading.durations import HOUR_SECONDS
from anyreg.reading.spelling import label, sort_labels, spelt_as
from anyreg.wording import suggest

Margin = float | str
Split = Mapping[Any, Any] | Sequence[float]
Shares = dict[str, float] | tuple[float, ...]


@dataclass(frozen=True)
class AnalysisPlan:
    """How an experiment is analysed. `goals` has an entry for each metric, in order."""

    monitoring: Monitoring
    goals: dict[str, Goal]
    control: str | None
    split: Shares | None
    schedule: dict[str, Shares]  # in place of a split, by the date or number of its first day
    pooled: bool
    independent: bool
    correction: str
    has_units: bool
    noise: Bounded | None
    windows: dict[str, Window]  # by metric, or empty

    @classmethod
    def of(cls, settings: Mapping[str, Any]) -> "AnalysisPlan":
        """From `Experiment`'s options, whose lists and split have been checked."""
        named = (
            settings[name]
            for name in ("metrics", "guardrails", "lower_is_better", "higher_is_better")
        )
        metrics, guardrails, lower, higher = named
        if settings["pooled"] and settings["propensity"]:
            raise OptionError("pooled declares a steady split, which needs no propensity.")
        found, window = (
            goals(metrics, guardrails, lower, higher, settings["margin"], settings["secondary"]),
            settings["window"],
        )
        if window and not (settings["unit"] and settings["time"]):
            raise OptionError("window needs unit and time: it opens at each unit's first exposure.")
        window = dict.fromkeys(found, window) if isinstance(window, str) else window or {}
        split = settings["split"]
        schedule = split if _is_schedule(split) else {}
        if schedule and (settings["pooled"] or not settings["time"]):
            raise OptionError("A schedule of splits needs time, and cannot be pooled.")
        return cls(
            split=None if schedule else split,
            schedule=schedule,
            windows={name: Window.of(window[name]) for name in found if window},
            monitoring=Monitoring(
                **{
                    name: settings[name]
                    for name in ("alpha", "horizon", "stop_at", "every", "looks")
                }
            ),
            goals=found,
            noise=_noise(settings["noise"]),
            has_units=settings["unit"] is not None,
            **{name: settings[name] for name in ("control", "pooled", "independent", "correction")},
        )

    def __post_init__(self) -> None:
        one_of("correction", self.correction, CORRECTIONS)
        end, closes = self.monitoring.last_time or "", [one.closes for one in self.windows.values()]
        if end.endswith("h") and int(end[:-1]) * HOUR_SECONDS <= max(closes, default=0):
            raise OptionError(
                "No window would close by stop_at, which counts from the first exposure."
            )
        if self.correction == "e-bh" and (self.monitoring.stop_at or self.monitoring.looks):
            raise OptionError("e-bh needs e-values, which stop_at and looks do not give.")

    def spelt_as(self, arms: Sequence[str]) -> "AnalysisPlan":
        """With `control` and `split` in the case that these arms have."""
        split = self.split
        if isinstance(split, dict):
            split = dict(zip(spelt_as(arms, split), split.values(), strict=True))
            arms = [*arms, *split]
        control = self.control and spelt_as(arms, [self.control])[0]
        schedule = {
            day: dict(zip(spelt_as(arms, own), own.values(), strict=True))
            if isinstance(own, dict)
            else own
            for day, own in self.schedule.items()
        }
        return replace(self, control=control, split=split, schedule=schedule)

    def phases(self, arms: Sequence[str], control: str | None) -> dict[str, dict[str, float]]:
        """The `shares` from each day of a schedule on. An arm that one does not name has none."""
        named = {arm: 0.0 for own in self.schedule.values() if isinstance(own, dict) for arm in own}
        return {
            day: replace(self, split=named | own if isinstance(own, dict) else own).shares(
                arms, control
            )
            or {}
            for day, own in self.schedule.items()
        }

    def shares(self, arms: Sequence[str], control: str | None) -> dict[str, float] | None:
        """Each arm's declared share. A plain list gives the control's first, then the others'."""
        if self.split is None or isinstance(self.split, dict):
            for arm in arms:
                if self.split is not None and arm not in self.split:
                    raise DataError(
                        f"The arm {arm!r} has no share in split. {suggest(arm, self.split)}"
                    )
            return self.split
        if len(arms) > len(self.split):
            raise DataError(
                f"split has {len(self.split)} shares, but the arms are {sort_labels(arms)}."
            )
        named = list(dict.fromkeys([control, *sort_labels(arms)])) if control else []
        named += [f"(an arm with no rows, {k})" for k in range(len(named) + 1, len(self.split) + 1)]
        return dict(zip(named, self.split, strict=False))


def names(option: str, values: str | Iterable[str] | None) -> list[str]:
    """One name or several, without repeats."""
    listed = (
        [values] if isinstance(values, str) or not isinstance(values, Iterable) else list(values)
    )
    if values is not None and not all(isinstance(name, str) and name.strip() for name in listed):
        raise OptionError(f"{option} must be text, not {values!r}.")
    return [] if values is None else list(dict.fromkeys(map(str, listed)))


def goals(
    metrics: list[str],
    guardrails: list[str],
    lower_is_better: list[str],
    higher_is_better: list[str],
    margin: Margin | Mapping[str, Margin] | None,
    secondary: list[str],
) -> dict[str, Goal]:
    """A goal for each metric, guardrail and secondary metric."""
    if not metrics + guardrails:
        raise OptionError("Give at least one metric.")
    if both := [name for name in secondary if name in metrics + guardrails]:
        raise OptionError(f"{both[0]!r} cannot be secondary, and a metric or guardrail too.")
    everything = list(dict.fromkeys(metrics + guardrails + secondary))
    margins = margin if isinstance(margin, Mapping) else dict.fromkeys(everything, margin)
    for name in (*lower_is_better, *higher_is_better, *margins):
        one_of("metric", name, everything)
    if both := [name for name in lower_is_better if name in higher_is_better]:
        raise OptionError(f"{both[0]!r} is in both lower_is_better and higher_is_better.")
    declared = {*lower_is_better, *higher_is_better}
    return {
        name: Goal(
            name in lower_is_better,
            name in declared,
            name in guardrails,
            *_margin(margins.get(name)),
            name in secondary,
        )
        for name in everything
    }


def _noise(noise: Any) -> Bounded | None:
    if not isinstance(noise, Bounded) and not (isinstance(noise, str) and noise == "robust"):
        raise OptionError(
            f"An experiment's noise is 'robust' or Bounded(low, high), not {noise!r}."
        )
    return noise if isinstance(noise, Bounded) else None


def _margin(margin: Any) -> tuple[float | None, bool]:
    if margin is None:
        return None, False
    size, relative = amount(margin)
    if not (is_number(size) and size > 0):
        raise OptionError(f"A margin is a positive number or a lift such as '2%', not {margin!r}.")
    return size / 100 if relative else float(size), relative


def split_of(split: Split | None) -> Shares | dict[str, Shares] | None:
    """The shares, scaled to add up to 1, or a schedule of them in order."""
    if split is None or not _is_schedule(split):
        return None if split is None else _shares(split, least=2)
    days = {_day(day): _shares(own, least=1) for day, own in dict(split).items()}  # type: ignore[arg-type]
    return {day: days[day] for day in sorted(days, key=day_number)}


def day_number(day: str) -> int:
    """Of a schedule's date or number."""
    return int(day) if day.lstrip("-").isdigit() else int(np.datetime64(day, "D").view(np.int64))


def _is_schedule(split: Any) -> bool:
    values = split.values() if isinstance(split, Mapping) else ()
    return any(isinstance(own, Mapping | list | tuple | np.ndarray) for own in values)


def _day(given: Any) -> str:
    text = str(label(given) if is_number(given) else given).strip()
    with suppress(ValueError):
        return (
            text
            if re.fullmatch(r"-?\d{1,7}", text)
            else date.fromisoformat(re.split("[ T]", text)[0]).isoformat()
        )
    raise OptionError(f"A schedule of splits is by date, such as '2027-02-01', not by {given!r}.")


def _shares(split: Any, least: int) -> Shares:
    """In a schedule, the `least` number of arms with a share is one, and others may have 0."""
    given = list(split.values() if isinstance(split, Mapping) else np.ravel(split))
    fitting = all(
        is_number(share) and (share > 0 or (share == 0 and least == 1)) for share in given
    )
    if not fitting or np.count_nonzero(given) < least:
        raise OptionError(f"split gives two or more arms a positive share, unlike {split!r}.")
    shares: Floats = np.array(given) / sum(given)
    if isinstance(split, Mapping):
        return {str(label(arm)): float(share) for arm, share in zip(split, shares, strict=True)}
    return tuple(shares.tolist())
