"""One connection to a daemon, and the frames on it. See docs/protocol.md."""

import contextlib
import json
import os
import select
import socket
import struct
import threading
import time
import weakref
from collections.abc import Sequence
from typing import Any

import numpy as np

from ._cuda import Card, Window
from ._devices import OnCard
from ._errors import Detour, Error, exception_for
from ._inputs import (
    DTYPES,
    LARGEST_INLINE,
    MOST_BUFFERS,
    NAMES,
    Input,
    Json,
    Marks,
    index_of,
    place,
    place_on,
)
from ._memory import THREADS, Array, Buffer, Scratch

Answer = tuple[list[Any], Json]

VERSION = 1
# After these errors the daemon hangs up.
LAST_WORDS = ("protocol", "version", "too_large", "stalled", "connections", "stopping")
# What a window, or the want of one, may be to blame for. The first comes from an older daemon.
CURED_BY_THE_HOST = ("protocol", "no_device", "no_memory", "quota", "too_large")
# How long a caller spins for its reply, if there are cores to spare. Waking takes 0.3 ms on a
# virtual machine, which is 3% of a longer wait.
SPIN_SECONDS = 0.01 if THREADS > 4 else 0
# Held by the one thread that may spin.
SPINNER = threading.Lock()


class Connection:
    """Closing it cancels its job and frees its factors. It serves one thread at a time."""

    #: Until a daemon turns out to be too old for an array that is still filling.
    may_fill = True

    def __init__(self, channel: socket.socket, devices: tuple[str, ...] | None) -> None:
        self.channel = channel
        #: The devices that its daemon was started for, if that is a private one.
        self.devices = devices
        self.process = os.getpid()
        self.passed: list[weakref.ref[Buffer]] = []
        self.window: Window | None = None

    def close_window(self) -> None:
        window, self.window = self.window, None
        if window:
            window.close()

    def close(self, *, wait: bool = False) -> None:
        """With `wait`, the daemon has freed what it held by the time that this returns."""
        self.close_window()
        if wait and self.process == os.getpid():
            with contextlib.suppress(OSError):
                self.channel.settimeout(5)
                self.channel.shutdown(socket.SHUT_WR)
                self.channel.recv(1)
        self.channel.close()

    def interrupt(self) -> None:
        """Cancels the job that another thread waits for, which then gets an error."""
        with contextlib.suppress(OSError):
            self.channel.shutdown(socket.SHUT_RDWR)

    def is_alive(self) -> bool:
        """Between requests a daemon says nothing, unless it is hanging up."""
        try:
            self.channel.recv(1, socket.MSG_DONTWAIT | socket.MSG_PEEK)
        except OSError as error:
            return isinstance(error, BlockingIOError)
        return False

    def exchange(
        self, request: Json, inputs: Sequence[Input], result_bytes: int, scratch: Scratch
    ) -> Answer:
        """Sends a job, and gives its arrays, which may lie in `scratch`, and its report.
        `result_bytes` may be a guess."""
        try:
            arrays, reply = self.ask(request, inputs, result_bytes, scratch)
        except (Error, ValueError) as error:
            code = getattr(error, "code", "")
            has_card = self.window or any(it.card for it in inputs)
            if not (has_card and code in CURED_BY_THE_HOST) and not isinstance(error, Detour):
                raise
            # The daemon's side of the window holds memory that the job may need.
            if self.window or isinstance(error, Detour):
                self.close(wait=True)
            raise Detour(str(error), code) from error
        if request["type"] == "factor" and any(it.card for it in inputs):
            # The daemon keeps A there.
            self.close_window()
        return arrays, report_in(reply)

    def ask(
        self, request: Json, inputs: Sequence[Input], result_bytes: int, scratch: Scratch
    ) -> Answer:
        """Sends any request, and gives the arrays of its reply, and that reply."""
        buffers: list[Buffer] = []
        descriptors: list[Json] = [{"dtype": NAMES[it.dtype], "shape": it.shape} for it in inputs]
        others = list(zip(inputs, descriptors, strict=True))
        first = next((it.array for it in inputs if it.card), None)
        if isinstance(first, OnCard):
            request = place_on(first.card, request, others, result_bytes, self.window_on)
        others = [(it, descriptor) for it, descriptor in others if "exported" not in descriptor]
        try:
            may_fill = self.may_fill and request["type"] == "run" and inputs
            inline, marks = place(others, scratch, buffers, inputs[0] if may_fill else None)
            request = {**request, "arrays": descriptors} | ({"filling": True} if marks else {})
            if result_bytes > LARGEST_INLINE:
                request["results"] = index_of(scratch.buffer("results", result_bytes), buffers)
            arrays, reply = self.converse(request, inline, buffers, [], marks)
        except BaseException:
            # After Ctrl-C, say, threads may still be copying there, or the job writing.
            scratch.buffers.clear()
            raise
        if marks and reply.get("code") == "protocol":
            Connection.may_fill = False
            raise Detour(reply["message"], reply["code"])
        if isinstance(first, OnCard) and self.window and any(it is None for it in arrays):
            (landed,) = reply["arrays"]
            dtype = DTYPES[landed["dtype"]]
            arrays = [first.read(self.window, landed["exported"], landed["shape"], dtype)]
        return arrays, self.checked(reply)

    def converse(
        self,
        request: Json,
        inline: list[bytes],
        buffers: list[Buffer],
        files: list[int],
        marks: Marks | None = None,
    ) -> Answer:
        """One frame each way. The descriptors that come with the reply are added to `files`."""
        header = json.dumps({"version": VERSION, **request}).encode()
        try:
            self.send(b"".join([struct.pack("<I", len(header)), header, *inline]), buffers)
            if marks:
                with contextlib.closing(marks), contextlib.suppress(ConnectionError):
                    for mark in marks:
                        self.channel.sendall(struct.pack("<Q", mark), socket.MSG_NOSIGNAL)
            while (answer := self.receive(buffers, files))[1]["type"] == "progress":
                pass
            return answer
        except BaseException:
            # After Ctrl-C, say, the job stops.
            self.close()
            raise

    def checked(self, reply: Json) -> Json:
        if reply["type"] != "error":
            return reply
        if reply["code"] in LAST_WORDS:
            self.close()
        raise exception_for(**reply)

    def window_on(self, card: Card, size: int) -> Window:
        if self.window and self.window.card is card and self.window.size >= size:
            return self.window
        self.close_window()
        files: list[int] = []
        try:
            request = {"type": "export", "device": card.uuid, "bytes": size}
            part_bytes = self.checked(self.converse(request, [], [], files)[1])["part_bytes"]
            self.window = Window(card, files, part_bytes)
        finally:
            for file in files:
                os.close(file)
        return self.window

    def send(self, frame: bytes, buffers: list[Buffer]) -> None:
        ancillary = []
        if buffers:
            # The daemon keeps the mappings of those passed last, so the living ones go again.
            for buffer in (reference() for reference in self.passed):
                if buffer is not None and len(buffers) < MOST_BUFFERS:
                    index_of(buffer, buffers)
            self.passed = [weakref.ref(buffer) for buffer in buffers]
            files = struct.pack(f"{len(buffers)}i", *(buffer.descriptor for buffer in buffers))
            ancillary.append((socket.SOL_SOCKET, socket.SCM_RIGHTS, files))
        # A daemon that refuses a frame says why and hangs up, so there may still be a reply.
        with contextlib.suppress(ConnectionError):
            sent = self.channel.sendmsg([frame], ancillary, socket.MSG_NOSIGNAL)
            if sent < len(frame):
                self.channel.sendall(frame[sent:], socket.MSG_NOSIGNAL)

    def spin(self) -> None:
        if not SPINNER.acquire(blocking=False):
            return
        try:
            news = select.poll()
            news.register(self.channel, select.POLLIN)
            end = time.monotonic() + SPIN_SECONDS
            while time.monotonic() < end and not news.poll(0):
                os.sched_yield()
        finally:
            SPINNER.release()

    def receive(self, buffers: list[Buffer], files: list[int]) -> Answer:
        self.spin()
        start = b""
        with contextlib.suppress(ConnectionError):
            space = socket.CMSG_LEN(4 * MOST_BUFFERS)
            start, ancillary, _, _ = self.channel.recvmsg(4, space, socket.MSG_CMSG_CLOEXEC)
            files.extend(file for *_, passed in ancillary for file in memoryview(passed).cast("i"))
        (length,) = struct.unpack("<I", start + self.fill(bytearray(4 - len(start))))
        reply = json.loads(self.fill(bytearray(length)))
        return [self.array(it, buffers) for it in reply["arrays"]], reply

    def array(self, descriptor: Json, buffers: list[Buffer]) -> Array | None:
        """None for one that lies in the window."""
        if "exported" in descriptor:
            return None
        shape, dtype = descriptor["shape"], DTYPES[descriptor["dtype"]]
        if "shared" in descriptor:
            index, offset = descriptor["shared"]
            return buffers[int(index)].array(shape, dtype, offset)
        array: Array = np.empty(shape, dtype)
        self.fill(array.reshape(-1).view(np.uint8))
        return array

    def fill(self, target: Any) -> Any:
        rest = memoryview(target)
        while rest:
            try:
                count = self.channel.recv_into(rest, 0, socket.MSG_WAITALL)
            except ConnectionError:
                count = 0
            if count == 0:
                raise Error("the connection to the daemon broke", "disconnected")
            rest = rest[count:]
        return target


def report_in(reply: Json) -> Json:
    report: Json = reply["report"]
    report.update(report.pop("fields", {}), ran_in="daemon")
    if "componentwise_error" in reply:
        report["componentwise_error"] = reply["componentwise_error"]
    if "fetched_bytes" in report:
        report["fetched_bytes"] = int(report["fetched_bytes"])
    return report
