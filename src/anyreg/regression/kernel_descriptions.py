"""scikit-learn's standard kernels as plain data: a list of steps, operands before operators."""

from importlib import import_module
from typing import Any

import numpy as np

from anyreg.errors import StateError
from anyreg.online.kernel_values import SKLEARN_KERNELS

Step = dict[str, Any]

# Each class that a file may name, with its operands and the parameters that decide its values.
_ALLOWED: dict[str, tuple[tuple[str, ...], tuple[str, ...]]] = {
    "Sum": (("k1", "k2"), ()),
    "Product": (("k1", "k2"), ()),
    "Exponentiation": (("kernel",), ("exponent",)),
    "ConstantKernel": ((), ("constant_value",)),
    "WhiteKernel": ((), ("noise_level",)),
    "RBF": ((), ("length_scale",)),
    "Matern": ((), ("length_scale", "nu")),
    "RationalQuadratic": ((), ("length_scale", "alpha")),
    "ExpSineSquared": ((), ("length_scale", "periodicity")),
    "DotProduct": ((), ("sigma_0",)),
    "PairwiseKernel": ((), ("gamma", "metric")),
}


def described(kernel: Any) -> list[Step] | None:
    """None if any part is not on the list, as a subclass or a function is not."""
    name = type(kernel).__name__
    if type(kernel).__module__ != SKLEARN_KERNELS or name not in _ALLOWED:
        return None
    if name == "PairwiseKernel" and (callable(kernel.metric) or kernel.pairwise_kernels_kwargs):
        return None
    operands, parameters = _ALLOWED[name]
    steps = []
    for operand in operands:
        if (part := described(getattr(kernel, operand))) is None:
            return None
        steps += part
    values = {key: _plain(getattr(kernel, key)) for key in parameters}
    return [*steps, {"name": name, "parameters": values}]


def rebuilt(steps: list[Step]) -> Any:
    try:
        kernels = import_module(SKLEARN_KERNELS)
    except ImportError as error:
        raise StateError(
            "This model's kernel is scikit-learn's: run `pip install scikit-learn`, or pass an "
            "equal function as anyreg.load(path, kernel=k)."
        ) from error
    stack: list[Any] = []
    for step in steps:
        operands, parameters = _ALLOWED[step["name"]]
        given = {operand: stack.pop() for operand in reversed(operands)}
        given |= {key: step["parameters"][key] for key in parameters}
        stack.append(getattr(kernels, step["name"])(**given))
    (kernel,) = stack
    return kernel


def _plain(value: Any) -> Any:
    if value is None or isinstance(value, str):
        return value
    numbers = np.asarray(value, dtype=float)
    return numbers.ravel().tolist() if numbers.ndim else float(numbers)
