"""Times solves from NumPy arrays, through the daemon and back, beside PyTorch if it has a GPU."""

import argparse
import statistics
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import rowband

CASES = ["3", "1024", "4096", "8192", "16384", "1000000x8", "100000x32", "10000x128"]


def median_ms(call: Callable[[], Any], runs: int) -> float:
    times = []
    for _ in range(1 + runs):
        started = time.perf_counter()
        call()
        times.append(time.perf_counter() - started)
    return 1e3 * statistics.median(times[1:])


def rival() -> Callable[[Any, Any], Any] | None:
    try:
        import torch
    except ImportError:
        return None

    def solve(a: Any, b: Any) -> Any:
        return torch.linalg.solve(torch.from_numpy(a).cuda(), torch.from_numpy(b).cuda()).cpu()

    return solve if torch.cuda.is_available() else None


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=CASES, metavar="[COUNTx]N")
    parser.add_argument("--runs", type=int, default=5, help="after one warm-up")
    arguments = parser.parse_args()
    random, theirs = np.random.default_rng(0), rival()
    print(
        "median ms".rjust(12),
        "  ordinary     empty    engine   PyTorch  the engine's devices and phases",
    )
    for case in arguments.cases:
        *stack, order = map(int, case.split("x"))
        a, b = random.random((*stack, order, order)), random.random((*stack, order, 1))
        a -= 0.5
        shared = [rowband.empty(it.shape) for it in (a, b)]
        shared[0][:], shared[1][:] = a, b
        time_of = partial(median_ms, runs=arguments.runs * (1000 if a.size < 100 else 1))
        figures = [time_of(partial(rowband.solve, *arrays)) for arrays in ((a, b), shared)]
        report = rowband.solve(shared[0], shared[1], return_report=True)[1]
        figures.append(report["time_ms"].pop("total"))
        figures.append(time_of(partial(theirs, a, b)) if theirs else float("nan"))
        notes = [f"{device['id']} {device['share']:.0%}" for device in report["devices"]]
        notes += [f"{phase} {time:.1f}" for phase, time in report["time_ms"].items()]
        row = "".join(f"{figure:10.3f}" for figure in figures)
        print(f"{case:>12} {row}  {', '.join(notes)}", flush=True)


if __name__ == "__main__":
    main()
