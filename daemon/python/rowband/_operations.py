"""Any operation by its name, now or as a detached job, and `matmul`."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from . import _daemon
from ._arrays import aligned, axes_of, dense, like, operand, refuse_clashing_labels
from ._connection import Answer, Connection, report_in
from ._devices import Home, Operand, home_of
from ._errors import Error
from ._inputs import NAMES, Input, Json
from ._memory import Array
from ._options import Options, request_for
from ._results import owned, warn
from ._session import SESSION, Attempts

if TYPE_CHECKING:
    from typing_extensions import Unpack


def run(name: str, /, *arrays: ArrayLike, return_report: bool = False, **parameters: Any) -> Any:
    """Runs an operation of `rowband run`, whose flags are keywords with `_` for `-`.

    Gives its array, a tuple if it has several, or None if its result is all in the report.
    `devices`, `strategy`, `precision`, `priority` and `time_limit` mean what they do in `solve`.
    """
    request = named(name, parameters)
    refuse_clashing_labels(arrays)
    result, report = perform(request, [as_input(operand(it)) for it in arrays], home_of(*arrays))
    return (result, report) if return_report else result


def submit(name: str, /, *arrays: ArrayLike, **parameters: Any) -> Job:
    """Has a running daemon store what `run` would do. The job outlives this process."""
    request: Json = named(name, parameters) | {"type": "detach"}
    refuse_clashing_labels(arrays)
    job = Job(ask(request, [as_input(dense(it)) for it in arrays])[1]["id"])
    job._home = home_of(*arrays)
    return job


class Job:
    """A detached job. `Job(id)` finds one that another process, or the command line, submitted."""

    def __init__(self, id: int) -> None:
        #: The number by which `rowband jobs` lists it.
        self.id = id
        self._home: Home | None = None

    def __repr__(self) -> str:
        return f"rowband.Job({self.id})"

    def result(self, *, return_report: bool = False) -> Any:
        """Waits for the end, and gives or raises what `run` would. Ctrl-C does not cancel it."""
        arrays, reply = ask({"type": "result", "id": self.id})
        result, report = delivered(arrays, report_in(reply), self._home)
        return (result, report) if return_report else result

    def cancel(self) -> None:
        """Stops it, unless it has ended."""
        ask({"type": "cancel", "id": self.id})

    def remove(self) -> None:
        """Has the daemon forget a job that has ended, and delete its result."""
        ask({"type": "remove", "id": self.id})


def ask(request: Json, inputs: Sequence[Input] = ()) -> Answer:
    """A private daemon will not do, since it ends with this process."""
    attempts = Attempts(inputs)
    while channel := _daemon.find():
        try:
            with channel, SESSION.scratch() as scratch:
                return Connection(channel, None).ask(request, inputs, 0, scratch)
        except Error as error:
            attempts.prepare_after(error)
    raise Error("a detached job needs a daemon: start one with `rowband serve`", "no_daemon")


def matmul(
    a: ArrayLike, b: ArrayLike, *, return_report: bool = False, **options: Unpack[Options]
) -> Any:
    """The product, as `numpy.matmul` gives it."""
    left = operand(a)
    right = aligned(operand(b), axes_of(b), axes_of(a), -1)
    dtype = np.promote_types(left.dtype, right.dtype)
    wide = np.promote_types(dtype, np.float32)
    if dtype.kind in "biu":
        factors = [np.asarray(it) for it in (left, right)]
        largest = [max(-int(it.min(initial=0)), int(it.max(initial=0))) for it in factors]
        if math.prod([*largest, *left.shape[-1:]]) > 2**53:
            raise ValueError("this product of integers may pass 2**53; convert them to floats")
        wide = np.dtype(np.float64)
    inputs = [as_input(it, wide) for it in (left, right)]
    home = home_of(a, b)
    product, report = perform(
        request_for("matmul", {}, options), inputs, home if wide == dtype else None
    )
    if wide != dtype:
        exact = product.astype(np.int64) if dtype.kind in "biu" else product
        product = owned(np.asarray(exact, dtype), home)
    result = product if home else like(product, [a, b], "__array_ufunc__")
    return (result, report) if return_report else result


def named(name: str, keywords: dict[str, Any]) -> Json:
    options = {option: keywords.pop(option, None) for option in Options.__annotations__}
    return request_for(name, keywords, options)


def perform(request: Json, inputs: list[Input], home: Home | None) -> tuple[Any, Json]:
    with SESSION.job(request, inputs, 2 * sum(it.room for it in inputs)) as (arrays, report):
        return delivered(arrays, report, home)


def delivered(arrays: list[Array], report: Json, home: Home | None) -> tuple[Any, Json]:
    for warning in report["warnings"]:
        warn(warning, RuntimeWarning)
    results = [owned(array, home) for array in arrays]
    return tuple(results) if len(results) > 1 else next(iter(results), None), report


def as_input(array: Operand, dtype: np.dtype[Any] | None = None) -> Input:
    """Types that the daemon lacks widen to one that it has, as they do in files."""
    dtype = (array.dtype if dtype is None else dtype).newbyteorder("=")
    if dtype not in NAMES:
        if not np.can_cast(dtype, np.float64):
            raise TypeError(f"arrays of {dtype} are not supported")
        dtype = np.dtype(np.float32 if dtype == np.float16 else np.float64)
    return Input(array, dtype, array.shape)
