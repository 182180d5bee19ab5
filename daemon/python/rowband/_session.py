"""This process's connections and scratch memory. Each call borrows its own, so threads never wait
for each other here, and a forked child starts afresh."""

import atexit
import contextlib
import os
import random
import threading
import time
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from . import _daemon
from ._arrays import dense, refuse_clashing_labels
from ._connection import NAMES, Connection, Input, Json
from ._errors import Error
from ._memory import Array, Scratch

# The seconds after which all connections but one go back to the daemon, which allows a user only so
# many. A new one costs the daemon its mappings of shared memory, so they are not closed at once.
SPARE_SECONDS = 2.0

T = TypeVar("T")


def patiently(call: Callable[[], T]) -> T:
    """Tries again while the user has too many connections, until others have had time to go."""
    deadline = time.monotonic() + 5 * SPARE_SECONDS
    while True:
        try:
            return call()
        except Error as error:
            if error.code != "connections" or time.monotonic() > deadline:
                raise
        SESSION.trim()
        time.sleep(0.2 * random.SystemRandom().random())


class Session:
    def __init__(self) -> None:
        #: Connections under their `devices`.
        self.idle: defaultdict[tuple[str, ...] | None, list[Connection]] = defaultdict(list)
        self.scratches: list[Scratch] = []
        self.private: dict[tuple[str, ...], _daemon.PrivateDaemon] = {}
        self.lock = threading.Lock()
        self.timer: threading.Timer | None = None
        #: When spare connections were last given back.
        self.trimmed = 0.0

    def connection(self, request: Json) -> Connection:
        """A daemon keeps the devices that it opened, so other ones need another private daemon."""
        devices = tuple(request["options"].get("devices", ()))
        if devices == usual_devices():
            devices = ()
        for idle in (self.idle[devices], self.idle[None]):
            with contextlib.suppress(IndexError):
                while not (connection := idle.pop()).is_alive():
                    connection.close()
                return connection
        with self.lock:
            if private := self.private.get(devices):
                if channel := _daemon.reach(private.path, OSError):
                    return Connection(channel, devices)
                self.private.pop(devices).stop()
            if channel := _daemon.find():
                return Connection(channel, None)
            fitting = (it for it in self.private.values() if devices and it.has(devices))
            self.private[devices] = next(fitting, None) or _daemon.PrivateDaemon(devices)
            channel = _daemon.reach(self.private[devices].path)
        assert channel
        return Connection(channel, devices)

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
    def lane(self, request: Json) -> Iterator[tuple[Connection, Scratch]]:
        """Lanes that are given back in reverse order keep their pairs, and so their mappings."""
        started = time.monotonic()
        connection = self.connection(request)
        try:
            with self.scratch() as scratch:
                yield connection, scratch
        finally:
            idle = self.idle[connection.devices]
            if idle and started < self.trimmed:
                connection.close()
            else:
                idle.append(connection)
            if len(idle) > 1 and not self.timer:
                self.timer = timer = threading.Timer(SPARE_SECONDS, self.trim)
                timer.daemon = True
                timer.start()

    def trim(self) -> None:
        """Closes all idle connections but one, and marks those in use to be closed after them."""
        self.trimmed = time.monotonic()
        self.timer = None
        for idle in list(self.idle.values()):
            with contextlib.suppress(IndexError):
                while len(idle) > 1:
                    idle.pop(0).close()

    def run(
        self, request: Json, inputs: Sequence[Input], result_bytes: int
    ) -> tuple[list[Array], Json]:
        def once() -> tuple[list[Array], Json]:
            with self.lane(request) as (connection, scratch):
                return connection.exchange(request, inputs, result_bytes, scratch)

        return patiently(once)

    def forget(self) -> None:
        self.lock = threading.Lock()
        self.timer = None
        self.scratches.clear()
        while self.idle:
            for connection in self.idle.popitem()[1]:
                connection.close()


SESSION = Session()
os.register_at_fork(after_in_child=SESSION.forget)


@atexit.register
def close() -> None:
    """Frees the memory that is kept between calls, and stops any private daemon, along with its
    factors. The next call starts afresh."""
    SESSION.forget()
    while SESSION.private:
        SESSION.private.popitem()[1].stop()


def ids_of(devices: str | Sequence[str]) -> tuple[str, ...]:
    ids = [it.strip() for it in devices.split(",")] if isinstance(devices, str) else devices
    return tuple(it for it in ids if it not in ("", "auto"))


def usual_devices() -> tuple[str, ...]:
    return ids_of(os.environ.get("ROWBAND_DEVICES", ""))


def options_of(
    *,
    devices: str | Sequence[str] | None = None,
    strategy: str | None = None,
    precision: str | None = None,
    priority: int | None = None,
    time_limit: float | None = None,
    **unknown: object,
) -> Json:
    if unknown:
        known = "devices, strategy, precision, priority and time_limit"
        raise TypeError(f"there is no option {min(unknown)!r}, only {known}")
    options = {
        "devices": (usual_devices() if devices is None else ids_of(devices)) or None,
        "strategy": strategy,
        "precision": precision,
        "priority": priority,
        "time_limit": time_limit,
    }
    return {name: value for name, value in options.items() if value is not None}


def run(name: str, /, *arrays: ArrayLike, return_report: bool = False, **parameters: Any) -> Any:
    """Runs an operation of `rowband run`, whose flags are keywords with `_` for `-`.

    Gives its array, a tuple if it has several, or None if its result is all in the report.
    `devices`, `strategy`, `precision`, `priority` and `time_limit` mean what they do in `solve`.
    """
    names = ("devices", "strategy", "precision", "priority", "time_limit")
    options = options_of(**{option: parameters.pop(option, None) for option in names})
    texts = {
        flag.replace("_", "-"): spelt(value)
        for flag, value in parameters.items()
        if value is not None
    }
    refuse_clashing_labels(arrays)
    inputs = [as_input(dense(array)) for array in arrays]
    request = {"type": "run", "operation": name, "parameters": texts, "options": options}
    results, report = SESSION.run(request, inputs, 2 * sum(it.room for it in inputs))
    for warning in report["warnings"]:
        warnings.warn(warning, RuntimeWarning, stacklevel=2)
    result = tuple(results) if len(results) > 1 else next(iter(results), None)
    return (result, report) if return_report else result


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
