"""Batches across machines. It needs the extra `rowband[dask]`."""

import functools
from typing import Any

import dask.array as da
import numpy as np

from ._arrays import aligned, axes_of, refuse_masked
from ._shapes import answer_type, columns_of, order_of
from ._solve import solve as solve_chunk

__all__ = ["solve"]


def lazy(array: Any) -> Any:
    """Dask would index an object of pandas by its labels."""
    return da.asarray(np.asarray(array) if hasattr(array, "iloc") else array)


def solve(a: Any, b: Any, **options: Any) -> Any:
    """The lazy `rowband.solve` of Dask or NumPy arrays, with the same shapes, types and options.

    Each chunk of the stack is one job for the daemon of the worker that gets it. A matrix never
    spans machines: one that is cut into chunks is joined first.
    """
    if "return_report" in options:
        raise TypeError("each chunk has a report of its own, so there is none to return")
    refuse_masked([a, b])
    b = aligned(lazy(b), axes_of(b), axes_of(a), -2)
    a = lazy(a)
    columns = b.reshape(columns_of(b, order_of(a)))
    x = da.apply_gufunc(
        functools.partial(solve_chunk, **options),
        "(m,n),(m,k)->(n,k)",
        a,
        columns,
        meta=np.empty(0, answer_type(a, b)),
        allow_rechunk=True,
    )
    return x[..., 0] if b.ndim == 1 else x
