"""An answer is right, or says that it is not. Any warning that is not expected fails a test."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.linalg import hilbert

import corpus.__main__
import corpus.routines
import rowband

pytestmark = pytest.mark.usefixtures("device")


def dominant(*shape):
    return np.random.default_rng(0).uniform(-1, 1, shape) + shape[-1] * np.eye(shape[-1])


def test_the_quick_corpus_keeps_every_promise():
    assert corpus.__main__.main(["--quick", "--batch", "--verbose"]) == 0


@pytest.mark.parametrize("device", ["cpu"], indirect=True)
def test_the_other_routines_are_near_lapack_or_say_so():
    routines = [f"--routine={name}" for name in corpus.routines.ROUTINES]
    assert corpus.__main__.main(["--quick", "--largest=64", "--verbose", *routines]) == 0


@pytest.mark.parametrize("order", [5, 150])
def test_the_report_has_a_componentwise_error(order):
    a = dominant(order, order) * np.logspace(-30, 30, order)[:, None]
    b = a @ np.ones(order)
    x, report = rowband.solve(a, b, return_report=True)
    residual = b - a.astype(np.longdouble) @ x
    measured = max(abs(residual) / (abs(a) @ abs(x) + abs(b)))
    assert max(measured, report["componentwise_error"]) <= max(8, order**0.5) * 2**-53


@pytest.mark.parametrize(
    ("order", "status", "warns"),
    [(8, "ok", False), (11, "ok", True), (14, "ill_conditioned", True)],
)
def test_solve_and_factor_warn_alike(order, status, warns, recwarn):
    solved = rowband.solve(hilbert(order), np.ones(order), return_report=True)[1]
    for report in (solved, rowband.factor(hilbert(order)).report):
        assert report["status"] == status
        assert (report["error_bound"] >= 1) == (status == "ill_conditioned")
        assert (report["error_bound"] > 1e-2) == bool(report["warnings"]) == warns
    expected = [(rowband.IllConditionedWarning, __file__)] * 2 * warns
    assert [(it.category, it.filename) for it in recwarn] == expected


@pytest.mark.parametrize(("order", "dtype"), [(3, "d"), (3, "F"), (70, "f"), (130, "d")])
def test_bad_members_cost_the_others_nothing(order, dtype):
    a = dominant(7, order, order).astype(dtype)
    b = np.ones((7, order, 1), dtype)
    a[1, 2, 0] = np.nan
    b[2, 1] = np.inf
    a[3] *= 1e-10
    b[3] *= np.finfo(dtype).max / 2
    a[4, 1] = 0
    a[6] = np.eye(order)
    x, report = rowband.solve(a, b, on_singular="nan", member_rcond=True, return_report=True)
    good = [0, 5, 6]
    assert_allclose(x[good], np.linalg.solve(a[good], b[good]), rtol=100 * np.finfo(dtype).eps)
    assert np.isnan(x[1:5]).all()
    failed = {member["index"]: member["status"] for member in report["failed"]}
    assert failed == {1: "bad_input", 2: "bad_input", 3: "failed", 4: "singular"}
    assert [report["member_rcond"][index] for index in (1, 2, 4, 6)] == [None, None, 0, 1]
    for bad, kind in [(1, ValueError), (3, rowband.Error), (4, np.linalg.LinAlgError)]:
        with pytest.raises(kind) as caught:
            rowband.solve(a[[0, bad]], b[[0, bad]])
        assert (type(caught.value), caught.value.details["member"]) == (kind, 1)


def test_each_member_s_rcond_comes_on_request():
    a = np.array([[[1, 1], [1, 1 + 2.0**-bits]] for bits in (2, 10, 20, 30)])
    b = np.array([1.0, 2.0])
    assert "member_rcond" not in rowband.solve(a, b, return_report=True)[1]
    for stack in (a, a.reshape(2, 2, 2, 2), a[2]):
        report = rowband.solve(stack, b, member_rcond=True, return_report=True)[1]
        ratios = report["member_rcond"] * np.linalg.cond(stack, np.inf).reshape(-1)
        assert ((ratios > 1 / 3) & (ratios < 3)).all()
        assert min(report["member_rcond"]) == report["rcond"]


@pytest.mark.parametrize("order", [2, 150])
def test_gradual_underflow_is_answered_as_numpy_does(order):
    a = 3 * np.eye(order, dtype="f")
    b = np.full((order, 2), [1, 1e-40], "f")
    x = np.linalg.solve(a, b)
    assert_array_equal(rowband.solve(a, b), x, strict=True)
    assert_array_equal(rowband.factor(a).solve(b), x, strict=True)
    assert_array_equal(rowband.solve([a, a], b), [x, x])


@pytest.mark.parametrize("device", ["cpu"], indirect=True)
def test_a_large_random_single_precision_system_does_not_warn():
    random = np.random.default_rng(0)
    a = random.standard_normal((4096, 4096), "f")
    b = random.standard_normal(4096, "f")
    x, report = rowband.solve(a, b, return_report=True)
    assert (report["status"], report["warnings"]) == ("ok", [])
    exact = np.linalg.solve(a.astype("d"), b)
    assert abs(x - exact).max() <= report["error_bound"] * abs(exact).max()
