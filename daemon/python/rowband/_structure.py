"""What the caller says of a matrix, and how it lies in memory, as a job's parameters."""

import numpy as np

from ._connection import LARGEST_INLINE
from ._memory import Array

# SciPy's short names.
LONG_NAMES = {"gen": "general", "sym": "symmetric", "her": "hermitian", "pos": "positive definite"}


def assumed(a: Array, assume_a: str | None, lower: bool) -> tuple[Array, str | None]:
    """The matrix to send, and its `assume`. Kinds that the daemon lacks are spelt out in a copy."""
    match LONG_NAMES.get(assume_a or "", assume_a):
        case None:
            return a, None
        case "general" | "banded":
            return a, "general"
        case "positive definite":
            return a, "positive" if lower else "positive-upper"
        case "lower triangular":
            return a, "lower"
        case "upper triangular":
            return a, "upper"
        case "diagonal":
            return np.tril(np.triu(a)), "lower"
        case "tridiagonal":
            return np.tril(np.triu(a, -1), 1), None
        case "symmetric":
            return mirrored(a, a.swapaxes(-1, -2), lower), None
        case "hermitian":
            whole = mirrored(a, a.swapaxes(-1, -2).conj(), lower)
            return np.where(np.eye(a.shape[-1], dtype=bool), whole.real, whole), None
    raise ValueError(f"assume_a={assume_a!r} is not a kind of matrix that scipy.linalg.solve has")


def mirrored(a: Array, mirror: Array, lower: bool) -> Array:
    is_lower = np.tri(a.shape[-1], dtype=bool)
    return np.where(is_lower if lower else is_lower.T, a, mirror)


def described(
    a: Array, assume_a: str | None, lower: bool, transposed: bool
) -> tuple[Array, dict[str, str]]:
    """The array to send for a square `a`, and the parameters that say how to read it."""
    a, assume = assumed(a, assume_a, lower)
    parameters = {"assume": assume} if assume else {}
    if transposed:
        parameters["transposed"] = "true"
    # The devices transpose many times faster than the host.
    if a.nbytes > LARGEST_INLINE and abs(a.strides[-2]) < abs(a.strides[-1]):
        return a.swapaxes(-1, -2), parameters | {"column-major": "true"}
    return a, parameters
