"""Finds the daemon as the command line does, or starts a private one."""

import json
import os
import shutil
import socket
import struct
import subprocess
import sysconfig
import tempfile
from pathlib import Path

from ._errors import Error


def find() -> socket.socket | None:
    """Connects to the daemon that is named, or else the user's, or else the system's."""
    if named := os.environ.get("ROWBAND_SOCKET"):
        return reach(named)
    runtime = os.environ.get("XDG_RUNTIME_DIR")
    if runtime and (own := reach(f"{runtime}/rowband.sock", OSError)):
        return own
    system = os.environ.get("ROWBAND_SYSTEM_SOCKET") or "/run/rowband/rowband.sock"
    return reach(system, FileNotFoundError)


def reach(path: str, *absent: type[OSError]) -> socket.socket | None:
    """Connects to a daemon that can be trusted. The errors in `absent` mean that there is none."""
    channel = socket.socket(socket.AF_UNIX)
    channel.settimeout(None)
    try:
        channel.connect(path)
        if is_trusted(channel, path):
            return channel
    except OSError as error:
        channel.close()
        if isinstance(error, absent):
            return None
        raise Error(f"cannot reach the daemon at {path}: {error}", "no_daemon") from None
    channel.close()
    message = f"{path} is not yours or root's, and is not shared through a group of yours"
    raise Error(message, "untrusted")


def is_trusted(channel: socket.socket, path: str) -> bool:
    _, owner, _ = struct.unpack("3I", channel.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))
    if owner in (0, os.geteuid()):
        return True
    file = os.stat(path)
    return file.st_mode & 0o022 == 0o020 and file.st_gid in (os.getegid(), *os.getgroups())


def binary() -> str:
    """The `rowband` command: the one named, the one installed with this package, or any."""
    beside = (
        sysconfig.get_path("scripts"),
        sysconfig.get_path("scripts", "posix_user"),
        str(Path(__file__).parent.parent / "bin"),
    )
    search = os.pathsep.join([*beside, os.environ.get("PATH", "")])
    if found := os.environ.get("ROWBAND_BINARY") or shutil.which("rowband", path=search):
        return found
    raise Error("no daemon is running, and there is no `rowband` command to start one", "no_daemon")


class PrivateDaemon:
    """It opens those devices, or with none the usual ones. It stops when its standard input ends,
    which is when this process and its forks do."""

    def __init__(self, devices: tuple[str, ...]) -> None:
        command = [binary(), "serve", "--private", "--json"]
        command += [f"--devices={it}" for it in devices]
        folder = tempfile.mkdtemp(prefix="rowband-")
        self.path = f"{folder}/socket"
        report = {}
        try:
            # In a session of its own, Ctrl-C at the terminal does not reach it.
            self.process = subprocess.Popen(
                [*command, "--socket", self.path],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                env={"RUST_LOG": "warn", **os.environ},
                start_new_session=True,
            )
            assert self.process.stdout
            with self.process.stdout as output:
                report = json.loads(output.readline() or "{}")
            if report.get("status") != "ok":
                self.stop()
                raise OSError(report.get("error", {}).get("message", "it died"))
        except OSError as error:
            shutil.rmtree(folder, ignore_errors=True)
            if devices and report.get("status") == "bad_input":
                raise ValueError(str(error)) from None
            raise Error(f"cannot start a daemon: {error}", "no_daemon") from None

    def has(self, devices: tuple[str, ...]) -> bool:
        """Whether it is running, and has opened the devices with these ids."""
        command = [binary(), "status", "--json", "--socket", self.path]
        status = json.loads(subprocess.run(command, capture_output=True).stdout or "{}")
        return {it["id"] for it in status.get("devices", [])}.issuperset(devices)

    def stop(self) -> None:
        """In a forked child, this only lets go of the parent's daemon."""
        assert self.process.stdin
        self.process.stdin.close()
        if self.process.poll() is None:
            self.process.terminate()
            self.process.wait()
