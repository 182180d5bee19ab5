"""`torch.linalg.solve` and `slogdet`, with gradients of any order from the kept factors.

This module needs PyTorch, which the rest of the package does not.
"""

from __future__ import annotations

import contextlib
import weakref
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor

from . import _routines, _solve
from ._errors import Error
from ._factors import Factors
from ._options import Options

if TYPE_CHECKING:
    from typing_extensions import Unpack

__all__ = ["slogdet", "solve"]

# Each set of kept factors takes a connection, and so a descriptor, of which a process has few.
MOST_KEPT = 64
KEPT: weakref.WeakSet[Factors] = weakref.WeakSet()


def solve(A: Tensor, B: Tensor, *, left: bool = True, **options: Unpack[Options]) -> Tensor:
    """Solves A @ X = B, or X @ A = B unless `left`, as `torch.linalg.solve` does."""
    dtype = torch.promote_types(A.dtype, B.dtype)
    a, b = A.to(dtype), B.to(dtype)
    is_vector = left and (b.ndim == 1 or b.shape == a.shape[:-1])
    columns = b[..., None] if is_vector else b if left else b.mH
    solver = Solver(a, options, will_recur=needs_gradient(a) or needs_gradient(b))
    x: Tensor = Solve.apply(a, columns, solver, not left)
    return x[..., 0] if is_vector else x if left else x.mH


def slogdet(A: Tensor, **options: Unpack[Options]) -> Any:
    """The determinant's sign and the logarithm of its size, as in `torch.linalg.slogdet`."""
    solver = Solver(A, options, will_recur=needs_gradient(A))
    return torch.return_types.linalg_slogdet(Slogdet.apply(A, solver))


def needs_gradient(tensor: Tensor) -> bool:
    return bool(tensor.requires_grad and torch.is_grad_enabled())


@contextlib.contextmanager
def pytorch_s_errors() -> Iterator[None]:
    try:
        yield
    except np.linalg.LinAlgError as error:
        raise torch.linalg.LinAlgError(str(error)) from error


class Solver:
    """Serves one matrix from its kept factors. Where there are none, it is factored again."""

    def __init__(self, a: Tensor, options: Options, *, will_recur: bool) -> None:
        self.options = options
        self.factors: Factors | None = None
        if will_recur and len(KEPT) < MOST_KEPT:
            # A singular matrix has a determinant still, and one with no room can still be solved.
            with contextlib.suppress(np.linalg.LinAlgError, Error):
                self.factors = Factors(a.detach(), **options)
                KEPT.add(self.factors)

    def save(self, context: Any, *tensors: Tensor) -> None:
        """A node of the graph outlives `backward`, but its saved tensors do not. So one of those
        owns the factors."""
        owner = torch.empty(0)
        owner.solver = self
        context.options = self.options
        context.save_for_backward(owner, *tensors)

    @classmethod
    def restore(cls, context: Any) -> tuple[Solver, list[Tensor]]:
        """A hook on saved tensors may have put a copy in the owner's place."""
        owner, a, *others = context.saved_tensors
        solver = getattr(owner, "solver", None) or cls(a, context.options, will_recur=False)
        return solver, [a, *others]

    @pytorch_s_errors()
    def solve(self, a: Tensor, b: Tensor, *, transposed: bool) -> Tensor:
        if self.factors:
            return torch.as_tensor(self.factors.solve(b, transposed))
        return torch.as_tensor(_solve.solve(a, b, transposed=transposed, **self.options))

    @pytorch_s_errors()
    def slogdet(self, a: Tensor) -> tuple[Tensor, ...]:
        pair = self.factors.slogdet() if self.factors else _routines.slogdet(a, **self.options)
        return tuple(map(torch.as_tensor, pair))


class Solve(torch.autograd.Function):  # type: ignore[misc]
    """X = A⁻¹ B, or A⁻ᴴ B if it `is_adjoint`."""

    @staticmethod
    def forward(context: Any, a: Tensor, b: Tensor, solver: Solver, is_adjoint: bool) -> Tensor:
        x = solver.solve(a, b.conj() if is_adjoint else b, transposed=is_adjoint)
        x = x.conj_physical() if is_adjoint else x
        context.is_adjoint = is_adjoint
        context.b_shape = b.shape
        solver.save(context, a, x)
        return x

    @staticmethod
    def backward(context: Any, of_x: Tensor) -> tuple[Tensor | None, ...]:
        """dX = A⁻¹ (dB - dA X), so B's gradient is G = A⁻ᴴ `of_x`, and A's is -G Xᴴ."""
        solver, (a, x) = Solver.restore(context)
        of_b = Solve.apply(a, of_x, solver, not context.is_adjoint)
        of_a = None
        if context.needs_input_grad[0]:
            of_a = (x @ -of_b.mH if context.is_adjoint else -of_b @ x.mH).sum_to_size(a.shape)
        return of_a, of_b.sum_to_size(context.b_shape), None, None


class Slogdet(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(context: Any, a: Tensor, solver: Solver) -> tuple[Tensor, Tensor]:
        sign, logarithm = solver.slogdet(a)
        solver.save(context, a, sign)
        return sign, logarithm

    @staticmethod
    def backward(context: Any, of_sign: Tensor, of_logarithm: Tensor) -> tuple[Tensor, None]:
        """With t = trace(A⁻¹ dA), the logarithm changes by Re t, and the sign by i sign Im t."""
        solver, (a, sign) = Solver.restore(context)
        weight = of_logarithm
        if a.is_complex():
            weight = weight - 1j * (of_sign.conj() * sign).imag
        identity = torch.eye(a.shape[-1], dtype=a.dtype, device=a.device)
        return weight[..., None, None] * Solve.apply(a, identity, solver, True), None
