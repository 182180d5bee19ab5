"""Runs the installed NumPy's or SciPy's own tests with Rowband's functions in the place of theirs.

It prints how many pass. The exit code is 1 if one fails that is not a deliberate difference, or if
a difference has gone. docs/python.md gives the reasons for those.
"""

import argparse
import importlib
import sys
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pytest

import rowband

Parameters = dict[str, Any]


@dataclass
class Suite:
    functions: list[str]
    #: Files under the library's `linalg/tests`, and what to take from each.
    tests: dict[str, list[str]]
    #: For each difference, the tests that see it, and with which of their parameters.
    differences: dict[str, dict[str, Callable[[Parameters], bool]]] = field(default_factory=dict)

    def difference_in(self, test: str, parameters: Parameters) -> str | None:
        seen = (
            name for name, by in self.differences.items() if test in by and by[test](parameters)
        )
        return next(seen, None)


def always(_: Parameters) -> bool:
    return True


def is_complex_and_transposed(given: Parameters) -> bool:
    return bool(given["transposed"] and given["dtype"] is np.complex128)


def wants_a_destroyed(given: Parameters) -> bool:
    is_in_place = given["a_dtype"] is float and given["a_order"] == "F"
    return bool(is_in_place and given["overwrite_kw"].get("overwrite_a"))


SUITES = {
    "numpy": Suite(
        ["solve", "inv", "det", "slogdet", "cholesky", "lstsq"],
        {
            "test_linalg.py": [
                *("TestSolve", "TestInv", "TestDet", "TestLstsq", "TestCholesky"),
                *("test_byteorder_check", "test_generalized_raise_multiloop"),
            ],
            "test_regression.py": [
                "TestRegression::test_lapack_endian",
                "TestRegression::test_lstsq_complex_larger_rhs",
                "TestRegression::test_cholesky_empty_array",
            ],
        },
    ),
    "scipy": Suite(
        ["solve", "solve_triangular"],
        {"test_basic.py": ["TestSolve", "TestSolveTriangular"]},
        {
            "a complex system may be transposed": {
                "test_structure_detection": is_complex_and_transposed
            },
            "a is never overwritten": {"test_overwrite_args": wants_a_destroyed},
            "bad scaling alone brings no warning": dict.fromkeys(
                ["test_ill_condition_warning", "test_diagonal", "test_tridiagonal"], always
            ),
            "an error names the cause": {
                "test_exactly_singular_gh22263": lambda given: (
                    given["structure"] == "positive definite"
                )
            },
            "shapes follow NumPy": {
                "test_scalar_a_and_1D_b": always,
                "test_singular_scalar": lambda given: given["b"] != [0],
            },
        },
    ),
}


class Tally:
    """A plugin for pytest."""

    def __init__(self, suite: Suite) -> None:
        self.suite = suite
        self.expected: dict[str, str] = {}
        self.counts = Counter[str]()

    def pytest_itemcollected(self, item: Any) -> None:
        parameters = item.callspec.params if hasattr(item, "callspec") else {}
        if difference := self.suite.difference_in(item.originalname, parameters):
            self.expected[item.nodeid] = difference
            item.add_marker(pytest.mark.xfail(reason=difference, strict=True))

    def pytest_runtest_logreport(self, report: Any) -> None:
        if report.when == "call" and (not report.skipped or report.nodeid in self.expected):
            self.counts[self.expected[report.nodeid] if report.skipped else report.outcome] += 1


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("library", choices=SUITES)
    library = parser.parse_args().library
    suite = SUITES[library]
    linalg = importlib.import_module(f"{library}.linalg")
    for name in suite.functions:
        setattr(linalg, name, getattr(rowband, name))
    folder = Path(linalg.__path__[0], "tests")
    tests = [f"{folder / file}::{name}" for file, names in suite.tests.items() for name in names]
    tally = Tally(suite)
    flags = ["-qq", "--tb=line", "--noconftest", "-p", "no:cacheprovider", "--disable-warnings"]
    flags += ["--assert=plain", "--config-file=/dev/null", f"--rootdir={folder}"]
    code = pytest.main([*flags, *tests], [tally])
    for outcome, count in tally.counts.most_common():
        print(f"{count:5} {count / tally.counts.total():6.1%}  {outcome}")
    return int(code != 0)


if __name__ == "__main__":
    sys.exit(main())
