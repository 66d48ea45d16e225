"""Write made-up exposures and orders from an A/B test of free shipping.

Users enter for three weeks. Free shipping makes them order a third more often in their first week,
and much sooner. Some users are exposed twice, and some orders are older than the exposure.

    python examples/simulate_shop.py examples
"""

import sys
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np

USERS, DAYS = 2000, 21


def simulate(rng: np.random.Generator) -> dict[str, list[str]]:
    """Each file's lines."""
    exposures, orders = [], []
    for user in range(USERS):
        # Only uniform draws: NumPy may change how it samples other distributions.
        start, coin, keenness, again = rng.random(4) * [DAYS, 1, 1, 20]
        free = coin < 0.5
        line = f"{user},{'free' if free else 'current'},{'phone' if user % 3 else 'desktop'}"
        exposures += [(start, line)] + [(start + again, line)] * int(again < 2)
        for chance, when, size in rng.random((3, 3)):
            if chance < 0.5 * keenness * (4 / 3 if free else 1):
                orders.append(
                    (start + when * (2 if free else 7), f"{user},{15 + 40 * size**2:.2f}")
                )
        orders += [(start - again, f"{user},20.00")] * int(again > 18)
    return {
        "simulated_exposures.csv": ["at,user,variant,device", *_lines(exposures)],
        "simulated_orders.csv": ["at,user,revenue", *_lines(orders)],
    }


def _lines(rows: list[tuple[float, str]]) -> list[str]:
    first = datetime(2025, 3, 3)
    dated = [(first + timedelta(days), rest) for days, rest in sorted(rows) if days < DAYS]
    return [f"{time:%Y-%m-%d %H:%M:%S},{rest}" for time, rest in dated]


if __name__ == "__main__":
    for name, lines in simulate(np.random.default_rng(1)).items():
        Path(sys.argv[1], name).write_text("\n".join(lines) + "\n")
