"""This process's connections and scratch memory. Each call borrows its own, so threads never wait
for each other here, and a forked child starts afresh."""

import atexit
import contextlib
import os
import threading
import warnings
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from . import _daemon
from ._connection import NAMES, Connection, Input, Json
from ._memory import Array, Scratch


class Session:
    def __init__(self) -> None:
        self.idle: list[Connection] = []
        self.scratches: list[Scratch] = []
        self.private: _daemon.PrivateDaemon | None = None
        self.lock = threading.Lock()

    def connection(self) -> Connection:
        with contextlib.suppress(IndexError):
            while not (connection := self.idle.pop()).is_alive():
                connection.close()
            return connection
        with self.lock:
            channel = self.private and _daemon.reach(self.private.path, OSError)
            channel = channel or _daemon.find()
            if not channel:
                self.stop_private()
                self.private = _daemon.PrivateDaemon()
                channel = _daemon.reach(self.private.path)
        assert channel
        return Connection(channel)

    @contextlib.contextmanager
    def scratch(self) -> Iterator[Scratch]:
        try:
            scratch = self.scratches.pop()
        except IndexError:
            scratch = Scratch()
        try:
            yield scratch
        finally:
            self.scratches.append(scratch)

    @contextlib.contextmanager
    def lane(self) -> Iterator[tuple[Connection, Scratch]]:
        """Lanes that are given back in reverse order keep their pairs, and so their mappings."""
        connection = self.connection()
        try:
            with self.scratch() as scratch:
                yield connection, scratch
        finally:
            self.idle.append(connection)

    def run(
        self, request: Json, inputs: Sequence[Input], result_bytes: int
    ) -> tuple[list[Array], Json]:
        with self.lane() as (connection, scratch):
            return connection.exchange(request, inputs, result_bytes, scratch)

    def stop_private(self) -> None:
        if self.private:
            self.private.stop()
            self.private = None

    def forget(self) -> None:
        self.lock = threading.Lock()
        self.scratches.clear()
        while self.idle:
            self.idle.pop().close()


SESSION = Session()
os.register_at_fork(after_in_child=SESSION.forget)


@atexit.register
def close() -> None:
    """Frees the memory that is kept between calls, and stops the private daemon if there is one,
    along with its factors. The next call starts afresh."""
    SESSION.forget()
    SESSION.stop_private()


def options_of(
    *,
    devices: str | Sequence[str] | None = None,
    strategy: str | None = None,
    precision: str | None = None,
    priority: int | None = None,
    **unknown: object,
) -> Json:
    if unknown:
        known = "devices, strategy, precision and priority"
        raise TypeError(f"there is no option {min(unknown)!r}, only {known}")
    if devices is None:
        devices = os.environ.get("ROWBAND_DEVICES", "")
    ids = [it.strip() for it in devices.split(",")] if isinstance(devices, str) else devices
    options = {
        "devices": [it for it in ids if it not in ("", "auto")] or None,
        "strategy": strategy,
        "precision": precision,
        "priority": priority,
    }
    return {name: value for name, value in options.items() if value is not None}


def run(name: str, /, *arrays: ArrayLike, return_report: bool = False, **parameters: Any) -> Any:
    """Runs an operation of `rowband run`, whose flags are keywords with `_` for `-`.

    Gives its array, a tuple if it has several, or None if its result is all in the report.
    `devices`, `strategy`, `precision` and `priority` mean what they do in `solve`.
    """
    names = ("devices", "strategy", "precision", "priority")
    options = options_of(**{option: parameters.pop(option, None) for option in names})
    texts = {
        flag.replace("_", "-"): spelt(value)
        for flag, value in parameters.items()
        if value is not None
    }
    inputs = [as_input(dense(array)) for array in arrays]
    request = {"type": "run", "operation": name, "parameters": texts, "options": options}
    results, report = SESSION.run(request, inputs, 2 * sum(it.room for it in inputs))
    for warning in report["warnings"]:
        warnings.warn(warning, RuntimeWarning, stacklevel=2)
    result = tuple(results) if len(results) > 1 else next(iter(results), None)
    return (result, report) if return_report else result


def dense(array: ArrayLike) -> Array:
    """NumPy would take a sparse matrix for one object."""
    if hasattr(array, "toarray"):
        raise TypeError("Rowband takes dense arrays: convert this one with .toarray()")
    return np.asarray(array)


def spelt(value: Any) -> str:
    if isinstance(value, bool | np.bool_):
        return str(value).lower()
    return ",".join(map(spelt, value)) if np.ndim(value) else str(value)


def as_input(array: Array) -> Input:
    """Types that the daemon lacks widen to one that it has, as they do in files."""
    dtype = array.dtype.newbyteorder("=")
    if dtype not in NAMES:
        if not np.can_cast(dtype, np.float64):
            raise TypeError(f"arrays of {dtype} are not supported")
        dtype = np.dtype(np.float32 if dtype == np.float16 else np.float64)
    return Input(array, dtype, array.shape)
