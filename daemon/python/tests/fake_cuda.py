"""A stand-in for CUDA's driver and for a library of GPU arrays, whose card is lavapipe.

Its device addresses are the host's, and it maps the daemon's exported memory as Mesa lays it out.
Like a real stream, it copies nothing until it is waited for.
"""

import ctypes
import mmap
import os
import struct
import sys
import uuid

import numpy as np

STREAM = 77
float32, float64, complex64, complex128 = np.float32, np.float64, np.complex64, np.complex128


class Driver:
    def __init__(self, identity):
        self.identity = uuid.UUID(identity).bytes
        self.mappings = {}
        self.imports = 0
        self.queued = []
        self.copied = 0

    def __getattr__(self, name):
        assert name.startswith(("cuInit", "cuDevice", "cuCtx", "cuMemFree", "cuMemHost")), name
        return lambda *_: 0

    def cuDeviceGetUuid_v2(self, identity, _device):
        identity.raw = self.identity

    def cuStreamCreate(self, stream, _flags):
        stream.contents.value = STREAM

    def cuImportExternalMemory(self, memory, handle):
        file = handle.contents.handle[0]
        self.imports += 1
        memory.contents.value = self.imports
        self.mappings[self.imports] = mmap.mmap(file, 0)
        os.close(file)

    def cuExternalMemoryGetMappedBuffer(self, address, memory, _range):
        mapping = self.mappings[memory.value]
        _, start = struct.unpack_from("2Q", mapping)
        address.contents.value = np.frombuffer(mapping, np.uint8).ctypes.data + start

    def cuDestroyExternalMemory(self, memory):
        del self.mappings[memory.value]

    def cuMemcpyDtoDAsync_v2(self, target, source, size, stream):
        assert stream.value == STREAM
        self.queued.append((target.value, source.value, size.value))

    def cuStreamSynchronize(self, _stream):
        while self.queued:
            self.copied += self.queued[0][2]
            ctypes.memmove(*self.queued.pop(0))


class Array:
    #: The bytes that have been brought to the host.
    downloaded = 0
    #: And those that came from there.
    uploaded = 0

    def __init__(self, values, device=0):
        self.values = values
        self.device = device
        self.shape = values.shape
        self.dtype = values.dtype
        self.strides = values.strides

    def __dlpack_device__(self):
        return 2, self.device

    def __dlpack__(self, *, stream):
        assert stream == STREAM
        view = self.values
        if not view.flags.writeable:
            view = np.lib.stride_tricks.as_strided(view.copy(), strides=view.strides)
        return view.__dlpack__()

    def __setitem__(self, place, other):
        self.values[place] = other.values

    def get(self):
        Array.downloaded += self.values.nbytes
        return self.values.copy()


def asarray(array, dtype=None, device=0, copy=None):
    Array.uploaded += getattr(array, "nbytes", 0)
    return Array(np.array(getattr(array, "values", array), dtype), device)


def empty(shape, dtype, device):
    return Array(np.empty(shape, dtype), device)


def on_values(name):
    return lambda array, *others: Array(getattr(np, name)(array.values, *others), array.device)


for name in ("reshape", "swapaxes", "moveaxis", "broadcast_to", "conj"):
    setattr(sys.modules[__name__], name, on_values(name))
