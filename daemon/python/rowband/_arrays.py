"""The caller's objects as plain arrays, so that no mask or label is dropped without a word."""

import itertools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ._devices import OnCard, Operand, card_of, dtype_of, is_on_device, resolved, to_host
from ._inputs import LARGEST_INLINE
from ._memory import Array

PLAIN = {np.ndarray, bool, int, float, complex, *np.sctypeDict.values()}
BY_POSITION = "Pass np.asarray() of either to go by position"


class Axis(NamedTuple):
    """An axis's name in xarray, and its labels as an index of pandas. It may have neither."""

    name: Any = None
    labels: Any = None

    def equals(self, other: "Axis") -> bool:
        if self.labels is None or other.labels is None:
            return self.labels is other.labels and self.name == other.name
        return bool(self.labels.equals(other.labels)) and self.name == other.name


Axes = Sequence[Axis]


def unusual_items(array: Any) -> list[Any]:
    """The items of a list, unless all are plain numbers or plain arrays."""
    is_list = isinstance(array, list | tuple)
    return list(array) if is_list and not PLAIN.issuperset(map(type, array)) else []


def refuse_masked(array: Any) -> None:
    if isinstance(array, np.ndarray) and hasattr(array, "mask") and np.any(array.mask):
        raise ValueError("an array has masked entries: give them values with .filled(value)")
    for item in unusual_items(array):
        refuse_masked(item)


def dense(array: Any) -> Array:
    """NumPy would take a sparse matrix for one object, and use the values under a mask."""
    if hasattr(array, "toarray"):
        raise TypeError("Rowband takes dense arrays: convert this one with .toarray()")
    refuse_masked(array)
    array = resolved(array)
    if is_on_device(array):
        return to_host(array)
    # A lazy array, such as Dask's or a variable in a file, shows its mask only when it is read.
    values = np.asanyarray(array.compute() if hasattr(type(array), "compute") else array)
    refuse_masked(values)
    return np.asarray(values)


def operand(array: Any) -> Operand:
    """The same, but a large array on a CUDA device stays there."""
    if type(array) is np.ndarray:
        return array
    is_large = (
        is_on_device(array) and math.prod(array.shape) * dtype_of(array).itemsize > LARGEST_INLINE
    )
    return OnCard(array, card) if is_large and (card := card_of(array)) else dense(array)


def axes_of(array: Any) -> Axes:
    """The last axes of an object of pandas or xarray, or of a list of them. Others have none."""
    if type(array) is np.ndarray:
        return []
    if hasattr(array, "dims"):
        return [Axis(name, getattr(array, "indexes", {}).get(name)) for name in array.dims]
    if hasattr(array, "iloc"):
        return [Axis(None, labels) for labels in array.axes]
    first, *others = [axes for axes in map(axes_of, unusual_items(array)) if axes] or [[]]
    if not all(all(map(Axis.equals, first, axes)) for axes in others):
        raise ValueError(f"the items of a list have different labels. {BY_POSITION}")
    return first


def aligned(b: Operand, b_axes: Axes, a_axes: Axes, a_axis: int) -> Operand:
    """b, with its rows in the order of the labels of that axis of a, and its stack in a's order."""
    rows = (a_axis, -1 if b.ndim == 1 else -2)
    for in_a, in_b in [rows, *((axis, axis) for axis in range(-b.ndim, -2))]:
        if -in_a > len(a_axes) or -in_b > len(b_axes):
            continue
        wanted = a_axes[in_a]
        given = b_axes[in_b]
        for name, others in [(wanted.name, b_axes), (given.name, a_axes)]:
            if wanted.name != given.name and name is not None and name in dict(others):
                raise ValueError(f"the dimension {name!r} is not where it pairs: transpose a or b")
        if (order := positions(wanted.labels, given.labels)) is not None:
            b = np.take(b, order, in_b)
        elif in_a == -2 and is_shuffled(given.labels, a_axes[-1].labels, wanted.labels):
            message = "a has no row labels, and b has those of its columns in another order"
            raise ValueError(f"{message}. {BY_POSITION}")
    return b


def positions(wanted: Any, given: Any) -> Any:
    """Where each wanted label is among those given, or None if they pair by position."""
    if wanted is None or given is None or wanted.equals(given):
        return None
    if not overlap(wanted, given) and any(map(is_numbering, (wanted, given))):
        return None
    if not (wanted.is_unique and given.is_unique):
        raise ValueError(f"a and b have labels that repeat, and not in one order. {BY_POSITION}")
    if lone := [*wanted[given.get_indexer(wanted) < 0], *given[wanted.get_indexer(given) < 0]]:
        raise ValueError(f"only one of a and b has the label {lone[0]!r}. {BY_POSITION}")
    return given.get_indexer(wanted)


def is_shuffled(given: Any, columns: Any, rows: Any) -> bool:
    """Whether b's labels say nothing about a's rows, but are those of its columns out of order."""
    if given is None or columns is None or (rows is not None and rows.equals(given)):
        return False
    return not given.equals(columns) and set(given) == set(columns)


def overlap(labels: Any, others: Any) -> bool:
    return not set(labels).isdisjoint(others)


def is_numbering(labels: Any) -> bool:
    """Whether these are 0, 1, 2 and so on, which pandas gives to an axis with no labels."""
    return list(labels) == list(range(len(labels)))


def refuse_clashing_labels(arrays: Sequence[Any]) -> None:
    """For an operation whose pairing of axes is not known here, so that none can be aligned."""
    for left, right in itertools.combinations(map(axes_of, arrays), 2):
        if len(left) == len(right) and all(map(Axis.equals, left, right)):
            continue
        names = [[axis.name for axis in axes] for axes in (left, right)]
        if names[0] != names[1] and set(names[0]) == set(names[1]) != {None}:
            raise ValueError(f"two inputs have their dimensions in different orders: {names}")
        for (_, one), (_, other) in itertools.product(left, right):
            may_pair = one is not None and other is not None and len(one) == len(other)
            if may_pair and not one.equals(other) and overlap(one, other):
                raise ValueError(f"two inputs have their labels in different places. {BY_POSITION}")


def like(result: Array, models: Sequence[Any], override: str = "__array_function__") -> Any:
    """The result in the class that NumPy would give it, where a model is a subclass of ndarray.
    `override` is the method by which a class would take the call over from NumPy."""
    subclassed = [it for it in models if isinstance(it, np.ndarray) and type(it) is not np.ndarray]
    if not subclassed or result.ndim == 0:
        return result
    model = max(subclassed, key=lambda it: it.__array_priority__)
    # A class with its own rules, such as one with units, cannot just pass its attributes on.
    has_own_rules = getattr(type(model), override) is not getattr(np.ndarray, override)
    if has_own_rules or (isinstance(model, np.matrix) and result.ndim > 2):
        return result
    return model.__array_wrap__(result)
