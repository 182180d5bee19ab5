"""Times Rowband and its rivals in turn on the same f64 systems, and confirms every answer.

On a GPU the rivals are cuSOLVER's getrf with getrs, its DSgesv, and PyTorch, which this script
needs. A case such as cpu4000 runs on the CPU alone, against the dgesv of SciPy's OpenBLAS.
Entries are uniform in [-0.5, 0.5), and each figure is the median over several matrices, in ms,
by the caller's own clock.
"""

import argparse
import ctypes
import json
import math
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

import rowband

CASES = "1024 4096 8192 10001 16384 32768 1000000x8 100000x32 10000x128 cpu4000"

# For each kind of figure, Rowband's own and those of its rivals.
CONTESTS = {
    "on the GPU": ("rowband_cuda", ["getrf", "dsgesv", "torch_cuda"]),
    "pinned": ("rowband_empty", ["torch_pinned"]),
    "ordinary": ("rowband_ordinary", ["torch_ordinary", "openblas"]),
}

# Three short calls would say more about the machine's last moments than about the solver.
LEAST_CALLS = 3
LEAST_MS = 200

Times = dict[str, float]


def timed(solve: Callable[[], Any], prepare: Callable[[], Any] = lambda: None) -> tuple[float, Any]:
    """Gives the median time of the calls after a warm-up, and the last answer."""
    times: list[float] = []
    while len(times) <= LEAST_CALLS or sum(times[1:]) < LEAST_MS:
        prepare()
        started = time.perf_counter()
        answer = solve()
        times.append(1e3 * (time.perf_counter() - started))
    return statistics.median(times[1:]), answer


def confirm(who: str, a: Any, b: Any, x: Any, roundoffs: float) -> None:
    """Requires a backward error within so many roundoffs. The arrays are NumPy's or PyTorch's."""

    def norms(matrices: Any) -> Any:
        sums = abs(matrices).sum(-1)
        return sums.max(-1) if isinstance(sums, np.ndarray) else sums.amax(-1)

    error = float((norms(b - a @ x) / (norms(a) * norms(x) + norms(b))).max())
    if not error <= roundoffs * 2**-53:
        raise SystemExit(f"{who} gave a backward error of {error:.1e}")


def run_rowband(
    a: Any,
    b: Any,
    judge: Callable[[Any], None],
    wait: Callable[[], None] = lambda: None,
    **options: Any,
) -> tuple[float, float]:
    """Gives the time of a call, and the resident time that Rowband reports for it."""
    resident = []

    def solve() -> Any:
        x, report = rowband.solve(a, b, return_report=True, **options)
        if report["status"] != "ok":
            raise SystemExit(f"Rowband reported {report}")
        resident.append(report["time_ms"]["resident"])
        wait()
        return x

    whole, x = timed(solve)
    judge(x)
    return whole, statistics.median(resident[1:])


def run_cusolver(torch: Any, a: Any, b: Any) -> Times:
    """Calls the cuSOLVER that PyTorch has loaded. Copies of the inputs are not timed."""
    mappings = Path("/proc/self/maps").read_text().split()
    library = ctypes.CDLL(next(path for path in mappings if "libcusolver.so" in path))
    handle = ctypes.c_void_p()
    n = len(a)

    def call(name: str, *arguments: Any) -> None:
        raw = [ctypes.c_void_p(it.data_ptr()) if torch.is_tensor(it) else it for it in arguments]
        if status := getattr(library, f"cusolverDn{name}")(*raw):
            raise SystemExit(f"cusolverDn{name} returned {status}")

    factors = torch.empty_like(a)
    x = torch.empty_like(b)
    pivots, info = torch.zeros(2, n, dtype=torch.int32, device="cuda")
    doubles = ctypes.c_int()
    size = ctypes.c_size_t()
    steps = ctypes.c_int()
    system = (handle, n, 1, factors, n, pivots, b, n, x, n)
    call("Create", ctypes.byref(handle))
    call("Dgetrf_bufferSize", handle, n, n, factors, n, ctypes.byref(doubles))
    call("DSgesv_bufferSize", *system, None, ctypes.byref(size))
    scratch = torch.empty(max(8 * doubles.value, size.value), dtype=torch.uint8, device="cuda")

    def prepare() -> None:
        factors.copy_(a.T)
        x.copy_(b)
        torch.cuda.synchronize()

    def getrf() -> None:
        call("Dgetrf", handle, n, n, factors, n, scratch, pivots, info)
        call("Dgetrs", handle, 0, n, 1, factors, n, pivots, x, n, info)
        torch.cuda.synchronize()

    def dsgesv() -> None:
        call("DSgesv", *system, scratch, size, ctypes.byref(steps), info)
        torch.cuda.synchronize()

    times = {}
    for solve in (getrf, dsgesv):
        times[solve.__name__] = timed(solve, prepare)[0]
        confirm(solve.__name__, a, b, x, 100 * n)
    call("Destroy", handle)
    return times


