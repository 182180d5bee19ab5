"""The files that the command writes, as NumPy and SciPy read them."""

import os
import subprocess
from pathlib import Path

import numpy as np
import pytest
import scipy.io


def command(folder: Path, line: str) -> None:
    subprocess.run([os.environ["ROWBAND_BINARY"], *line.split()], cwd=folder, check=True)


@pytest.mark.parametrize("dtype", ["uint8", "float32", "float64", "complex64", "complex128"])
@pytest.mark.parametrize("shape", [(), (3,), (0, 2), (2, 3), (2, 3, 5)])
def test_archives_hold_the_array(tmp_path: Path, dtype: str, shape: tuple[int, ...]) -> None:
    values = np.arange(1, np.prod(shape) + 1) * (1 - 2j if "complex" in dtype else 1)
    array = values.astype(dtype).reshape(shape)
    np.save(tmp_path / "a.npy", array)
    command(tmp_path, "convert a.npy loads.npz")
    command(tmp_path, "convert a.npy loads.mat")
    with np.load(tmp_path / "loads.npz") as archive:
        np.testing.assert_array_equal(archive["loads"], array, strict=True)
    variable = scipy.io.loadmat(tmp_path / "loads.mat")["loads"]
    column = array if array.ndim > 1 else array.reshape(-1, 1)
    np.testing.assert_array_equal(variable, column, strict=True)


def test_complex_text_reads_back(tmp_path: Path) -> None:
    array = np.array([[1 + 2j, -5e-7 + 1e-300j], [0.1 - 4j, 0]])
    np.save(tmp_path / "a.npy", array)
    command(tmp_path, "convert a.npy a.txt")
    np.testing.assert_array_equal(np.loadtxt(tmp_path / "a.txt", dtype=complex), array)
