"""Error rates of experiments. python benchmarks/experiment_error_rates.py [RUNS]"""

import sys
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))
from experiment_streams import CASES, many_comparisons, sample_ratio_fires

if __name__ == "__main__":
    runs, rng = range(int(sys.argv[1]) if sys.argv[1:] else 400), np.random.default_rng(0)
    print("| Case | Ever wrong | Effect found |\n|---|---|---|")
    for name, case in CASES.items():
        misses, lower, _ = np.array([case.run(rng) for _ in runs]).T
        found = f"{np.mean(lower > 0):.0%}" if case.truth else "no effect"
        print(f"| {name} | {misses.mean():.1%} | {found} |", flush=True)
    for correction in ("family-wise", "e-bh"):
        any_wrong = np.mean([many_comparisons(rng, correction)[0].any() for _ in runs])
        print(f"| 12 comparisons, {correction} | {any_wrong:.1%} | no effect |")
        wrong, found = zip(*(many_comparisons(rng, correction, 4) for _ in runs), strict=True)
        share = np.mean(np.max(wrong, axis=1))
        print(
            f"| The same with 4 effects (worst false share) | {share:.1%} | {np.mean(found):.0%} |"
        )
    alarms, caught = (np.mean([sample_ratio_fires(rng, p) for _ in runs]) for p in (0.1, 0.13))
    print(f"| Sample ratio at 1%; 13% for a declared 10% | {alarms:.1%} | {caught:.0%} |")
