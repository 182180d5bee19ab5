"""Factors that the daemon keeps."""

from __future__ import annotations

import contextlib
import os
import threading
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, Literal, overload

import numpy as np
from numpy.typing import ArrayLike

from ._arrays import aligned, axes_of, operand
from ._connection import Answer, Connection
from ._devices import home_of
from ._errors import Error
from ._inputs import Input, Json
from ._memory import Array
from ._options import Options, request_for, switches
from ._results import Destination, judge
from ._routines import SlogdetResult, room_for_pairs, sign_and_size
from ._session import SESSION, Attempts
from ._shapes import Sides, answer_type, members, order_of, working_type
from ._structure import Kind, described

if TYPE_CHECKING:
    from typing_extensions import Unpack


class Factors:
    """The factors of a matrix or a stack, for many calls of `.solve(b)`, and for `.slogdet()`.

    They stay on the devices until this is closed or collected. `assume_a` and `lower` are as in
    `solve`.
    """

    _connection: Connection | None = None

    def __init__(
        self,
        a: ArrayLike,
        assume_a: Kind | None = None,
        *,
        lower: bool = False,
        **options: Unpack[Options],
    ) -> None:
        matrix = operand(a)
        self._axes = axes_of(a)
        self._home = home_of(a)
        self._order = order_of(matrix)
        self._stack = matrix.shape[:-2] or None
        self._like = np.empty(0, working_type(matrix))
        self._lock = threading.Lock()
        matrix, parameters = described(matrix, assume_a, lower)
        request: Json = request_for("solve", parameters, options) | {"type": "factor"}
        matrices = members(matrix, self._stack, self._like.dtype)
        try:
            #: The report of the factorisation, with its `rcond`.
            self.report = self._factor(request, Attempts([matrices]))
            judge(self.report)
        except BaseException:
            self.close()
            raise

    def _factor(self, request: Json, attempts: Attempts) -> Json:
        while True:
            self._connection = SESSION.connection(request["options"])
            try:
                with self._job(request, attempts.inputs, 0) as (_, report):
                    return report
            except Error as error:
                self.close()
                attempts.prepare_after(error)

    @contextlib.contextmanager
    def _job(self, request: Json, inputs: Sequence[Input], room: int) -> Iterator[Answer]:
        connection = self._connection
        if not connection or connection.process != os.getpid() or connection.channel.fileno() < 0:
            raise ValueError("these factors are closed, or belong to another process")
        with self._lock, SESSION.scratch() as scratch:
            yield connection.exchange(request, inputs, room, scratch)

    @overload
    def solve(
        self,
        b: ArrayLike,
        transposed: bool = False,
        out: Any = None,
        *,
        return_report: Literal[False] = False,
    ) -> Array: ...
    @overload
    def solve(
        self,
        b: ArrayLike,
        transposed: bool = False,
        out: Any = None,
        *,
        return_report: Literal[True],
    ) -> tuple[Array, Json]: ...
    def solve(
        self,
        b: ArrayLike,
        transposed: bool = False,
        out: Any = None,
        *,
        return_report: bool = False,
    ) -> Any:
        """Gives what `rowband.solve(a, b, transposed=transposed)` would, with the same checks."""
        # A window that failed would close the connection, and the factors with it.
        rhs = aligned(np.asarray(operand(b)), axes_of(b), self._axes, -1 if transposed else -2)
        sides = Sides(rhs, self._order, self._stack, working_type(rhs, self._like))
        dtype = answer_type(self._like, rhs)
        destination = Destination(sides.shape, dtype, self._home or home_of(b), [b], out)
        parameters = dict.fromkeys(switches(transposed=transposed), "true")
        request = {"type": "solve_factored", "parameters": parameters}
        with self._job(request, [sides.input], destination.room) as ((x,), report):
            judge(report)
            result = destination.take(sides.restore(x))
        return (result, report) if return_report else result

    @overload
    def slogdet(self, *, return_report: Literal[False] = False) -> SlogdetResult: ...
    @overload
    def slogdet(self, *, return_report: Literal[True]) -> tuple[SlogdetResult, Json]: ...
    def slogdet(self, *, return_report: bool = False) -> Any:
        """Gives what `rowband.slogdet(a)` would. Factors under f64 are first made again in f64."""
        stack = self._stack or ()
        room = room_for_pairs(stack)
        with self._job({"type": "slogdet_factored"}, [], room) as ((pairs,), report):
            judge(report)
            result = sign_and_size(pairs.reshape(*stack, 2), self._home)
        return (result, report) if return_report else result

    def close(self) -> None:
        """Frees the factors now."""
        if self._connection:
            self._connection.close(wait=True)
            self._connection = None

    __del__ = close

    def __enter__(self) -> Factors:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


factor = Factors
