"""KernelModel's bands beside Abbasi-Yadkori's, and its speed beside scikit-learn's.

Run: python benchmarks/kernel_bands.py [runs for each setting]
"""

import sys

import numpy as np
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, Matern
from threadpoolctl import threadpool_limits
from timing import compare

import anyreg as ar

ALPHA, NORM, ROUNDS, CANDIDATES = 0.05, 5.0, 200, 200
KERNELS = {"RBF": RBF, "Matérn 5/2": lambda length: Matern(length, nu=2.5)}
KERNELS["Matérn 3/2"] = lambda length: Matern(length, nu=1.5)
LENGTHS = {1: 0.2, 2: 0.3, 4: 0.6}


class Textbook:
    """Abbasi-Yadkori's band on fixed candidates, by Kalman updates."""

    def __init__(self, gram, sigma, ridge):
        self.mean, self.covariance = np.zeros(len(gram)), gram.copy()
        self.sigma, self.ridge, self.log_det = sigma, ridge, 0.0

    def update(self, at, y):
        column = self.covariance[at].copy()
        self.log_det += np.log1p(column[at] / self.ridge)
        self.mean += column * (y - self.mean[at]) / (column[at] + self.ridge)
        self.covariance -= np.outer(column, column / (column[at] + self.ridge))

    def ends(self):
        radius = self.sigma * np.sqrt((self.log_det + 2 * np.log(1 / ALPHA)) / self.ridge) + NORM
        reach = radius * np.sqrt(self.covariance.diagonal())
        return self.mean - reach, self.mean + reach


def problem(rng, kernel, d, norm):
    """Candidates, and the values there of a random function of exactly this norm."""
    points, centres = rng.random((CANDIDATES, d)), rng.random((20, d))
    weights = rng.standard_normal(20)
    weights *= norm / np.sqrt(weights @ kernel(centres) @ weights)
    return points, kernel(points, centres) @ weights


def run(rng, kernel, d, sigma, norm):
    """UCB under each band. Widths are compared on the same rows, those that ours chose.

    The tuned rival has the best in hindsight of four ridges, and is cut to ±B as ours is.
    """
    points, truth = problem(rng, kernel, d, norm)
    model = ar.KernelModel(kernel, noise=ar.SubGaussian(sigma), norm=NORM, alpha=ALPHA)
    gram, ridges = kernel(points), (sigma / NORM) ** 2 * 10.0 ** np.arange(4)
    beside = [Textbook(gram, sigma, ridge) for ridge in ridges]
    rivals = [Textbook(gram, sigma, ridge) for ridge in (ridges[0], sigma**2)]
    missed, ratios, tuned, widest, regrets = False, [], [], 0.0, np.zeros(3)
    band = model.predict(points)
    for noise in rng.normal(0, sigma, ROUNDS):
        ours, theirs = band["upper"].argmax(), [rival.ends()[1].argmax() for rival in rivals]
        regrets += truth.max() - truth[[ours, *theirs]]
        for textbook, at in zip([*rivals, *beside], theirs + [ours] * len(beside), strict=True):
            textbook.update(at, truth[at] + noise)
        band = model.update(points[[ours]], [truth[ours] + noise]).predict(points)
        missed |= bool(band.alerts) or np.any((truth < band["lower"]) | (band["upper"] < truth))
        width, ends = band["upper"] - band["lower"], np.array([one.ends() for one in beside])
        ratio = width / np.ptp(ends[0], axis=0)
        tuned.append(np.mean(width / np.ptp(ends.clip(-NORM, NORM), axis=1), axis=1))
        ratios.append(ratio.mean())
        widest = max(widest, ratio.max())
    return missed, np.mean(ratios), np.mean(tuned, axis=0).max(), widest, *regrets


def bands(runs):
    print("| Kernel | d | Noise | Missed | Width ratio | Largest | To tuned | Regret ", end="")
    print("| Theirs | Theirs at the ridge σ² |\n" + "|---" * 10 + "|")
    rng, everything = np.random.default_rng(0), []

    def line(label, found):
        missed, mean, tuned, _, *regrets = np.mean(found, axis=0)
        print(
            f"| {label} | {missed * len(found):.0f} of {len(found)} | {mean:.2f} "
            f"| {np.max(found, axis=0)[3]:.2f} | {tuned:.2f} |",
            *(f"{regret:.0f} |" for regret in regrets),
            flush=True,
        )

    for name, make in KERNELS.items():
        for d, length in LENGTHS.items():
            for sigma in (0.05, 0.5):
                # The declared norm is the true one in half the runs, and twice it in the others.
                norms = np.resize([NORM, NORM / 2], runs)
                found = [run(rng, make(length), d, sigma, norm) for norm in norms]
                line(f"{name} | {d} | {sigma}", found)
                everything += found
    line("All | | ", everything)


def speed():
    print("\n| Work | anyreg | GaussianProcessRegressor | Ratio |\n|---|---|---|---|")
    rng, kernel, sigma = np.random.default_rng(0), RBF(0.3), 0.2
    X, y, grid = rng.random((2000, 2)), rng.normal(0, sigma, 2000), rng.random((500, 2))
    fresh = rng.random((300, 500, 2))

    def ours(ends, points):
        model = ar.KernelModel(kernel, noise=ar.SubGaussian(sigma), norm=NORM)
        for end, at in zip(ends, points, strict=False):
            model.update(X[model.n : end], y[model.n : end]).predict(at)

    def theirs(ends, points):
        model = GaussianProcessRegressor(kernel, alpha=(sigma / NORM) ** 2, optimizer=None)
        for end, at in zip(ends, points, strict=False):
            model.fit(X[:end], y[:end]).predict(at, return_std=True)

    for work, *job in [
        ("300 rounds: a row, then the same 500 points", range(1, 301), [grid] * 300),
        ("300 rounds: a row, then 500 new points", range(1, 301), fresh),
        ("500 rounds: a row, then one new point", range(1, 501), grid[:, None]),
        ("2,000 rows at once, then 500 points", [2000], [grid]),
    ]:
        compare(work, lambda job=job: ours(*job), lambda job=job: theirs(*job), repeats=1)


if __name__ == "__main__":
    with threadpool_limits(1):
        bands(int(sys.argv[1]) if sys.argv[1:] else 10)
    speed()
