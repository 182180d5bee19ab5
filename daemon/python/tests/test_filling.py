"""Jobs that start while their matrix is still being copied."""

import numpy as np
import pytest

import rowband
from rowband import _inputs, _memory
from rowband._connection import Connection

RANDOM = np.random.default_rng(0)
A = RANDOM.standard_normal((200, 200))
B = RANDOM.standard_normal(200)


@pytest.fixture(autouse=True)
def requests(monkeypatch):
    """Has small matrices fill too, and lists whether each request's did."""
    monkeypatch.setattr(_inputs, "LEAST_FILLING", 1)
    monkeypatch.setattr(_memory, "LEAST_PIECE", 10_000)
    monkeypatch.setattr(Connection, "may_fill", True)
    converse = Connection.converse
    seen = []

    def watched(self, request, *others):
        seen.append("filling" in request)
        return converse(self, request, *others)

    monkeypatch.setattr(Connection, "converse", watched)
    return seen


@pytest.mark.parametrize("a", [A, A.T, A[::-1], A + 1j * A.T, A @ A.T + 200 * np.eye(200)])
def test_any_layout_is_solved(a, device, requests):
    # Each leaves other numbers in the shared memory for the next.
    for scale in (1, -3):
        expected = np.linalg.solve(scale * a, B)
        np.testing.assert_allclose(rowband.solve(scale * a, B), expected, atol=1e-9)
    assert requests == [True, True]


def test_other_routines_get_the_whole_matrix(requests):
    np.testing.assert_allclose(rowband.slogdet(A), np.linalg.slogdet(A))
    np.testing.assert_allclose(rowband.matmul(2 * A, B), 2 * A @ B, atol=1e-12)
    np.testing.assert_allclose(rowband.lstsq(A[:, :99], B)[0], np.linalg.lstsq(A[:, :99], B)[0])
    assert requests == [True] * 3


def test_a_refusal_leaves_the_connection_in_step(serve, status):
    serve()
    with pytest.raises(ValueError, match="row 200, column 1"):
        rowband.solve(np.vstack([A[:-1], np.full(200, np.nan)]), B)
    with pytest.raises(ValueError, match="vk9"):
        rowband.solve(A, B, devices=["vk9"])
    np.testing.assert_allclose(A @ rowband.solve(A, B), B, atol=1e-9)
    assert status()["ended"]["ok"] == 1


def test_a_daemon_that_does_not_know_the_field_is_asked_once(monkeypatch, requests):
    converse = Connection.converse

    def older(self, request, *others):
        return converse(self, request | ({"unknown": 1} if "filling" in request else {}), *others)

    monkeypatch.setattr(Connection, "converse", older)
    for _ in range(2):
        np.testing.assert_allclose(A @ rowband.solve(A, B), B, atol=1e-9)
    assert requests == [True, False, False]
