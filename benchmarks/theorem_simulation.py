"""How often Theorem 1's threshold is ever crossed, with and without its factor 2."""

import numpy as np

from anyreg.online import SelfNormalisedProcess

DELTA = 0.05
NOISES = {
    "Gaussian": lambda rng, shape: rng.standard_normal(shape),
    "Rademacher": lambda rng, shape: rng.choice([-1.0, 1.0], shape),
    # Variance 1, the widest uniform law that is 1-sub-Gaussian.
    "uniform": lambda rng, shape: rng.uniform(-(3**0.5), 3**0.5, shape),
}


def constant_design(noise):
    return np.ones((*noise.shape, 1))


def adversarial_design(noise):
    """Rows (runs, n, 2) chosen from past noise, for U = I.

    The adversary stakes everything on the axis whose martingale is higher, and switches when that
    falls behind. Each row adds 5% to the axis's V + U, so late rows count as much as early ones.
    """
    runs, n = noise.shape
    X, score, information = np.zeros((runs, n, 2)), np.zeros((runs, 2)), np.ones((runs, 2))
    every = np.arange(runs)
    for t in range(n):
        axis = np.argmax(score**2 / information - np.log(information), axis=1)
        X[every, t, axis] = np.sqrt(0.05 * information[every, axis])
        score += X[:, t] * noise[:, t, None]
        information += X[:, t] ** 2
    return X


def crossings(design, noise):
    """For each run, whether the threshold was crossed, and whether the one without the 2 was."""
    X = design(noise)
    runs = (
        SelfNormalisedProcess(np.eye(X.shape[2])).update(*run) for run in zip(X, noise, strict=True)
    )
    # log(1/δ) = 2 log(1/√δ).
    return np.array(
        [[run.first_crossing(d) is not None for d in (DELTA, DELTA**0.5)] for run in runs]
    ).T


if __name__ == "__main__":
    rng = np.random.default_rng(0)
    print("| Design | Noise | Theorem 1 | Without the 2 |\n|---|---|---|---|")
    for label, design, n in (
        ("constant", constant_design, 2000),
        ("adversarial", adversarial_design, 300),
    ):
        for name, draw in NOISES.items():
            right, wrong = crossings(design, draw(rng, (10_000, n))).mean(axis=1)
            print(f"| {label}, {n:,} rows | {name} | {right:.1%} | {wrong:.1%} |", flush=True)
