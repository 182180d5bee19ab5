import json
import os
import subprocess
from pathlib import Path

import pytest

import rowband

BUILT = Path(__file__).parents[3] / "target/debug/rowband"
BINARY = os.environ.get("ROWBAND_TEST_BINARY", str(BUILT))


@pytest.fixture(autouse=True)
def isolated(tmp_path_factory, monkeypatch):
    """No test can reach a daemon that it did not start."""
    folder = tmp_path_factory.mktemp("run")
    monkeypatch.delenv("ROWBAND_SOCKET", raising=False)
    monkeypatch.setenv("ROWBAND_DEVICES", "cpu")
    monkeypatch.setenv("ROWBAND_BINARY", BINARY)
    monkeypatch.setenv("ROWBAND_SYSTEM_SOCKET", str(folder / "system.sock"))
    monkeypatch.setenv("XDG_RUNTIME_DIR", str(folder))
    monkeypatch.setenv("XDG_STATE_HOME", str(folder))
    monkeypatch.setenv("PYTHONPATH", str(Path(rowband.__file__).parents[1]))
    yield folder
    rowband.close()


@pytest.fixture(params=["cpu", "vk0"])
def device(request, isolated, monkeypatch):
    """Runs a test with each device as the only one."""
    found = json.loads(subprocess.check_output([BINARY, "devices", "--json"]))["devices"]
    if all(it["id"] != request.param for it in found):
        assert "ROWBAND_TEST_VULKAN" not in os.environ
        pytest.skip("there is no Vulkan device")
    monkeypatch.setenv("ROWBAND_DEVICES", request.param)
    return request.param


@pytest.fixture
def serve(isolated):
    """Starts daemons on the user's socket, given the `daemon` part of a config."""
    started = []

    def start(settings=""):
        (isolated / "config.ron").write_text(f"(daemon: ({settings}))")
        command = [BINARY, "serve", "--json", "--config", isolated / "config.ron"]
        started.append(subprocess.Popen(command, stdout=subprocess.PIPE))
        with started[-1].stdout as output:
            assert json.loads(output.readline())["status"] == "ok"
        return started[-1]

    yield start
    for daemon in started:
        daemon.kill()
        daemon.wait()


@pytest.fixture
def status():
    return lambda: json.loads(subprocess.check_output([BINARY, "status", "--json"]))
