"""One connection to a daemon, and the frames on it. See docs/protocol.md."""

import contextlib
import json
import os
import socket
import struct
import weakref
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ._errors import Error, exception_for
from ._memory import Array, Buffer, Scratch, copy, locate

Json = dict[str, Any]

VERSION = 1
LARGEST_INLINE = 128 << 10
MOST_BUFFERS = 16
ALIGNMENT = 64
# After these errors the daemon hangs up.
LAST_WORDS = ("protocol", "version", "too_large", "stalled", "connections", "stopping")
DTYPES: dict[str, np.dtype[Any]] = {
    "u8": np.dtype("u1"),
    "u32": np.dtype("<u4"),
    "i32": np.dtype("<i4"),
    "f32": np.dtype("<f4"),
    "f64": np.dtype("<f8"),
    "complex64": np.dtype("<c8"),
    "complex128": np.dtype("<c16"),
}
NAMES = {dtype: name for name, dtype in DTYPES.items()}


@dataclass
class Input:
    """An array, and the type and shape that it is to arrive in."""

    array: Array
    dtype: np.dtype[Any]
    shape: tuple[int, ...]

    @property
    def room(self) -> int:
        return -(-self.array.size * self.dtype.itemsize // ALIGNMENT) * ALIGNMENT


class Connection:
    """Closing it cancels its job and frees its factors. It serves one thread at a time."""

    def __init__(self, channel: socket.socket, devices: tuple[str, ...] | None) -> None:
        self.channel = channel
        #: The devices that its daemon was started for, if that is a private one.
        self.devices = devices
        self.process = os.getpid()
        self.passed: list[weakref.ref[Buffer]] = []

    def close(self, *, wait: bool = False) -> None:
        """With `wait`, the daemon has freed what it held by the time that this returns."""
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
        self,
        request: Json,
        inputs: Sequence[Input],
        result_bytes: int,
        scratch: Scratch,
        into: Array | None = None,
    ) -> tuple[list[Array], Json]:
        """Sends a job, and gives its arrays and report. `result_bytes` may be a guess. A job with
        one result of a known type and shape may have it put `into` a contiguous array."""
        buffers: list[Buffer] = []
        try:
            descriptors, inline = place(inputs, scratch, buffers)
        except BaseException:
            # After Ctrl-C, say, threads may still be copying there.
            scratch.buffers.clear()
            raise
        request = {"version": VERSION, **request, "arrays": descriptors}
        if result_bytes > LARGEST_INLINE:
            request["results"] = index_of(scratch.buffer("results", result_bytes), buffers)
        header = json.dumps(request).encode()
        try:
            self.send(b"".join([struct.pack("<I", len(header)), header, *inline]), buffers)
            reply, arrays = self.receive(buffers, into)
        except BaseException:
            # After Ctrl-C, say, the job stops. It might still write to the buffers first.
            self.close()
            scratch.buffers.clear()
            raise
        if reply["type"] == "error":
            if reply["code"] in LAST_WORDS:
                self.close()
            raise exception_for(**reply)
        report = reply["report"]
        report.update(report.pop("fields", {}), ran_in="daemon")
        if "componentwise_error" in reply:
            report["componentwise_error"] = reply["componentwise_error"]
        return arrays, report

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

    def receive(self, buffers: list[Buffer], into: Array | None) -> tuple[Json, list[Array]]:
        (length,) = struct.unpack("<I", self.fill(bytearray(4)))
        reply = json.loads(self.fill(bytearray(length)))
        arrays = [
            np.empty(it["shape"], DTYPES[it["dtype"]]) if into is None else into
            for it in reply["arrays"]
        ]
        for array, descriptor in zip(arrays, reply["arrays"], strict=True):
            if "shared" in descriptor:
                index, offset = descriptor["shared"]
                copy(array, buffers[index].array(array.shape, array.dtype, offset))
            else:
                self.fill(array.reshape(-1).view(np.uint8))
        return reply, arrays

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


def index_of(buffer: Buffer, buffers: list[Buffer]) -> int:
    if buffer not in buffers:
        buffers.append(buffer)
    return buffers.index(buffer)


def place(
    inputs: Sequence[Input], scratch: Scratch, buffers: list[Buffer]
) -> tuple[list[Json], list[bytes]]:
    """Decides where each input travels, and gives their descriptors and the inline bytes."""
    descriptors: list[Json] = [{"dtype": NAMES[it.dtype], "shape": it.shape} for it in inputs]
    loose = []
    for it, descriptor in zip(inputs, descriptors, strict=True):
        # Two places are left for the scratch buffers.
        may_stay = it.array.dtype == it.dtype and len(buffers) < MOST_BUFFERS - 2
        if may_stay and (home := locate(it.array)):
            descriptor["shared"] = [index_of(home[0], buffers), home[1]]
        else:
            loose.append((it, descriptor))
    room = sum(it.room for it, _ in loose)
    if room <= LARGEST_INLINE:
        return descriptors, [it.array.astype(it.dtype, copy=False).tobytes() for it, _ in loose]
    staging = scratch.buffer("inputs", room)
    offset = 0
    for it, descriptor in loose:
        copy(staging.array(it.array.shape, it.dtype, offset), it.array)
        descriptor["shared"] = [index_of(staging, buffers), offset]
        offset += it.room
    return descriptors, []
