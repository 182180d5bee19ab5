"""Arithmetic and random numbers that give the same bits on every machine.

An exact solution is stored under a hash of its system, and must be found again elsewhere. BLAS,
the C library's functions, NumPy's sums, complex products and distributions all differ between
builds. So systems are made from the raw bits of PCG64 and single IEEE operations, in a fixed order.
"""

from collections.abc import Sequence
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

Array = NDArray[Any]
T = TypeVar("T")

LN_2 = 0.6931471805599453
LN_10 = 2.302585092994046


def exp(x: ArrayLike) -> Array:
    """e^x = 2^k e^r, with Taylor's series for |r| <= ln(2) / 2."""
    k = np.rint(np.divide(x, LN_2))
    r = np.subtract(x, k * LN_2)
    series = np.ones_like(r)
    for term in range(14, 0, -1):
        series = 1 + series * r / term
    return np.asarray(np.ldexp(series, k.astype(np.int32)))


def ten_to(x: ArrayLike) -> Array:
    return exp(np.multiply(x, LN_10))


def times(a: Array, b: Array) -> Array:
    """The product of entries, which a fused multiply-add cannot change."""
    return np.asarray(a.real * b + 1j * (a.imag * b) if np.iscomplexobj(a) else a * b)


def total(a: Array) -> Array:
    """The sum along the first axis, from first to last."""
    return np.asarray(np.cumsum(a, axis=0)[-1])


def product(a: Array, b: Array) -> Array:
    """The product of two matrices."""
    return total(times(a.T[:, :, None], b[:, None, :]))


def squared_size(a: Array) -> Array:
    return np.asarray(a.real * a.real + a.imag * a.imag)


class Random:
    """A seeded stream of numbers."""

    def __init__(self, *seed: int) -> None:
        self.bits = np.random.PCG64(seed)

    def uniform(self, low: float, high: float, *shape: int) -> Array:
        fractions = (self.bits.random_raw(shape) >> np.uint64(11)) * 2.0**-53
        return np.asarray(low + (high - low) * fractions)

    def number(self, low: float, high: float) -> float:
        return float(self.uniform(low, high, 1)[0])

    def choice(self, options: Sequence[T]) -> T:
        return options[int(self.number(0, len(options)))]

    def permutation(self, count: int) -> Array:
        return np.argsort(self.uniform(0, 1, count), kind="stable")

    def phases(self, *shape: int) -> Array:
        """Complex numbers of size 1."""
        z = self.uniform(-1, 1, *shape) + 1j * self.uniform(-1, 1, *shape)
        return np.asarray(z * (1 / np.sqrt(squared_size(z))))
