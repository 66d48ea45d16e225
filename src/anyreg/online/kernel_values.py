"""A user's kernel, called with checks."""

from collections.abc import Callable
from copy import deepcopy
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from anyreg.arrays import Floats
from anyreg.errors import DataError, OptionError
from anyreg.online import checks

KernelFunction = Callable[[Floats, Floats], ArrayLike]

SKLEARN_KERNELS = "sklearn.gaussian_process.kernels"
# How far a kernel's values may be off, as a share of k(x, x). Single precision passes.
KERNEL_ROUNDING = 1e-5
# Without `diag`, k(x, x) is read off blocks of this many points.
_BLOCK = 64
_FEW = 8


def from_sklearn(kernel: object) -> bool:
    return any(kind.__module__ == SKLEARN_KERNELS for kind in type(kernel).__mro__)


def not_positive(where: str) -> DataError:
    return DataError(
        f"The kernel is not positive semi-definite: it gives a negative variance {where}. "
        "If it is so in theory, compute it in double precision."
    )


class CheckedKernel:
    """k(A, B), for points (n, d) and (m, d). A WhiteKernel is noise, so it counts as 0."""

    def __init__(self, kernel: KernelFunction) -> None:
        if isinstance(kernel, type) or not callable(kernel):
            raise OptionError(
                "kernel must be a function k(A, B) from points (n, d) and (m, d) to values (n, m), "
                f"such as scikit-learn's RBF(0.5), not {kernel!r}."
            )
        self._kernel: Any = kernel
        self.had_white_noise = False
        if from_sklearn(kernel):
            if type(kernel).__name__ == "WhiteKernel":
                raise OptionError("A WhiteKernel is only noise. Give a kernel for the function.")
            self._kernel = deepcopy(kernel)  # set_params would change it under the fit
            for part in (self._kernel, *self._kernel.get_params().values()):
                if type(part).__name__ == "WhiteKernel":
                    # Its k(A, B) is 0 already, but its diag is not.
                    part.noise_level, self.had_white_noise = 0.0, True

    def __call__(self, A: Floats, B: Floats) -> Floats:
        return _values("k(A, B)", self._kernel, (A, B))

    def diagonal(self, A: Floats) -> Floats:
        """k(x, x) for each of one or more points."""
        if callable(diag := getattr(self._kernel, "diag", None)):
            values = _values("diag(A)", diag, (A,))
        else:
            blocks = (A[start : start + _BLOCK] for start in range(0, len(A), _BLOCK))
            values = np.concatenate([self(block, block).diagonal() for block in blocks])
        if values.min() < 0:
            raise not_positive(f"k(x, x) = {values.min():g}")
        return values

    def against(self, points: Floats, diagonal: Floats, new: int) -> Floats:
        """k(points, the last `new` of them), checked for symmetry and against `diagonal`."""
        values = self(points, points[-new:])
        # A few earlier points too, or rows that come singly would never be checked.
        near = slice(-new - _FEW, None)
        size = np.sqrt(diagonal[near])
        allowed = KERNEL_ROUNDING * np.outer(size, size[-new:])
        if (np.abs(values[-new:].diagonal() - diagonal[-new:]) > allowed[-new:].diagonal()).any():
            raise DataError("The kernel's k(x, x) differs between diag(A) and k(A, B), or by call.")
        # An oblong block, which also shows a kernel that ignores one of its arguments.
        few = slice(-min(max(new // 2, 1), _FEW), None)
        if (np.abs(values[near, few] - self(points[few], points[near]).T) > allowed[:, few]).any():
            raise DataError("The kernel is not symmetric: k(A, B) is not the transpose of k(B, A).")
        return values


def _values(name: str, function: Callable[..., ArrayLike], points: tuple[Floats, ...]) -> Floats:
    shapes = " and ".join(str(part.shape) for part in points)
    try:
        found = function(*(part.copy() for part in points))
    except (TypeError, ValueError, LookupError, ArithmeticError) as error:
        raise DataError(f"The kernel's {name} failed on points {shapes}: {error}") from error
    values, wanted = checks.finite(found, f"The kernel's {name}"), tuple(map(len, points))
    if values.shape != wanted:
        raise DataError(
            f"The kernel's {name} must have shape {wanted} for points {shapes}, not {values.shape}."
        )
    return values
