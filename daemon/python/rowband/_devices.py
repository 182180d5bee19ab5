"""The caller's arrays on a GPU: PyTorch's, CuPy's, JAX's, or any other that speaks DLPack.

Their own library reshapes, converts and transfers them, so its rules on streams are kept.
"""

import contextlib
import ctypes
import math
import sys
from collections.abc import Iterator
from ctypes import POINTER, c_int32, c_int64, c_uint32, c_uint64
from typing import Any

import numpy as np

from . import _cuda
from ._errors import Detour
from ._memory import Array

# DLPack's kinds of device. The host has three: ordinary memory, and that pinned by CUDA or ROCm.
CUDA = 2
HOSTS = (1, 3, 11)


class Tensor(ctypes.Structure):
    """DLPack's DLTensor, with which the contents of a capsule start."""

    _fields_ = (
        ("data", c_uint64),
        ("device", c_int32 * 2),
        ("ndim", c_int32),
        ("dtype", c_uint32),
        ("shape", POINTER(c_int64)),
        ("strides", POINTER(c_int64)),
        ("byte_offset", c_uint64),
    )


open_capsule = ctypes.PYFUNCTYPE(POINTER(Tensor), ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def is_on_device(array: Any) -> bool:
    is_foreign = not isinstance(array, np.ndarray) and hasattr(array, "__dlpack_device__")
    return is_foreign and array.__dlpack_device__()[0] not in HOSTS


def library_of(array: Any) -> Any:
    if hasattr(array, "__array_namespace__"):
        return array.__array_namespace__()
    # The array's own class may be a user's.
    return sys.modules[type(array).__mro__[-2].__module__.partition(".")[0]]


def dtype_of(array: Any) -> np.dtype[Any]:
    try:
        return np.dtype(str(array.dtype).rpartition(".")[2])
    except TypeError:
        raise TypeError(f"arrays of {array.dtype} are not supported") from None


def resolved(array: Any) -> Any:
    """A tensor may be negated or conjugated by a flag, which DLPack drops."""
    if not hasattr(array, "resolve_neg"):
        return array
    if array.requires_grad and library_of(array).is_grad_enabled():
        raise TypeError("this tensor needs a gradient: use rowband.torch, or pass its .detach()")
    return array.detach().resolve_conj().resolve_neg()


def to_host(array: Any) -> Array:
    for method in ("cpu", "get"):
        if hasattr(array, method):
            return np.asarray(getattr(array, method)())
    return np.asarray(array) if hasattr(array, "__array__") else np.from_dlpack(array, device="cpu")


class Home:
    """The library and the device of an array."""

    def __init__(self, array: Any) -> None:
        self.library = library_of(array)
        self.device = array.device

    def put(self, values: Array) -> Any:
        """A copy there. `values` may change once this has returned."""
        if hasattr(self.device, "use"):  # CuPy goes by its current device.
            with self.device:
                return self.library.asarray(values)
        copy = self.library.asarray(values, device=self.device)
        return copy.block_until_ready() if hasattr(copy, "block_until_ready") else copy


def home_of(*arrays: Any) -> Home | None:
    """That of the first that is on a device."""
    return next(map(Home, filter(is_on_device, arrays)), None)


class OnCard:
    """An array on a CUDA device, with NumPy's attributes. NumPy's functions copy it to the host."""

    def __init__(self, values: Any, card: _cuda.Card) -> None:
        self.values = resolved(values)
        self.card = card
        self.dtype = dtype_of(values)
        self.shape: tuple[int, ...] = tuple(values.shape)
        self.ndim = len(self.shape)
        self.size = math.prod(self.shape)
        self.nbytes = self.size * self.dtype.itemsize

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.asarray(to_host(self.values), dtype)

    @contextlib.contextmanager
    def tensor(self) -> Iterator[Tensor]:
        """The card's stream waits for whatever the caller has asked of the array so far."""
        try:
            with self.card.current():
                capsule = self.values.__dlpack__(stream=self.card.stream.value)
        except BufferError as error:
            raise Detour(f"the array cannot be shared: {error}") from None
        yield open_capsule(capsule, b"dltensor").contents

    @property
    def strides(self) -> tuple[int, ...]:
        with contextlib.suppress(Detour), self.tensor() as tensor:
            if tensor.strides:
                return tuple(it * self.dtype.itemsize for it in tensor.strides[: self.ndim])
        return tuple(
            math.prod(self.shape[at + 1 :]) * self.dtype.itemsize for at in range(self.ndim)
        )

    def copy_to(self, window: _cuda.Window, offset: int, dtype: np.dtype[Any]) -> None:
        """Writes its entries there, in C order and that type."""
        library = library_of(self.values)
        flat = library.reshape(self.values, (-1,))
        if dtype != self.dtype:
            flat = library.asarray(flat, dtype=getattr(library, dtype.name))
        if OnCard(flat, self.card).strides != (dtype.itemsize,):
            flat = library.asarray(flat, copy=True)
        packed = OnCard(flat, self.card)
        if (packed.dtype, packed.strides) != (dtype, (dtype.itemsize,)):
            raise Detour(f"the array's library cannot pack it as {dtype}")
        with packed.tensor() as tensor:
            window.write(offset, tensor.data + tensor.byte_offset, packed.nbytes)


Operand = Array | OnCard


def on_card(array: Any) -> OnCard | None:
    """None if it is on a device of another kind, or if CUDA's driver cannot be used."""
    kind, ordinal = array.__dlpack_device__()
    card = _cuda.card(int(ordinal)) if kind == CUDA else None
    return OnCard(array, card) if card else None


def apply(name: str, array: Operand, *arguments: Any) -> Operand:
    """One of NumPy's functions that the other libraries have too, where the array lies."""
    if isinstance(array, OnCard):
        function = getattr(library_of(array.values), name)
        return OnCard(function(array.values, *arguments), array.card)
    result: Array = getattr(np, name)(array, *arguments)
    return result
