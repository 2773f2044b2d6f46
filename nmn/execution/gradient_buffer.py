"""Tensors that are read many times, with one gradient buffer for all the reads.

For each read, autograd would allocate a gradient as large as the whole tensor, and then add them up. Here each read
accumulates into one buffer. An empty `link` tensor orders the backward pass: all reads run before the buffer is used.
"""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .transfer import send
from .values import select

_MIN_SHARED_ELEMENTS = 1 << 17  # below this, plain autograd is faster on a CPU


def share_gradient_buffer(batch: Any) -> Any:
    """A SharedTensor to `select` from, if `batch` is a large tensor that requires a gradient; otherwise `batch`."""
    is_large = isinstance(batch, Tensor) and batch.requires_grad and batch.numel() >= _MIN_SHARED_ELEMENTS
    return SharedTensor(batch) if is_large and torch.is_grad_enabled() else batch


def forbid_double_backward[**P, T](backward: Callable[P, T]) -> Callable[P, T]:
    """Like `once_differentiable`, which raises only for gradients that are returned, and not for accumulated ones."""

    @functools.wraps(backward)
    def call_backward(*arguments: P.args, **options: P.kwargs) -> T:
        if torch.is_grad_enabled():
            raise RuntimeError("create_graph=True needs the recipe's executor: per-word, and small batches")
        return backward(*arguments, **options)

    return call_backward


class GradientBuffer:
    """The gradient of `values` during a backward pass. It holds no autograd node, so it forms no reference cycle."""

    def __init__(self, values: Tensor) -> None:
        self.values = values
        self.gradient: Tensor | None = None

    def get_gradient(self) -> Tensor:
        """The tensor to accumulate into, which starts at zero."""
        if self.gradient is None:
            self.gradient = torch.zeros_like(self.values)
        return self.gradient


class SharedTensor:
    """A tensor whose rows are read by `take`."""

    def __init__(self, tensor: Tensor) -> None:
        self.buffer = GradientBuffer(tensor.detach())
        self.link: Tensor | None = _Share.apply(tensor, self.buffer) if tensor.requires_grad else None

    def take(self, rows: np.ndarray | Tensor) -> Tensor:
        """A copy of `rows`, which may repeat."""
        if self.link is None:
            return select(self.buffer.values, rows)
        return _Read.apply(self.link, self.buffer, rows)


class ValuePool(SharedTensor):
    """`row_count` rows shaped like those of `example`. Each row is written once, before it is read."""

    def __init__(self, row_count: int, example: Tensor) -> None:
        is_channels_last = example.ndim == 4 and not example.is_contiguous()
        values = torch.empty(
            (row_count, *example.shape[1:]),
            dtype=example.dtype,
            device=example.device,
            memory_format=torch.channels_last if is_channels_last else torch.contiguous_format,
        )
        super().__init__(values)

    def write(self, start: int, rows: Tensor) -> None:
        """Store `rows` from index `start`. The pool's dtype is promoted if necessary, as `torch.cat` would."""
        values = self.buffer.values
        if rows.shape[1:] != values.shape[1:]:
            raise ValueError(f"values of one type have the shapes {list(values.shape[1:])} and {list(rows.shape[1:])}")
        self.buffer.values = values.to(torch.promote_types(values.dtype, rows.dtype))
        self.buffer.values[start : start + len(rows)] = rows.detach()
        if rows.requires_grad:
            self.link = _Write.apply(self.link, rows, self.buffer, start)


class _Share(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, tensor: Tensor, buffer: GradientBuffer) -> Tensor:
        ctx.buffer = buffer
        ctx.set_materialize_grads(False)
        return tensor.new_empty(0)

    @staticmethod
    @forbid_double_backward
    def backward(ctx: Any, _: None) -> tuple[Tensor | None, None]:
        gradient, ctx.buffer.gradient = ctx.buffer.gradient, None
        return gradient, None


class _Write(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, link: Tensor | None, rows: Tensor, buffer: GradientBuffer, start: int) -> Tensor:
        ctx.buffer, ctx.rows, ctx.is_first = buffer, slice(start, start + len(rows)), link is None
        ctx.set_materialize_grads(False)
        return rows.new_empty(0)

    @staticmethod
    @forbid_double_backward
    def backward(ctx: Any, _: None) -> tuple[None, Tensor, None, None]:
        gradient = ctx.buffer.get_gradient()[ctx.rows]
        if ctx.is_first:  # the last node of this backward pass to use the buffer
            ctx.buffer.gradient = None
        return None, gradient, None, None


class _Read(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, link: Tensor, buffer: GradientBuffer, rows: np.ndarray | Tensor) -> Tensor:
        ctx.buffer, ctx.index = buffer, send(rows, buffer.values.device)
        return select(buffer.values, ctx.index).detach()  # not a view, so that a module may modify it in place

    @staticmethod
    @forbid_double_backward
    def backward(ctx: Any, incoming: Tensor) -> tuple[None, None, None]:
        gradient = ctx.buffer.get_gradient()
        if incoming._base is gradient:  # through a module that returns its input
            incoming = incoming.clone()
        if gradient.ndim == 4 and not gradient.is_contiguous():  # channels last: add whole rows
            gradient, incoming = gradient.permute(0, 2, 3, 1), incoming.permute(0, 2, 3, 1)
        gradient.index_add_(0, ctx.index, incoming.to(gradient.dtype))
        return None, None, None
