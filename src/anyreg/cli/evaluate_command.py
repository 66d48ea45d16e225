"""`anyreg evaluate`."""

from fractions import Fraction

import anyreg
from anyreg.cli.output import notify
from anyreg.cli.reading_flags import ReadingFlags
from anyreg.cli.run import DAILY, READING, CommandRun, DailyFlags
from anyreg.cli.shared_flags import RESULTS, ModelCalls, Names, ResultFlags, parse_noise
from anyreg.errors import OptionError


def evaluate(
    file: str,
    /,
    *,
    target: str | None = None,
    choice: str | None = None,
    arm: str = "arm",
    reward: str = "reward",
    propensity: str = "propensity",
    default_reward: float | None = None,
    predictions: Names = None,
    compare: bool = False,
    noise: str = "robust",
    alpha: float = 0.05,
    horizon: int | None = None,
    every: int | None = None,
    time: str | None = None,
    reading: ReadingFlags = READING,
    daily: DailyFlags = DAILY,
    results: ResultFlags = RESULTS,
) -> int:
    """Estimate what a policy would have earned, from another policy's log.

    Example: anyreg evaluate log.csv --target a=0.5,b=0.5 --compare

    Parameters
    ----------
    file
        The log, with its rows in order of arrival: a file, a folder or a glob; - for a pipe.
    target
        The policy's chance of the logged arm: a column, a number such as 1/34, or a=0.3,b=0.7.
    choice
        In place of --target, a column with the arm that a deterministic policy would choose.
    arm
        The column of logged arms.
    reward
        The column of rewards.
    propensity
        The column with the chance that the logging policy had of each row's arm.
    default_reward
        The reward of a row where that cell is blank, as 0 after a join with the clicks.
    predictions
        For a doubly robust estimate: ARM=COLUMN for each arm, or two columns, the predicted reward
        of the logged arm and the target's mean prediction.
    compare
        Add the difference from the logging policy. --exit-code implies it.
    noise
        robust (asymptotic), or "Bounded(LOW,HIGH)" (exact).
    alpha
        The chance that an interval ever misses.
    horizon
        The row count at which robust intervals should be narrowest.
    every
        Rows between the looks of --path, --plot and --report.
    time
        A column that orders the log and labels its looks.
    """
    if (target is None) == (choice is None):
        raise OptionError("Give either --target or --choice.")
    if results.plot_kind == "evidence":
        raise OptionError("A policy's value has no evidence plot: use --plot-kind path or forest.")
    if every is not None and not (results.path or results.plot or results.report):
        notify("--every applies only to --path, --plot and --report; add one of them.")
    by_arm = predictions and all("=" in text for text in predictions)
    model = anyreg.PolicyValue(
        None if target is None else parse_target(target),
        choice=choice,
        arm=arm,
        reward=reward,
        propensity=propensity,
        default_reward=default_reward,
        predictions=_by_arm("--predictions", predictions or []) if by_arm else predictions,
        compare=compare or daily.deciding,
        noise=parse_noise(noise),
        alpha=alpha,
        horizon=horizon,
        every=every,
        time=time,
    )
    return CommandRun(reading.file(file), _answers, reading, daily, results)(model)


def parse_target(text: str) -> str | float | dict[str, float]:
    """A chance, the arms' chances, or else a column.

    >>> parse_target("1/4"), parse_target("a=0.25, b=3/4"), parse_target("chance")
    (0.25, {'a': 0.25, 'b': 0.75}, 'chance')
    """
    if "=" not in text:
        return text if (chance := _number(text)) is None else chance
    chances = {}
    for arm, written in _by_arm("--target", text.split(",")).items():
        if (chance := _number(written)) is None:
            raise OptionError(f"--target gives {arm!r} the chance {written!r}, which is no number.")
        chances[arm] = chance
    return chances


def _number(text: str) -> float | None:
    try:
        return float(Fraction(text) if "/" in text else text)
    except (ValueError, ArithmeticError):
        return None


def _by_arm(flag: str, texts: list[str]) -> dict[str, str]:
    pairs = {arm.strip(): own.strip() for arm, _, own in (text.rpartition("=") for text in texts)}
    if "" in pairs or len(pairs) < len(texts):
        raise OptionError(f"{flag} needs each arm once, as ARM=…, not {','.join(texts)!r}.")
    return pairs


def _answers(model: "anyreg.PolicyValue") -> ModelCalls:
    return ModelCalls(model.summary, model.path, model.report, _decisions)


def _decisions(summary: "anyreg.Table") -> list[str]:
    """Whether the target earns more than the logging policy. An alert withholds that."""
    if summary.alerts:
        return ["withheld"]
    lower, upper = summary["lower"][-1], summary["upper"][-1]
    return ["better" if lower > 0 else "worse" if upper < 0 else "continue"]
