"""Sentences that the results of every product share."""

from anyreg.inference.monitoring import Monitoring


def with_probability(alpha: float) -> str:
    return f"With probability at least {100 - 100 * alpha:.10g}%"


def final_row(monitoring: Monitoring, n: int, past_stop: int) -> list[str]:
    if n != monitoring.stop_at:
        return []
    ignored = f" Later rows ignored: {past_stop:,}." if past_stop else ""
    return [f"The planned last row, {n:,}, has been reached, so this result is final.{ignored}"]
