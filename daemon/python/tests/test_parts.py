"""Large batches, which go in parts. Here a part is made small."""

import multiprocessing
import signal
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import rowband
from rowband import _parts
from rowband._session import SESSION


@pytest.fixture(autouse=True)
def small_parts(monkeypatch):
    monkeypatch.setattr(_parts, "LANES", 4)
    monkeypatch.setattr(_parts, "PART_BYTES", 200_000)


def batch(*stack, order=8):
    random = np.random.default_rng(0)
    a = random.random((*stack, order, order)) + order * np.eye(order)
    return a, random.random((*stack, order, 1))


def in_parts_and_whole(a, b, **options):
    x, report = rowband.solve(a, b, return_report=True, **options)
    assert "parts" in report["reason"]
    whole, one = rowband.solve(a, b, return_report=True, strategy="auto", **options)
    assert "parts" not in one["reason"]
    np.testing.assert_array_equal(x, whole, strict=True)
    return report, one


A, B = batch(4001)


@pytest.mark.parametrize(
    ("a", "b"),
    [
        (A, B),
        batch(101, 5, 8),
        (A[::-1].swapaxes(1, 2), B[0, :, 0]),
        (A[:1], B),
        (A.astype(np.complex64), B.astype(np.float32)),
        (A, 1j * B),
        (A[:2000], np.ones((8, 40), int)),
    ],
)
def test_parts_give_what_one_job_gives(a, b):
    report, one = in_parts_and_whole(a, b)
    assert report.keys() == one.keys()
    assert report["time_ms"].keys() == one["time_ms"].keys()
    same = one.keys() - {"reason", "time_ms", "error_bound"}
    assert {field: report[field] for field in same} == {field: one[field] for field in same}
    assert one["error_bound"] / 8 <= report["error_bound"] <= one["error_bound"]


def test_members_are_counted_from_the_start_of_the_batch():
    a, b = batch(1000, 4)
    a[500, 1] = 0
    a[999, 3] = 0
    a[700, 0] = np.eye(8)
    a[700, 0, :2, :2] = [[1, 1], [1, 1 + 2**-52]]
    with pytest.warns(rowband.IllConditionedWarning):
        report, one = in_parts_and_whole(a, b, on_singular="nan")
    assert [member["index"] for member in report["failed"]] == [2001, 2800, 3999]
    assert (report["status"], report["failed"]) == (one["status"], one["failed"])
    assert report["warnings"][0].startswith("among members ")
    with pytest.raises(np.linalg.LinAlgError, match="flat index 2001"):
        rowband.solve(a, b)
    a[800, 2, 3, 4] = a[990, 0, 0, 0] = np.nan
    with pytest.raises(ValueError, match=r"row 4, column 5 of the member with index 3202$") as bad:
        rowband.solve(a, b)
    assert bad.value.details == {"inputs": [0], "member": 3202, "row": 3, "column": 4}


def test_bad_members_and_rconds_keep_their_places():
    a = A.copy()
    a[3000] = np.nan
    report, one = in_parts_and_whole(a, B, on_singular="nan", member_rcond=True)
    assert report["failed"] == [{"index": 3000, "status": "bad_input"}]
    assert (report["status"], report["member_rcond"]) == (one["status"], one["member_rcond"])
    a[3000:] = np.nan
    x = rowband.solve(a, B, on_singular="nan")
    np.testing.assert_allclose(x, np.linalg.solve(a, B), atol=1e-14)


def test_shared_memory_stays_small_and_mapped(monkeypatch):
    monkeypatch.setattr(SESSION, "trim", lambda: None)
    monkeypatch.setattr(SESSION, "trimmed", 0.0)
    rowband.solve(A, B)
    pairs = list(zip(SESSION.idle[()], SESSION.scratches, strict=True))
    rowband.solve(A, B)
    assert list(zip(SESSION.idle[()], SESSION.scratches, strict=True)) == pairs
    held = sum(len(buffer) for _, scratch in pairs for buffer in scratch.buffers.values())
    assert 0 < held < A.nbytes / 2


@pytest.mark.parametrize("limit", ["jobs_per_user: 1", "connections_per_user: 1"])
def test_a_daemon_with_no_room_for_parts_gets_one_job(serve, limit):
    serve(limit)
    for _ in range(3):
        np.testing.assert_allclose(A @ rowband.solve(A, B), B, atol=1e-14)


def test_ctrl_c_ends_parts_that_wait_for_the_daemon(serve):
    daemon = serve()
    rowband.solve(A, B)
    daemon.send_signal(signal.SIGSTOP)
    before = signal.signal(signal.SIGALRM, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        signal.setitimer(signal.ITIMER_REAL, 0.2)
        rowband.solve(A, B)
    signal.signal(signal.SIGALRM, before)
    daemon.send_signal(signal.SIGCONT)
    np.testing.assert_allclose(A @ rowband.solve(A, B), B, atol=1e-14)


def check_scaled(factor):
    np.testing.assert_allclose(A @ rowband.solve(A, factor * B), factor * B, atol=1e-13)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_threads_and_forks_get_their_own_parts():
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(check_scaled, range(1, 9)))
    with multiprocessing.get_context("fork").Pool(2) as pool:
        pool.map_async(check_scaled, range(1, 5)).get(60)
