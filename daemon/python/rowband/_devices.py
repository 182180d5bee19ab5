"""The caller's arrays on a GPU: PyTorch's, CuPy's or JAX's, which are reached through DLPack.

Their own library reshapes, converts and transfers them, so its rules on streams are kept.
"""

import ctypes
import math
import sys
from collections.abc import Sequence
from ctypes import POINTER, c_int32, c_int64, c_uint32, c_uint64
from typing import Any

import numpy as np

from . import _cuda
from ._errors import Detour
from ._memory import Array, buffer_of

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
    if isinstance(array, np.ndarray) or not hasattr(array, "__dlpack_device__"):
        return False
    try:
        return array.__dlpack_device__()[0] not in HOSTS
    except BufferError:  # One that is spread over several, say, is read as NumPy reads it.
        return False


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


def card_of(array: Any) -> _cuda.Card | None:
    """None if it is on a device of another kind, or if CUDA's driver cannot be used."""
    kind, ordinal = array.__dlpack_device__()
    return _cuda.card(int(ordinal)) if kind == CUDA else None


class Home:
    """The library and the device of an array."""

    def __init__(self, array: Any) -> None:
        self.library = library_of(array)
        self.device = array.device
        self.card = card_of(array)

    def make(self, function: str, *arguments: Any, **keywords: Any) -> Any:
        """Calls one of the library's functions that make an array, and waits for that."""
        make = getattr(self.library, function)
        if hasattr(self.device, "use"):  # CuPy goes by its current device.
            with self.device:
                array = make(*arguments, **keywords)
                self.library.cuda.get_current_stream().synchronize()
                return array
        array = make(*arguments, **keywords, device=self.device)
        return array.block_until_ready() if hasattr(array, "block_until_ready") else array

    def put(self, values: "Operand") -> Any:
        """A result there. If it lies in shared memory, that may change once this has returned."""
        if isinstance(values, OnCard):
            is_there = values.card is self.card and library_of(values.values) is self.library
            return values.values if is_there else self.put(np.asarray(values))
        if self.card and (buffer := buffer_of(values)):
            self.card.pin(buffer)
        return self.make("asarray", values if values.flags.c_contiguous else values.copy())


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

    @property
    def strides(self) -> tuple[int, ...]:
        """As its library has them, in any unit. One that does not say has C order."""
        if hasattr(self.values, "stride"):
            return tuple(self.values.stride())
        return tuple(getattr(self.values, "strides", None) or c_strides(self.shape))

    def copy(self, window: _cuda.Window, offset: int, *, is_inward: bool) -> bool:
        """Copies it into or out of a window, after all that the caller has asked of it so far.
        Only an array in C order can be, and the answer says whether it was."""
        try:
            with self.card.current():
                capsule = self.values.__dlpack__(stream=self.card.stream.value)
        except BufferError as error:
            raise Detour(f"the array cannot be shared: {error}") from None
        tensor = open_capsule(capsule, b"dltensor").contents
        wanted = c_strides(self.shape)
        axes = (axis for axis, extent in enumerate(self.shape) if extent > 1)
        if tensor.strides and any(tensor.strides[axis] != wanted[axis] for axis in axes):
            return False
        window.copy(offset, tensor.data + tensor.byte_offset, self.nbytes, is_inward=is_inward)
        return True

    def write(self, window: _cuda.Window, offset: int, dtype: np.dtype[Any]) -> None:
        """Puts its entries in a window, in C order and that type."""
        if dtype == self.dtype and self.copy(window, offset, is_inward=True):
            return
        library = library_of(self.values)
        flat = library.reshape(self.values, (-1,))
        packed = OnCard(
            library.asarray(flat, dtype=getattr(library, dtype.name), copy=True), self.card
        )
        if packed.dtype != dtype or not packed.copy(window, offset, is_inward=True):
            raise Detour(f"the array's library cannot pack it as {dtype}")

    def read(
        self, window: _cuda.Window, offset: int, shape: Sequence[int], dtype: np.dtype[Any]
    ) -> "OnCard":
        """A new array of its library, from a window."""
        home = Home(self.values)
        new = OnCard(
            home.make("empty", tuple(shape), dtype=getattr(home.library, dtype.name)), self.card
        )
        if new.dtype != dtype or not new.copy(window, offset, is_inward=False):
            raise Detour(f"the array's library cannot hold a result of {dtype}")
        return new


def c_strides(shape: tuple[int, ...]) -> list[int]:
    return [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]


Operand = Array | OnCard


def apply(name: str, array: Operand, *arguments: Any) -> Operand:
    """One of NumPy's functions that the other libraries have too, where the array lies."""
    if isinstance(array, OnCard):
        function = getattr(library_of(array.values), name)
        return OnCard(function(array.values, *arguments), array.card)
    result: Array = getattr(np, name)(array, *arguments)
    return result
