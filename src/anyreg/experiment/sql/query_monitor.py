"""What an experiment keeps of a query: the summaries, and what its checks found."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from anyreg.experiment.blanks import BlankCounts
from anyreg.experiment.caps import Cap
from anyreg.experiment.monitor import Monitor, Outcomes
from anyreg.experiment.record import QueryFacts, Record, Stream, UnitCounts
from anyreg.experiment.sample_ratio import DayCounts
from anyreg.inference.monitoring import Monitoring
from anyreg.reading.unit_search import FoundUnit


class Standing(NamedTuple):
    """The counts and caps at one look."""

    blanks: BlankCounts
    units: UnitCounts | None
    caps: list[Cap]

    def saved(self) -> dict[str, Any]:
        return {
            "blanks": self.blanks.saved(),
            "units": self.units and self.units._asdict(),
            "caps": [cap.saved() for cap in self.caps],
        }

    @classmethod
    def restored(cls, saved: dict[str, Any]) -> "Standing":
        units = saved["units"] and UnitCounts(**saved["units"])
        return cls(
            BlankCounts.restored(saved["blanks"]), units, list(map(Cap.restored, saved["caps"]))
        )


class QueryMonitor(Monitor):
    """`standings` are those without the last period, which may not be over yet, and with it."""

    takes = "a Query"

    def __init__(self, outcomes: Outcomes, caps: Sequence[Cap], monitoring: Monitoring) -> None:
        super().__init__(outcomes, caps, monitoring)
        self.row_arms: Stream | None = None
        self.standings: list[Standing] = []
        self.facts, self.changing = QueryFacts(), False
        self.by_day: DayCounts = {}

    def record(self, names: list[str], *, finished: bool) -> Record:
        row_arms, standing = self.row_arms, self.standings[finished]
        if row_arms and finished and self.calendar.has_open_look:
            row_arms = row_arms.looked_at()
        return replace(
            super().record(names, finished=finished),
            **standing._asdict(),
            row_arms=row_arms if row_arms and row_arms.tallies else None,
            changing=self.changing,
            counts_units=standing.units is not None,
            ended=self.ended,
            by_day=self.by_day,
            query=self.facts,
        )

    def saved(self) -> dict[str, Any]:
        found = self.facts.found
        return super().saved() | {
            "kind": "query",
            "row_arms": self.row_arms and self.row_arms.saved(),
            "standings": [one.saved() for one in self.standings],
            "changing": self.changing,
            "ended": self.ended,
            "by_day": dict(self.by_day),
            **self.facts._asdict(),
            "found": found and found._asdict(),
        }

    def restore(self, saved: dict[str, Any]) -> None:
        super().restore(saved)
        self.row_arms = saved["row_arms"] and Stream.empty([]).restored(saved["row_arms"])
        self.standings = list(map(Standing.restored, saved["standings"]))
        if [len(one.caps) for one in self.standings] != [len(self.caps)] * 2:
            raise ValueError("its sums are not those of its metrics")
        found, self.changing = saved["found"] and FoundUnit(**saved["found"]), saved["changing"]
        self.ended, self.by_day = saved["ended"], saved["by_day"]
        self.facts = QueryFacts(found, *(saved[name] for name in QueryFacts._fields[1:]))
