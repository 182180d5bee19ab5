"""Times Rowband and a rival on nineteen kinds of real work, and confirms every answer.

On a GPU the rival is PyTorch, which this script then needs. With --cpu it is NumPy or SciPy, at a
quarter of each order. It uses Cholesky's method where the matrix is positive definite. A ratio is
its time over Rowband's, which has default settings. Times are medians, in ms, by the caller's own
clock: from a CUDA tensor to a CUDA tensor, and from a NumPy array to a NumPy array.
"""

import argparse
import functools
import math
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import numpy as np

import rowband
from rivals import timed

# An array of the rival's, and the library that makes such arrays: PyTorch or NumPy.
Tensor = Any
Library = Any


def uniform(library: Library, *shape: int) -> Tensor:
    return library.rand(*shape) - 0.5


def plain(library: Library, *shape: int) -> Tensor:
    return uniform(library, *shape, shape[-1])


def complex_plain(library: Library, *shape: int) -> Tensor:
    return plain(library, *shape) + 1j * plain(library, *shape)


def saddle(library: Library, n: int) -> Tensor:
    a = plain(library, n)
    a[: n // 4, : n // 4] = 0
    return a


def distances(*coordinates: Tensor) -> Tensor:
    return sum((it[:, None] - it) ** 2 for it in coordinates) ** 0.5


def covariance(noise: float, *, is_smooth: bool) -> Callable[[Library, int], Tensor]:
    """Gaussian or Matern 3/2, of random points in a cube, as in Gaussian-process regression."""

    def make(library: Library, n: int) -> Tensor:
        r = distances(*uniform(library, 3, n)) * (3**0.5 / 0.2)
        a = library.exp(-r * r / 6) if is_smooth else (1 + r) * library.exp(-r)
        return a + noise * library.eye(n)

    return make


def scattering(library: Library, n: int) -> Tensor:
    """Waves between the points of a spiral on a sphere, as in a boundary-element method."""
    places = library.linspace(0.5, n - 0.5, n)
    height = 1 - 2 * places / n
    ring = (1 - height * height) ** 0.5
    angle = math.pi * (1 + 5**0.5) * places
    r = distances(ring * library.cos(angle), ring * library.sin(angle), height)
    r += n**-0.5 * library.eye(n)
    return library.exp(1j * n**0.5 / 6 * r) / r


def conditioned(decades: int) -> Callable[[Library, int], Tensor]:
    def make(library: Library, n: int) -> Tensor:
        left, right = (library.linalg.qr(plain(library, n))[0] for _ in range(2))
        return left * library.logspace(0, -decades, n) @ right

    return make


@dataclass
class Case:
    make: Callable[..., Tensor]
    order: int
    sides: int = 1
    count: int | None = None
    #: The rival's method. With `again`, both sides time one more solve with factors that are kept.
    method: str = "lu"


CASES = {
    "plain": Case(plain, 8192),
    "fortran": Case(lambda library, n: plain(library, n).T, 8192),
    "saddle": Case(saddle, 8192),
    "sides-16": Case(plain, 8192, 16),
    "sides-256": Case(plain, 8192, 256),
    "sides-8192": Case(plain, 8192, 8192),
    "single": Case(lambda library, n: library.single(plain(library, n)), 16384),
    "complex": Case(scattering, 8192),
    "complex-sides-360": Case(scattering, 8192, 360),
    "kernel": Case(covariance(1e-2, is_smooth=False), 16384, method="cholesky"),
    "kernel-jitter": Case(covariance(1e-6, is_smooth=True), 16384, method="cholesky"),
    "condition-1e6": Case(conditioned(6), 8192),
    "condition-1e10": Case(conditioned(10), 8192),
    "batch-256": Case(plain, 256, count=2000),
    "batch-1024": Case(plain, 1024, count=100),
    "batch-complex-32": Case(complex_plain, 32, count=20000),
    "batch-complex-100": Case(complex_plain, 100, count=500),
    "batch-sides-32": Case(plain, 32, 32, count=20000),
    "again": Case(plain, 16384, method="again"),
}


# The inputs of the other routines, with each extent divided by `shrink`.
ROUTINES: dict[str, Callable[[Library, int], list[Tensor]]] = {
    "slogdet": lambda library, shrink: [plain(library, 16384 // shrink)],
    "inv": lambda library, shrink: [plain(library, 8192 // shrink)],
    "cholesky": lambda library, shrink: [CASES["kernel"].make(library, 16384 // shrink)],
    "lstsq-1000": lambda library, shrink: regression(library, 100_000 // shrink, 1000 // shrink),
    "lstsq-4096": lambda library, shrink: regression(library, 65536 // shrink, 4096 // shrink),
}


def regression(library: Library, height: int, width: int) -> list[Tensor]:
    return [uniform(library, height, width), uniform(library, height, 1)]


def member_case(make: Callable[..., Tensor], order: int) -> Case:
    """A batch of 1 GB."""
    size = order * order * (16 if make is complex_plain else 8)
    return Case(make, order, count=10**9 // size)


# Sizes on either side of each change of path, for finding cliffs.
SWEEP = {
    **{f"sides-{it}": Case(plain, 8192, it) for it in (4, 5, 16, 17, 33, 100, 1000, 3001)},
    **{f"real-{it}": member_case(plain, it) for it in (2, 5, 33, 65, 129, 257, 700, 1025, 2048)},
    **{f"complex-{it}": member_case(complex_plain, it) for it in (3, 33, 65, 300, 513, 2048)},
}


def with_pytorch() -> Library:
    import torch

    torch.set_default_device("cuda")
    torch.set_default_dtype(torch.float64)
    torch.manual_seed(1)
    own = {
        "single": lambda a: a.float(),
        "widen": lambda a: a.to(torch.promote_types(a.dtype, torch.float64)),
        "to_host": lambda a: a.cpu().numpy(),
        "from_host": lambda a: torch.from_numpy(a).cuda(),
        "wait": torch.cuda.synchronize,
        "lu": torch.linalg.solve,
        "cholesky": lambda a, b: torch.cholesky_solve(b, torch.linalg.cholesky(a)),
        "factor": torch.linalg.lu_factor,
        "again": lambda factors, b: torch.linalg.lu_solve(*factors, b),
    }
    return SimpleNamespace(**vars(torch) | own)


def with_numpy() -> Library:
    from scipy import linalg

    random = np.random.default_rng(1)
    own = {
        "rand": lambda *shape: random.random(shape),
        "single": lambda a: a.astype(np.float32),
        "widen": lambda a: a.astype(np.promote_types(a.dtype, np.float64)),
        "to_host": np.asarray,
        "from_host": np.asarray,
        "wait": lambda: None,
        "lu": np.linalg.solve,
        "cholesky": lambda a, b: linalg.cho_solve(linalg.cho_factor(a), b),
        "factor": linalg.lu_factor,
        "again": lambda factors, b: linalg.lu_solve(factors, b, check_finite=False),
    }
    return SimpleNamespace(**vars(np) | own)


def confirm(library: Library, a: Tensor, b: Tensor, x: Any, roundoffs: float) -> None:
    """Requires each column's backward error to be within so many roundoffs of its type."""
    most = roundoffs * float(np.finfo(x.dtype).eps) / 2
    a, b, x = map(library.widen, (a, b, library.from_host(x)))
    a_norm = library.amax(abs(a).sum(-1), -1)[..., None]
    sizes = a_norm * library.amax(abs(x), -2) + library.amax(abs(b), -2)
    if not (error := float((library.amax(abs(b - a @ x), -2) / sizes).max())) <= most:
        raise SystemExit(f"an answer has a backward error of {error:.1e}")


def contest(library: Library, case: Case, *, is_cpu: bool) -> tuple[list[float], dict[str, Any]]:
    """Gives the rival's time and Rowband's, on the GPU and then from NumPy, and a report."""
    shrink = 4 if is_cpu else 1
    order = case.order // shrink
    rows = [case.count, order] if case.count else [order]
    a = case.make(library, *rows)
    b = uniform(library, *rows, min(case.sides, order))
    b = library.asarray(b + 1j * b**2 if "complex" in str(a.dtype) else b, dtype=a.dtype)
    host_a, host_b = map(library.to_host, (a, b))
    options: dict[str, Any] = {"devices": ["cpu"]} if is_cpu else {}
    is_kept = case.method == "again"
    given = library.factor(a) if is_kept else a
    rival = getattr(library, case.method)
    reports = []

    def from_host() -> Any:
        matrix = given if is_kept else library.from_host(host_a)
        return library.to_host(rival(matrix, library.from_host(host_b)))

    def ours(matrix: Tensor, sides: Tensor, to_host: Callable[[Tensor], Any]) -> float:
        kept = rowband.factor(matrix, **options) if is_kept else None
        solve = kept.solve if kept else functools.partial(rowband.solve, matrix, **options)
        whole, ((x, report), _) = timed(lambda: (solve(sides, return_report=True), library.wait()))
        confirm(library, a, b, to_host(x), max(8, math.sqrt(order)))
        reports.append(report)
        return whole

    on_gpu = [math.nan, math.nan]
    if not is_cpu:
        on_gpu = [timed(lambda: (rival(given, b), library.wait()))[0], ours(a, b, library.to_host)]
    theirs, x = timed(from_host)
    confirm(library, a, b, x, 100 * order)
    time.sleep(0.5 * is_cpu)  # OpenBLAS's threads spin for a while after a call.
    return [*on_gpu, theirs, ours(host_a, host_b, np.asarray)], reports[-1]


def routine_contest(
    library: Library, name: str, *, is_cpu: bool
) -> tuple[list[float], dict[str, Any]]:
    """The same for another routine, whose answer must be near the rival's."""
    inputs = ROUTINES[name](library, 4 if is_cpu else 1)
    on_host = [library.to_host(it) for it in inputs]
    routine = name.partition("-")[0]
    options: dict[str, Any] = {"devices": ["cpu"]} if is_cpu else {}
    reports = []

    def principal(result: Any) -> Tensor:
        return result[routine == "slogdet"] if isinstance(result, tuple) else result

    def rival(*arrays: Tensor) -> Tensor:
        return principal(getattr(library.linalg, routine)(*arrays))

    def ours(*arrays: Tensor) -> Tensor:
        result, report = getattr(rowband, routine)(*arrays, return_report=True, **options)
        reports.append(report)
        return principal(result)

    def on_the_gpu(call: Callable[..., Tensor]) -> float:
        return math.nan if is_cpu else timed(lambda: (call(*inputs), library.wait()))[0]

    on_gpu = [on_the_gpu(rival), on_the_gpu(ours)]
    theirs, expected = timed(lambda: library.to_host(rival(*map(library.from_host, on_host))))
    time.sleep(0.5 * is_cpu)
    whole, found = timed(lambda: ours(*on_host))
    expected, found = (library.from_host(np.atleast_1d(it)) for it in (expected, found))
    if not (error := float(abs(found - expected).max() / abs(expected).max())) <= 1e-8:
        raise SystemExit(f"the two answers differ by {error:.1e}")
    return [*on_gpu, theirs, whole], reports[-1]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help=", ".join(CASES))
    parser.add_argument("--sweep", action="store_true", help="try odd sizes instead")
    parser.add_argument("--routines", action="store_true", help=", ".join(ROUTINES))
    parser.add_argument("--cpu", action="store_true", help="on the CPU alone")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", rowband.IllConditionedWarning)
    library = with_numpy() if arguments.cpu else with_pytorch()
    print(f"{'':18}{'on the GPU: rival, ours, ratio':>30}{'from NumPy':>30}")
    ratios = []
    cases = SWEEP if arguments.sweep else CASES
    for name in arguments.cases or (ROUTINES if arguments.routines else cases):
        if name in ROUTINES:
            times, report = routine_contest(library, name, is_cpu=arguments.cpu)
        else:
            times, report = contest(library, cases[name], is_cpu=arguments.cpu)
        pairs = [times[:2], times[2:]]
        ratios.append([theirs / ours for theirs, ours in pairs])
        cells = (f"{theirs:12.2f} {ours:9.2f} {theirs / ours:7.2f}" for theirs, ours in pairs)
        words = (report[it] for it in ("status", "method", "factors", "refinement_steps"))
        print(f"{name:18}{''.join(cells)} ", *words, flush=True)
    means = (f"{mean:30.2f}" for mean in np.exp(np.log(ratios).mean(0)))
    print(f"{'geometric mean':18}{''.join(means)}")


if __name__ == "__main__":
    main()
