"""The routines beyond `solve`: inputs that often go wrong, and NumPy and SciPy as the judges."""

import itertools

import numpy as np
import pandas as pd
import pytest
import scipy.linalg
from numpy.linalg import LinAlgError
from numpy.testing import assert_allclose, assert_array_equal

import rowband

RANDOM = np.random.default_rng(0)
NAN = np.nan


def draw(*shape, dtype="d"):
    real, imaginary = RANDOM.uniform(-1, 1, (2, *shape))
    return (real + 1j * imaginary if dtype in "FD" else real).astype(dtype)


def dominant(*shape, dtype="d"):
    """Either triangle makes a positive definite matrix."""
    a = draw(*shape, shape[-1], dtype=dtype)
    a[..., range(shape[-1]), range(shape[-1])] = 1.5 * shape[-1]
    return a / max(shape[-1], 1)


def assert_same(ours, theirs):
    assert (type(ours), ours.shape, ours.dtype) == (type(theirs), theirs.shape, theirs.dtype)
    tolerance = 500 * np.finfo(theirs.dtype).eps * np.abs(theirs).max(initial=0)
    assert_allclose(ours, theirs, rtol=0, atol=tolerance)


def test_what_a_matrix_is_said_to_be(device):
    assert_allclose(rowband.solve([[4, 2], [-2, 5]], [8, 8]), [1, 2], 1e-15)
    with pytest.raises((LinAlgError, rowband.IllConditionedWarning)):
        rowband.solve([[2, 2], [2, 2]], [1, 0], assume_a="pos")
    with pytest.raises(ValueError, match="row 2, column 2"):
        rowband.cholesky([[4, 2], [2, NAN]])
    upper = [[4, 2], [NAN, 5]]
    assert_allclose(rowband.solve(upper, [8, 12], assume_a="pos"), [1, 2], 1e-15)
    assert_allclose(rowband.solve_triangular(upper, [8, 10]), [1, 2], 1e-15)
    assert_allclose(rowband.cholesky(upper, upper=True), [[2, 1], [0, 2]], 1e-15)
    assert_array_equal(rowband.factor([[1, 1j], [0, 2]]).solve([1, 2 + 1j], transposed=True), 1)


def test_determinants_at_the_edges(device):
    assert rowband.det(np.diag(2.0 ** np.array([600, 600, -600, -600]))) == 1
    for a, expected in [
        ([[0, 2], [3, 0]], (-1, np.log(6))),
        (np.diag([1j, 2]), (1j, np.log(2))),
        ([[1, 2], [2, 4]], (0, -np.inf)),
        (np.empty((0, 0)), (1, 0)),
    ]:
        assert_allclose(rowband.slogdet(a), expected, 1e-15)
    with pytest.warns(RuntimeWarning, match="slogdet"):
        assert rowband.det(1e200 * np.eye(2)) == np.inf


def test_least_squares_of_low_rank_and_wide(device):
    x, residuals, rank, values = rowband.lstsq([[1, 1], [2, 2], [3, 3]], [1, 0, 9])
    assert_allclose([*x, *values], [1, 1, 28**0.5, 0], atol=1e-14)
    assert (rank, residuals.shape) == (1, (0,))
    assert_allclose(rowband.lstsq([[1, 2, 2], [0, 1, -1]], [9, 2]).x, [1, 3, 1], 1e-14)


@pytest.mark.parametrize("name", ["inv", "det", "slogdet", "cholesky"])
def test_results_are_numpy_s(name):
    shapes = [(5,), (2, 3, 4), (0, 3), (140,), (3000, 3)]
    for shape, dtype in itertools.product(shapes, "fdFD"):
        a = dominant(*shape, dtype=dtype)
        for stored in (a, a.swapaxes(-1, -2)):
            ours, theirs = getattr(rowband, name)(stored), getattr(np.linalg, name)(stored)
            for pair in zip(ours, theirs, strict=True) if name == "slogdet" else [(ours, theirs)]:
                assert_same(*pair)


