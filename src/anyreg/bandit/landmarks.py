"""Features that stand in for a Gaussian kernel: Nyström's, from landmarks among the contexts."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.spatial.distance import cdist, pdist

from anyreg.arrays import Floats
from anyreg.bandit.wild_values import feature_limits

LANDMARKS = 192
# They are chosen from so many of the latest contexts, by so many steps of k-means.
SAMPLE, STEPS = 4096, 4
# A feature's scale leaves out this share of its values at each end.
TAIL = 0.02
# Directions of the landmarks' kernel matrix below this share of the largest are mostly rounding.
LEAST_EIGENVALUE = 1e-8


@dataclass(frozen=True)
class Landmarks:
    """`points` (landmarks, width) are in the units (x − centres) · scales, where the kernel is
    exp(−distance²). `whitener` (landmarks, LANDMARKS) turns its values into features, whose
    products are the kernel's as far as the landmarks reach.
    """

    centres: Floats
    scales: Floats
    points: Floats
    whitener: Floats

    @classmethod
    def none(cls) -> Self:
        return cls(np.zeros(0), np.zeros(0), np.zeros((0, 0)), np.zeros((0, LANDMARKS)))

    @classmethod
    def among(cls, contexts: Floats) -> Self:
        centres, scales = _robust_units(contexts := contexts[-SAMPLE:])
        z = _placed(contexts, centres, scales)
        distinct = z[np.sort(np.unique(z, axis=0, return_index=True)[1])]
        if len(distinct) < 2:
            return cls.none()
        points = distinct[
            np.linspace(0, len(distinct) - 1, min(len(distinct), LANDMARKS), dtype=int)
        ]
        stretch = 1 / np.median(pdist(points))  # a typical pair of contexts has a kernel of 1/e
        for _ in range(STEPS * (len(distinct) > LANDMARKS)):
            nearest = cdist(z, points, "sqeuclidean").argmin(axis=1)
            totals = points.copy()
            np.add.at(totals, nearest, z)
            points = totals / (1 + np.bincount(nearest, minlength=len(points)))[:, None]
        points = points * stretch
        values, vectors = np.linalg.eigh(_kernel(points, points))
        kept = values > LEAST_EIGENVALUE * values[-1]
        whitener = np.zeros((len(points), LANDMARKS))
        whitener[:, : kept.sum()] = vectors[:, kept] / np.sqrt(values[kept])
        return cls(centres, scales * stretch, points, whitener)

    def features(self, contexts: Floats) -> Floats:
        """(rows, LANDMARKS). Columns that came after the landmarks were chosen have no say."""
        z = _placed(contexts[:, : len(self.centres)], self.centres, self.scales)
        return _kernel(z, self.points) @ self.whitener

    def saved(self) -> dict[str, Any]:
        return dict(vars(self))


def _kernel(one: Floats, other: Floats) -> Floats:
    return np.exp(-cdist(one, other, "sqeuclidean"))


def _placed(contexts: Floats, centres: Floats, scales: Floats) -> Floats:
    z = (contexts - centres) * scales
    return np.where(z == z, z, 0.0)


def _robust_units(contexts: Floats) -> tuple[Floats, Floats]:
    """Means and inverse spreads, less wild values and with the tails drawn in."""
    centres, scales = np.zeros((2, contexts.shape[1]))
    for at, (column, low, high) in enumerate(
        zip(contexts.T, *feature_limits(contexts), strict=True)
    ):
        known = np.sort(column[(column == column) & ~((column < low) | (column > high))])
        if len(known) and known[0] < known[-1]:
            cut = int(np.ceil(TAIL * len(known)))
            drawn = (
                known.clip(known[cut], known[-1 - cut]) if known[cut] < known[-1 - cut] else known
            )
            centres[at], scales[at] = drawn.mean(), 1 / drawn.std()
    return centres, scales
