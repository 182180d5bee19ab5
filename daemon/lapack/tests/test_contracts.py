"""LAPACK's contracts, where its own test programs do not look."""

import ctypes
from collections.abc import Callable
from typing import Any

import numpy as np
import pytest
from conftest import answers
from numpy.typing import NDArray
from scipy import linalg

Array = NDArray[Any]
Call = Callable[..., int]
TYPES = {"s": np.float32, "d": np.float64, "c": np.complex64, "z": np.complex128}


@pytest.fixture
def call(library: ctypes.CDLL, capfd: pytest.CaptureFixture[str]) -> Call:
    """Calls a routine, which Rowband must answer, and gives `info`."""

    def call(name: str, *arguments: Array | int | bytes, by: str = "rowband") -> int:
        info = np.array([-99], np.int32)
        held = [
            np.array(it, np.int32) if isinstance(it, int) else np.asarray(it) for it in arguments
        ]
        library[f"{name}_"](*(ctypes.c_void_p(it.ctypes.data) for it in [*held, info]))
        assert f"{name}_ {by}" in answers(capfd.readouterr().err)
        return int(info[0])

    return call


def matrix(rows: Any, letter: str = "d") -> Array:
    return np.array(rows, TYPES[letter], order="F")


def noise(letter: str, height: int, width: int) -> Array:
    real, imaginary = np.random.default_rng(height * width).standard_normal((2, height, width))
    return matrix(real + 1j * imaginary if letter in "cz" else real, letter)


def positive(letter: str, order: int) -> Array:
    root = noise(letter, order, order + 9)
    return matrix(root @ root.conj().T, letter)


def padded(inner: Array, more: int) -> Array:
    return np.asfortranarray(np.pad(inner, ((0, more), (0, 0)), constant_values=np.nan))


def assert_product(found: Array, left: Array, right: Array) -> None:
    bound = 2 * max(left.shape) * np.finfo(found.dtype).eps * (abs(left) @ abs(right)).max()
    assert abs(left @ right - found).max() <= bound


def assert_factors(a: Array, factors: Array, pivots: Array) -> None:
    count = min(a.shape)
    swapped = a.copy()
    for row, other in enumerate(pivots - 1):
        assert other >= row
        swapped[[row, other]] = swapped[[other, row]]
    lower = np.tril(factors[:, :count], -1) + np.eye(len(a), count, dtype=a.dtype)
    assert abs(lower).max() < 4
    assert_product(swapped, lower, np.triu(factors[:count]))


def test_pivots_are_swaps_from_one_of_the_unscaled_matrix(call: Call) -> None:
    pivots = np.zeros(3, np.int32)
    a = matrix([[0, 2, 0], [0, 0, 3], [4, 0, 0]])
    assert call("dgetrf", 3, 3, a, 3, pivots) == 0
    assert pivots.tolist() == [3, 3, 3] and (a == np.diag([4, 2, 3])).all()
    a = matrix([[1, 0, 0], [2, 1e30, 0], [0, 0, 1e-300]])
    assert call("dgetrf", 3, 3, a, 3, pivots) == 0
    assert pivots.tolist() == [2, 2, 3] and a.diagonal().tolist() == [2, -5e29, 1e-300]


@pytest.mark.parametrize("letter", TYPES)
@pytest.mark.parametrize("shape", [(300, 300), (290, 131), (131, 290), (30000, 3), (3, 30000)])
def test_any_shape_is_factored(call: Call, letter: str, shape: tuple[int, int]) -> None:
    a = noise(letter, *shape)
    factors = padded(a, 2)
    pivots = np.full(min(shape) + 1, -7, np.int32)
    assert call(f"{letter}getrf", *shape, factors, shape[0] + 2, pivots) == 0
    assert np.isnan(factors[-2:]).all() and pivots[-1] == -7
    assert_factors(a, factors[:-2], pivots[:-1])


@pytest.mark.parametrize("letter", TYPES)
def test_a_zero_pivot_is_named_and_the_factors_are_finished(call: Call, letter: str) -> None:
    a = noise(letter, 200, 200)
    a[:, [140, 170]] = 0
    factors, b, pivots = a.copy("F"), noise(letter, 200, 1), np.zeros(200, np.int32)
    assert call(f"{letter}gesv", 200, 1, factors, 200, pivots, b, 200) == 141
    assert np.flatnonzero(factors.diagonal() == 0).tolist() == [140, 170]
    assert (b == noise(letter, 200, 1)).all()
    assert_factors(a, factors, pivots)


def test_padding_is_untouched_and_no_right_hand_side_is_needed(call: Call) -> None:
    for count, x in [(1, [1, 2]), (0, [4, 14])]:
        a, b = padded(matrix([[2, 1], [4, 5]]), 1), padded(matrix([[4], [14]]), 1)
        pivots = np.zeros(2, np.int32)
        assert call("dgesv", 2, count, a, 3, pivots, b, 3) == 0
        np.testing.assert_array_equal(a, [[4, 5], [0.5, -1.5], [np.nan] * 2])
        np.testing.assert_array_equal(b[:, 0], [*x, np.nan])
        assert pivots.tolist() == [2, 2]


