"""`inv`, `slogdet`, `det`, `cholesky` and `lstsq`, as `numpy.linalg` has them."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, overload

import numpy as np
from numpy.linalg import LinAlgError
from numpy.typing import ArrayLike

from ._arrays import aligned, axes_of, like, operand
from ._devices import Home, Operand, home_of
from ._inputs import Input, Json, room_for
from ._memory import Array
from ._options import Options, StackOptions, request_for, stack_request, switches, wants_members
from ._results import Destination, judge, owned, warn
from ._session import SESSION
from ._shapes import answer_type, members, order_of, working_type
from ._structure import Kind, described, laid_out

if TYPE_CHECKING:
    from typing_extensions import Unpack

# So many singular values take about as long as the least job on a GPU, and are given unasked.
FEW_SINGULAR_VALUES = 128


class SlogdetResult(NamedTuple):
    """The determinant is `sign * exp(logabsdet)`."""

    sign: Any
    logabsdet: Any


class LstsqResult(NamedTuple):
    """What `numpy.linalg.lstsq` gives."""

    x: Array
    residuals: Array
    rank: int
    singular_values: Array | None


@contextlib.contextmanager
def performed(request: Json, a: Operand, room: int) -> Iterator[tuple[Array, Json]]:
    """The result of a routine of one matrix or stack, which takes `room` bytes."""
    is_batch = a.ndim > 2 or wants_members(request)
    matrices = members(a, a.shape[:-2] if is_batch else None, working_type(a))
    with SESSION.job(request, [matrices], room) as ((result,), report):
        judge(report, is_partial="partial" in request["parameters"])
        yield result, report


def square(a: ArrayLike) -> Operand:
    matrix = operand(a)
    order_of(matrix)
    return matrix


@overload
def inv(
    a: ArrayLike,
    *,
    assume_a: Kind | None = None,
    lower: bool = False,
    out: Any = None,
    return_report: Literal[False] = False,
    **options: Unpack[StackOptions],
) -> Array: ...
@overload
def inv(a: ArrayLike, *, return_report: Literal[True], **options: Any) -> tuple[Array, Json]: ...
def inv(
    a: ArrayLike,
    *,
    assume_a: Kind | None = None,
    lower: bool = False,
    out: Any = None,
    return_report: bool = False,
    **options: Any,
) -> Any:
    """The inverse, as `numpy.linalg.inv` gives it. Its keywords and checks are those of `solve`."""
    matrix, parameters = described(square(a), assume_a, lower)
    destination = Destination(matrix.shape, working_type(matrix), home_of(a), [a], out)
    request = stack_request("inv", parameters, options)
    with performed(request, matrix, destination.room) as (inverse, report):
        result = destination.take(inverse)
    return (result, report) if return_report else result


@overload
def cholesky(
    a: ArrayLike,
    *,
    upper: bool = False,
    out: Any = None,
    return_report: Literal[False] = False,
    **options: Unpack[StackOptions],
) -> Array: ...
@overload
def cholesky(
    a: ArrayLike, *, return_report: Literal[True], **options: Any
) -> tuple[Array, Json]: ...
def cholesky(
    a: ArrayLike,
    *,
    upper: bool = False,
    out: Any = None,
    return_report: bool = False,
    **options: Any,
) -> Any:
    """The lower L with a = L @ L.conj().T, from a's lower triangle, as `numpy.linalg.cholesky`
    gives it. With `upper`, it is L.conj().T, from the upper triangle."""
    matrix, parameters = laid_out(square(a))
    destination = Destination(matrix.shape, working_type(matrix), home_of(a), [a], out)
    request = stack_request("cholesky", parameters | switches(upper=upper), options)
    with performed(request, matrix, destination.room) as (root, report):
        result = destination.take(root)
    return (result, report) if return_report else result


@overload
def slogdet(
    a: ArrayLike,
    *,
    assume_a: Kind | None = None,
    lower: bool = False,
    return_report: Literal[False] = False,
    **options: Unpack[StackOptions],
) -> SlogdetResult: ...
@overload
def slogdet(
    a: ArrayLike, *, return_report: Literal[True], **options: Any
) -> tuple[SlogdetResult, Json]: ...
def slogdet(
    a: ArrayLike,
    *,
    assume_a: Kind | None = None,
    lower: bool = False,
    return_report: bool = False,
    **options: Any,
) -> Any:
    """The determinant's sign and the logarithm of its size, as `numpy.linalg.slogdet` gives them.
    A singular matrix has (0, -inf)."""
    matrix, parameters = described(square(a), assume_a, lower)
    request = stack_request("slogdet", parameters, options)
    with performed(request, matrix, room_for_pairs(matrix.shape[:-2])) as (pairs, report):
        result = sign_and_size(pairs.reshape(*matrix.shape[:-2], 2), home_of(a))
    return (result, report) if return_report else result


def room_for_pairs(stack: tuple[int, ...]) -> int:
    return room_for(2 * math.prod(stack), np.dtype(np.complex128))


def sign_and_size(pairs: Array, home: Home | None) -> SlogdetResult:
    return SlogdetResult(owned(pairs[..., 0], home), owned(pairs[..., 1].real, home))


@overload
def det(
    a: ArrayLike,
    *,
    assume_a: Kind | None = None,
    lower: bool = False,
    return_report: Literal[False] = False,
    **options: Unpack[StackOptions],
) -> Any: ...
@overload
def det(a: ArrayLike, *, return_report: Literal[True], **options: Any) -> tuple[Any, Json]: ...
def det(
    a: ArrayLike,
    *,
    assume_a: Kind | None = None,
    lower: bool = False,
    return_report: bool = False,
    **options: Any,
) -> Any:
    """The determinant, as `numpy.linalg.det` gives it. No partial product overflows."""
    matrix, parameters = described(square(a), assume_a, lower)
    request = stack_request("det", parameters, options)
    with performed(request, matrix, room_for_pairs(matrix.shape[:-2])) as (values, report):
        if report["warnings"] and (np.isinf(values).any() or not values.all()):
            warn("a determinant is out of range: slogdet gives its logarithm", RuntimeWarning)
        result = owned(values.reshape(matrix.shape[:-2]), home_of(a))
    return (result, report) if return_report else result


@overload
def lstsq(
    a: ArrayLike,
    b: ArrayLike,
    rcond: float | None = None,
    *,
    singular_values: bool | None = None,
    out: Any = None,
    return_report: Literal[False] = False,
    **options: Unpack[Options],
) -> LstsqResult: ...
@overload
def lstsq(
    a: ArrayLike, b: ArrayLike, *, return_report: Literal[True], **options: Any
) -> tuple[LstsqResult, Json]: ...
def lstsq(
    a: ArrayLike,
    b: ArrayLike,
    rcond: float | None = None,
    *,
    singular_values: bool | None = None,
    out: Any = None,
    return_report: bool = False,
    **options: Any,
) -> Any:
    """The least x that minimises |b - a @ x|, with what else `numpy.linalg.lstsq` gives.

    Singular values under `rcond` times the largest count as zero. They are returned if there are
    at most 128, or if `singular_values` is true. Otherwise None stands in their place.
    """
    matrix, rhs = operand(a), operand(b)
    if matrix.ndim != 2 or rhs.ndim not in (1, 2) or matrix.shape[0] != rhs.shape[0]:
        shapes = (
            f"a must be (m, n) and b (m,) or (m, k), but they are {matrix.shape} and {rhs.shape}"
        )
        raise LinAlgError(f"Incompatible dimensions: {shapes}")
    rhs = aligned(rhs, axes_of(b), axes_of(a), -2)
    height, width = matrix.shape
    if singular_values is None:
        singular_values = min(height, width) <= FEW_SINGULAR_VALUES
    home = home_of(a, b)
    destination = Destination((width, *rhs.shape[1:]), answer_type(matrix, rhs), home, [b], out)
    stored, parameters = laid_out(matrix)
    parameters |= {"rcond": rcond, **switches(singular_values=singular_values)}
    inputs = [
        Input(stored, working_type(matrix, rhs), matrix.shape),
        Input(rhs, working_type(rhs, matrix), rhs.shape),
    ]
    request = request_for("lstsq", parameters, options)
    with SESSION.job(request, inputs, 2 * destination.room) as ((x, squares), report):
        judge(report)
        rank = report["rank"]
        residuals = owned(squares if height > width == rank else squares[:0], home)
        values = np.array(report.get("singular_values", []), squares.dtype)
        result = LstsqResult(
            destination.take(x),
            residuals if home else like(residuals, [b]),
            rank,
            owned(values, home) if singular_values else None,
        )
    return (result, report) if return_report else result
