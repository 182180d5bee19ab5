"""The few calls of CUDA's driver that put an array into memory which the daemon has exported.

The driver's library is loaded when the first array on a CUDA device arrives.
"""

import contextlib
import ctypes
import functools
import os
import time
import uuid
from collections.abc import Iterator
from ctypes import c_int, c_size_t, c_uint, c_uint64, c_void_p, pointer
from typing import Any

from ._errors import Detour
from ._memory import Buffer

STREAM_NON_BLOCKING = 1
HANDLE_OPAQUE_FD = 1
REGISTER_PORTABLE = 1


class MemoryHandle(ctypes.Structure):
    """CUDA_EXTERNAL_MEMORY_HANDLE_DESC, whose handle is a union of up to two pointers."""

    _fields_ = (
        ("kind", c_int),
        ("handle", c_uint64 * 2),
        ("size", c_uint64),
        ("flags", c_uint * 17),
    )


class MemoryRange(ctypes.Structure):
    """CUDA_EXTERNAL_MEMORY_BUFFER_DESC."""

    _fields_ = (("offset", c_uint64), ("size", c_uint64), ("flags", c_uint * 17))


@functools.cache
def driver() -> Any:
    return ctypes.CDLL("libcuda.so.1")


def call(name: str, *arguments: object) -> None:
    try:
        status = getattr(driver(), name)(*arguments)
    except (OSError, AttributeError) as error:
        raise Detour(f"CUDA's driver is not usable: {error}") from None
    if status:
        raise Detour(f"{name} failed with CUDA's error {status}")


class Card:
    """A CUDA device, in the context that array libraries share, with a stream of our own."""

    def __init__(self, ordinal: int) -> None:
        device = c_int()
        identity = ctypes.create_string_buffer(16)
        self.context = c_void_p()
        self.stream = c_void_p()
        call("cuInit", 0)
        call("cuDeviceGet", pointer(device), ordinal)
        call("cuDeviceGetUuid_v2", identity, device)
        call("cuDevicePrimaryCtxRetain", pointer(self.context), device)
        with self.current():
            call("cuStreamCreate", pointer(self.stream), STREAM_NON_BLOCKING)
        #: Vulkan may number the cards differently, but gives each the same UUID.
        self.uuid = str(uuid.UUID(bytes=identity.raw))

    @contextlib.contextmanager
    def current(self) -> Iterator[None]:
        call("cuCtxPushCurrent_v2", self.context)
        try:
            yield
        finally:
            call("cuCtxPopCurrent_v2", pointer(c_void_p()))

    def pin(self, buffer: Buffer) -> None:
        """Has the driver read shared memory in place, which is several times faster, if it can."""
        if buffer.before_unmapping:
            return
        start = c_void_p(buffer.address)
        process = os.getpid()

        def unpin() -> None:
            if process == os.getpid():
                with contextlib.suppress(Detour), self.current():
                    call("cuMemHostUnregister", start)

        with contextlib.suppress(Detour), self.current():
            call("cuMemHostRegister_v2", start, c_size_t(len(buffer)), REGISTER_PORTABLE)
            buffer.before_unmapping = unpin


@functools.cache
def card(ordinal: int) -> Card | None:
    """None if the driver cannot be used."""
    with contextlib.suppress(Detour):
        return Card(ordinal)
    return None


class Window:
    """Memory on a card that the daemon has exported, in parts of one size that lie end to end."""

    def __init__(self, card: Card, files: list[int], part_bytes: int) -> None:
        """The driver takes over each descriptor that this removes from `files`."""
        self.card = card
        self.part_bytes = part_bytes
        self.size = part_bytes * len(files)
        self.process = os.getpid()
        self.used = time.monotonic()
        self.parts: list[tuple[c_void_p, c_uint64]] = []
        with card.current():
            while files:
                memory, address = c_void_p(), c_uint64()
                handle = MemoryHandle(HANDLE_OPAQUE_FD, (files[0], 0), part_bytes)
                call("cuImportExternalMemory", pointer(memory), pointer(handle))
                del files[0]
                self.parts.append((memory, address))
                whole = pointer(MemoryRange(0, part_bytes))
                call("cuExternalMemoryGetMappedBuffer", pointer(address), memory, whole)

    def copy(self, offset: int, address: int, size: int, *, is_inward: bool) -> None:
        """Copies from or to an address on the card, on the card's stream, and waits for that."""
        self.used = time.monotonic()
        end = offset + size
        with self.card.current():
            while offset < end:
                part, start = divmod(offset, self.part_bytes)
                length = min(end - offset, self.part_bytes - start)
                ends = [c_uint64(self.parts[part][1].value + start), c_uint64(address)]
                target, source = ends if is_inward else reversed(ends)
                call("cuMemcpyDtoDAsync_v2", target, source, c_size_t(length), self.card.stream)
                offset += length
                address += length
            call("cuStreamSynchronize", self.card.stream)

    def close(self) -> None:
        """A forked child must not call the driver, and has nothing to free."""
        if self.parts and self.process == os.getpid():
            with contextlib.suppress(Detour), self.card.current():
                while self.parts:
                    memory, address = self.parts.pop()
                    call("cuMemFree_v2", address)
                    call("cuDestroyExternalMemory", memory)

    __del__ = close
