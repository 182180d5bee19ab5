"""This process's connections and scratch memory. Each call borrows its own, so threads never wait
for each other here, and a forked child starts afresh."""

import atexit
import contextlib
import os
import random
import threading
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence

from . import _daemon
from ._connection import Answer, Connection
from ._errors import Detour, Error
from ._inputs import Input, Json
from ._memory import Scratch
from ._options import usual_devices

# The seconds after which all connections but one go back to the daemon, which allows a user only so
# many. A new one costs the daemon its mappings of shared memory, so they are not closed at once.
SPARE_SECONDS = 2.0


class Attempts:
    """A job's inputs, for one attempt after another."""

    def __init__(self, inputs: Sequence[Input]) -> None:
        self.inputs = inputs
        self.deadline = time.monotonic() + 5 * SPARE_SECONDS

    def prepare_after(self, error: Error) -> None:
        """Raises the error, unless it can be got round through the host, or by waiting until
        some of the user's other connections have had time to go."""
        if isinstance(error, Detour):
            self.inputs = [it.on_host() for it in self.inputs]
        elif error.code == "connections" and time.monotonic() <= self.deadline:
            SESSION.trim()
            time.sleep(0.2 * random.SystemRandom().random())
        else:
            raise error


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

    def connection(self, options: Json) -> Connection:
        """A daemon keeps the devices that it opened, so other ones need another private daemon."""
        devices = tuple(options.get("devices", ()))
        if devices and devices == usual_devices():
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
    def lane(self, options: Json) -> Iterator[tuple[Connection, Scratch]]:
        """Lanes that are given back in reverse order keep their pairs, and so their mappings."""
        started = time.monotonic()
        connection = self.connection(options)
        try:
            with self.scratch() as scratch:
                yield connection, scratch
        finally:
            idle = self.idle[connection.devices]
            if idle and started < self.trimmed:
                connection.close()
            else:
                idle.append(connection)
            if len(idle) > 1 or connection.window:
                self.trim_later()

    def trim_later(self) -> None:
        if not self.timer:
            self.timer = timer = threading.Timer(SPARE_SECONDS, self.trim)
            timer.daemon = True
            timer.start()

    def trim(self) -> None:
        """Closes all idle connections but one, and marks those in use to be closed after them.
        That one goes too if it has held memory on a GPU for long, with no use for it."""
        self.trimmed = time.monotonic()
        stale = self.trimmed - SPARE_SECONDS
        self.timer = None
        for idle in list(self.idle.values()):
            with contextlib.suppress(IndexError):
                while len(idle) > 1 or ((it := idle[0].window) and it.used < stale):
                    idle.pop(0).close()
                if idle[0].window:
                    self.trim_later()

    @contextlib.contextmanager
    def job(self, request: Json, inputs: Sequence[Input], result_bytes: int) -> Iterator[Answer]:
        """Gives a job's arrays and report. The arrays last only as long as the context."""
        attempts = Attempts(inputs)
        while True:
            with self.lane(request["options"]) as (connection, scratch):
                try:
                    answer = connection.exchange(request, attempts.inputs, result_bytes, scratch)
                except Error as error:
                    attempts.prepare_after(error)
                    continue
                yield answer
                return

    def forget(self) -> None:
        self.lock = threading.Lock()
        if self.timer and self.timer.is_alive():
            self.timer.cancel()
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
