"""The other routines, on problems that are made from the corpus's systems, each beside LAPACK's."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import linalg

import rowband

from .portable import Array, product
from .references import References, solution
from .systems import System
from .trial import Trial, observe

MOST_RATIO = 10


@dataclass
class Contest:
    """Rowband's call, which takes its options, and the error of a result of either side."""

    ours: Callable[..., Any]
    theirs: list[Array | None]
    error_of: Callable[[Any], float]


def lapack(name: str, a: Array, *others: Any, at: int = 0, **keywords: Any) -> Array | None:
    """One output of a routine in a's own precision, unless it fails."""
    *outputs, info = linalg.get_lapack_funcs(name, [a])(a, *others, **keywords)
    return None if info else outputs[at]


def inv(system: System, references: References) -> Contest:
    """Three columns are judged, since exact ones are dear."""
    order = len(system.a)
    chosen = [0, order // 2, order - 1]
    units = np.eye(order, dtype=system.a.dtype)[:, chosen]

    def ours(**options: Any) -> Any:
        inverse, report = rowband.inv(system.a, **options)
        return inverse[:, chosen], report

    exact = references.of(replace(system, b=units))
    return Contest(ours, [lapack("gesv", system.a, units, at=2)], exact.error_of)


def solve_triangular(system: System, references: References) -> Contest:
    a, b = np.tril(system.a), system.b
    if not a.diagonal().all():
        raise ArithmeticError("the triangle is singular")
    return Contest(
        lambda **options: rowband.solve_triangular(system.a, b, lower=True, **options),
        [lapack("trtrs", a, b, lower=True)],
        references.of(replace(system, a=a)).error_of,
    )


def determinant(a: Any, _: Any) -> list[list[Any]]:
    return [[a.det()]]


def sign_and_logarithm(a: Any, _: Any) -> list[list[Any]]:
    value = a.det()
    return [[value / abs(value), abs(value).log()]]


def signed_pivots(a: Array) -> list[Array]:
    """One number's error may be tiny by luck, so LAPACK's is the worst of four with the same
    determinant: A, its transpose, and each with its rows and columns in reverse."""
    found = []
    for matrix in (a, a.T, a[::-1, ::-1], a.T[::-1, ::-1]):
        factors, swaps, _ = linalg.get_lapack_funcs("getrf", [a])(matrix)
        found.append(np.where(swaps == np.arange(len(a)), factors.diagonal(), -factors.diagonal()))
    return found


def slogdet(system: System, references: References) -> Contest:
    exact = references.of(system, sign_and_logarithm)
    pivots = signed_pivots(system.a)
    return Contest(
        lambda **options: rowband.slogdet(system.a, **options),
        [np.array([np.prod(it / abs(it)), np.log(abs(it)).sum()]) for it in pivots],
        lambda pair: exact.error_of(np.array(pair)[:, None]),
    )


def det(system: System, references: References) -> Contest:
    logarithm = references.of(system, sign_and_logarithm)
    if abs(logarithm.high[1, 0]) * logarithm.scale[0] > 0.9 * np.log(np.finfo(system.a.dtype).max):
        raise ArithmeticError("the determinant is out of range")
    exact = references.of(system, determinant)
    return Contest(
        lambda **options: rowband.det(system.a, **options),
        [np.prod(it, keepdims=True) for it in signed_pivots(system.a)],
        lambda value: exact.error_of(np.reshape(value, (1, 1))),
    )


def cholesky(system: System, _: References) -> Contest:
    """Of A if it is Hermitian, and else of A Aᴴ. The error is the largest of |A - L Lᴴ|, relative
    to the roots of the diagonal, and is found in extended precision."""
    a = system.a
    if not np.array_equal(a, a.conj().T) or a.diagonal().real.min() <= 0:
        wide = a.astype(np.promote_types(a.dtype, "d"))
        a = product(wide, wide.conj().T).astype(a.dtype)
    roots = np.sqrt(a.diagonal().real.astype(np.longdouble))
    if not (np.isfinite(a).all() and roots.all()):
        raise ArithmeticError("the product is out of range")

    def error_of(lower: Array) -> float:
        wide = lower.astype(np.promote_types(a.dtype, np.longdouble))
        return float((abs(np.tril(a - wide @ wide.conj().T)) / roots / roots[:, None]).max())

    theirs = lapack("potrf", a, lower=True)
    return Contest(lambda **options: rowband.cholesky(a, **options), [theirs], error_of)


def least_squares(a: Any, b: Any) -> list[list[Any]]:
    """In exact arithmetic the normal equations do no harm."""
    adjoint = a.conjugate().transpose() if hasattr(a, "conjugate") else a.transpose()
    if a.nrows() > a.ncols():
        return solution(adjoint * a, adjoint * b)
    columns: list[list[Any]] = (adjoint * (a * adjoint).solve(b, nonstop=True)).transpose().tolist()
    return columns


def lstsq(system: System, references: References) -> Contest:
    """Two thirds of the columns, or for every other system of the rows. A rank that is not full
    counts as a warning."""
    kept = 2 * len(system.a) // 3
    is_tall = system.index % 2 == 0
    a, b = (system.a[:, :kept], system.b) if is_tall else (system.a[:kept], system.b[:kept])
    exact = references.of(replace(system, a=a, b=b), least_squares)

    def ours(**options: Any) -> Any:
        found, report = rowband.lstsq(a, b, singular_values=False, **options)
        return found.x, report | ({"is_of_low_rank": True} if found.rank < kept else {})

    theirs = linalg.lstsq(a, b, 2.0**-52 * len(system.a), lapack_driver="gelsd")[0]
    return Contest(ours, [theirs], exact.error_of)


ROUTINES = {it.__name__: it for it in (inv, solve_triangular, slogdet, det, cholesky, lstsq)}


def try_routine(name: str, system: System, references: References, **options: Any) -> Trial | None:
    """None if the system gives this routine no problem that has an answer."""
    with np.errstate(all="ignore"):
        try:
            contest = ROUTINES[name](system, references)
        except ArithmeticError:
            return None
        theirs = max(np.inf if it is None else contest.error_of(it) for it in contest.theirs)
    error, report, warned = observe(
        lambda: contest.ours(return_report=True, **options), contest.error_of
    )
    return Trial(str(system), system.roundoff, error, theirs, report, warned, MOST_RATIO)
