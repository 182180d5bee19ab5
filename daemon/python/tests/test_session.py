"""Daemons, connections and shared memory."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import rowband
from rowband._session import SESSION

ORDER = 200
A = np.random.default_rng(0).random((ORDER, ORDER)) + ORDER * np.eye(ORDER)


def check(solve=lambda b: rowband.solve(A, b), value=1.0):
    np.testing.assert_allclose(solve(A @ np.full(ORDER, value)), value, rtol=1e-12)


def mappings(daemon):
    lines = Path(f"/proc/{daemon.pid}/maps").read_text().splitlines()
    return [line for line in lines if "memfd:rowband" in line]


def test_a_running_daemon_is_used_and_keeps_its_mappings(serve, status):
    daemon = serve()
    check()
    first = mappings(daemon)
    check()
    assert len(first) == 1
    assert mappings(daemon) == first
    assert status()["ended"]["ok"] == 2
    assert not SESSION.private


def test_an_array_from_empty_is_read_in_place():
    stack = rowband.empty((2, ORDER, ORDER))
    stack[0] = 0
    stack[1] = A
    check(lambda b: rowband.solve(stack[1], b))
    assert SESSION.scratches[0].buffers == {}
    stack[0] = A.T
    check(lambda b: rowband.solve(stack[0].T, b))


def test_factors_live_as_long_as_their_object_and_count_against_the_quota(serve, status):
    serve("memory_per_user_mib: 64")
    shared = rowband.empty(A.shape)
    shared[:] = A
    factors = rowband.factor(shared)
    shared[:] = 0
    check(factors.solve)
    assert status()["kept_bytes"] > A.nbytes
    more = []
    with pytest.raises(rowband.Error, match="quota"):
        more.extend(rowband.factor(A) for _ in range(200))
    check(factors.solve, 2.0)
    del factors, more
    assert status()["kept_bytes"] == 0
    with rowband.factor(A) as factors:
        check(factors.solve)
    with pytest.raises(ValueError, match="closed"):
        check(factors.solve)


def test_threads_get_their_own_answers():
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda value: check(value=value), range(1, 65)))


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_fork_shares_no_connection_and_leaves_the_daemon_running():
    factors = rowband.factor(A)
    check()
    if (child := os.fork()) == 0:
        try:
            for value in range(1, 20):
                check(value=-value)
            factors.close()
            rowband.close()
            os._exit(0)
        finally:
            os._exit(1)
    for value in range(1, 20):
        check(value=value)
    assert os.waitpid(child, 0)[1] == 0
    check(factors.solve)


def test_a_refusal_or_a_restart_costs_no_later_call(serve):
    daemon = serve("job_mib: 1")
    with pytest.raises(rowband.Error, match="limit"):
        rowband.solve(np.eye(400), np.ones(400))
    check()
    daemon.kill()
    daemon.wait()
    serve()
    check()
    assert not SESSION.private


def test_a_daemon_that_is_named_or_the_system_s_must_answer(isolated, monkeypatch):
    (isolated / "system.sock").touch()
    with pytest.raises(rowband.Error, match=r"system\.sock"):
        check()
    monkeypatch.setenv("ROWBAND_SOCKET", str(isolated / "absent"))
    with pytest.raises(rowband.Error, match="absent"):
        check()


@pytest.mark.parametrize("ending", ["pass", "os.kill(os.getpid(), 9)"])
def test_a_private_daemon_ends_with_its_process(ending, isolated, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(isolated))
    script = f"import os, rowband; print(rowband.solve([[2]], [4]), flush=True); {ending}"
    # The daemon inherits standard error, so this returns only once it has ended too.
    ended = subprocess.run([sys.executable, "-c", script], capture_output=True, timeout=60)
    assert (ended.stdout, ended.stderr) == (b"[2.]\n", b"")
    assert list(isolated.iterdir()) == []


def test_a_private_daemon_opens_the_devices_that_a_call_names(device, monkeypatch):
    def worked(report):
        return [it["id"] for it in report["devices"]]

    monkeypatch.delenv("ROWBAND_DEVICES")
    usual = rowband.factor(A)
    for devices in (device, [device]):
        x, report = rowband.solve(A, A[:, 0], devices=devices, return_report=True)
        np.testing.assert_allclose(x, np.eye(ORDER)[0], atol=1e-14)
        assert worked(report) == worked(rowband.factor(A, devices=devices).report) == [device]
    assert worked(rowband.matmul(A, A, devices=device, return_report=True)[1]) == [device]
    check(usual.solve)
    daemons = list(SESSION.private.values())
    rowband.close()
    assert [it.process.poll() is None for it in daemons] == [False, False]


def test_a_private_daemon_that_has_the_named_devices_is_used_again(monkeypatch):
    monkeypatch.delenv("ROWBAND_DEVICES")
    check()
    check(lambda b: rowband.solve(A, b, devices="cpu"))
    assert SESSION.private[()] is SESSION.private["cpu",]


def test_a_python_without_memfd_create_solves():
    script = """
import os
for name in ("memfd_create", "MFD_CLOEXEC", "MFD_ALLOW_SEALING"):
    vars(os).pop(name, None)
import numpy as np, rowband
assert (rowband.solve(2 * np.eye(200), np.ones(200)) == 0.5).all()
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_memory_that_an_interrupted_copy_may_still_write_to_is_not_used_again(monkeypatch):
    targets = []

    def interrupted(target, _):
        targets.append(target)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(rowband._inputs, "copy", interrupted)
        check()
    targets[0][...] = 7
    check()
    assert (targets[0] == 7).all()
