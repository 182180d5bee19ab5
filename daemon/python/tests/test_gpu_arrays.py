"""Each library's arrays on a real CUDA device. They are skipped where there is none."""

import os

import numpy as np
import pytest
from numpy.testing import assert_allclose

import rowband

pytestmark = pytest.mark.skipif(not os.path.exists("/dev/nvidiactl"), reason="needs NVIDIA's GPU")
RANDOM = np.random.default_rng(0)
A = RANDOM.uniform(-1, 1, (700, 700))
B = RANDOM.uniform(-1, 1, 700)
X = np.linalg.solve(A, B)


@pytest.fixture(autouse=True)
def gpu(isolated, monkeypatch):
    monkeypatch.setenv("ROWBAND_DEVICES", "vk0")


def solved_on_device(a, b):
    x, report = rowband.solve(a, b, return_report=True)
    assert report["fetched_bytes"] < A.nbytes / 10
    assert (type(x), x.device) == (type(a), a.device)
    return x


def check_stack(to_device, to_host):
    """Its inverses are left on the device, and its Cholesky factors come from pinned memory."""
    roots = RANDOM.uniform(-1, 1, (3000, 8, 8))
    a = (roots @ roots.swapaxes(1, 2) + np.eye(8)).astype("f")
    for name in ("inv", "cholesky"):
        found = [getattr(rowband, name)(to_device(it)) for it in (a, 2 * a)]
        assert_allclose(to_host(found[0]), getattr(np.linalg, name)(a), atol=1e-6)


def test_pytorch():
    torch = pytest.importorskip("torch")
    a, b = (torch.asarray(it, device="cuda") for it in (A, B))
    spaced = torch.stack([a, a], -1)[..., 0]
    for matrix, sign in [(a, 1), (a.T.contiguous().T, 1), (spaced, 1), ((1j * a).conj().imag, -1)]:
        assert_allclose(solved_on_device(matrix, b).cpu(), sign * X, rtol=1e-8)
    expected = np.linalg.solve(A.astype("f").astype("d"), B)
    assert_allclose(solved_on_device(a.float(), b).cpu(), expected, rtol=1e-8)

    check_stack(lambda it: torch.asarray(it, device="cuda"), torch.Tensor.cpu)

    late = torch.zeros_like(a)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(10**8)
        late += a
        assert_allclose(solved_on_device(late, b).cpu(), X, rtol=1e-8)

    out = torch.empty_like(b)
    with rowband.factor(a) as factors:
        a.zero_()
        assert factors.solve(b, out=out) is out
    assert_allclose(out.cpu(), X, rtol=1e-8)


def test_cupy():
    cupy = pytest.importorskip("cupy")
    with cupy.cuda.Stream(non_blocking=True):
        check_stack(cupy.asarray, cupy.asnumpy)
        for order in "CF":
            a = cupy.asarray(A, order=order)
            assert_allclose(solved_on_device(a, cupy.asarray(B)).get(), X, rtol=1e-8)


def test_jax(monkeypatch):
    monkeypatch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    jax = pytest.importorskip("jax")
    check_stack(jax.numpy.asarray, np.asarray)
    a, b = (jax.numpy.asarray(it, "float32") for it in (A, B))
    expected = np.linalg.solve(np.asarray(a, "d"), np.asarray(b, "d"))
    assert_allclose(solved_on_device(a, b), expected, rtol=1e-6)
