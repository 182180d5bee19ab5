"""Objects that are more than their numbers: labels, masks and subclasses of ndarray."""

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal

import rowband
import rowband.dask

A = np.array([[2.0, 1, 0], [4, 5, 1], [1, 0, 3]])
X = np.array([1.0, 2, 3])
B = A @ X
# A cycle is not its own inverse, so aligning the wrong way round shows.
TURN = [1, 2, 0]


def solve_lazily(a, b):
    return rowband.dask.solve(a, b).compute(scheduler="synchronous")


@pytest.fixture(params=[rowband.solve, lambda a, b: rowband.factor(a).solve(b), solve_lazily])
def solve(request):
    return request.param


def labelled(values, **labels):
    return xr.DataArray(values, {name: list(it) for name, it in labels.items()}, list(labels))


@pytest.mark.parametrize(
    "rows",
    [
        list("pqr"),
        range(3),
        [0.5, np.nan, 7],
        pd.date_range("2020", periods=3),
        pd.MultiIndex.from_tuples([("p", 1), ("p", 2), ("q", 1)]),
    ],
)
def test_b_is_aligned_with_the_rows_of_a(solve, rows):
    a = pd.DataFrame(A, rows, list("rqp"))
    b = pd.Series(B, rows).iloc[TURN]
    assert_allclose(solve(a, b), X, strict=True)
    assert_allclose(solve(a.iloc[::-1], b), X)
    assert_allclose(solve(a, pd.DataFrame({"z": b, "y": 2 * b})), np.outer(X, [1, 2]))


def test_rows_pair_by_position_where_labels_agree_or_say_nothing(solve):
    for a, b in [
        (pd.DataFrame(A, list("ppq")), pd.Series(B, list("ppq"))),
        (pd.DataFrame(A, list("pqr")), pd.Series(B)),
        (pd.DataFrame(A), pd.Series(B, list("rqp"))),
        (A, pd.Series(B, TURN)),
        (pd.DataFrame(A, TURN), B),
        (xr.DataArray(A), xr.DataArray(B)),
    ]:
        assert_allclose(solve(a, b), X)


@pytest.mark.parametrize(
    ("rows", "others", "words"),
    [
        ("pqr", "pqs", "label 'r'"),
        ("pqr", "stu", "label 'p'"),
        ("ppq", "pqp", "repeat"),
        ([0, 1, 2], [1, 2, 3], "label 0"),
    ],
)
def test_labels_that_cannot_be_aligned_are_refused(solve, rows, others, words):
    with pytest.raises(ValueError, match=words):
        solve(pd.DataFrame(A, list(rows)), pd.Series(B, list(others)))


def test_labels_on_the_columns_alone_must_be_in_b_s_order(solve):
    a = pd.DataFrame(A, columns=list("pqr"))
    b = pd.Series(B, list("pqr"))
    assert_allclose(solve(a, b), X)
    with pytest.raises(ValueError, match="no row labels"):
        solve(a, b.iloc[TURN])


def test_xarray_s_coordinates_are_aligned_and_its_names_checked(solve):
    a = labelled(A, row="pqr", column="uvw")
    assert_allclose(solve(a, labelled(B[TURN], row="qrp")), X)
    assert_allclose(solve(a, pd.Series(B[TURN], list("qrp"))), X)
    with pytest.raises(ValueError, match="'row' is not where"):
        solve(a, xr.DataArray(A, dims=["case", "row"]))
    with pytest.raises(ValueError, match="'row' is not where"):
        solve(xr.DataArray(A.T, dims=["column", "row"]), xr.DataArray(B, dims="row"))


