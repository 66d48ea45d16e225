"""The rule of rank: a direction counts when it exceeds what rounding alone could give it.

Rows hold a direction down to `ROW_ROUNDING` of their size. Their cross-products hold only half the
digits, so a judge that has nothing else needs a tolerance of its own. All of them are here.
"""

import numpy as np

from anyreg.arrays import Flags, Floats, Integers

# The error of our arithmetic on rows, as a share of their columns' size.
ROW_ROUNDING = 1e-12
# The error of numbers as they were given, which shifting a column does not remove.
INPUT_ROUNDING = 2e-15
# A contrast with less than this share outside the rows' span is identified.
SPAN_TOLERANCE = 1e-9
# A fit still moves along a direction this flat, so it is at rest before `ROW_ROUNDING` is judged.
WEIGHTED_ROUNDING = 1e-13
# The error of cross-products that were summed over a stream and then centred, as correlations.
SUMMED_ROUNDING = 1e-9
# Centring such sums leaves a constant column this share of its length.
CENTRED_ROUNDING = 1e-6
# The error of a covariance made from a root in one product. Nearly equal contrasts must survive it.
PRODUCT_ROUNDING = 1e-15
# A triangular root whose pivots are all above this share is inverted without a search for rank.
CLEAR_PIVOT = 1e-4


def exceeds_rounding(
    sizes: Floats, rounding: float = ROW_ROUNDING, scale: Floats | float | None = None
) -> Flags:
    """Which `sizes` (..., k) are real, beside a `scale` that is by default the largest of them."""
    if scale is None:
        scale = sizes.max(axis=-1, keepdims=True, initial=0.0)
    return sizes > rounding * scale


def pseudo_inverse(
    products: Floats, lengths: Floats, rounding: float, scale: float | None = None
) -> tuple[Floats, Integers]:
    """An inverse and the rank of `products` (..., k, k), judged in units of the columns' `lengths`.

    A column of infinite length is left out.
    """
    values, vectors = np.linalg.eigh(products / lengths[..., None] / lengths[..., None, :])
    kept = exceeds_rounding(values, rounding, scale)
    root = vectors / np.sqrt(np.where(kept, values, np.inf))[..., None, :] / lengths[..., None]
    return root @ root.mT, kept.sum(axis=-1)


def inverse_root(root: Floats) -> Floats:
    """S with SSᵀ = (RᵀR)⁻¹ for a triangular `root` R, less the directions that rounding hides."""
    if exceeds_rounding(np.abs(root.diagonal()), CLEAR_PIVOT).all():
        # SciPy's solve_triangular takes up to twice as long at these sizes.
        return np.asarray(np.linalg.inv(root), np.float64)
    _, values, vectors = np.linalg.svd(root)
    kept = exceeds_rounding(values, WEIGHTED_ROUNDING)
    return np.asarray(vectors.T / np.where(kept, values, np.inf))
