"""Write `simulated_checkout.csv`: made-up data from an A/B test of a checkout page.

The new page adds 3 to mean spend, a phone takes 4 off, and each unit of history adds 0.2.
The noise is skewed and larger on the new page, which gets more of the traffic in the second week.

    python examples/simulate_checkout.py > examples/simulated_checkout.csv
"""

from datetime import date, timedelta

import numpy as np

DAYS, VISITS_A_DAY = 14, 200


def simulate(rng: np.random.Generator) -> str:
    """The file's text."""
    lines = ["day,page,device,history,spend"]
    for day in np.repeat(range(DAYS), VISITS_A_DAY).tolist():
        # Only uniform draws: NumPy may change how it samples other distributions.
        page, device, past, luck = rng.random(4)
        new, phone = page < (0.5 if day < 7 else 0.7), device < 0.6
        history = round(-50 * np.log1p(-past))
        noise = (10 if new else 7) * (-np.log1p(-luck) - 1)
        spend = 20 + 3 * new - 4 * phone + 0.2 * history + noise
        lines.append(
            f"{date(2025, 3, 1) + timedelta(day)},{'new' if new else 'current'},"
            f"{'phone' if phone else 'desktop'},{history},{spend:.2f}"
        )
    return "\n".join(lines)


if __name__ == "__main__":
    print(simulate(np.random.default_rng(1)))
