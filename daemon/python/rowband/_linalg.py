"""`solve`, `factor` and `matmul`, with NumPy's rules for shapes and types."""

import math
import os
import threading
import warnings
from typing import Any, Literal, overload

import numpy as np
from numpy.linalg import LinAlgError
from numpy.typing import ArrayLike

from ._connection import Connection, Input, Json
from ._errors import Error, IllConditionedWarning
from ._memory import Array
from ._parts import solve_batch
from ._session import SESSION, dense, options_of, run


def working_type(array: Array, *others: Array) -> np.dtype[Any]:
    """Single precision only if every array has it, and complex only if `array` is."""
    for it in (array, *others):
        if it.dtype.kind not in "biu" and it.dtype.char not in "fdFD":
            raise TypeError(f"arrays of {it.dtype} are not supported")
    is_single = all(it.dtype.char in "fF" for it in (array, *others))
    real, imaginary = ("f", "F") if is_single else ("d", "D")
    return np.dtype(imaginary if array.dtype.kind == "c" else real)


def order_of(a: Array) -> int:
    if a.ndim < 2 or a.shape[-1] != a.shape[-2]:
        raise LinAlgError(f"the last two dimensions of a must be square, but it is {a.shape}")
    return int(a.shape[-1])


def as_columns(b: Array, order: int) -> Array:
    """As in NumPy 2, b is a vector only if it has one dimension."""
    columns = b[:, None] if b.ndim == 1 else b
    if b.ndim == 0 or columns.shape[-2] != order:
        raise ValueError(f"b must be ({order},) or (..., {order}, k), but it is {b.shape}")
    return columns


def side_by_side(columns: Array, dtype: np.dtype[Any]) -> Input:
    """A stack of right-hand sides as one n x k matrix, so that one factorisation serves all."""
    rows = columns if columns.ndim == 2 else np.moveaxis(columns, -2, 0)
    return Input(rows, dtype, (len(rows), math.prod(rows.shape[1:])))


def stacked(x: Array, sides: Input) -> Array:
    """Undoes `side_by_side` for the answer."""
    return x if sides.array.ndim == 2 else np.moveaxis(x.reshape(sides.array.shape), 0, -2).copy()


def judge(report: Json, on_singular: str = "raise") -> None:
    """Raises or warns about whatever the report holds against its answer."""
    members = report.get("failed") or []
    for status in ("failed", "singular") if on_singular == "raise" else ("failed",):
        if indices := [member["index"] for member in members if member["status"] == status]:
            which = f"{len(indices)} of the matrices, first at flat index {indices[0]}"
            if status == "failed":
                raise Error(f"no accurate answer was found for {which}", "inaccurate")
            raise LinAlgError(f'singular: {which}; on_singular="nan" keeps the others')
    rcond, bound = report["rcond"], report["error_bound"]
    if bound > 1e-2:
        message = f"the relative error of x may reach {bound:.1e} (rcond {rcond:.1e})"
        warnings.warn(message, IllConditionedWarning, stacklevel=3)


@overload
def solve(
    a: ArrayLike, b: ArrayLike, *, return_report: Literal[True], **options: Any
) -> tuple[Array, Json]: ...
@overload
def solve(
    a: ArrayLike, b: ArrayLike, *, return_report: Literal[False] = False, **options: Any
) -> Array: ...
def solve(
    a: ArrayLike, b: ArrayLike, *, return_report: bool = False, **options: Any
) -> Array | tuple[Array, Json]:
    """Solves a @ x = b as `numpy.linalg.solve` does, and checks the answer.

    A singular matrix raises `LinAlgError`, or with `on_singular="nan"` gives NaN for its own part
    of x. `devices`, `strategy`, `precision` and `priority` mean what the command's flags do.
    """
    on_singular = options.pop("on_singular", "raise")
    if on_singular not in ("raise", "nan"):
        raise ValueError(f'on_singular is "raise" or "nan", not {on_singular!r}')
    a, b = dense(a), dense(b)
    order = order_of(a)
    columns, a_type, b_type = as_columns(b, order), working_type(a, b), working_type(b, a)
    request = {"type": "run", "options": options_of(**options)}
    if a.ndim > 2 or on_singular == "nan":
        stack = np.broadcast_shapes(a.shape[:-2], columns.shape[:-2])
        matrices, sides = (
            Input(np.broadcast_to(it, stack + last), dtype, (math.prod(stack), *last))
            for it, dtype, last in (
                (a, a_type, a.shape[-2:]),
                (columns, b_type, columns.shape[-2:]),
            )
        )
        x, report = solve_batch(request, matrices, sides)
        x = x.reshape(sides.array.shape)
    else:
        sides = side_by_side(columns, b_type)
        (x,), report = SESSION.run(request, [Input(a, a_type, a.shape), sides], 2 * sides.room)
        x = stacked(x, sides)
    judge(report, on_singular)
    x = x[..., 0] if b.ndim == 1 else x
    return (x, report) if return_report else x


