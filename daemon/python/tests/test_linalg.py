"""Shapes, types and errors, with NumPy as the judge."""

import itertools
import pickle

import numpy as np
import pytest
import scipy.sparse

import rowband

RANDOM = np.random.default_rng(0)


def draw(shape, dtype="d"):
    values = RANDOM.uniform(-9, 9, shape)
    if np.dtype(dtype).kind == "c":
        values = values + 1j * RANDOM.uniform(-9, 9, shape)
    return values.astype(dtype)


def matrix(shape, dtype="d"):
    return (draw(shape, dtype) + 9 * shape[-1] * np.eye(shape[-1])).astype(dtype)


def assert_same(ours, theirs):
    assert (type(ours), ours.shape, ours.dtype) == (type(theirs), theirs.shape, theirs.dtype)
    if theirs.dtype.kind in "biu":
        return np.testing.assert_array_equal(ours, theirs)
    tolerance = 200 * np.finfo(theirs.dtype).eps * np.abs(theirs).max(initial=0)
    np.testing.assert_allclose(ours, theirs, rtol=0, atol=tolerance)


def test_solve_broadcasts_as_numpy_does():
    stacks = [(), (1,), (4,), (2, 4), (2, 1), (0, 1)]
    for order, left, right, width in itertools.product([0, 1, 4], stacks, stacks, [0, 1, 4]):
        if {left[:1], right[:1]} == {(0,), (2,)}:
            continue
        a = matrix((*left, order, order))
        b = draw((*right, order, width))
        assert_same(rowband.solve(a, b), np.linalg.solve(a, b))
        b = draw(order)
        assert_same(rowband.solve(a, b), np.linalg.solve(a, b[:, None])[..., 0])


def test_types_are_numpy_s():
    for left, right in itertools.product(["f", "d", "F", "D", "i1", "i8", ">f8"], repeat=2):
        a = matrix((5, 5), left)
        b = draw((5, 2), right)
        assert_same(rowband.solve(a, b), np.linalg.solve(a, b))
        assert_same(rowband.factor(a).solve(b), np.linalg.solve(a, b))
        assert_same(rowband.matmul(a, b), a @ b)
    assert_same(rowband.solve([[2, 1], [4, 5]], [4, 14]), np.array([1.0, 2.0]))
    for dtype in ["e", "g", "O", "U3"]:
        with pytest.raises(TypeError):
            rowband.solve(np.eye(2).astype(dtype), [1, 2])


def test_matmul_shapes_are_numpy_s():
    lefts = [(3,), (2, 3), (0, 3), (4, 2, 3)]
    rights = [(3,), (3, 5), (3, 0), (2, 1, 3, 5)]
    for left, right, dtype in itertools.product(lefts, rights, "dF?"):
        a = draw(left, dtype)
        b = draw(right, dtype)
        assert_same(rowband.matmul(a, b), a @ b)
    with pytest.raises(ValueError, match="cannot be multiplied"):
        rowband.matmul(draw((2, 3)), draw((2, 3)))
    with pytest.raises(ValueError, match="integers"):
        rowband.matmul([2**30 + 1], [2**30 + 1])


def test_large_arrays_in_any_layout_and_results_outlive_later_calls():
    a = matrix((9000, 8, 8))
    b = draw((9000, 8, 8))
    layouts = [a, np.asfortranarray(a), a.swapaxes(1, 2), a[::-1], a.astype("f")]
    answers = [rowband.solve(layout, b) for layout in layouts]
    for layout, x in zip(layouts, answers, strict=True):
        assert_same(x, np.linalg.solve(layout, b))
    column = draw((900, 1))
    row = draw((1, 900))
    assert_same(rowband.run("matmul", column, row), column @ row)


def test_singular_and_ill_conditioned_systems():
    a = matrix((3, 2, 2))
    b = draw((3, 2, 1))
    a[1] = 1
    for call in [lambda: rowband.solve(a, b), lambda: rowband.factor(a[1])]:
        with pytest.raises(np.linalg.LinAlgError):
            call()
    x, report = rowband.solve(a, b, on_singular="nan", return_report=True)
    assert report["failed"] == [{"index": 1, "status": "singular"}]
    assert np.isnan(x[1]).all()
    assert np.isnan(rowband.solve(a[1], b[1], on_singular="nan")).all()
    assert_same(x[::2], np.linalg.solve(a[::2], b[::2]))
    hilbert = 1 / (np.arange(14)[:, None] + np.arange(14) + 1)
    with pytest.warns(rowband.IllConditionedWarning) as caught:
        assert rowband.solve(hilbert, np.ones(14), return_report=True)[1]["rcond"] < 2**-53
    assert caught[0].filename == __file__


def test_errors_carry_their_code_and_details():
    a = matrix((3, 2, 2))
    b = draw((3, 2, 1))
    a[1, 0] = 0
    bad = b.copy()
    bad[2, 1] = np.inf
    for system, code, details in [
        ((a[1], b[1]), "singular", {"row": 0}),
        ((a, b), "singular", {"member": 1}),
        ((a[::2], bad[::2]), "not_finite", {"inputs": [1], "member": 1, "row": 1, "column": 0}),
    ]:
        with pytest.raises(ValueError) as caught:
            rowband.solve(*system)
        error = pickle.loads(pickle.dumps(caught.value))
        assert (error.code, error.details) == (code, details)


def test_bad_arguments_say_what_is_wrong():
    a = matrix((3, 3))
    b = draw(3)
    for call, kind, words in [
        (lambda: rowband.solve(a[:2], b), np.linalg.LinAlgError, "square"),
        (lambda: rowband.solve(a, b[:2]), ValueError, "b must be"),
        (lambda: rowband.solve(a * np.nan, b), ValueError, "NaN at row 1"),
        (lambda: rowband.solve(a, b, strategy="best"), ValueError, "best"),
        (lambda: rowband.solve(a, b, devices="vk9"), ValueError, "vk9"),
        (lambda: rowband.solve(a, b, priority=10), ValueError, "priorities"),
        (lambda: rowband.solve(a, b, colour=1), TypeError, "colour"),
        (lambda: rowband.solve(scipy.sparse.csr_array(a), b), TypeError, "toarray"),
        (lambda: rowband.run("nothing", a), ValueError, "nothing"),
        (lambda: rowband.run("matmul", a, a, max_length=1), ValueError, "max-length"),
    ]:
        with pytest.raises(kind, match=words):
            call()
    assert rowband.solve(a, b, precision="f32", return_report=True)[1]["factors"] == "f32"
