"""Makes this folder's fixtures with a release's own binary: make.py COMMIT ITS_BINARY.

store/          its daemon's state folder, with jobs that ended and jobs that still wait
ended.jsonl     what its `rowband wait` printed for those that ended
exchange.jsonl  what its Python client sent, and what its daemon answered
files.tar.gz    its configs, and its Python package with that package's tests and manual
"""

import contextlib
import hashlib
import json
import math
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

HERE = Path(__file__).resolve().parent
COMMIT = sys.argv[1]
BINARY = Path(sys.argv[2]).resolve()
SHIPPED = ["configs", "daemon/python", "docs/daemon.md", "docs/protocol.md", "docs/python.md"]

A = np.array([[2.0, 1.0], [4.0, 5.0]])
B = np.array([4.0, 14.0])
NEARLY_SINGULAR = np.array([[1.0, 1.0], [1.0, 1.0 + 2.0**-52]])
BATCH = np.array([A, np.ones((2, 2)), NEARLY_SINGULAR])
BATCH_SIDES = np.array([B, B, [1.0, 1.0]])
INPUTS = {
    "a": A,
    "b": B,
    "batch": BATCH,
    "sides": BATCH_SIDES,
    "ones": np.ones((2, 2)),
    "nan": np.array([4.0, np.nan]),
    "bytes": A.astype(np.uint8),
}
ENDED = [
    "solve a.npy b.npy",
    "solve batch.npy sides.npy",
    f"run md5 --digest {hashlib.md5(b'cab').hexdigest()} --alphabet abc --max-length 3",
    "run md --particles 108 --steps 1",
    "solve ones.npy b.npy",
    "solve a.npy nan.npy",
]
WAITING = ["solve bytes.npy b.npy --config options.ron", "run reduce --kind max --rows a.npy"]
OPTIONS = "(strategy: sfr, bands: equal, dealing: round_robin, band_height: 64, precision: f32)"
ENDLESS = f"run md5 --digest {'0' * 32} --alphabet abcdefghijklmnopqrstuvwxyz --max-length 11"


def start(line: str) -> subprocess.Popen[bytes]:
    return subprocess.Popen([BINARY, *line.split(), "--json"], stdout=subprocess.PIPE)


def report(line: str) -> Any:
    return json.loads(start(line).communicate()[0])


@contextlib.contextmanager
def serving(store: Path | str) -> Iterator[None]:
    with start(f"serve --devices cpu --config daemon.ron --state-dir {store}") as daemon:
        try:
            assert daemon.stdout and b'"ok"' in daemon.stdout.readline()
            yield
        finally:
            daemon.terminate()


def save(name: str, records: list[Any]) -> None:
    (HERE / name).write_text("".join(json.dumps(record) + "\n" for record in records))


def record_exchange() -> None:
    """Notes what the release's client sends and receives, and changes neither."""
    sys.path.insert(0, os.path.abspath("daemon/python"))
    import rowband
    from rowband._connection import Connection

    steps: list[dict[str, Any]] = []
    send = Connection.send
    receive = Connection.receive

    def noted_send(connection: Any, frame: bytes, buffers: list[Any]) -> None:
        send(connection, frame, buffers)
        end = 4 + int.from_bytes(frame[:4], "little")
        step = {"header": frame[4:end].decode(), "inline": frame[end:].hex(), "buffers": []}
        for index, buffer in enumerate(buffers):
            is_for_results = json.loads(step["header"]).get("results") == index
            content = b"" if is_for_results else buffer[:].rstrip(b"\0")
            step["buffers"].append({"size": len(buffer), "start": content.hex()})
        steps.append(step)

    def noted_receive(connection: Any, *arguments: Any) -> Any:
        reply, arrays = receive(connection, *arguments)
        values = [[None if math.isnan(it) else float(it) for it in array.flat] for array in arrays]
        steps[-1]["answer"] = {"reply": json.loads(json.dumps(reply)), "values": values}
        return reply, arrays

    Connection.send = noted_send
    Connection.receive = noted_receive

    rowband.solve(A, B, devices="cpu", strategy="single", precision="f64", priority=-1)
    rowband.solve(BATCH[:2], B, on_singular="nan")
    shared = rowband.empty((2, 2), np.float32)
    shared[:] = A
    rowband.solve(shared, B.astype(np.float32))
    with rowband.factor(A) as factors:
        factors.solve(np.array([[4.0, 3.0], [14.0, 9.0]]))
    large = np.zeros(20_000)
    large[:3] = 1.5, 2.0, 4.0
    rowband.run("reduce", large, kind="sum")
    for a, b in ((INPUTS["ones"], B), (A, INPUTS["nan"])):
        with contextlib.suppress(ValueError):
            rowband.solve(a, b)
    save("exchange.jsonl", steps)


def end_jobs() -> None:
    printed = []
    for line in ENDED:
        job = report(f"{line} --detach")["id"]
        process = start(f"wait {job}")
        result = {"id": job, "report": json.loads(process.communicate()[0])}
        result["exit"] = process.returncode
        printed.append(result)
    save("ended.jsonl", printed)


def leave_jobs_waiting() -> subprocess.Popen[bytes]:
    """An urgent job holds the device, so that the next ones still wait when the daemon stops."""
    blocker = start(f"{ENDLESS} --priority 9")
    while not report("status")["devices"][0]["jobs"]:
        time.sleep(0.1)
    for line in WAITING:
        report(f"{line} --detach")
    return blocker


shutil.rmtree(HERE / "store", ignore_errors=True)
archive = ["git", "archive", "--output", str(HERE / "files.tar.gz"), COMMIT, *SHIPPED]
subprocess.run(archive, cwd=HERE.parents[2], check=True)
with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
    shutil.unpack_archive(HERE / "files.tar.gz")
    os.environ["ROWBAND_SOCKET"] = "socket"
    for name, array in INPUTS.items():
        np.save(name, array)
    Path("options.ron").write_text(OPTIONS)
    Path("daemon.ron").write_text("(daemon: (running_jobs: 1, drain_seconds: 1))")
    with serving("other"):
        record_exchange()
    with serving(HERE / "store"):
        end_jobs()
        blocker = leave_jobs_waiting()
    blocker.wait()
