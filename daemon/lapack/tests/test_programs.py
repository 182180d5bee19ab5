"""Programs that others wrote, unchanged: LAPACK's own tests, NumPy, Octave and R."""

import shutil

import pytest
from conftest import SYSTEM, Serve, answers, run

# For each of LAPACK's test programs, its input and the routines that it must reach.
SUITES = {
    it: (f"{it}test.in", [f"{it}gesv_", f"{it}getrf_", f"{it}posv_", f"{it}potrf_"])
    for it in "sdcz"
}
SUITES |= {it: (f"{it}test.in", [f"{it}gesv_", f"{it}posv_"]) for it in ["ds", "zc"]}


def pass_suite(suite: str, device: str, one_block_size: bool = False) -> None:
    name, routines = SUITES[suite]
    lines = (SYSTEM / "lapack" / name).read_text().splitlines()
    lines = [it for it in lines if it[1:3] in ("GE", "PO") or not it[:2].isupper() or it[0] == "T"]
    if one_block_size:
        lines = ["1" if "values of NB" in line else line for line in lines]
    result = run(
        SYSTEM / f"lapack/xlintst{suite}", text="\n".join(lines) + "\n", ROWBAND_DEVICES=device
    )
    groups = 4 if len(suite) == 1 else 2
    assert result.stdout.count("passed the threshold") == groups, result.stdout
    assert result.stdout.count("passed the tests of the error exits") == groups, result.stdout
    assert answers(result.stderr) >= {f"{routine} rowband" for routine in routines}
    assert "system" not in result.stderr


@pytest.mark.parametrize("suite", SUITES)
def test_lapacks_own_tests_pass_on_the_cpu(suite: str) -> None:
    pass_suite(suite, "cpu")


def test_lapacks_own_tests_pass_on_vulkan_through_the_daemon(
    serve: Serve, monkeypatch: pytest.MonkeyPatch
) -> None:
    monkeypatch.setenv("ROWBAND_DEVICES", "vk0")
    serve()
    pass_suite("d", "vk0", one_block_size=True)


NUMPY = """
import numpy as np
a = np.random.default_rng(0).standard_normal((150, 150))
p = a @ a.T + np.eye(150)
assert np.allclose(np.linalg.solve(a, a @ np.ones(150)), 1)
assert np.allclose(np.linalg.inv(a + 1j * p) @ (a + 1j * p), np.eye(150))
assert np.allclose(np.linalg.slogdet(p)[1], np.log(np.linalg.eigvalsh(p)).sum())
root = np.linalg.cholesky(p)
assert np.allclose(root @ root.T, p)
np.testing.assert_raises(np.linalg.LinAlgError, np.linalg.solve, [[1, 2], [2, 4]], [1, 1])
"""

OCTAVE = """
randn("seed", 1); a = randn(150); p = a * a' + eye(150); x = ones(150, 1);
assert(a \\ (a * x), x, 1e-9); assert(p \\ (p * x), x, 1e-9);
[l, u, q] = lu(a(:, 1:90)); assert(l * u, q * a(:, 1:90), 1e-12);
p(100, 100) = 0; [r, minor] = chol(p); assert(minor, 100); assert(r' * r, p(1:99, 1:99), 1e-11);
"""

R = """
set.seed(1); a <- matrix(rnorm(150^2), 150); p <- crossprod(a) + diag(150); x <- rep(1, 150)
stopifnot(all.equal(drop(solve(a, a %*% x)), x), all.equal(crossprod(chol(p)), p))
stopifnot(all.equal(solve(a) %*% a, diag(150)), inherits(try(chol(-p), TRUE), "try-error"))
"""


@pytest.mark.parametrize(
    ("command", "routines"),
    [
        (["/usr/bin/python3", "-c", NUMPY], "dgesv_ zgesv_ dgetrf_ dpotrf_"),
        (["octave-cli", "--norc", "--eval", OCTAVE], "dgetrf_ dpotrf_"),
        (["Rscript", "-e", R.strip().replace("\n", "; ")], "dgesv_ dpotrf_"),
    ],
    ids=["NumPy", "Octave", "R"],
)
def test_an_interpreter_gets_right_answers(command: list[str], routines: str) -> None:
    if command[0][0] != "/" and not shutil.which(command[0]):
        pytest.skip(f"there is no {command[0]}")
    assert answers(run(*command).stderr) == {f"{it} rowband" for it in routines.split()}
    assert "rowband" not in run(*command, ROWBAND_LAPACK_MIN="").stderr
