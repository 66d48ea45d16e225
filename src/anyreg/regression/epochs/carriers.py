"""What the variance guard needs to know of the rows that carry a contrast.

Here w is a row's weight, scaled to a mean square of 1. The epochs keep no third or fourth powers
of it, but a row's λm is about w² plus 1 for each other direction, which stands in for them.
That errs high in a sorted file, where the sums over blocks of neighbouring rows show them instead.
"""

from typing import Any, NamedTuple

import numpy as np

from anyreg.arrays import Floats
from anyreg.inference.guard import (
    LONGEST_TAIL,
    NORMAL_KURTOSIS,
    guard_factor,
    kurtosis_of,
    tail_of,
    unshown_tail,
)
from anyreg.inference.numerics import jitable, or_one, pick
from anyreg.regression.epochs.neighbours import Neighbours

# A variance with no more degrees of freedom than this gives an infinite interval.
LEAST_FREEDOM = 2.0
# Scores whose roots lean this far to one sign, as a lognormal's do, cancel none of their skew.
FULL_LEAN = 0.25


class Carriers(NamedTuple):
    """For each contrast, by the weights of least squares.

    `focus` is the share of those rows' leverage that lies along the contrast, and the blocks have
    `confirmed` this share of `mean_fourth`. `one_sided` is (mean w)², `lopsided` the
    scores' asymmetry from 0 to 1, and `unlike` `guard_factor`'s.
    """

    focus: Any
    confirmed: Any
    one_sided: Any
    lopsided: Any
    unlike: Any

    @classmethod
    def unknown(cls, contrasts: int) -> "Carriers":
        return cls(*np.outer([1.0, 1.0, 0.0, 1.0, 1.0], np.ones(contrasts)))

    @classmethod
    def of(
        cls, n: Floats, predicted: Floats, target: Floats, products: Floats, neighbours: Neighbours,
        anchors: Floats,
    ) -> "Carriers":  # fmt: skip
        """For several scans, along a first axis: from the counts (1,) of all rows and of
        well-predicted ones, the whitened contrasts (k, q), their `products` (KINDS, k, q) with the
        moments, and the rows that raised the rank."""
        rank, squares = target.shape[1], np.einsum("ekq,eckq->ceq", target, products)
        length, along = or_one(squares[0]), (anchors @ target) ** 2
        # Every level has a row among those that raised the rank, which shows how they overlap.
        leverage = length * (np.vecdot(anchors, anchors)[:, None] @ along)[:, 0]
        focus = pick(leverage > 0, np.vecdot(along.mT, along.mT) / or_one(leverage), 1.0)
        scores, blocks = neighbours.blocks[..., :-1].swapaxes(0, 1)
        total = np.ones(blocks.shape[1]) @ blocks + anchors.sum(axis=1)
        # As far as the design spans the constant, zᵀΣz is 1. These are means of w by term.
        mean, own, _, lent = np.einsum("ek,eckq->ceq", total, products) / np.sqrt(n * length)
        guess = mean_fourth(rank, focus, squares[3] / length)
        # The blocks' means of w tell as much as they hold of its square.
        means = target.mT @ blocks.mT * (np.sqrt(n / length) / neighbours.size)[..., None]
        share = neighbours.size / n
        powers = means**2
        unseen = 1 - np.minimum(share * powers.sum(axis=-1), 1.0) ** 2
        third = share * np.vecdot(powers, means) + unseen * (lent - (rank - 1) * mean)
        fourth = np.clip(share * np.vecdot(powers, powers) + unseen * guess, 1.0, guess)
        variances = fourth * (own * length / or_one(squares[1])) ** 2
        lopsided = _lopsidedness(target.mT @ scores.mT, np.ceil(n / neighbours.size)[..., None])
        # Without a constant, skew may differ in ways that no term shows. Far rows are in no block.
        spanned = n * np.vecdot(total, total)[:, None] / np.maximum(predicted + rank, 1) ** 2
        unlike = third**2 / fourth + variances + lopsided + np.maximum(1 - spanned, 0.0)
        unlike = pick(squares[1] > 0, np.minimum(unlike, 1.0), 1.0)
        return cls(focus, fourth / guess, np.minimum(mean**2, 1.0), lopsided, unlike)


def _lopsidedness(scores: Floats, counts: Floats) -> Floats:
    """From the signed roots of the first blocks' scores, so that no outlier decides it."""
    centred = scores - scores.sum(axis=-1, keepdims=True) / counts
    roots = np.sqrt(np.abs(centred)) * (np.arange(scores.shape[-1]) < counts)
    by_chance = np.vecdot(roots, roots) / 2
    lean = (np.copysign(roots, centred).sum(axis=-1) ** 2 - by_chance) / FULL_LEAN**2
    return np.asarray(np.clip(lean / or_one(roots.sum(axis=-1) ** 2), 0.0, 1.0))


@jitable
def mean_fourth(rank: int, focus: Any, lent: Any) -> Any:
    """The mean of w⁴, from that of w²λm. Among levels that exclude each other, `focus` gives it."""
    return np.maximum(np.maximum(lent - (rank - 1), focus * lent), 1.0)


@jitable
def pooled_shape(
    rows: Any, rank: int, squares: Any, cubes: Any, fourths: Any
) -> tuple[Any, Any, Any]:
    """The residuals' tail, the most that opposite skews could hide from it, and their kurtosis."""
    n = np.maximum(rows - rank, 1)
    kurtosis, variance = kurtosis_of(n, squares, fourths), or_one(squares / n)
    hidden = kurtosis - NORMAL_KURTOSIS - (cubes / n / variance) ** 2 / variance
    return tail_of(n, squares, cubes, fourths), np.minimum(hidden, LONGEST_TAIL), kurtosis


@jitable
def guarded(
    n: Any, rank: int, mean_square: Any, shape: tuple[Any, Any, Any], carriers: Carriers,
    ones: Any, lent: Any, variance: Any,
) -> tuple[Any, Any]:  # fmt: skip
    """The factor on a variance and its freedom, for weights with these Σw², Σw²λm and Σw²v."""
    fourth = carriers.confirmed * mean_fourth(rank, carriers.focus, lent / or_one(ones))
    rarity = np.maximum(fourth, 1.0) + (1 - carriers.one_sided)
    reach = mean_square * ones * rarity / n / or_one(variance)
    shown, hidden, kurtosis = shape
    unshown = np.maximum(carriers.lopsided**2 * hidden, unshown_tail(n, carriers.one_sided))
    factor = guard_factor(n, rarity, np.maximum(shown, unshown), kurtosis, carriers.unlike, reach)
    freedom = (n - rank) / np.maximum(rarity - 1 + carriers.unlike, 1.0)
    return pick(freedom > LEAST_FREEDOM, factor, np.inf), freedom
