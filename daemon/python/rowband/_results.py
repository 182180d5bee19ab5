"""What a call gives its caller: the result in its place and class, a warning, or an error."""

import inspect
import math
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

from ._arrays import like
from ._devices import Home, Operand, apply, dtype_of, home_of, is_on_device
from ._errors import IllConditionedWarning, exception_for
from ._inputs import Json, room_for
from ._memory import buffer_of, copy

# An answer whose `error_bound` is above this comes with a warning.
WORRYING_ERROR = 1e-2
# The code and the words for each status of a member that has no answer, the gravest first.
UNANSWERED = {
    "bad_input": ("not_finite", "an entry is not finite"),
    "failed": ("inaccurate", "no accurate answer was found"),
    "singular": ("singular", "the matrix is singular"),
}


def owned(values: Operand, home: Home | None) -> Any:
    """A result that outlives the shared memory in which it may have come."""
    if home:
        return home.put(values)
    values = np.asarray(values)
    if values.flags.c_contiguous and buffer_of(values) is None:
        return values[()] if values.ndim == 0 else values
    own = np.empty(values.shape, values.dtype)
    copy(own, values)
    return own[()] if own.ndim == 0 else own


class Destination:
    """Where a result goes: into `out`, or to a device, or into the class of a model."""

    def __init__(
        self,
        shape: tuple[int, ...],
        dtype: np.dtype[Any],
        home: Home | None,
        models: Sequence[Any] = (),
        out: Any = None,
    ) -> None:
        self.shape = shape
        self.room = room_for(math.prod(shape), dtype)
        self.home = home
        self.models = models
        self.out = out
        if out is None:
            return
        if not isinstance(out, np.ndarray) and not is_on_device(out):
            raise TypeError(f"out is a NumPy array or one on a GPU, not {type(out).__name__}")
        if tuple(out.shape) != shape:
            raise ValueError(f"out must be {shape}, but it is {tuple(out.shape)}")
        if not np.can_cast(dtype, out.dtype if isinstance(out, np.ndarray) else dtype_of(out)):
            raise TypeError(f"out has {out.dtype}, which cannot hold a result of {dtype}")
        if isinstance(out, np.ndarray) and not out.flags.writeable:
            raise ValueError("out is read-only")

    def take(self, values: Operand) -> Any:
        if values.shape != self.shape:
            values = apply("reshape", values, self.shape)
        if self.out is None:
            result = owned(values, self.home)
            return result if self.home else like(result, self.models)
        if type(self.out) is np.ndarray:
            copy(self.out, np.asarray(values))
        else:
            self.out[...] = owned(values, home_of(self.out))
        return self.out


def warn(message: str, category: type[Warning]) -> None:
    """Warns in the name of the first caller outside this package."""
    level = 1
    frame = inspect.currentframe()
    while frame and frame.f_globals.get("__package__") == __package__:
        level += 1
        frame = frame.f_back
    warnings.warn(message, category, stacklevel=level)


def judge(report: Json, *, is_partial: bool = False) -> None:
    """Raises for a member with no answer, unless the others are wanted. Warns of a doubtful one."""
    if not is_partial:
        raise_for_unanswered(report.get("failed", []))
    if (bound := report["error_bound"]) > WORRYING_ERROR:
        message = f"the relative error may reach {bound:.1e} (rcond {report['rcond']:.1e})"
        warn(message, IllConditionedWarning)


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
