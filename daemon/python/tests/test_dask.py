import os
import time

import numpy as np
import pytest

distributed = pytest.importorskip("distributed")

import dask.array as da  # noqa: E402

import rowband.dask  # noqa: E402

RANDOM = np.random.default_rng(0)
A = RANDOM.random((240, 12, 12)) + 12 * np.eye(12)
B = RANDOM.random((240, 12, 2))
X = np.linalg.solve(A, B)


def test_any_chunks_give_numpy_s_answer():
    for a, b in [(A, B), (A, B[0, :, 0]), (A[0], B), (A.astype("f"), B.astype("F"))]:
        x = rowband.dask.solve(da.from_array(a, 7 if a.ndim == 2 else (100, 7, 5)), b)
        expected = rowband.solve(a, b)
        assert (x.shape, x.dtype) == (expected.shape, expected.dtype)
        np.testing.assert_allclose(x.compute(), expected, atol=1e-7)


@pytest.mark.filterwarnings("ignore")
def test_two_workers_have_a_daemon_each_and_one_may_die(isolated):
    def daemon_of_worker():
        from rowband._session import SESSION

        return SESSION.private[()].process.pid

    def held(chunk, block_id=None):
        while block_id[0] % 2 and not (isolated / "killed").exists():
            time.sleep(0.01)
        return chunk

    settings = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 8}
    with (
        distributed.LocalCluster(n_workers=2, local_directory=isolated, **settings) as cluster,
        distributed.Client(cluster) as client,
    ):
        a = da.from_array(A, (10, 12, 12))
        np.testing.assert_allclose(rowband.dask.solve(a, B).compute(), X, atol=1e-14)
        assert len(set(client.run(daemon_of_worker).values())) == 2

        # Half of the chunks cannot end before the kill, and it waits for one of the others.
        victim = next(iter(client.run(os.getpid).values()))
        x = rowband.dask.solve(a.map_blocks(held, meta=A[:0]), B).persist()
        next(distributed.as_completed(distributed.futures_of(x)))
        os.kill(victim, 9)
        (isolated / "killed").touch()
        np.testing.assert_allclose(x.compute(), X, atol=1e-14)
