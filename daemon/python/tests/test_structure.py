"""SciPy's keywords, and arrays in any order in memory."""

import numpy as np
import pytest
import scipy.linalg
from numpy.linalg import LinAlgError
from numpy.testing import assert_allclose, assert_array_equal

import rowband

pytestmark = pytest.mark.usefixtures("device")
KINDS = ["gen", "sym", "her", "pos", "lower triangular", "upper triangular", "diagonal"]


def dominant(order, dtype="d"):
    """Either triangle makes a positive definite matrix."""
    real, imaginary = np.random.default_rng(order).uniform(-1, 1, (2, order, order))
    np.fill_diagonal(imaginary, 0)
    return (real + 1j * imaginary if dtype == "D" else real) + 2 * order * np.eye(order)


@pytest.mark.parametrize("lower", [False, True])
@pytest.mark.parametrize("assume_a", [*KINDS, "tridiagonal"])
def test_keywords_mean_what_they_do_in_scipy(assume_a, lower):
    for order, dtype, transposed in [(4, "D", False), (140, "d", True), (100, "D", False)]:
        a = dominant(order, dtype)
        b = np.arange(order) + 1.0
        keywords = {"assume_a": assume_a, "lower": lower, "transposed": transposed}
        expected = scipy.linalg.solve(a, b, **keywords)
        for stored in (a, np.asfortranarray(a)):
            assert_allclose(rowband.solve(stored, b, **keywords), expected, atol=1e-13)


def test_a_transpose_is_not_conjugated():
    assert_array_equal(rowband.solve([[1, 1j], [0, 2]], [1, 2 + 1j], transposed=True), [1, 1])


@pytest.mark.parametrize("shape", [(150, 150), (300, 9, 9), (3, 140, 140)])
def test_the_order_in_memory_changes_no_bit_and_no_message(shape):
    a = np.random.default_rng(0).uniform(-1, 1, shape)
    b = np.ones(shape[-1])
    columns = a.swapaxes(-1, -2).copy().swapaxes(-1, -2)
    assert_array_equal(rowband.solve(columns, b), rowband.solve(a, b))
    columns[..., 2, 5] = np.nan
    with pytest.raises(ValueError, match="row 3, column 6"):
        rowband.solve(columns, b)


def test_a_matrix_that_is_not_positive_definite_names_its_minor():
    a = np.diag([1.0, 2, 3])
    a[0, 1] = 2
    with pytest.raises(LinAlgError) as alone:
        rowband.solve(a, np.ones(3), assume_a="pos")
    with pytest.raises(LinAlgError) as member:
        rowband.solve([a.T, a], np.ones(3), assume_a="pos")
    assert alone.value.code == member.value.code == "not_positive_definite"
    assert (alone.value.details, member.value.details) == ({"minor": 2}, {"member": 1, "minor": 2})
    with pytest.raises(ValueError, match="assume_a"):
        rowband.solve(a, np.ones(3), assume_a="round")


def test_kept_factors_take_the_same_words():
    a = np.asfortranarray(dominant(150))
    with rowband.factor(a, assume_a="pos") as factors:
        expected = scipy.linalg.solve(a, np.ones(150), assume_a="pos")
        assert_allclose(factors.solve(np.ones(150)), expected, atol=1e-15)
        assert factors.report["method"] == "cholesky"