@pytest.mark.parametrize("shape", [(400, 130), (130, 400), (7, 7)])
def test_least_squares_are_numpy_s(shape):
    for dtype, order, width in [("d", "C", ()), ("D", "F", (3,)), ("f", "F", (1,))]:
        a = np.asarray(draw(*shape, dtype=dtype), order=order)
        b = draw(len(a), *width, dtype=dtype)
        ours, theirs = rowband.lstsq(a, b, singular_values=True), np.linalg.lstsq(a, b)
        assert ours.rank == theirs[2]
        for at in (0, 1, 3):
            assert_same(ours[at], theirs[at])
    assert (rowband.lstsq(a, b).singular_values is None) == (min(shape) > 128)


def test_a_regression_pairs_rows_by_their_labels():
    design = pd.DataFrame([[1.0, 0], [0, 1], [1, 1]], index=list("pqr"))
    assert_allclose(rowband.lstsq(design, pd.Series([3.0, 1, 2], list("rpq"))).x, [1, 2], 1e-14)


@pytest.mark.parametrize("shape", [(6,), (140,), (3, 6)])
def test_triangles_are_scipy_s(shape):
    a, b = dominant(*shape, dtype="D").swapaxes(-1, -2), draw(*shape, 2, dtype="D")
    for keywords in itertools.product("NTC", (False, True), (False, True)):
        expected = scipy.linalg.solve_triangular(a, b, *keywords)
        assert_same(rowband.solve_triangular(a, b, *keywords), expected)


@pytest.mark.parametrize("shape", [(150,), (2, 1, 5), (2, 200)])
def test_kept_factors_serve_stacks_transposes_and_determinants(shape):
    a = dominant(*shape, dtype="D")
    with rowband.factor(a) as factors:
        for b in (draw(shape[-1]), draw(3, 1, 2, shape[-1], 2, dtype="D")):
            assert_same(factors.solve(b), np.linalg.solve(a, b))
            assert_same(factors.solve(b, transposed=True), np.linalg.solve(a.swapaxes(-1, -2), b))
        for pair in zip(factors.slogdet(), np.linalg.slogdet(a), strict=True):
            assert_same(*pair)


def test_one_bad_member():
    a = dominant(3, 4)
    a[1] = 0
    for call in (rowband.inv, rowband.cholesky, rowband.factor):
        with pytest.raises(LinAlgError, match="flat index 1"):
            call(a)
    for call in (rowband.inv, rowband.cholesky):
        found = call(a, on_singular="nan")
        assert np.isnan(found[1]).all()
        assert_same(found[::2], call(a[::2]))
    assert rowband.det(a)[1] == 0


def test_out_is_written_only_with_an_answer():
    a, b = dominant(3, 4), draw(3, 4, 2)
    expected = np.linalg.solve(a, b)
    given = b.copy()
    with pytest.raises(LinAlgError):
        rowband.solve(a * [[[1]], [[0]], [[1]]], b, out=b)
    assert_array_equal(b, given)
    assert rowband.solve(a, b, out=b) is b
    assert_same(b, expected)
    large = dominant(200)
    assert_same(rowband.inv(large, out=np.empty((200, 400))[:, ::2]), np.linalg.inv(large))
    for out, error in [
        (np.empty((3, 4)), ValueError),
        (np.empty((3, 4, 2), "f"), TypeError),
        (np.broadcast_to(0.0, (3, 4, 2)), ValueError),
        ([], TypeError),
    ]:
        with pytest.raises(error, match="out"):
            rowband.solve(a, b, out=out)


def test_a_detached_job(serve):
    with pytest.raises(rowband.Error, match="rowband serve"):
        rowband.submit("inv", np.eye(2))
    serve()
    a = dominant(200)
    job = rowband.submit("inv", a)
    assert_same(rowband.Job(job.id).result(), np.linalg.inv(a))
    job.remove()
    endless = rowband.submit("md5", digest="0" * 32, alphabet="abcdefghij", max_length=12)
    endless.cancel()
    for ended, code in [
        (job, "no_such_job"),
        (endless, "cancelled"),
        (rowband.submit("inv", np.zeros((2, 2))), "singular"),
    ]:
        with pytest.raises((rowband.Error, ValueError)) as caught:
            ended.result()
        assert caught.value.code == code


def test_the_version_is_the_daemon_s(serve, status):
    serve()
    assert rowband.__version__ == status()["release"]
