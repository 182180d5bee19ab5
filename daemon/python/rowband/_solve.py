"""`solve` and `solve_triangular`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Literal, overload

import numpy as np
from numpy.typing import ArrayLike

from ._arrays import aligned, axes_of, operand
from ._devices import Operand, apply, home_of
from ._inputs import Json
from ._memory import Array
from ._options import StackOptions, stack_request, switches, wants_members
from ._parts import solving
from ._results import Destination, judge
from ._shapes import Sides, answer_type, columns_of, members, order_of, working_type
from ._structure import Kind, described, laid_out

if TYPE_CHECKING:
    from typing_extensions import Unpack

Trans = Literal[0, 1, 2, "N", "T", "C"]


@overload
def solve(
    a: ArrayLike,
    b: ArrayLike,
    assume_a: Kind | None = None,
    lower: bool = False,
    transposed: bool = False,
    out: Any = None,
    *,
    overwrite_a: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
    return_report: Literal[False] = False,
    **options: Unpack[StackOptions],
) -> Array: ...
@overload
def solve(
    a: ArrayLike, b: ArrayLike, *, return_report: Literal[True], **options: Any
) -> tuple[Array, Json]: ...
def solve(
    a: ArrayLike,
    b: ArrayLike,
    assume_a: Kind | None = None,
    lower: bool = False,
    transposed: bool = False,
    out: Any = None,
    *,
    overwrite_a: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
    return_report: bool = False,
    **options: Any,
) -> Any:
    """Solves a @ x = b as `numpy.linalg.solve` does, and checks the answer.

    `assume_a`, `lower`, `transposed` and `overwrite_b` mean what they do in `scipy.linalg.solve`.
    `overwrite_a` and `check_finite` change nothing: a is left alone, and always checked.
    A system with no answer raises, or with `on_singular="nan"` gives NaN for its own part of x.
    """
    matrix, rhs = system(a, b, transposed)
    matrix, parameters = described(matrix, assume_a, lower)
    request = stack_request("solve", parameters | switches(transposed=transposed), options)
    x, report = answer(request, matrix, rhs, (a, b), out, overwrite_b)
    return (x, report) if return_report else x


@overload
def solve_triangular(
    a: ArrayLike,
    b: ArrayLike,
    trans: Trans = 0,
    lower: bool = False,
    unit_diagonal: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
    *,
    out: Any = None,
    return_report: Literal[False] = False,
    **options: Unpack[StackOptions],
) -> Array: ...
@overload
def solve_triangular(
    a: ArrayLike, b: ArrayLike, *, return_report: Literal[True], **options: Any
) -> tuple[Array, Json]: ...
def solve_triangular(
    a: ArrayLike,
    b: ArrayLike,
    trans: Trans = 0,
    lower: bool = False,
    unit_diagonal: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
    *,
    out: Any = None,
    return_report: bool = False,
    **options: Any,
) -> Any:
    """Solves with one triangle of a as `scipy.linalg.solve_triangular` does, and checks the answer.

    `trans` is 0 or "N" for a itself, 1 or "T" for its transpose, and 2 or "C" for the conjugate of
    that. With `unit_diagonal`, ones stand in for the diagonal.
    """
    if trans not in (0, 1, 2, "N", "T", "C"):
        raise ValueError(f'trans is 0, 1, 2, "N", "T" or "C", not {trans!r}')
    transposed = trans not in (0, "N")
    matrix, rhs = system(a, b, transposed)
    is_conjugated = trans in (2, "C") and matrix.dtype.kind == "c"
    matrix, parameters = laid_out(apply("conj", matrix) if is_conjugated else matrix)
    parameters |= switches(lower=lower, unit_diagonal=unit_diagonal, transposed=transposed)
    request = stack_request("solve_triangular", parameters, options)
    x, report = answer(request, matrix, rhs, (a, b), out, overwrite_b)
    return (x, report) if return_report else x


def system(a: ArrayLike, b: ArrayLike, transposed: bool) -> tuple[Operand, Operand]:
    matrix = operand(a)
    rhs = aligned(operand(b), axes_of(b), axes_of(a), -1 if transposed else -2)
    columns_of(rhs, order_of(matrix))
    return matrix, rhs


def answer(
    request: Json, a: Operand, b: Operand, given: tuple[Any, Any], out: Any, overwrite_b: bool
) -> tuple[Any, Json]:
    is_batch = a.ndim > 2 or wants_members(request)
    stack = np.broadcast_shapes(a.shape[:-2], b.shape[:-2]) if is_batch else None
    sides = Sides(b, a.shape[-1], stack, working_type(b, a))
    dtype = answer_type(a, b)
    if overwrite_b and out is None and is_overwritable(given[1], sides.shape, dtype):
        out = given[1]
    destination = Destination(sides.shape, dtype, home_of(*given), given[1:], out)
    matrices = members(a, stack, working_type(a, b))
    with solving(request, matrices, sides.input, destination.room) as ((x,), report):
        judge(report, is_partial="partial" in request["parameters"])
        return destination.take(sides.restore(x)), report


def is_overwritable(b: Any, shape: tuple[int, ...], dtype: np.dtype[Any]) -> bool:
    """SciPy's rule, which programs may have come to rely on."""
    is_like_x = type(b) is np.ndarray and (b.shape, b.dtype) == (shape, dtype)
    return is_like_x and b.ndim <= 2 and b.flags.f_contiguous and b.flags.writeable