def test_stacks_are_aligned_too():
    a = labelled([A, 2 * A, 4 * A], member="ijk", row="pqr", column="uvw")
    b = labelled(np.outer([1, 2, 4], B)[..., None], member="ijk", row="pqr", case="z")
    assert_allclose(rowband.solve(a, b[TURN, ::-1])[..., 0], [X] * 3)
    frames = [pd.DataFrame(A, list("pqr"))] * 2
    b = pd.Series(B[TURN], list("qrp"))
    assert_allclose(rowband.solve(frames, b), [X] * 2)
    with pytest.raises(ValueError, match="items of a list"):
        rowband.solve([*frames, frames[0].iloc[TURN]], b)


def test_a_product_aligns_b_with_the_columns_of_a():
    a = pd.DataFrame(A, list("pqr"), list("uvw"))
    x = pd.Series(X, list("uvw"))
    assert_array_equal(rowband.matmul(a, x.iloc[TURN]), B)
    assert rowband.matmul(x, x.iloc[TURN]) == X @ X
    with pytest.raises(ValueError, match="label 'u'"):
        rowband.matmul(a, a)


def test_run_refuses_labels_that_it_would_mix_up():
    x = pd.Series(X, list("uvw"))
    assert_array_equal(rowband.run("map", x, x, expr="a + b"), 2 * X)
    assert_array_equal(rowband.run("matmul", pd.DataFrame(A, list("pqr"), x.index), x), B)
    frame = pd.DataFrame(A, columns=[1, 2, 3])
    assert_array_equal(rowband.run("map", frame, frame, expr="a + b"), 2 * A)
    square = xr.DataArray(A)
    for pair in [(x, x.iloc[TURN]), (x, x.set_axis(list("vwz"))), (square, square.T)]:
        with pytest.raises(ValueError, match="two inputs"):
            rowband.run("map", *pair, expr="a + b")


@pytest.mark.parametrize(
    "call", [rowband.matmul, lambda a, b: rowband.run("matmul", a, b), rowband.solve]
)
def test_a_masked_entry_is_refused_by_every_call(call, solve):
    hidden = np.ma.masked_equal(A, 5)
    for a, b in [(hidden, B), (A, hidden), (A, hidden[1]), (list(hidden), B), (A, [*hidden[1]])]:
        for each in (call, solve):
            with pytest.raises(ValueError, match="masked"):
                each(a, b)
    assert_allclose(solve(np.ma.masked_equal(A, 9), np.ma.array(B)), X)


def test_a_mask_that_shows_only_when_the_array_is_read_is_refused():
    class Lazy:
        def __array__(self, *_, **__):
            return np.ma.masked_equal(A, 5)

    with pytest.raises(ValueError, match="masked"):
        rowband.solve(Lazy(), B)
    for solve in (rowband.solve, solve_lazily):
        with pytest.raises(ValueError, match="masked"):
            solve(da.ma.masked_equal(da.from_array(A), 5), B)


class Tagged(np.ndarray):
    def __array_finalize__(self, source):
        self.tag = getattr(source, "tag", "new")


class Measured(np.ndarray):
    def __array_function__(self, *_, **__):
        return NotImplemented

    __array_ufunc__ = __array_function__


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
def test_a_subclass_comes_back_as_it_does_from_numpy():
    tagged = A.view(Tagged)
    tagged.tag = "mine"
    for special in [np.matrix(A), tagged, np.ma.array(A)]:
        for a, b in [(special, A), (A, special), (special, special), (special, B)]:
            for ours, theirs in [
                (rowband.solve(a, b), np.linalg.solve(a, b)),
                (rowband.factor(a).solve(b), np.linalg.solve(a, b)),
                (rowband.matmul(a, b), np.matmul(a, b)),
            ]:
                assert (type(ours), ours.shape) == (type(theirs), theirs.shape)
                assert getattr(ours, "tag", None) == getattr(theirs, "tag", None)
                assert_allclose(np.asarray(ours), np.asarray(theirs), atol=1e-14)
    assert type(rowband.solve([A, A], np.matrix(A))) is np.ndarray
    for call in (rowband.solve, rowband.matmul):
        assert type(call(A, B.view(Measured))) is np.ndarray
