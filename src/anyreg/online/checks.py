"""Turn arguments into read-only float64 copies, or say what is wrong with them."""

import math

import numpy as np
from numpy.typing import ArrayLike

from anyreg.arrays import Floats
from anyreg.errors import DataError, OptionError
from anyreg.pairing import require_same_index

# Sums of squares of such numbers still fit in a float.
LARGEST = 1e140
# How far rounding may leave weights from a sum of 1, and a matrix from symmetry.
SUM_ROUNDING, SYMMETRY_ROUNDING = 1e-9, 1e-8


def finite(values: ArrayLike, name: str) -> Floats:
    try:
        if np.iscomplexobj(values) or np.ma.is_masked(values):
            raise TypeError("it is complex or has masked entries")
        array = np.array(values, dtype=np.float64)
    except (TypeError, ValueError, OverflowError) as error:
        raise DataError(f"{name} must hold real numbers: {error}.") from None
    usable = np.abs(array) <= LARGEST
    if not usable.all():
        place = np.argwhere(~usable)[0].tolist()
        raise DataError(
            f"{name}{place or ''} is {array[tuple(place)]}, "
            f"but must be finite and at most {LARGEST:g} in size."
        )
    array.flags.writeable = False
    return array


def vector(values: ArrayLike, name: str, length: int | None = None) -> Floats:
    array = np.atleast_1d(finite(values, name))
    if array.shape != (length or len(array),) or not array.size:
        raise DataError(f"{name} must have shape ({length or 'd'},), not {array.shape}.")
    return array


def rows(X: ArrayLike, y: ArrayLike, width: int | None, name: str = "y") -> tuple[Floats, Floats]:
    """A batch, or one row and a number, as (n, d) and (n,)."""
    require_same_index({"X": X, name: y})
    given, outcomes = finite(X, "X"), finite(y, name)
    X, y = np.atleast_2d(given), np.atleast_1d(outcomes)
    if y.ndim != 1 or X.shape != (len(y), width or X.shape[1]) or not X.shape[1]:
        d = width or "d"
        raise DataError(
            f"X and {name} must have shapes (n, {d}) and (n,), or be one row ({d},) and a number, "
            f"not {given.shape} and {outcomes.shape}."
        )
    return X, y


def probabilities(weights: ArrayLike | None, count: int) -> Floats:
    """Weights that sum to 1, equal if none are given."""
    if not count:
        raise OptionError("A mixture needs at least one member.")
    shares = vector(np.full(count, 1 / count) if weights is None else weights, "weights", count)
    if shares.min() < 0 or abs(shares.sum() - 1) > SUM_ROUNDING:
        raise OptionError(
            "weights must be non-negative and sum to 1, "
            f"but the least is {shares.min():g} and the sum is {shares.sum():.12g}."
        )
    return finite(shares / shares.sum(), "weights")


def matrix_root(matrix: ArrayLike, name: str, size: int | None = None) -> Floats:
    """The upper-triangular R with RᵀR = matrix. A number stands for that multiple of I."""
    array = finite(matrix, name)
    if not array.ndim:
        array = array * np.eye(size or 1)
    if array.shape != (size or len(array),) * 2 or not array.size:
        raise OptionError(f"{name} must be {size or 'd'} × {size or 'd'}, not {array.shape}.")
    scale = np.sqrt(np.abs(array.diagonal()))
    if np.any(np.abs(array - array.T) > SYMMETRY_ROUNDING * np.outer(scale, scale)):
        raise OptionError(f"{name} must be symmetric.")
    try:
        return finite(np.linalg.cholesky(array).T, name)
    except np.linalg.LinAlgError:
        least = np.linalg.eigvalsh(array)[0]
        raise OptionError(
            f"{name} must be positive definite, but its least eigenvalue is {least:g}."
        ) from None


def positive(value: float, name: str, most: float = math.inf) -> float:
    number = finite(value, name)
    if number.ndim or not 0 < number <= most:
        allowed = "a positive number" if most == math.inf else f"a number in (0, {most:g}]"
        raise OptionError(f"{name} must be {allowed}, not {value}.")
    return float(number)


def dimension(n_features: int) -> int:
    if not isinstance(n_features, int | np.integer) or n_features < 1:
        raise OptionError(f"n_features must be a positive whole number, not {n_features!r}.")
    return int(n_features)


def surprise(delta: float) -> float:
    """log(1/δ)."""
    return -math.log(positive(delta, "delta", most=1))
