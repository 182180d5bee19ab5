"""Exact solutions of the systems as they are stored, from FLINT's ball arithmetic."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from .portable import Array
from .systems import System

# An enclosure is tight when its radius is this many bits below its column's largest entry.
TIGHT_BITS = 80
WORKING_BITS = [192 << doublings for doublings in range(6)]


@dataclass
class Exact:
    """X = (high + low) scale, with a power of two for each column, lest `low` underflow."""

    high: Array
    low: Array
    scale: Array

    def error_of(self, x: Array) -> float:
        """max|x - exact| / max|exact|, for the worst column. x may be several copies of X."""
        x = x.reshape(len(x), -1, self.high.shape[1]).swapaxes(0, 1)
        with np.errstate(all="ignore"):
            # A complex division would overflow on the reciprocal of a tiny scale.
            scaled = x.real / self.scale + 1j * (x.imag / self.scale)
            errors = abs(scaled - self.high - self.low).max(axis=1) / abs(self.high).max(axis=0)
        return float(errors.max()) if np.isfinite(errors).all() else np.inf


# From FLINT's matrices A and B, the columns of a result as lists of balls.
Formula = Callable[[Any, Any], list[list[Any]]]


def solution(a: Any, b: Any) -> list[list[Any]]:
    columns: list[list[Any]] = a.solve(b, nonstop=True).transpose().tolist()
    return columns


def solve_exactly(system: System, formula: Formula) -> Array:
    """X's high parts, its low parts and its row of scales, one under the other."""
    # A machine that has the file of references needs no FLINT.
    try:
        import flint
    except ImportError:
        cause = "the file is another version's, or this machine makes other bits from the seed"
        raise SystemExit(f"no reference for {system}: {cause}. Install python-flint") from None

    def split(column: list[Any]) -> list[complex]:
        scale = 2.0 ** (int(np.frexp(float(largest(column)))[1]) - 1)
        scaled = [ball.mid() / scale for ball in column]
        high = [complex(it) for it in scaled]
        return [*high, *(complex(it - flint.acb(complex(it))) for it in scaled), scale]

    matrix = flint.acb_mat if np.iscomplexobj(system.a) else flint.arb_mat
    for bits in WORKING_BITS:
        with flint.ctx.workprec(bits):
            columns = formula(matrix(system.a.tolist()), matrix(system.b.tolist()))
            if all(map(is_tight, columns)):
                return np.array([split(column) for column in columns]).T
    raise ArithmeticError(f"{system} is singular")


def largest(column: list[Any]) -> Any:
    return max(abs(ball.mid()).mid() for ball in column)


def is_tight(column: list[Any]) -> bool:
    most = largest(column) / 2**TIGHT_BITS
    return all(ball.rad() < most for ball in column)


def default_file() -> Path:
    cache = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    return Path(cache, "rowband", "corpus.npz")


class References:
    """Exact solutions under the hashes of their systems. On exit, new ones join the file."""

    def __init__(self, file: Path) -> None:
        self.file = file
        self.arrays: dict[str, Array] = {}
        if file.exists():
            with np.load(file) as stored:
                self.arrays.update(stored)
        self.stored = len(self.arrays)

    def of(self, system: System, formula: Formula = solution) -> Exact:
        key = system.key if formula is solution else f"{formula.__name__}-{system.key}"
        if key not in self.arrays:
            self.arrays[key] = solve_exactly(system, formula)
        high, low = np.split(self.arrays[key][:-1], 2)
        return Exact(high, low, self.arrays[key][-1].real)

    def __enter__(self) -> "References":
        return self

    def __exit__(self, *_: object) -> None:
        if len(self.arrays) > self.stored:
            self.file.parent.mkdir(parents=True, exist_ok=True)
            draft = self.file.with_suffix(f".{os.getpid()}.npz")
            np.savez_compressed(draft, allow_pickle=False, **self.arrays)
            draft.replace(self.file)
