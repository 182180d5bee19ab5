"""`rowband.torch`, with PyTorch's own functions and finite differences as the judges."""

import os

import pytest

import rowband

if "ROWBAND_TEST_TORCH" not in os.environ:
    pytest.importorskip("torch")
import torch
from torch.autograd import gradcheck, gradgradcheck
from torch.testing import assert_close

from rowband.torch import KEPT, slogdet, solve

TYPES = pytest.mark.parametrize("dtype", [torch.float64, torch.complex128])


def draw(*shape, dtype=torch.float64):
    random = torch.Generator().manual_seed(sum(shape))
    return torch.randn(shape, dtype=dtype, generator=random, requires_grad=True)


@TYPES
@pytest.mark.parametrize(
    ("a", "b", "left"),
    [
        ((3, 3), (3,), True),
        ((3, 3), (2, 3, 2), True),
        ((2, 3, 3), (2, 3), True),
        ((2, 1, 2, 2), (3, 2, 1), True),
        ((3, 3), (2, 3), False),
    ],
)
def test_solve_and_its_gradients(dtype, a, b, left):
    inputs = draw(*a, dtype=dtype), draw(*b, dtype=dtype)
    assert_close(solve(*inputs, left=left), torch.linalg.solve(*inputs, left=left))
    assert gradcheck(lambda a, b: solve(a, b, left=left), inputs)
    assert gradgradcheck(lambda a, b: solve(a, b, left=left), inputs, fast_mode=True)


@TYPES
@pytest.mark.parametrize("shape", [(3, 3), (2, 3, 3)])
def test_slogdet_and_its_gradients(dtype, shape):
    a = draw(*shape, dtype=dtype)
    assert_close(slogdet(a), torch.linalg.slogdet(a))
    assert gradcheck(slogdet, a)
    assert gradgradcheck(slogdet, a, fast_mode=True)


def test_gradients_that_are_known():
    a = torch.tensor([[2.0, 1], [4, 5]], requires_grad=True)
    b = torch.tensor([4.0, 14], requires_grad=True)
    solve(a, b)[0].backward()
    assert_close((6 * a.grad).tolist(), [[-5.0, -10.0], [1.0, 2.0]], rtol=1e-6, atol=0)
    assert_close((6 * b.grad).tolist(), [5.0, -1.0], rtol=1e-6, atol=0)
    a = torch.tensor([[1 + 1j]], requires_grad=True)
    b = torch.tensor([2 + 0j], requires_grad=True)
    solve(a, b).real.sum().backward()
    assert (a.grad.item(), b.grad.item()) == (-1j, (1 + 1j) / 2)


def test_a_lazy_sign_is_kept_and_a_gradient_is_never_dropped():
    a = torch.tensor([[2.0, 1], [4, 5]])
    assert rowband.solve((1j * a).conj().imag, [4, 14]).tolist() == [-1, -2]
    assert solve((1j * a).conj(), torch.tensor([4.0, 14])).tolist() == [1j, 2j]
    with pytest.raises(TypeError, match=r"rowband\.torch"):
        rowband.solve(a.requires_grad_(), [4, 14])


def test_factors_are_made_once_and_freed_by_backward(monkeypatch):
    a, b = draw(80, 80), draw(80)
    expected = torch.autograd.grad(torch.linalg.solve(a, b).sum(), (a, b))
    with torch.autograd.graph.saved_tensors_hooks(torch.clone, torch.clone):
        assert_close(torch.autograd.grad(solve(a, b).sum(), (a, b)), expected)
    monkeypatch.delattr(rowband._solve, "solve")
    before = len(KEPT)
    loss = solve(a, b).sum()
    assert len(KEPT) == before + 1
    assert_close(torch.autograd.grad(loss, (a, b)), expected)
    assert len(KEPT) == before


def test_a_singular_matrix():
    a = torch.ones(2, 2, requires_grad=True)
    assert [it.item() for it in slogdet(a)] == [0, -torch.inf]
    with pytest.raises(torch.linalg.LinAlgError):
        solve(a, a)
