"""The built library, in this process and in others, out of reach of the user's own daemon."""

import ctypes
import os
import subprocess
import sysconfig
from collections.abc import Callable, Iterator
from pathlib import Path

import pytest

FOLDER = Path(__file__).parent
BINARY = Path(os.environ["ROWBAND_TEST_BINARY"])
LIBRARY = BINARY.with_name("librowband_lapack.so")
SYSTEM = Path("/usr/lib") / sysconfig.get_config_var("MULTIARCH")

Result = subprocess.CompletedProcess[str]
Serve = Callable[..., subprocess.Popen[bytes]]


def run(*command: str | Path, text: str = "", **variables: str) -> Result:
    """Runs a program, which must succeed, with the library preloaded. Empty variables are unset."""
    environment = {**os.environ, "LD_PRELOAD": str(LIBRARY), **variables}
    environment = {name: value for name, value in environment.items() if value}
    result = subprocess.run(
        command, input=text, env=environment, capture_output=True, text=True, timeout=300
    )
    assert result.returncode == 0, result.stdout[-2000:] + result.stderr[-2000:]
    return result


def answers(log: str) -> set[str]:
    """Each routine in a log, with who answered it."""
    lines = [line.split() for line in log.splitlines()]
    return {" ".join(words[:2]) for words in lines if words[1:2] in (["rowband"], ["system"])}


@pytest.fixture(autouse=True)
def environment(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.delenv("ROWBAND_SOCKET", raising=False)
    monkeypatch.setenv("XDG_RUNTIME_DIR", str(tmp_path))
    monkeypatch.setenv("ROWBAND_SYSTEM_SOCKET", str(tmp_path / "system.sock"))
    monkeypatch.setenv("ROWBAND_DEVICES", "cpu")
    monkeypatch.setenv("ROWBAND_LAPACK_MIN", "0")
    monkeypatch.setenv("ROWBAND_LAPACK_LOG", "1")
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "1")


@pytest.fixture(scope="session")
def library() -> ctypes.CDLL:
    return ctypes.CDLL(str(LIBRARY))


@pytest.fixture
def serve(tmp_path: Path) -> Iterator[Serve]:
    """Starts the daemon that the library will find, with a config."""
    daemons: list[subprocess.Popen[bytes]] = []

    def start(config: str = "()") -> subprocess.Popen[bytes]:
        (tmp_path / "config.ron").write_text(config)
        command = [str(BINARY), "serve", "--json", "--config=config.ron", "--state-dir=state"]
        daemon = subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE)
        daemons.append(daemon)
        assert daemon.stdout and b'"ok"' in daemon.stdout.readline()
        return daemon

    yield start
    for daemon in daemons:
        daemon.kill()
        daemon.communicate()