def test_empty_arrays_are_not_touched(call: Call) -> None:
    a, none, steps = matrix([[2, 1], [4, 5]]), np.full(4, np.nan), np.full(1, -99, np.int32)
    pivots, swork = np.zeros(2, np.int32), np.zeros(4, np.float32)
    assert call("dgetrf", 2, 0, none, 2, pivots) == call("dpotrf", b"U", 0, none, 1) == 0
    assert pivots.tolist() == [0, 0]
    assert call("dsgesv", 2, 0, a, 2, pivots, none, 2, none, 2, none, swork, steps) == 0
    assert np.isnan(none).all() and pivots.tolist() == [2, 2] and steps[0] >= 0


@pytest.mark.parametrize("letter", TYPES)
@pytest.mark.parametrize("uplo", [b"L", b"u"])
def test_one_triangle_is_read_and_written(call: Call, letter: str, uplo: bytes) -> None:
    a, b = positive(letter, 170), noise(letter, 170, 70)
    is_held = np.tri(170, dtype=bool) if uplo == b"L" else np.tri(170, dtype=bool).T
    factor, x = padded(np.where(is_held, a, np.nan), 1), padded(b, 3)
    if letter in "cz":
        np.fill_diagonal(factor.imag, 7)
    assert call(f"{letter}posv", uplo, 170, 70, factor, 171, x, 173) == 0
    assert np.isnan(factor[:-1][~is_held]).all() and np.isnan(x[-3:]).all()
    lower = np.tril(factor[:-1] if uplo == b"L" else factor[:-1].conj().T)
    assert_product(a, lower, lower.conj().T)
    assert_product(b, a, x[:-3])


@pytest.mark.parametrize("letter", "dc")
@pytest.mark.parametrize("minor", [1, 33, 290])
def test_the_square_before_a_failing_minor_is_factored(call: Call, letter: str, minor: int) -> None:
    a = positive(letter, 300)
    a[minor - 1, minor - 1] = 0.01 if minor > 1 else -1
    factor = a.copy("F")
    assert call(f"{letter}potrf", b"U", 300, factor, 300) == minor
    if minor > 1:
        upper = np.triu(factor[: minor - 1, : minor - 1])
        assert_product(a[: minor - 1, : minor - 1], upper.conj().T, upper)


def test_nan_is_no_pivot(call: Call) -> None:
    for uplo in [b"L", b"U"]:
        assert call("dpotrf", uplo, 2, matrix([[4, 2], [2, np.nan]]), 2) == 2
        assert call("spotrf", uplo, 2, matrix([[4, np.nan], [np.nan, 5]], "s"), 2) == 2


def test_what_cannot_be_checked_is_left_to_the_system(call: Call) -> None:
    a, b = matrix([[2, 1], [4, 5]]), matrix([[4, np.nan], [14, 0]])
    assert call("dgesv", 2, 2, a, 2, np.zeros(2, np.int32), b, 2, by="system") == 0
    np.testing.assert_array_equal(b, [[1, np.nan], [2, np.nan]])


@pytest.mark.parametrize("name", ["dsgesv", "zcgesv", "dsposv", "zcposv"])
@pytest.mark.parametrize("kind", ["plain", "huge", "hilbert"])
def test_iter_says_which_factors_answered(call: Call, name: str, kind: str) -> None:
    letter, order = name[0], 10 if kind == "hilbert" else 90
    a = positive(letter, order) if "po" in name else noise(letter, order, order)
    a = matrix({"plain": a, "huge": 1e40 * a, "hilbert": linalg.hilbert(order)}[kind], letter)
    b = noise(letter, order, 3)
    held, x, steps = a.copy("F"), padded(0 * b, 1), np.zeros(1, np.int32)
    pivots, swork = np.zeros(order, np.int32), matrix(np.zeros((order, order + 3)), name[1])
    system = [b"L", order, 3, held, order] if "po" in name else [order, 3, held, order, pivots]
    work = [0 * b, swork, np.zeros(order)][: 2 if letter == "d" else 3]
    assert call(name, *system, b, order, x, order + 1, *work, steps) == 0
    assert (b == noise(letter, order, 3)).all() and np.isnan(x[-1]).all()
    assert_product(b, a, x[:-1])
    assert steps[0] in {"plain": range(1, 31), "huge": [-2], "hilbert": [-3, -31]}[kind]
    assert (held == a).all() == (kind == "plain")
    if "ge" in name:
        factors = swork[:, :order] if kind == "plain" else held
        assert_factors(a.astype(factors.dtype), factors, pivots)
