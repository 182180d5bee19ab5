"""`solve`, `factor` and `matmul`, with NumPy's rules for shapes and types."""

import math
import os
import threading
import warnings
from typing import Any, Literal, overload

import numpy as np
from numpy.linalg import LinAlgError
from numpy.typing import ArrayLike

from ._arrays import aligned, axes_of, dense, like
from ._connection import Connection, Input, Json
from ._errors import IllConditionedWarning, exception_for
from ._memory import Array
from ._parts import solve_batch
from ._session import SESSION, options_of, patiently, run
from ._structure import described

# An answer whose `error_bound` is above this comes with a warning.
WORRYING_ERROR = 1e-2
# The code and the words for each status of a member that has no answer, the gravest first.
UNANSWERED = {
    "bad_input": ("not_finite", "an entry is not finite"),
    "failed": ("inaccurate", "no accurate answer was found"),
    "singular": ("singular", "the matrix is singular"),
}


def working_type(array: Array, *others: Array) -> np.dtype[Any]:
    """Single precision only if every array has it, and complex only if `array` is."""
    for it in (array, *others):
        if it.dtype.kind not in "biu" and it.dtype.char not in "fdFD":
            raise TypeError(f"arrays of {it.dtype} are not supported")
    is_single = all(it.dtype.char in "fF" for it in (array, *others))
    real = "f" if is_single else "d"
    return np.dtype(real.upper() if array.dtype.kind == "c" else real)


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


def solve_stack(request: Json, a: Array, columns: Array) -> tuple[Array, Json]:
    stack = np.broadcast_shapes(a.shape[:-2], columns.shape[:-2])

    def members(array: Array, other: Array) -> Input:
        spread = np.broadcast_to(array, stack + array.shape[-2:])
        return Input(spread, working_type(array, other), (math.prod(stack), *array.shape[-2:]))

    x, report = solve_batch(request, members(a, columns), members(columns, a))
    return x.reshape(stack + columns.shape[-2:]), report


def raise_for_unanswered(members: list[Json]) -> None:
    for status, (code, cause) in UNANSWERED.items():
        if found := [member for member in members if member["status"] == status]:
            details = {"member": found[0]["index"]}
            if minor := found[0].get("minor"):
                code, cause = "not_positive_definite", "the matrix is not positive definite"
                details["minor"] = minor
            which = f"{len(found)} of the systems, first at flat index {details['member']}"
            message = f'{cause} for {which}; on_singular="nan" keeps the others'
            raise exception_for(status, code, message, **details)


def warn_if_doubtful(report: Json) -> None:
    if (bound := report["error_bound"]) > WORRYING_ERROR:
        message = f"the relative error of x may reach {bound:.1e} (rcond {report['rcond']:.1e})"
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
    a: ArrayLike,
    b: ArrayLike,
    *,
    return_report: bool = False,
    assume_a: str | None = None,
    lower: bool = False,
    transposed: bool = False,
    **options: Any,
) -> Array | tuple[Array, Json]:
    """Solves a @ x = b as `numpy.linalg.solve` does, and checks the answer.

    `assume_a`, `lower` and `transposed` mean what they do in `scipy.linalg.solve`.
    A system with no answer raises, or with `on_singular="nan"` gives NaN for its own part of x.
    `member_rcond=True` adds each system's rcond to the report. `devices`, `strategy`, `precision`,
    `priority` and `time_limit` mean what the command's flags do.
    """
    on_singular = options.pop("on_singular", "raise")
    if on_singular not in ("raise", "nan"):
        raise ValueError(f'on_singular is "raise" or "nan", not {on_singular!r}')
    switches = {"partial": on_singular == "nan", "member-rcond": options.pop("member_rcond", False)}
    parameters = {name: "true" for name, is_on in switches.items() if is_on}
    matrix = dense(a)
    rhs = aligned(dense(b), axes_of(b), axes_of(a), -1 if transposed else -2)
    columns = as_columns(rhs, order_of(matrix))
    matrix, structure = described(matrix, assume_a, lower, transposed)
    request: Json = {"type": "run", "parameters": parameters | structure}
    request["options"] = options_of(**options)
    if matrix.ndim > 2 or parameters:
        x, report = solve_stack(request, matrix, columns)
    else:
        sides = side_by_side(columns, working_type(rhs, matrix))
        inputs = [Input(matrix, working_type(matrix, rhs), matrix.shape), sides]
        (x,), report = SESSION.run(request, inputs, 2 * sides.room)
        x = stacked(x, sides)
    if on_singular == "raise":
        raise_for_unanswered(report.get("failed", []))
    warn_if_doubtful(report)
    x = like(x[..., 0] if rhs.ndim == 1 else x, [b])
    return (x, report) if return_report else x


class Factors:
    """One matrix's factors, for many calls of `.solve(b)`. They stay on the devices until this is
    closed or collected. It takes `assume_a` and `lower`, and the options of `solve` on devices."""

    _connection: Connection | None = None

    def __init__(
        self, a: ArrayLike, assume_a: str | None = None, *, lower: bool = False, **options: Any
    ) -> None:
        self._axes = axes_of(a)
        a = dense(a)
        self._order = order_of(a)
        self._like = np.empty(0, working_type(a))
        self._lock = threading.Lock()
        a, parameters = described(a, assume_a, lower, transposed=False)
        request = {"type": "factor", "parameters": parameters, "options": options_of(**options)}

        def factor() -> Json:
            self._connection = SESSION.connection(request)
            return self._exchange(request, Input(a, self._like.dtype, a.shape), 0)[1]

        try:
            #: The report of the factorisation, with its `rcond`.
            self.report = patiently(factor)
            warn_if_doubtful(self.report)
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
        rhs = aligned(dense(b), axes_of(b), self._axes, -2)
        sides = side_by_side(as_columns(rhs, self._order), working_type(rhs, self._like))
        (x,), report = self._exchange({"type": "solve_factored"}, sides, 2 * sides.room)
        warn_if_doubtful(report)
        x = like(stacked(x, sides).reshape(rhs.shape), [b])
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


factor = Factors


def matmul(a: ArrayLike, b: ArrayLike, *, return_report: bool = False, **options: Any) -> Any:
    """The product, as `numpy.matmul` gives it. It takes the options of `solve`."""
    left = dense(a)
    right = aligned(dense(b), axes_of(b), axes_of(a), -1)
    dtype = np.result_type(left, right)
    wide = np.promote_types(dtype, np.float32)
    if is_whole := dtype.kind in "biu":
        largest = [max(-int(it.min(initial=0)), int(it.max(initial=0))) for it in (left, right)]
        if math.prod([*largest, *left.shape[-1:]]) > 2**53:
            raise ValueError("this product of integers may pass 2**53; convert them to floats")
        wide = np.dtype(np.float64)
    factors = [np.asarray(it, wide) for it in (left, right)]
    product, report = run("matmul", *factors, return_report=True, **options_of(**options))
    product = (product.astype(np.int64) if is_whole else product).astype(dtype, copy=False)
    result = like(product[()], [a, b], "__array_ufunc__")
    return (result, report) if return_report else result
