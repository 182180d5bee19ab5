"""Sends a large batch in parts, each a job, from several threads at once.

Copies, transfers and kernels then overlap, and the shared memory on the way stays small.
"""

import contextlib
import math
import time
from collections import defaultdict, deque
from collections.abc import Sequence
from concurrent.futures import Future, wait
from itertools import chain
from typing import Any

import numpy as np

from ._connection import Answer, Connection
from ._errors import Error, exception_for
from ._inputs import Input, Json
from ._memory import THREADS, Scratch, copy, copy_alone, locate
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
STATUSES = ("ok", "ill_conditioned", "singular", "failed", "bad_input")
METHODS = ("triangular", "cholesky", "lu", "qr")
FACTORS = ("split_f16", "f32", "sliced", "f64", "robust")
WORST_IS_LARGEST = ("refinement_steps", "backward_error", "componentwise_error", "error_bound")
LISTS = ("events", "member_rcond")

# The reports of the parts, each under the flat indices of its members.
Reports = dict[range, Json]


def solving(
    request: Json, matrices: Input, sides: Input, result_bytes: int
) -> contextlib.AbstractContextManager[Answer]:
    """Gives X and one report, in parts if that pays. X lasts only as long as the context."""
    if answer := try_in_parts(request, matrices, sides):
        return contextlib.nullcontext(answer)
    return SESSION.job(request, [matrices, sides], result_bytes)


def try_in_parts(request: Json, matrices: Input, sides: Input) -> Answer | None:
    if cuts := cuts_of(request, matrices, sides):
        try:
            return solve_in_parts(request, matrices, sides, cuts)
        except Error as error:
            if error.code not in CROWDED:
                raise
        except ValueError as error:
            # A part with no sound member is refused, though the whole batch need not be.
            is_partial = "partial" in request["parameters"]
            if not is_partial or getattr(error, "code", None) != "not_finite":
                raise
    return None


def cuts_of(request: Json, matrices: Input, sides: Input) -> list[range]:
    """Ranges of the stack's first dimension, or none if the batch is to stay whole."""
    if matrices.array.ndim < 3 or matrices.card or sides.card:
        return []
    parts = (matrices.room + sides.room) / PART_BYTES
    count = matrices.shape[0]
    height = matrices.array.shape[0]
    pays = LANES > 1 and LEAST_PARTS <= parts <= min(height, count / LEAST_MEMBERS)
    is_one_job = {"strategy", "time_limit"} & request["options"].keys()
    if not pays or is_one_job or locate(np.asarray(matrices.array)):
        return []
    step = int(height / parts)
    return [range(start, min(start + step, height)) for start in range(0, height, step)]


def solve_in_parts(request: Json, matrices: Input, sides: Input, cuts: Sequence[range]) -> Answer:
    started = time.perf_counter()
    inner = math.prod(matrices.array.shape[1:-2])
    x = np.empty(sides.shape, np.result_type(matrices.dtype, sides.dtype))
    waiting = deque(cuts)
    reports = Reports()
    errors = dict[int, Exception]()

    def work(connection: Connection, scratch: Scratch) -> None:
        while True:
            try:
                cut = waiting.popleft()
            except IndexError:
                return
            members = range(cut.start * inner, cut.stop * inner)
            a, b = (
                Input(
                    np.asarray(it.array)[cut.start : cut.stop],
                    it.dtype,
                    (len(members), *it.shape[1:]),
                )
                for it in (matrices, sides)
            )
            try:
                (part,), reports[members] = connection.exchange(
                    request, [a, b], 2 * b.room, scratch
                )
                copy(x[members.start : members.stop], part)
            except Exception as error:
                errors[members.start] = error
                waiting.clear()

    # It has room for many calls at once, so that none waits for another.
    carriers = pool("part", 64 * LANES, copy_alone)
    with contextlib.ExitStack() as stack:
        lanes = [stack.enter_context(SESSION.lane(request["options"])) for _ in cuts[:LANES]]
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
        raise in_whole_batch(errors[min(errors)], min(errors))
    return [x], merged(reports, 1e3 * (time.perf_counter() - started))


def in_whole_batch(error: Exception, start: int) -> Exception:
    """A part's error, with members counted from the start of the batch. Only that of an entry which
    is not finite names a member, since the report lists those with other faults."""
    if getattr(error, "code", None) != "not_finite":
        return error
    at = vars(error)["details"]
    at["member"] += start
    place = (
        f"row {at['row'] + 1}, column {at['column'] + 1} of the member with index {at['member']}"
    )
    message = f"{'AB'[at['inputs'][0]]} is not finite at {place}"
    return exception_for("bad_input", "not_finite", message, **at)


def merged(reports: Reports, total_ms: float) -> Json:
    """One report: the worst of each measure of quality, and the sum of each phase's time."""
    parts = sorted(reports.items(), key=lambda part: part[0].start)
    count = parts[-1][0].stop
    first = parts[0][1]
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
        "method": max(each("method"), key=METHODS.index),
        "factors": max(each("factors"), key=FACTORS.index),
        **{field: max(each(field)) for field in WORST_IS_LARGEST if field in first},
        "rcond": min(each("rcond")),
        **{field: list(chain(*each(field))) for field in LISTS if field in first},
        "failed": [
            {**member, "index": members.start + member["index"]}
            for members, report in parts
            for member in report["failed"]
        ],
        "warnings": [
            f"among members {members.start} to {members[-1]}, indexed from 0: {warning}"
            for members, report in parts
            for warning in report["warnings"]
        ],
    }
