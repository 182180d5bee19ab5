"""What the caller says of a matrix, and how it lies in memory, as a job's parameters."""

from typing import Any, Literal

import numpy as np

from ._devices import Operand, apply
from ._inputs import LARGEST_INLINE
from ._memory import Array

Kind = Literal[
    "general",
    "gen",
    "symmetric",
    "sym",
    "hermitian",
    "her",
    "positive definite",
    "pos",
    "lower triangular",
    "upper triangular",
    "diagonal",
    "tridiagonal",
    "banded",
]

# SciPy's short names.
LONG_NAMES = {"gen": "general", "sym": "symmetric", "her": "hermitian", "pos": "positive definite"}


def assumed(a: Operand, assume_a: str | None, lower: bool) -> tuple[Operand, str | None]:
    """The matrix to send, and its `assume`. The host spells out kinds that the daemon lacks."""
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
            a = np.asarray(a)
            return mirrored(a, a.swapaxes(-1, -2), lower), None
        case "hermitian":
            a = np.asarray(a)
            whole = mirrored(a, a.swapaxes(-1, -2).conj(), lower)
            return np.where(np.eye(a.shape[-1], dtype=bool), whole.real, whole), None
    raise ValueError(f"assume_a={assume_a!r} is not a kind of matrix that scipy.linalg.solve has")


def mirrored(a: Array, mirror: Array, lower: bool) -> Array:
    is_lower = np.tri(a.shape[-1], dtype=bool)
    return np.where(is_lower if lower else is_lower.T, a, mirror)


def described(a: Operand, assume_a: str | None, lower: bool) -> tuple[Operand, dict[str, Any]]:
    """The array to send for a square `a`, and the parameters that say how to read it."""
    a, assume = assumed(a, assume_a, lower)
    a, parameters = laid_out(a)
    return a, parameters | {"assume": assume}


def laid_out(a: Operand) -> tuple[Operand, dict[str, Any]]:
    """A matrix in Fortran order is sent as it lies, since devices transpose far faster."""
    if a.nbytes > LARGEST_INLINE:
        down, across = map(abs, a.strides[-2:])
        if down < across:
            return apply("swapaxes", a, -1, -2), {"column_major": True}
    return a, {}
