"""The corpus itself: every family at many orders and in every type."""

import hashlib
import zlib
from dataclasses import dataclass

import numpy as np

from .draw import Draw
from .families import FAMILIES
from .portable import Array, times

# The solver changes its path above the orders 64 and 128, and on a CPU each 128 rows are a band. A
# complex order counts twice.
TINY = range(2, 13)
SMALL = range(13, 65)
MEDIUM = range(65, 129)
LARGE = range(129, 181)
THREE_BANDS = range(257, 281)

# The orders, the number of right-hand sides and the type of each family's systems, in turn.
SHAPES = 3 * [
    (TINY, 1, "d"),
    (SMALL, 3, "D"),
    (MEDIUM, 1, "d"),
    (SMALL, 1, "f"),
    (LARGE, 1, "d"),
    (SMALL, 1, "d"),
    (TINY, 1, "D"),
    (SMALL, 1, "F"),
    (MEDIUM, 4, "d"),
    (TINY, 2, "d"),
    (SMALL, 1, "d"),
    (MEDIUM, 1, "D"),
    (TINY, 1, "f"),
    (SMALL, 20, "d"),
    (MEDIUM, 1, "d"),
    (SMALL, 1, "D"),
    (TINY, 1, "d"),
    (SMALL, 1, "d"),
    (MEDIUM, 2, "f"),
    (TINY, 1, "F"),
    (LARGE, 1, "d"),
    (SMALL, 1, "D"),
    (TINY, 1, "d"),
    (SMALL, 1, "d"),
]
SHAPES += [(THREE_BANDS, 1, "d"), (LARGE, 1, "f"), *4 * [(TINY, 1, "d"), (SMALL, 2, "d")]]
QUICK_PER_FAMILY = 5


@dataclass
class System:
    family: str
    index: int
    a: Array
    b: Array

    @property
    def roundoff(self) -> float:
        return float(np.finfo(self.a.dtype).eps) / 2

    @property
    def key(self) -> str:
        return hashlib.sha256(self.a.tobytes() + self.b.tobytes()).hexdigest()[:24]

    def __str__(self) -> str:
        order, width = self.b.shape
        return f"{self.family} {self.index} (order {order}, {width} rhs, {self.a.dtype})"


def system(family: str, index: int) -> System:
    orders, width, dtype = SHAPES[index]
    draw = Draw((zlib.crc32(family.encode()), index), orders, width, dtype)
    a, b = FAMILIES[family](draw)
    if draw.is_complex and not np.iscomplexobj(a):
        rows = draw.phases(len(a), 1)
        a = times(rows * a, draw.phases(len(a)))
        b = times(rows, b)
    # Adding zero gives every zero the same sign.
    return System(family, index, a.astype(dtype, "C") + 0, b.astype(dtype, "C") + 0)
