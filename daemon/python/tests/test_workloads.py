"""The workloads against NumPy and hashlib, on the CPU and on the first Vulkan device."""

import hashlib

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import rowband

pytestmark = pytest.mark.usefixtures("device")


@pytest.fixture
def random():
    return np.random.default_rng(1)


PRECISIONS = pytest.mark.parametrize(("dtype", "error"), [(np.float32, 1e-4), (np.float64, 1e-12)])


@PRECISIONS
def test_mri_q(random, dtype, error):
    voxels = random.uniform(-0.5, 0.5, (333, 3)).astype(dtype)
    samples = random.uniform(-20, 20, (5000, 5)).astype(dtype)
    wide = samples.astype(float)
    q = np.exp(2j * np.pi * voxels.astype(float) @ wide[:, :3].T) @ (wide[:, 3:] ** 2).sum(1)
    found = rowband.run("mri-q", voxels, samples)
    assert found.dtype == dtype
    np.testing.assert_allclose(found @ [1, 1j], q, rtol=0, atol=error * abs(q).max())


@PRECISIONS
def test_coulomb(random, dtype, error):
    atoms = random.uniform(-5, 5, (5000, 4)).astype(dtype)
    points = 0.3 * np.moveaxis(np.indices((3, 7, 11))[::-1], 0, -1)
    potential = (atoms[:, 3] / np.linalg.norm(points[..., None, :] - atoms[:, :3], axis=-1)).sum(-1)
    found = rowband.run("coulomb", atoms, grid=(11, 7, 3), spacing=0.3)
    assert found.dtype == dtype
    np.testing.assert_allclose(found, potential, rtol=0, atol=error * abs(potential).max())


def test_sad(random):
    frames = random.integers(0, 256, (2, 70, 101, 3), dtype=np.uint8)
    current, reference = (frames @ [299, 587, 114] + 500) // 1000
    found = rowband.run("sad", *frames, block=16, range=20)
    assert found.shape == (4, 6, 3)
    for row, column in np.ndindex(4, 6):
        block = current[16 * row :, 16 * column :][:16, :16]
        sums = abs(sliding_window_view(reference, (16, 16)) - block).sum((2, 3))
        dy, dx = np.indices(sums.shape) - 16 * np.array([row, column])[:, None, None]
        near = np.maximum(abs(dy), abs(dx)) <= 20
        ranks = zip(sums[near], (abs(dy) + abs(dx))[near], dy[near], dx[near], strict=True)
        least, _, *move = min(ranks)
        assert found[row, column].tolist() == [*move, least]


def test_md5(random):
    for alphabet, length in [("ab", 13), ("x y-", 8), ("0123456789", 5), ("QWERTYuiop!~", 3)]:
        text = "".join(random.choice(list(alphabet), length))
        search = {"digest": hashlib.md5(text.encode()).hexdigest(), "alphabet": alphabet}
        _, report = rowband.run("md5", **search, max_length=length + 1, return_report=True)
        assert report["found"] == text


def test_a_report_s_warnings_are_raised():
    with pytest.warns(RuntimeWarning, match="on a grid point") as caught:
        rowband.run("coulomb", [[1.0, 1.0, 1.0, 1.0]], grid=3, spacing=1)
    assert caught[0].filename == __file__
