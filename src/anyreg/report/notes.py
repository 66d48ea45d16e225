"""Sentences that the results of every product share."""

from anyreg.inference.monitoring import Monitoring
from anyreg.reading.intake import Intake


def with_probability(alpha: float) -> str:
    return f"With probability at least {100 - 100 * alpha:.10g}%"


def about_looks(
    monitoring: Monitoring, intake: Intake, *, waiting: int, final: bool, member: str = "row"
) -> list[str]:
    """`waiting` counts the rows since the last look."""
    found, counts = (
        final_row(monitoring, intake.counts.past_stop, member) if final else [],
        intake.counts,
    )
    if waiting:
        found.append(f"Rows that wait for the end of their {monitoring.looks}: {waiting:,}.")
    if (
        intake.whole_days
        and counts.used
        and not (monitoring.looks or monitoring.every or monitoring.horizon)
    ):
        found.append(
            f"{intake.time} holds whole days. A test that is looked at once a day decides sooner "
            "if it starts with looks='day'."
        )
    return found


def final_row(monitoring: Monitoring, past_stop: int, member: str = "row") -> list[str]:
    end = f"last {member}, {monitoring.last_row:,}," if monitoring.last_row else "end"
    ignored = f" Later rows ignored: {past_stop:,}." if past_stop else ""
    return [f"The planned {end} has been reached, so this result is final.{ignored}"]
