"""The examples in the daemon's pages run as they are written."""

import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

DOCS = Path(__file__).parents[3] / "docs"


def example(page, language):
    return re.search(f"```{language}\n(.*?)```", (DOCS / page).read_text(), re.DOTALL)[1]


@pytest.mark.parametrize("page", ["protocol.md", "python.md"])
def test_python_examples(page, serve, isolated, monkeypatch):
    serve()
    monkeypatch.setenv("ROWBAND_SOCKET", str(isolated / "rowband.sock"))
    subprocess.run([sys.executable, "-c", example(page, "python")], check=True)


def test_shell_example(serve, isolated, monkeypatch):
    serve()
    monkeypatch.setenv("PATH", str(Path(os.environ["ROWBAND_BINARY"]).parent), os.pathsep)
    np.save(isolated / "a.npy", 2 * np.eye(2))
    np.save(isolated / "b.npy", [2.0, 4.0])
    subprocess.run(["sh", "-ec", example("daemon.md", "sh")], cwd=isolated, check=True)
    assert np.load(isolated / "x.npy").tolist() == [1, 2]
