"""Solves systems with Rowband and with ?gesv, and holds Rowband to its promises."""

import statistics
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.linalg import get_lapack_funcs

import rowband

from .portable import Array
from .references import Exact
from .systems import System

# Errors under this many roundoffs count as equal.
EQUAL_ROUNDOFFS = 8
# The error bound rests on an estimate, which is allowed this factor.
BOUND_SLACK = 2
MOST_MEDIAN_RATIO = 1.5
MOST_SILENT_RATIO = 100
MOST_FALSE_ALARMS = 0.01
# With more terms than this, n^2 for each right-hand side, Rowband refines them in blocks.
POLISHED_TERMS = 1 << 21


@dataclass
class Trial:
    """How the two solvers did on one system. Where one has no answer, its error is infinite."""

    name: str
    roundoff: float
    error: float
    lapack_error: float
    #: Rowband's report. If it raised, this has the exception as its `status`.
    report: dict[str, Any]
    warned: bool
    most_silent_ratio: float = MOST_SILENT_RATIO

    def roundoffs(self, error: float) -> float:
        return max(error / self.roundoff, EQUAL_ROUNDOFFS)

    @property
    def says_so(self) -> bool:
        return self.warned or self.report["status"] != "ok" or "is_of_low_rank" in self.report

    @property
    def is_beyond_bound(self) -> bool:
        """The bound of a fit of low rank is for another x than the exact one."""
        is_ok = self.report["status"] == "ok" and "is_of_low_rank" not in self.report
        return is_ok and not self.error <= BOUND_SLACK * self.report["error_bound"]

    @property
    def is_silently_worse(self) -> bool:
        most = self.most_silent_ratio * self.roundoffs(self.lapack_error)
        return not self.says_so and self.roundoffs(self.error) > most

    @property
    def is_easy(self) -> bool:
        """Whether LAPACK has half of its digits right."""
        return bool(self.lapack_error <= np.sqrt(self.roundoff))

    @property
    def is_false_alarm(self) -> bool:
        return self.is_easy and self.says_so


def attempt(system: System, exact: Exact, way: str = "alone", **options: Any) -> Trial:
    """In the way `stacked`, the system follows an identity in a batch, whose report has the figures
    of its worst member. In the way `repeated`, B is repeated until it is a block."""
    *_, x, info = get_lapack_funcs("gesv", [system.a])(system.a, system.b)
    lapack_error = exact.error_of(x) if info == 0 else np.inf
    a = system.a
    b = system.b
    if way == "repeated":
        b = np.tile(b, max(POLISHED_TERMS // a.size, 16) // b.shape[1] + 1)
    if way == "stacked":
        a = np.stack([np.eye(len(a), dtype=a.dtype), a])
        b = np.stack([np.ones_like(b), b])

    def error_of(x: Array) -> float:
        return exact.error_of(x[1] if way == "stacked" else x)

    outcome = observe(lambda: rowband.solve(a, b, return_report=True, **options), error_of)
    return Trial(str(system), system.roundoff, outcome[0], lapack_error, *outcome[1:])


def observe(
    call: Callable[[], Any], error_of: Callable[[Any], float]
) -> tuple[float, dict[str, Any], bool]:
    """The error of one of Rowband's results, its report, and whether it came with a warning."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            result, report = call()
        except (ValueError, rowband.Error) as refusal:
            return np.inf, {"status": repr(refusal)}, False
    return error_of(result), report, bool(caught or report["warnings"])


def medians(trials: Sequence[Trial]) -> tuple[float, float]:
    """Rowband's median error and LAPACK's, in roundoffs."""
    ours = statistics.median(it.roundoffs(it.error) for it in trials)
    return ours, statistics.median(it.roundoffs(it.lapack_error) for it in trials)


def silent_errors(families: dict[str, list[Trial]]) -> list[str]:
    """The promises that every routine makes."""
    broken = []
    for family, trials in families.items():
        if count := sum(it.is_beyond_bound for it in trials):
            broken.append(f"{family}: {count} ok but beyond {BOUND_SLACK} x error_bound")
        if count := sum(it.is_silently_worse for it in trials):
            broken.append(
                f"{family}: {count} silently over {trials[0].most_silent_ratio} x LAPACK's error"
            )
    return broken


def broken_promises(families: dict[str, list[Trial]]) -> list[str]:
    """Those, and the ones of `solve` alone."""
    broken = silent_errors(families)
    for family, trials in families.items():
        ours, theirs = medians(trials)
        if ours > MOST_MEDIAN_RATIO * theirs:
            broken.append(f"{family}: the median error is {ours / theirs:.3g} x LAPACK's")
    easy = [it for trials in families.values() for it in trials if it.is_easy]
    alarms = sum(it.says_so for it in easy)
    if alarms and alarms >= MOST_FALSE_ALARMS * len(easy):
        broken.append(f"{alarms} alarms among the {len(easy)} where LAPACK has half its digits")
    return broken
