"""Memory that the daemon can map, and fast copies to and from it."""

import ctypes
import fcntl
import math
import mmap
import os
import threading
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import wait
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from ._threads import pool

Array = NDArray[Any]

# One core reaches a fraction of the memory's speed, and more than these add nothing.
THREADS = min(16, len(os.sched_getaffinity(0)))
BYTES_WORTH_A_THREAD = 2 << 20
# A copy in order has so many pieces, unless they would be too small to outweigh Python's own time.
MOST_PIECES = 128
LEAST_PIECE = 4 << 20
# Some builds of Python, such as conda-forge's, lack these names and os.memfd_create, though every
# system that Rowband runs on has them.
LIBC = ctypes.CDLL(None, use_errno=True)
MFD_CLOEXEC = 1
MFD_ALLOW_SEALING = 2
F_ADD_SEALS = 1033
F_SEAL_SHRINK = 2


class Buffer(mmap.mmap):
    """A mapped memfd, sealed against shrinking. Its pages cost nothing until they are touched."""

    descriptor = -1
    before_unmapping: Callable[[], None] | None = None

    @classmethod
    def create(cls, size: int) -> "Buffer":
        descriptor = LIBC.memfd_create(b"rowband", MFD_CLOEXEC | MFD_ALLOW_SEALING)
        if descriptor < 0:
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
        try:
            os.ftruncate(descriptor, max(size, 1))
            fcntl.fcntl(descriptor, F_ADD_SEALS, F_SEAL_SHRINK)
            buffer = cls(descriptor, 0)
        except BaseException:
            os.close(descriptor)
            raise
        buffer.descriptor = descriptor
        return buffer

    def __del__(self, close: Any = os.close) -> None:
        if self.before_unmapping:
            self.before_unmapping()
        if self.descriptor >= 0:
            close(self.descriptor)

    @property
    def address(self) -> int:
        return self.array([1], np.uint8).ctypes.data

    def array(self, shape: Sequence[int], dtype: DTypeLike, offset: int = 0) -> Array:
        return np.ndarray(shape, dtype, buffer=self, offset=offset)


class Scratch:
    """Buffers that are kept from job to job, since fresh pages cost far more than a copy."""

    def __init__(self) -> None:
        self.buffers: dict[str, Buffer] = {}

    def buffer(self, purpose: str, size: int) -> Buffer:
        if purpose not in self.buffers or len(self.buffers[purpose]) < size:
            # Near sizes share a buffer. It has little to spare, since a GPU pins all of it.
            step = 1 << max(size.bit_length() - 4, 0)
            self.buffers[purpose] = Buffer.create(size + -size % step)
        return self.buffers[purpose]


def empty(shape: int | Sequence[int], dtype: DTypeLike = np.float64) -> Array:
    """An array that the daemon reads in place, as it does any C-contiguous view of it.

    Do not write to it while a job reads it. A forked child shares it with its parent.
    """
    layout = np.broadcast_to(np.empty((), dtype), shape)
    if layout.dtype.hasobject:
        raise TypeError("shared memory cannot hold Python objects")
    return Buffer.create(layout.nbytes).array(layout.shape, layout.dtype)


def buffer_of(array: Array) -> Buffer | None:
    base: object = array
    while isinstance(base, np.ndarray | memoryview):
        base = base.base if isinstance(base, np.ndarray) else base.obj
    return base if isinstance(base, Buffer) else None


def locate(array: Array) -> tuple[Buffer, int] | None:
    """The buffer and offset of an array that lies in one piece in shared memory."""
    buffer = buffer_of(array)
    if buffer is None or not array.flags.c_contiguous or array.size == 0:
        return None
    return buffer, array.ctypes.data - buffer.address


class _Share(threading.local):
    threads = THREADS


_share = _Share()


def copy_alone() -> None:
    """Has this thread copy with no helpers from now on, as one of many that copy at once."""
    _share.threads = 1


def copy(target: Array, source: Array) -> None:
    """Copies, converts and reorders in one pass. NumPy lets go of the GIL meanwhile."""
    pieces = min(_share.threads, target.nbytes // BYTES_WORTH_A_THREAD)
    if pieces < 2:
        return np.copyto(target, source, casting="unsafe")
    axis = max(range(target.ndim), key=lambda axis: min(target.shape[axis], 8 * pieces))
    step = math.ceil(target.shape[axis] / pieces)
    cuts = [
        (*[slice(None)] * axis, slice(start, start + step))
        for start in range(0, target.shape[axis], step)
    ]
    copiers = pool("copy", THREADS)
    copies = [copiers.submit(np.copyto, target[cut], source[cut], "unsafe") for cut in cuts]
    for done in wait(copies).done:
        done.result()


def copy_in_order(target: Array, source: Array) -> Generator[int, None, None]:
    """The same from the first row on. It yields how many bytes of the target are in place."""
    step = math.ceil(len(target) / min(MOST_PIECES, target.nbytes / LEAST_PIECE))
    cuts = [slice(start, start + step) for start in range(0, len(target), step)]
    # The daemon is at work meanwhile, and is slowed by a fifth if it has no cores of its own.
    copiers = pool("fill", math.ceil(0.7 * THREADS))
    copies = [copiers.submit(np.copyto, target[cut], source[cut], "unsafe") for cut in cuts]
    try:
        for cut, done in zip(cuts, copies, strict=True):
            done.result()
            yield target[: cut.stop].nbytes
    finally:
        wait([it for it in copies if not it.cancel()])
