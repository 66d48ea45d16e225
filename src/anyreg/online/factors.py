"""Triangular factors of sums of outer products, which keep the digits that the sums would lose."""

import numpy as np

from anyreg.arrays import Floats


def stacked(*blocks: Floats) -> Floats:
    """The square upper-triangular R with RᵀR = Σ BᵀB over blocks B of k columns each."""
    k = blocks[0].shape[1]
    return np.asarray(np.linalg.qr(np.vstack([*blocks, np.zeros((k, k))]), mode="r"))


def log_det(root: Floats) -> float:
    """log det RᵀR of a triangular R."""
    return 2 * float(np.log(np.abs(root.diagonal())).sum())