class Factors:
    """A matrix whose factors stay on the devices until this is closed or collected."""

    _connection: Connection | None = None

    def __init__(self, a: ArrayLike, **options: Any) -> None:
        a = dense(a)
        self._order, self._like = order_of(a), np.empty(0, working_type(a))
        self._lock = threading.Lock()
        request = {"type": "factor", "options": options_of(**options)}
        self._connection = SESSION.connection()
        try:
            #: The report of the factorisation, with its `rcond`.
            self.report = self._exchange(request, Input(a, self._like.dtype, a.shape), 0)[1]
        except BaseException:
            self.close()
            raise

    def _exchange(self, request: Json, array: Input, room: int) -> tuple[list[Array], Json]:
        connection = self._connection
        if not connection or connection.process != os.getpid() or connection.channel.fileno() < 0:
            raise ValueError("these factors are closed, or belong to another process")
        with self._lock, SESSION.scratch() as scratch:
            return connection.exchange(request, [array], room, scratch)

    @overload
    def solve(self, b: ArrayLike, *, return_report: Literal[True]) -> tuple[Array, Json]: ...
    @overload
    def solve(self, b: ArrayLike, *, return_report: Literal[False] = False) -> Array: ...
    def solve(self, b: ArrayLike, *, return_report: bool = False) -> Array | tuple[Array, Json]:
        """Gives what `rowband.solve(a, b)` would, with the same checks."""
        b = dense(b)
        sides = side_by_side(as_columns(b, self._order), working_type(b, self._like))
        (x,), report = self._exchange({"type": "solve_factored"}, sides, 2 * sides.room)
        judge(report)
        x = stacked(x, sides).reshape(b.shape)
        return (x, report) if return_report else x

    def close(self) -> None:
        """Frees the factors now."""
        if self._connection:
            self._connection.close(wait=True)
            self._connection = None

    __del__ = close

    def __enter__(self) -> "Factors":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def factor(a: ArrayLike, **options: Any) -> Factors:
    """Factors one matrix, for many calls of `.solve(b)`. It takes the options of `solve`."""
    return Factors(a, **options)


def matmul(a: ArrayLike, b: ArrayLike, *, return_report: bool = False, **options: Any) -> Any:
    """The product, as `numpy.matmul` gives it. It takes the options of `solve`."""
    a, b = dense(a), dense(b)
    dtype = np.result_type(a, b)
    wide = np.promote_types(dtype, np.float32)
    if is_whole := dtype.kind in "biu":
        largest = [max(-int(it.min(initial=0)), int(it.max(initial=0))) for it in (a, b)]
        if math.prod([*largest, *a.shape[-1:]]) > 2**53:
            raise ValueError("this product of integers may pass 2**53; convert them to floats")
        wide = np.dtype(np.float64)
    factors = np.asarray(a, wide), np.asarray(b, wide)
    product, report = run("matmul", *factors, return_report=True, **options_of(**options))
    result = (product.astype(np.int64) if is_whole else product).astype(dtype, copy=False)[()]
    return (result, report) if return_report else result
