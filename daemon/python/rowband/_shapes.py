"""NumPy's rules for the shapes and types of linear algebra."""

import math
from typing import Any

import numpy as np
from numpy.linalg import LinAlgError

from ._devices import Operand, apply
from ._inputs import Input

Shape = tuple[int, ...]


def working_type(array: Operand, *others: Operand) -> np.dtype[Any]:
    """Single precision only if every array has it, and complex only if `array` is."""
    for it in (array, *others):
        if it.dtype.kind not in "biu" and it.dtype.char not in "fdFD":
            raise TypeError(f"arrays of {it.dtype} are not supported")
    is_single = all(it.dtype.char in "fF" for it in (array, *others))
    real = "f" if is_single else "d"
    return np.dtype(real.upper() if array.dtype.kind == "c" else real)


def answer_type(a: Operand, b: Operand) -> np.dtype[Any]:
    return np.promote_types(working_type(a, b), working_type(b, a))


def order_of(a: Operand) -> int:
    if a.ndim < 2 or a.shape[-1] != a.shape[-2]:
        raise LinAlgError(f"the last two dimensions of a must be square, but it is {a.shape}")
    return int(a.shape[-1])


def columns_of(b: Operand, order: int) -> Shape:
    """The shape of b as matrices. As in NumPy 2, it is a vector only if it has one dimension."""
    shape = (*b.shape, 1) if b.ndim == 1 else b.shape
    if b.ndim == 0 or shape[-2] != order:
        raise ValueError(f"b must be ({order},) or (..., {order}, k), but it is {b.shape}")
    return shape


def members(array: Operand, stack: Shape | None, dtype: np.dtype[Any]) -> Input:
    """Matrices spread over a stack, which is flattened. With no stack, it is a lone one."""
    if stack is None:
        return Input(array, dtype, array.shape)
    if array.shape[:-2] != stack:
        array = apply("broadcast_to", array, stack + array.shape[-2:])
    return Input(array, dtype, (math.prod(stack), *array.shape[-2:]))


class Sides:
    """b, as the right-hand sides of a stack of matrices or of a lone one. Where b's stack is the
    larger, its members go side by side, so that one factorisation serves them all."""

    def __init__(self, b: Operand, order: int, stack: Shape | None, dtype: np.dtype[Any]) -> None:
        columns = columns_of(b, order)
        own = stack or ()
        whole = own if columns[:-2] == own else np.broadcast_shapes(own, columns[:-2])
        #: That of the answer.
        self.shape = whole + (b.shape if b.ndim == 1 else columns[-2:])
        padded = (1,) * (len(whole) - len(own)) + own
        self.sources = tuple(axis for axis, extent in enumerate(whole) if extent != padded[axis])
        self.targets = tuple(range(-1 - len(self.sources), -1))
        spread = b
        if columns[:-2] != whole:
            spread = members(apply("reshape", b, columns), whole, dtype).array
        if self.sources:
            spread = apply("moveaxis", spread, self.sources, self.targets)
        width = columns[-1] * math.prod(whole[axis] for axis in self.sources)
        count = () if stack is None else (math.prod(stack),)
        self.input = Input(spread, dtype, (*count, order, width))

    def restore(self, x: Operand) -> Operand:
        """Gives the axes of the answer the order of b's."""
        if not self.sources:
            return x
        x = apply("reshape", x, self.input.array.shape)
        return apply("moveaxis", x, self.targets, self.sources)
