"""What a family makes a system from: an order, a type, and random parts that suit them."""

import numpy as np

from .portable import Array, Random, product, squared_size, ten_to, times, total


class Draw(Random):
    """The parts are in double precision. The finished system is rounded to `dtype`."""

    def __init__(self, seed: tuple[int, int], orders: range, width: int, dtype: str) -> None:
        super().__init__(*seed)
        self.n = self.choice(orders)
        #: The number of right-hand sides.
        self.width = width
        self.is_complex = dtype in "FD"
        #: The type's decimal digits.
        self.digits = 7 if dtype in "fF" else 16
        #: The largest power of ten in the type's range.
        self.decades = 38 if dtype in "fF" else 308

    def entries(self, *shape: int) -> Array:
        """Uniform in [-1, 1], and so are their imaginary parts in a complex system."""
        real = self.uniform(-1, 1, *shape)
        return real + 1j * self.uniform(-1, 1, *shape) if self.is_complex else real

    def matrix(self) -> Array:
        return self.entries(self.n, self.n)

    def columns(self) -> Array:
        return self.entries(self.n, self.width)

    def with_rhs(self, a: Array) -> tuple[Array, Array]:
        """A, and either a random B or the one that has a random X."""
        columns = self.entries(len(a), self.width)
        return a, self.choice([columns, product(a, columns)])

    def grades(self, most: float) -> Array:
        """A column of scales from 10^-d to 10^d, for a d up to `most`: in order, or shuffled."""
        rising = np.arange(self.n)
        places = self.choice([rising, rising[::-1], self.permutation(self.n)])
        decades = min(most, self.choice([2, 4, 8, 16, most]))
        return ten_to(decades * (2 * places / (self.n - 1) - 1))[:, None]

    def with_singular_values(self, values: Array) -> Array:
        """U diag(values) V, where U and V are each a product of up to 24 random reflections."""
        a = np.diag(values)
        for _ in range(2 * min(self.n, 24)):
            v = self.entries(self.n, 1)
            scaled = v * (2 / total(squared_size(v)))
            a = (a - times(scaled, product(v.conj().T, a))).T
        return a[self.permutation(self.n)]

    def tridiagonal(self, below: float, on: float, above: float) -> Array:
        return below * np.eye(self.n, k=-1) + on * np.eye(self.n) + above * np.eye(self.n, k=1)
