"""Many callers of one daemon, and limits on their time."""

import contextlib
import os
import subprocess
import sys
import time

import numpy as np
import pytest

import rowband

# It takes as many connections as a batch does on a large machine, solves on each, and stays.
HOG = """
import contextlib, sys, numpy as np, rowband
from rowband._session import SESSION
with contextlib.ExitStack() as stack:
    for _ in range(16):
        stack.enter_context(SESSION.lane({"options": {}}))
print(rowband.solve(np.eye(2), np.ones(2)).sum(), flush=True)
sys.stdin.read()
"""


def open_sockets(process):
    found = []
    for entry in os.scandir(f"/proc/{process.pid}/fd"):
        with contextlib.suppress(FileNotFoundError):
            found.append(os.readlink(entry))
    return [it for it in found if it.startswith("socket:")]


def test_idle_connections_go_back_so_that_every_process_gets_its_answer(serve):
    serve("connections_per_user: 16")
    hogs = []
    for _ in range(3):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        hogs.append(subprocess.Popen([sys.executable, "-c", HOG], **pipes))
        assert hogs[-1].stdout.readline() == b"2.0\n"
    deadline = time.monotonic() + 60
    while any(len(open_sockets(hog)) > 1 for hog in hogs):
        assert time.monotonic() < deadline
        time.sleep(0.1)
    for hog in hogs:
        hog.communicate()


def test_a_time_limit_ends_a_call():
    with pytest.raises(rowband.Error) as caught:
        rowband.run(
            "md5", digest="0" * 32, alphabet="abcdefghijklmnop", max_length=12, time_limit=0.1
        )
    assert caught.value.code == "time_limit"
    assert rowband.solve(np.eye(2), np.ones(2), time_limit=60).sum() == 2
