"""Sends a large batch in parts, each a job, from several threads at once.

Copies, transfers and kernels then overlap, and the shared memory on the way stays small.
"""

import contextlib
import math
import re
import time
from collections import defaultdict, deque
from collections.abc import Sequence
from concurrent.futures import Future, wait
from typing import Any

import numpy as np

from ._connection import Connection, Input, Json
from ._errors import Error
from ._memory import THREADS, Array, Scratch, copy_alone, locate
from ._session import SESSION
from ._threads import pool

LANES = THREADS
# Smaller parts spend too long in Python, and larger ones overlap less.
PART_BYTES = 16 << 20
LEAST_PARTS = 8
# Fewer systems than this would leave most of a GPU idle.
LEAST_MEMBERS = 32
# A daemon may allow a user fewer jobs or connections than there are lanes.
CROWDED = ("queue_full", "connections")
STATUSES = ("ok", "ill_conditioned", "singular", "failed")
FACTORS = ("split_f16", "f32", "f64", "robust")

# The reports of the parts, each under the flat indices of its members.
Reports = dict[range, Json]


def solve_batch(request: Json, matrices: Input, sides: Input) -> tuple[Array, Json]:
    """Gives X and one report, in parts if that pays."""
    if cuts := cuts_of(request, matrices, sides):
        try:
            return solve_in_parts(request, matrices, sides, cuts)
        except Error as error:
            if error.code not in CROWDED:
                raise
    (x,), report = SESSION.run(request, [matrices, sides], 2 * sides.room)
    return x, report


def cuts_of(request: Json, matrices: Input, sides: Input) -> list[range]:
    """Ranges of the stack's first dimension, or none if the batch is to stay whole."""
    parts = (matrices.room + sides.room) / PART_BYTES
    count, height = matrices.shape[0], len(matrices.array)
    pays = LANES > 1 and LEAST_PARTS <= parts <= min(height, count / LEAST_MEMBERS)
    if not pays or "strategy" in request["options"] or locate(matrices.array):
        return []
    step = int(height / parts)
    return [range(start, min(start + step, height)) for start in range(0, height, step)]


def solve_in_parts(
    request: Json, matrices: Input, sides: Input, cuts: Sequence[range]
) -> tuple[Array, Json]:
    started, inner = time.perf_counter(), math.prod(matrices.array.shape[1:-2])
    x = np.empty(sides.shape, np.result_type(matrices.dtype, sides.dtype))
    waiting, reports, errors = deque(cuts), Reports(), dict[int, Exception]()

    def work(connection: Connection, scratch: Scratch) -> None:
        while True:
            try:
                cut = waiting.popleft()
            except IndexError:
                return
            members = range(cut.start * inner, cut.stop * inner)
            a, b = (
                Input(it.array[cut.start : cut.stop], it.dtype, (len(members), *it.shape[1:]))
                for it in (matrices, sides)
            )
            part = x[members.start : members.stop]
            try:
                _, reports[members] = connection.exchange(
                    request, [a, b], 2 * b.room, scratch, part
                )
            except Exception as error:
                errors[members.start] = error
                waiting.clear()

    # It has room for many calls at once, so that none waits for another.
    carriers = pool("part", 64 * LANES, copy_alone)
    with contextlib.ExitStack() as stack:
        lanes = [stack.enter_context(SESSION.lane()) for _ in cuts[:LANES]]
        running: list[Future[None]] = []
        try:
            running.extend(carriers.submit(work, *lane) for lane in lanes)
            for each in running:
                each.result()
        except BaseException:
            waiting.clear()
            for connection, _ in lanes:
                connection.interrupt()
            wait(running)
            raise
    if errors:
        start, error = min(errors.items())
        error.args = (shifted(str(error), start),)
        raise error
    return x, merged(reports, 1e3 * (time.perf_counter() - started))


def shifted(message: str, start: int) -> str:
    """A message about a part, with members counted from the start of the batch."""
    return re.sub(r"(?<=index )\d+", lambda index: str(start + int(index[0])), message)


def merged(reports: Reports, total_ms: float) -> Json:
    """One report: the worst of each measure of quality, and the sum of each phase's time."""
    parts = sorted(reports.items(), key=lambda part: part[0].start)
    count, first = parts[-1][0].stop, parts[0][1]
    solved: defaultdict[tuple[str, str], float] = defaultdict(float)
    for members, report in parts:
        for device in report["devices"]:
            solved[device["id"], device["name"]] += device["share"] * len(members)

    def each(field: str) -> list[Any]:
        return [report[field] for _, report in parts]

    phases = {phase: sum(times[phase] for times in each("time_ms")) for phase in first["time_ms"]}
    return {
        **first,
        "status": max(each("status"), key=STATUSES.index),
        "reason": f"in {len(parts)} parts; for the first, {first['reason']}",
        "devices": [
            {"id": it, "name": name, "share": own / count} for (it, name), own in solved.items()
        ],
        "time_ms": {**phases, "total": total_ms},
        "factors": max(each("factors"), key=FACTORS.index),
        **{it: max(each(it)) for it in ("refinement_steps", "backward_error", "error_bound")},
        "rcond": min(each("rcond")),
        "events": [event for events in each("events") for event in events],
        "failed": [
            {**member, "index": members.start + member["index"]}
            for members, report in parts
            for member in report["failed"]
        ],
        "warnings": [
            f"among members {members.start} to {members[-1]}, {shifted(warning, members.start)}"
            for members, report in parts
            for warning in report["warnings"]
        ],
    }