def on_gpu(shape: list[int], seeds: range) -> list[Times]:
    import torch

    *stack, n = shape
    ordinary = [np.empty((*stack, n, width)) for width in (n, 1)]
    shared = [rowband.empty(array.shape) for array in ordinary]
    pinned = [torch.empty(it.shape, dtype=torch.float64, pin_memory=True) for it in ordinary]

    def one_system(seed: int) -> Times:
        torch.manual_seed(seed)
        a, b = (torch.rand(it.shape, dtype=torch.float64, device="cuda") - 0.5 for it in ordinary)
        for source, first, *others in zip((a, b), pinned, ordinary, shared, strict=True):
            first.copy_(source)
            for other in others:
                torch.from_numpy(other).copy_(first)

        def judge(x: Any) -> None:
            confirm("Rowband", a, b, torch.as_tensor(x, device="cuda"), max(8, math.sqrt(n)))

        def resident() -> Any:
            x = torch.linalg.solve(a, b)
            torch.cuda.synchronize()
            return x

        def from_host(a: Any, b: Any) -> float:
            return timed(lambda: torch.linalg.solve(a.cuda(), b.cuda()).cpu())[0]

        times = {}
        times["rowband_cuda"], times["reported"] = run_rowband(a, b, judge, torch.cuda.synchronize)
        times["rowband_empty"] = run_rowband(shared[0], shared[1], judge)[0]
        times["torch_cuda"], x = timed(resident)
        confirm("PyTorch", a, b, x, 100 * n)
        times["torch_pinned"] = from_host(*pinned)
        times["rowband_ordinary"] = run_rowband(ordinary[0], ordinary[1], judge)[0]
        times["torch_ordinary"] = from_host(*map(torch.from_numpy, ordinary))
        return times if stack else times | run_cusolver(torch, a, b)

    rounds = [one_system(seed) for seed in seeds]
    torch.cuda.empty_cache()
    return rounds


def on_cpu(n: int, seed: int) -> Times:
    from scipy.linalg.lapack import dgesv

    random = np.random.default_rng(seed)
    a = random.random((n, n)) - 0.5
    b = random.random((n, 1)) - 0.5
    copy = np.empty_like(a, order="F")
    theirs, answer = timed(lambda: dgesv(copy, b, overwrite_a=True), lambda: np.copyto(copy, a))
    confirm("OpenBLAS", a, b, answer[2], 100 * n)
    time.sleep(0.5)  # OpenBLAS's threads spin for a while after a call.
    bound = max(8, math.sqrt(n))
    ours = run_rowband(a, b, lambda x: confirm("Rowband", a, b, x, bound), devices=["cpu"])[0]
    return {"rowband_ordinary": ours, "openblas": theirs}


def contest(times: Times, kind: str) -> tuple[float, float] | None:
    """Rowband's time and its fastest rival's."""
    ours, rivals = CONTESTS[kind]
    return (times[ours], min(times[it] for it in rivals if it in times)) if ours in times else None


def plot(results: dict[str, Times], path: str) -> None:
    from matplotlib import pyplot

    pyplot.rcParams["svg.fonttype"] = "none"
    figure, axes = pyplot.subplots(figsize=(9, 4), layout="constrained")
    for shift, kind in enumerate(CONTESTS, -1):
        pairs = enumerate(contest(times, kind) for times in results.values())
        bars = {place + 0.28 * shift: pair[1] / pair[0] for place, pair in pairs if pair}
        drawn = axes.bar(list(bars), list(bars.values()), 0.28, label=kind)
        axes.bar_label(drawn, fmt="%.2f", fontsize=7)
    axes.axhline(1, color="black", linewidth=0.8)
    axes.set_xticks(range(len(results)), list(results), fontsize=8)
    axes.set_ylabel("fastest rival's time / Rowband's (under 1 is a loss)")
    axes.legend(title="input")
    figure.savefig(path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=CASES.split(), metavar="N|COUNTxN|cpuN")
    parser.add_argument("--matrices", type=int, default=3, help="different ones for each case")
    parser.add_argument("--json", type=Path, metavar="FILE", help="write every median here")
    parser.add_argument("--plot", metavar="FILE", help="draw the ratios, with Matplotlib")
    arguments = parser.parse_args()

    results = {}
    seeds = range(arguments.matrices)
    print(f"{'':10}" + "".join(f"{kind + ': ours, rival, ratio':>32}" for kind in CONTESTS))
    for case in arguments.cases:
        if case.startswith("cpu"):
            rounds = [on_cpu(int(case[3:]), seed) for seed in seeds]
        else:
            rounds = on_gpu([int(part) for part in case.split("x")], seeds)
        times = {name: statistics.median(each[name] for each in rounds) for name in rounds[0]}
        results[case] = times
        pairs = (contest(times, kind) for kind in CONTESTS)
        cells = (f"{it[0]:.2f} {it[1]:9.2f} {it[1] / it[0]:6.2f}" if it else "" for it in pairs)
        print(f"{case:10}" + "".join(f"{cell:>32}" for cell in cells), flush=True)
        if arguments.json:
            arguments.json.write_text(json.dumps(results, indent=1))
    if arguments.plot:
        plot(results, arguments.plot)


if __name__ == "__main__":
    main()
