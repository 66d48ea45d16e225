"""`anyreg experiment`."""

import re
from collections.abc import Callable
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import Parameter

import anyreg
from anyreg.cli.experiment_sources import (
    FILES,
    ROWS,
    AggregateFlags,
    DatabaseFlags,
    DatabaseRun,
    ExperimentRun,
    event_texts,
)
from anyreg.cli.reading_flags import ReadingFlags
from anyreg.cli.run import DAILY, READING, DailyFlags
from anyreg.cli.shared_flags import (
    MONITORING,
    RESULTS,
    ModelCalls,
    MonitoringFlags,
    Names,
    ResultFlags,
    parse_noise,
)
from anyreg.errors import OptionError


def experiment(
    file: str,
    /,
    *,
    arm: str,
    metric: Annotated[Names, Parameter(alias="--metrics")] = None,
    secondary: Names = None,
    control: str | None = None,
    by: Names = None,
    covariate: Annotated[Names, Parameter(alias="--covariates")] = None,
    propensity: str | None = None,
    split: str | None = None,
    unit: str | None = None,
    events: Names = None,
    window: Names = None,
    pooled: bool = False,
    independent: bool = False,
    guardrail: Annotated[Names, Parameter(alias="--guardrails")] = None,
    lower_is_better: Names = None,
    higher_is_better: Names = None,
    margin: Names = None,
    correction: Literal["family-wise", "e-bh", "none"] = "family-wise",
    noise: str = "robust",
    name: str | None = None,
    table: Literal["summary", "segments", "verdict", "arms", "checks"] | None = None,
    config: Path | None = None,
    aggregates: AggregateFlags = ROWS,
    database: DatabaseFlags = FILES,
    monitoring: MonitoringFlags = MONITORING,
    reading: ReadingFlags = READING,
    daily: DailyFlags = DAILY,
    results: ResultFlags = RESULTS,
) -> int:
    """Compare the arms of an A/B/n test or a bandit rollout, and decide.

    Example: anyreg experiment orders.csv --arm variant --metric revenue "revenue / orders"

    Parameters
    ----------
    file
        A CSV, Parquet, xlsx or JSON Lines file, a folder or a glob; - for standard input.
        Rows are in order of arrival. With --database, a table or a SELECT.
    arm
        The column that says which arm a row was given.
    metric
        Columns or expressions, such as "revenue / orders", "cap(revenue, 99%)",
        "quantile(latency, 95%)",
        "coalesce(revenue, 0)" or "observed(rating)"; with --unit also "any(spend > 0)",
        "mean(rating)", "count()", sum, min and max.
    secondary
        Metrics that are shown, but take no alpha from the others and have no say in the verdict.
    control
        The arm to compare with. By default the one with a usual name, such as control, old or A.
    by
        Columns known before the arm was chosen, within whose levels the arms are compared too.
    covariate
        Columns known before the arm was chosen. They narrow the intervals.
    propensity
        A column with the chance that each row had of its own arm, for adaptive assignment.
    split
        The intended shares, for the sample-ratio check: a=95,b=5, or 95/5 with the control first.
        For a ramp-up, "2027-02-01: 95/5; 2027-02-08: 50/50".
    unit
        A column that names who was randomised. A bare column is summed over its rows.
    events
        Files of events, which hold --unit and --time too. FILE then holds the exposures. Write
        NAME=PATH to name one, for count(NAME).
    window
        How long after its first exposure a unit's rows count: 7d, 7d-14d, or METRIC=7d.
    pooled
        Declare that the split never changed.
    independent
        Declare that rows are unrelated, although a column that repeats seems to fix their arm.
    guardrail
        Metrics that are only watched for harm.
    lower_is_better
        The metrics and guardrails for which a rise is bad.
    higher_is_better
        Those for which a rise is good. A guardrail needs one of the two to pass on a rise.
    margin
        The largest difference that counts as equivalent: 0.5, a lift such as 2%, or METRIC=2%.
    correction
        How decisions share alpha. e-bh controls the false discovery rate.
    noise
        robust, or bounded:LOW,HIGH for exact intervals on metrics that lie in that range.
    name
        The test's name, for --report.
    table
        Print only this one, as --format csv needs.
    config
        A TOML file whose keys are these flags' names. The command line overrides it.
    """
    everything = [*(metric or ()), *(guardrail or ()), *(secondary or ())]
    model = anyreg.Experiment(
        arm,
        metric or (),
        control,
        covariates=covariate,
        propensity=propensity,
        split=None if split is None else parse_split(split),
        unit=unit,
        window=_by_metric("--window", window or [], everything) or None,
        pooled=pooled,
        independent=independent,
        guardrails=guardrail,
        secondary=secondary,
        by=by,
        lower_is_better=lower_is_better,
        higher_is_better=higher_is_better,
        margin=_by_metric("--margin", margin or [], everything),
        correction=correction,
        noise=parse_noise(noise),
        **asdict(monitoring),
    )
    if table and (results.path or daily.follow):
        raise OptionError("--table cannot be used with --path or --follow.")
    answers = partial(_answers, name=name, only=table)
    tables, flags = event_texts(events or []), (reading, daily, results)
    if database != FILES:
        source = anyreg.File("The query")
        return DatabaseRun(source, answers, *flags, file, tables, database, aggregates)(model)
    files = {name: reading.file(path) for name, path in tables.items()}
    return ExperimentRun(reading.file(file), answers, *flags, files, aggregates)(model)


