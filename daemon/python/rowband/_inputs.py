"""A job's arrays, and how each travels: inline, in shared memory, or within its GPU."""

from collections.abc import Callable, Generator
from dataclasses import dataclass
from typing import Any

import numpy as np

from ._cuda import Card, Window
from ._devices import OnCard, Operand
from ._memory import Buffer, Scratch, copy, copy_in_order, locate

Json = dict[str, Any]
# A copy that has yet to be made, and that tells how far it has come.
Marks = Generator[int, None, None]

LARGEST_INLINE = 128 << 10
# A smaller matrix is copied in about the time that its job takes to start.
LEAST_FILLING = 32 << 20
MOST_BUFFERS = 16
ALIGNMENT = 64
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


def room_for(count: int, dtype: np.dtype[Any]) -> int:
    return -(-count * dtype.itemsize // ALIGNMENT) * ALIGNMENT


@dataclass
class Input:
    """An array, and the type and shape that it is to arrive in."""

    array: Operand
    dtype: np.dtype[Any]
    shape: tuple[int, ...]

    @property
    def room(self) -> int:
        return room_for(self.array.size, self.dtype)

    @property
    def card(self) -> Card | None:
        return self.array.card if isinstance(self.array, OnCard) and self.array.size else None

    def on_host(self) -> "Input":
        return Input(np.asarray(self.array), self.dtype, self.shape)


# Inputs, each with its descriptor in the request.
Described = list[tuple[Input, Json]]


def index_of(buffer: Buffer, buffers: list[Buffer]) -> int:
    if buffer not in buffers:
        buffers.append(buffer)
    return buffers.index(buffer)


def place(
    inputs: Described, scratch: Scratch, buffers: list[Buffer], first: Input | None
) -> tuple[list[bytes], Marks | None]:
    """Decides where each input travels, and says so in its descriptor. Gives the inline bytes, and
    the copy of the `first` if that is a large matrix, which its job need not wait for."""
    loose = []
    for it, descriptor in inputs:
        array = np.asarray(it.array)
        # Two places are left for the scratch buffers.
        may_stay = array.dtype == it.dtype and len(buffers) < MOST_BUFFERS - 2
        if may_stay and (home := locate(array)):
            descriptor["shared"] = [index_of(home[0], buffers), home[1]]
        else:
            loose.append((array, it, descriptor))
    room = sum(it.room for _, it, _ in loose)
    if room <= LARGEST_INLINE:
        return [array.astype(it.dtype, copy=False).tobytes() for array, it, _ in loose], None
    staging = scratch.buffer("inputs", room)
    offset = 0
    marks = None
    for array, it, descriptor in loose:
        target = staging.array(array.shape, it.dtype, offset)
        if it is first and array.ndim == 2 and it.room >= LEAST_FILLING:
            marks = copy_in_order(target, array)
        else:
            copy(target, array)
        descriptor["shared"] = [index_of(staging, buffers), offset]
        offset += it.room
    return [], marks


def lands(request: Json, *, is_stack: bool) -> bool:
    """Whether the daemon may leave the result in the window."""
    solves = ("solve", "solve_triangular", *["inv"] * is_stack)
    return request["type"] == "run" and request["operation"] in solves


def place_on(
    card: Card,
    request: Json,
    inputs: Described,
    result_bytes: int,
    window_on: Callable[[Card, int], Window],
) -> Json:
    """Copies the inputs on this card into a window, and gives the request that suits that."""
    own = [(it, descriptor) for it, descriptor in inputs if it.card is card]
    may_land = lands(request, is_stack=len(inputs[0][0].shape) == 3)
    window = window_on(card, sum(it.room for it, _ in own) + may_land * result_bytes)
    offset = 0
    for it, descriptor in own:
        assert isinstance(it.array, OnCard)
        it.array.write(window, offset, it.dtype)
        descriptor["exported"] = offset
        offset += it.room
    options = request["options"]
    if options.keys().isdisjoint(("devices", "strategy")):
        # Any other device could get its share only through the host.
        options = options | {"devices": [card.uuid]}
    return request | {"options": options} | ({"landing": offset} if may_land else {})
