"""What the variance guard needs to know of the rows that carry a contrast.

Here w is a row's weight, scaled to a mean square of 1. The epochs keep no third or fourth powers
of it, but a row's λm is about w² plus 1 for each other direction, which stands in for them.
That errs high in a sorted file, where the sums over blocks of neighbouring rows show them instead.
"""

from typing import Any, NamedTuple

import numpy as np

from anyreg.arrays import Floats
from anyreg.inference.guard import guard_factor, kurtosis_of, presumed_tail, tail_of
from anyreg.inference.numerics import jitable, or_one, pick
from anyreg.regression.epochs.neighbours import Neighbours

# A variance with no more degrees of freedom than this gives an infinite interval.
LEAST_FREEDOM = 2.0


class Carriers(NamedTuple):
    """For each contrast, by the weights of least squares.

    `focus` is the share of those rows' leverage that lies along the contrast, and the blocks have
    `confirmed` this share of `mean_fourth`. `one_sided` is (mean w)², and `unlike`
    `guard_factor`'s.
    """

    focus: Any
    confirmed: Any
    one_sided: Any
    unlike: Any

    @classmethod
    def unknown(cls, contrasts: int) -> "Carriers":
        return cls(*np.outer([1.0, 1.0, 0.0, 1.0], np.ones(contrasts)))

    @classmethod
    def of(
        cls, n: int, target: Floats, products: Floats, neighbours: Neighbours, anchors: Floats
    ) -> "Carriers":
        """From the whitened contrasts (k, q), their `products` (KINDS, k, q) with the moments, and
        the rows that raised the rank (k, k)."""
        rank, squares = len(target), np.einsum("kq,ckq->cq", target, products)
        length, along = or_one(squares[0]), (anchors @ target) ** 2
        # Every level has a row among the anchors, so they show which levels exclude each other.
        leverage = length * (np.vecdot(anchors, anchors) @ along)
        focus = pick(leverage > 0, np.vecdot(along, along, axis=0) / or_one(leverage), 1.0)
        blocks = neighbours.blocks[1, :, :-1]
        total = blocks.sum(axis=0) + anchors.sum(axis=0)
        # As far as the design spans the constant, zᵀΣz is 1. These are means of w by term.
        mean, own, _, lent = total @ products / np.sqrt(n * length)
        guess = mean_fourth(rank, focus, squares[3] / length)
        # The blocks' means of w tell as much as they hold of its square.
        means, share = (
            blocks @ target * (np.sqrt(n / length) / neighbours.size),
            neighbours.size / n,
        )
        powers = means**2
        unseen = 1 - np.minimum(share * powers.sum(axis=0), 1.0) ** 2
        third = share * np.vecdot(powers, means, axis=0) + unseen * (lent - (rank - 1) * mean)
        fourth = np.clip(share * np.vecdot(powers, powers, axis=0) + unseen * guess, 1.0, guess)
        variances = fourth * (own * length / or_one(squares[1])) ** 2
        unlike = third**2 / fourth + variances + max(1 - total @ total / n, 0.0)
        unlike = pick(squares[1] > 0, np.minimum(unlike, 1.0), 1.0)
        return cls(focus, fourth / guess, np.minimum(mean**2, 1.0), unlike)


@jitable
def mean_fourth(rank: int, focus: Any, lent: Any) -> Any:
    """The mean of w⁴, from that of w²λm. Among levels that exclude each other, `focus` gives it."""
    return np.maximum(np.maximum(lent - (rank - 1), focus * lent), 1.0)


@jitable
def pooled_shape(n: Any, squares: Any, cubes: Any, fourths: Any) -> tuple[Any, Any]:
    """The residuals' tail and kurtosis."""
    tail = np.maximum(tail_of(n, squares, cubes, fourths), presumed_tail(n))
    return tail, kurtosis_of(n, squares, fourths)


@jitable
def guarded(
    n: Any, rank: int, mean_square: Any, shape: tuple[Any, Any], carriers: Carriers,
    ones: Any, lent: Any, variance: Any,
) -> tuple[Any, Any]:  # fmt: skip
    """The factor on a variance and its freedom, for weights with these Σw², Σw²λm and Σw²v."""
    fourth = carriers.confirmed * mean_fourth(rank, carriers.focus, lent / or_one(ones))
    rarity = np.maximum(fourth, 1.0) + (1 - carriers.one_sided)
    reach = mean_square * ones * rarity / n / or_one(variance)
    factor = guard_factor(n, rarity, shape[0], shape[1], carriers.unlike, reach)
    freedom = (n - rank) / np.maximum(rarity - 1 + carriers.unlike, 1.0)
    return pick(freedom > LEAST_FREEDOM, factor, np.inf), freedom