def _answers(model: "anyreg.Experiment", name: str | None, only: str | None) -> ModelCalls:
    def decisions(summary: "anyreg.Table") -> list[str]:
        """A guardrail counts only once it shows harm, unless there are only guardrails.

        A gain waits for its arm's guardrails, and at the planned end nothing waits.
        """
        verdicts = {row["arm"]: row["verdict"] for row in model.verdict()}
        goals = model.protocol.goals
        rows = [row for row in summary if not goals[row["metric"]].secondary]
        own = [
            row for row in rows if not goals[row["metric"]].guardrail or row["decision"] == "worse"
        ]
        settled = {("better", "continue"): "continue", ("continue", "stop"): "ended"}
        return [
            settled.get((row["decision"], verdicts[row["arm"]]), row["decision"])
            for row in own or rows
        ]

    def tables(*, simultaneous: bool) -> "dict[str, anyreg.Table]":
        each: dict[str, Callable[[], anyreg.Table]] = {
            "summary": partial(model.summary, simultaneous=simultaneous),
            "segments": partial(model.segments, simultaneous=simultaneous),
            "verdict": model.verdict,
            "arms": model.arms,
            "checks": model.checks,
        }
        usual = ["summary", *["segments"] * bool(model.settings["by"]), "verdict"]
        return {kind: each[kind]() for kind in ([only] if only else usual)}

    report = partial(model.report, name=name)
    return ModelCalls(
        model.summary, model.path, report, decisions, partial(_lacking_arm, model), tables
    )


def _lacking_arm(model: "anyreg.Experiment") -> str | None:
    from anyreg.wording import suggest

    arms = list(dict.fromkeys(model.arms()["arm"]))
    control = model.protocol.spelt_as(arms).control
    if control is not None and control not in arms:
        return f"No row has the control {control!r}. {suggest(control, arms)}"
    if len(arms) == 1:
        return f"{model.arm!r} has only the arm {arms[0]!r}, so nothing can be compared."
    return None


def parse_split(text: str) -> dict[str, Any] | list[float]:
    """Shares by name or in order, or a schedule of them.

    >>> parse_split("a=95, b=5"), parse_split("95/5")
    ({'a': 95.0, 'b': 5.0}, [95.0, 5.0])
    """
    if re.match(r"\s*\d{4}-\d\d-\d\d\s*:|\s*\d+\s*:.*;", text):
        phases = (part.partition(":") for part in text.strip("; ").split(";"))
        return {day.strip(): parse_split(shares) for day, _, shares in phases}
    parts = [part.rpartition("=") for part in re.split("," if "=" in text else "[/,:]", text)]
    names = [name.strip() for name, _, _ in parts]
    problem = OptionError(f"Write --split as a=95,b=5 with each arm once, or 95/5, not {text!r}.")
    try:
        shares = [float(share.rstrip("% ")) for _, _, share in parts]
    except ValueError:
        raise problem from None
    if "=" not in text:
        return shares
    if not all(names) or len(set(names)) < len(names):
        raise problem
    return dict(zip(names, shares, strict=True))


def _by_metric(flag: str, texts: list[str], metrics: list[str]) -> dict[str, str]:
    """A flag's values. One with no name is for all the metrics that are not named.

    >>> _by_metric("--margin", ["a=2%", "0.5"], ["a", "b"])
    {'a': '2%', 'b': '0.5'}
    """
    named = {name.strip(): size for name, _, size in (text.rpartition("=") for text in texts)}
    if len(named) < len(texts):
        raise OptionError(f"{flag} gives a metric two {flag[2:]}s. Write each as METRIC=VALUE.")
    general = dict.fromkeys(metrics, named.pop("")) if "" in named else {}
    return general | named
