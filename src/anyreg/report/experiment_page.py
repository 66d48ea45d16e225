"""An experiment's HTML page: verdicts and health, a scorecard, segments, paths and the details."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from datetime import date
from typing import NamedTuple

from markupsafe import Markup
from matplotlib.axes import Axes

from anyreg.report.columns import take
from anyreg.report.figures import NO_VALUE, day, tick
from anyreg.report.findings import Findings
from anyreg.report.formatting import format_row
from anyreg.report.frame import rendered, svg
from anyreg.report.grid import Grid
from anyreg.report.panels import draw_band, look_axis
from anyreg.report.scores import DECISIONS, ROLES, Group, Score, scores
from anyreg.report.table import Table

HEADINGS = {
    "primary": "Primary metrics",
    "guardrail": "Guardrails",
    "secondary": "Secondary metrics",
}
# So much is in view, and the rest is folded. Paths are slow to draw, so further ones are left out.
MOST_VERDICTS, MOST_SCORES, MOST_PATHS = 5, 10, 6
MOST_CUTS, MOST_OPEN_CUTS, MOST_LEVELS = 10, 3, 6


class Call(NamedTuple):
    """The arms that have one verdict for one reason. `also_worse` names secondary metrics."""

    verdict: str
    reason: str
    also_worse: tuple[str, ...]
    arms: list[str]


class HealthLine(NamedTuple):
    state: str
    name: str
    finding: str


class Cut(NamedTuple):
    """One comparison within the levels of one column."""

    by: str
    whole: Score
    differs: bool
    levels: Group

    @property
    def members(self) -> list[Score]:
        return self.levels.shown + self.levels.folded

    @property
    def is_telling(self) -> bool:
        return self.differs or any(one.is_decided for one in self.members)

    @property
    def stands_out(self) -> bool:
        """Whether it tells something that the whole does not."""
        harm = any(one.decision == "worse" for one in self.members)
        return self.differs or (harm and self.whole.decision != "worse")


def experiment_page(name: str, findings: Findings) -> str:
    """A withheld comparison has no figure and no picture anywhere on it."""
    every = scores(findings.summary.columns, findings)
    results = [one for one in every if one.decision != "withheld"]
    groups, calls, cuts = _scorecard(every), _calls(findings.verdict, every), _cuts(findings, every)
    telling = [cut for cut in cuts if cut.is_telling]
    checks = _checks(findings.checks, withheld=len(results) < len(every))
    more_calls = calls[MOST_VERDICTS:]
    return rendered(
        "experiment.html.jinja",
        findings.summary.alpha,
        title=name,
        findings=findings,
        dates=_dates(findings.first_day, findings.last_day),
        calls=calls[:MOST_VERDICTS],
        more_calls=more_calls,
        more_verdicts=[*Counter(call.verdict for call in more_calls for _ in call.arms).items()],
        checks=checks,
        health=Counter(check.state for check in checks).items(),
        arms=list(dict.fromkeys(one.row["arm"] for one in every)),
        every=every,
        results=results,
        groups=groups,
        cuts=telling[:MOST_CUTS],
        open_cuts=min(sum(cut.stands_out for cut in cuts), MOST_OPEN_CUTS) or 1,
        more_cuts=telling[MOST_CUTS:],
        quiet_cuts=[cut for cut in cuts if not cut.is_telling],
        paths=_paths(findings.path, every),
        evidence=_evidence(results),
        tally=_tally,
    )


def _dates(first: date | None, last: date | None) -> str:
    if last is None or first == last:
        return day(last) if last else ""
    if first is None:
        return f"Until {day(last)}"
    return f"{day(first)} to {day(last)} ({(last - first).days + 1:,} days)"


def _calls(verdict: Table, every: list[Score]) -> list[Call]:
    """Harm comes first, and then whatever else asks for action."""
    harms, arms = [one for one in every if one.decision == "worse"], defaultdict(list)
    harmful = {one.row["arm"] for one in harms if one.facts.role != "secondary"}
    for row in verdict:
        own = (one for one in harms if one.row["arm"] == row["arm"])
        also_worse = tuple(one.row["metric"] for one in own if one.facts.role == "secondary")
        arms[row["verdict"], row["reason"], also_worse].append(row["arm"])
    order = ("withheld", "ship", "stop", "continue")
    return sorted(
        (Call(*said, own) for said, own in arms.items()),
        key=lambda call: (harmful.isdisjoint(call.arms), order.index(call.verdict)),
    )


def _checks(checks: Table, *, withheld: bool) -> list[HealthLine]:
    """The worst come first. If nothing is withheld, a check that did not pass is only flagged."""
    bad = "failed" if withheld else "flagged"
    found = [
        HealthLine("passed" if row["passed"] else bad, row["check"], row["finding"])
        for row in checks
    ]
    if "Sample ratio" not in checks["check"]:
        finding = "No split was given, so the arms’ sizes went unchecked."
        found.append(HealthLine("unchecked", "Sample ratio", finding))
    return sorted(found, key=lambda check: (bad, "unchecked", "passed").index(check.state))


def _scorecard(every: list[Score]) -> dict[str, Group]:
    urgent = sorted(every, key=lambda one: one.urgency)
    parts = {"Harm": [one for one in urgent if one.decision == "worse"]}
    for role in ROLES:
        parts[HEADINGS[role]] = [
            one for one in every if one.facts.role == role and one.decision != "worse"
        ]
    return {
        title: Group.of(own, [one for one in urgent if one in own], MOST_SCORES)
        for title, own in parts.items()
        if own
    }


def _tally(members: Sequence[Score]) -> list[tuple[str, int]]:
    counts = Counter(one.decision for one in members)
    return [(decision, counts[decision]) for decision in DECISIONS if counts[decision]]


def _cuts(findings: Findings, every: list[Score]) -> list[Cut]:
    """Those that stand out come first, and among them those with harm."""
    wholes, levels = {(one.row["metric"], one.row["arm"]): one for one in every}, defaultdict(list)
    for one in scores(findings.segments.columns, findings) if findings.segments else ():
        if "withheld" not in (one.decision, wholes[one.row["metric"], one.row["arm"]].decision):
            levels[one.row["by"], one.row["metric"], one.row["arm"]].append(one)
    found = []
    for (by, metric, arm), own in levels.items():
        whole, differs = wholes[metric, arm], (by, metric, arm) in findings.differing
        own.sort(key=lambda one: one.decision != "worse")
        first = sorted(own, key=lambda one: (one.decision != "worse", -_apart(one, whole)))
        first = first if differs else [one for one in first if one.is_decided] or own
        found.append(Cut(by, whole, differs, Group.of(own, first, MOST_LEVELS, [whole])))
    return sorted(
        found,
        key=lambda cut: (
            not cut.stands_out,
            min(DECISIONS.index(one.decision) for one in cut.members),
            cut.whole.urgency[1],
        ),
    )


def _apart(level: Score, whole: Score) -> float:
    """How far a segment's effect is from the whole's, in widths of its interval."""
    width = level.row["upper"] - level.row["lower"]
    gap = abs(level.row["estimate"] - whole.row["estimate"])
    return float(gap / width) if 0 < width < math.inf and gap > 0 else 0.0


def _paths(path: Table, every: list[Score]) -> list[tuple[Score, Markup]]:
    """Of harm, and then by role. The path has every comparison at one look after another."""
    drawn = [
        (one, list(range(at, len(path), len(every))))
        for at, one in enumerate(every)
        if one.decision != "withheld" and (one.lift.has_range or math.isfinite(one.row["upper"]))
    ]
    drawn.sort(key=lambda each: (each[0].decision != "worse", each[0].urgency[::-1]))
    pictures = ((one, _picture(path, rows, one)) for one, rows in drawn[:MOST_PATHS])
    return [(one, picture) for one, picture in pictures if picture]


def _picture(path: Table, rows: list[int], one: Score) -> Markup | None:
    """The lift's path, or the difference's if the lift has no range."""
    columns, of_lift = dict(take(path.columns, rows)), one.lift.has_range
    if (axis := look_axis(columns)) is None:
        return None
    if of_lift:
        columns["estimate"] = columns["lift"]
        columns |= {end: columns[f"lift_{end}"] for end in ("lower", "upper")}

    def draw(axes: Axes) -> None:
        draw_band(axes, replace(path, columns=columns), list(range(len(rows))), axis)
        low, high = axes.get_ylim()
        if of_lift:
            axes.set_ylim(max(low, one.least_lift), high)
        elif one.facts.rate:
            axes.set_ylim(max(low, -1), min(high, 1))
        if of_lift or one.facts.rate:
            axes.yaxis.set_major_formatter(lambda share, _: tick(share, "%" * of_lift))
        points = ", in points" * one.facts.rate
        axes.set_ylabel("lift" if of_lift else f"difference{points}")

    return svg(draw)


def _evidence(results: list[Score]) -> Grid:
    rows = []
    for one in results:
        row = one.row
        cells = format_row({name: row[name] for name in ("p_value", "log_e_value")})
        since, when = NO_VALUE, row.get("decided_on")
        if row["decided_at"] is not None:
            since = f"{row['decided_at']:,}" + (f" ({day(when)})" if isinstance(when, date) else "")
        rows.append(
            {"metric": row["metric"], "arm": row["arm"], "n": f"{row['n']:,}"}
            | {"difference": one.difference, "p-value": cells["p_value"]}
            | ({} if math.isnan(row["log_e_value"]) else {"log e-value": cells["log_e_value"]})
            | {"n when decided": since}
        )
    header = {name: name for row in rows for name in row}
    rows = [{name: row.get(name, NO_VALUE) for name in header} for row in rows]
    return Grid(header, rows, [], {"metric", "arm", "difference"}, [])
