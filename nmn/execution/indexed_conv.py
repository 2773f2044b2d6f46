"""A convolution in which each row uses the weights of one of several layers, without copying them for each row.

The kernels are registered as PyTorch operators, so that profilers and dispatch modes see their launches.
"""

import functools
import importlib.util
import os
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from ..devices import working_dtype
from .gradient_buffer import GradientBuffer, SharedTensor, forbid_double_backward

_CHANNEL_MULTIPLE = 16  # the smallest side of a Triton matrix product

_operators = torch.library.Library("nmn", "DEF")
_operators.define(
    "indexed_conv(Tensor images, Tensor weight, Tensor? bias, Tensor members, int dilation, bool transposed,"
    " Tensor(a!) result) -> ()"
)
_operators.define(
    "indexed_conv_weight_gradient(Tensor images, Tensor result_gradient, Tensor members, int dilation,"
    " Tensor(a!) weight_gradient) -> ()"
)


def _launch_kernel(name: str, *arguments: Any) -> None:
    from . import indexed_conv_kernels  # imports Triton

    getattr(indexed_conv_kernels, name)(*arguments)


for _operator, _launcher in (
    ("indexed_conv", "launch_convolution"),
    ("indexed_conv_weight_gradient", "launch_weight_gradient"),
):
    _operators.impl(_operator, functools.partial(_launch_kernel, _launcher), "CompositeExplicitAutograd")
    _operators.impl(_operator, lambda *arguments: None, "Meta")


def is_supported(layer: nn.Module) -> bool:
    """Whether the kernels implement `layer`: a square, size-preserving Conv2d with channels in multiples of 16."""
    if type(layer) is not nn.Conv2d or layer.weight.dtype != torch.float32 or not _has_kernels(layer.weight.device):
        return False
    size, dilation = layer.kernel_size[0], layer.dilation[0]
    return (
        size % 2 == 1
        and (layer.kernel_size, layer.dilation, layer.stride) == ((size, size), (dilation, dilation), (1, 1))
        and layer.padding in ("same", (dilation * (size // 2),) * 2)
        and (layer.groups, layer.padding_mode) == (1, "zeros")
        and layer.in_channels % _CHANNEL_MULTIPLE == 0
        and layer.out_channels % _CHANNEL_MULTIPLE == 0
    )


@functools.cache
def _has_kernels(device: torch.device) -> bool:
    if importlib.util.find_spec("triton") is None:
        return False
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device) >= (8, 0)
    return device.type == "meta" or os.environ.get("TRITON_INTERPRET") == "1"


class IndexedConv:
    """The stacked weights of `layers`, which have equal settings. It serves one forward and backward pass."""

    def __init__(self, layers: Sequence[nn.Conv2d]) -> None:
        self.dilation = layers[0].dilation[0]
        self.weight = SharedTensor(torch.stack([layer.weight.permute(0, 2, 3, 1) for layer in layers]))
        biases = [layer.bias for layer in layers if layer.bias is not None]
        self.bias = SharedTensor(torch.stack(biases)) if biases else None
        self._weight_by_dtype = functools.cache(self.weight.buffer.values.to)

    def __call__(self, members: Tensor, images: Tensor) -> Tensor:
        """Convolve `images` [rows, batch, channels, height, width] with the weights of the sorted `members` [rows]."""
        input_count = self.weight.buffer.values.shape[4]
        if images.ndim != 5 or images.shape[2] != input_count:
            raise ValueError(f"expected [batch, {input_count}, height, width], got {list(images.shape[1:])}")
        if images.shape[1] != 1:
            members = members[:, None].expand(images.shape[:2]).flatten()
        dtype = working_dtype(images.device)
        bias_link, bias = (self.bias.link, self.bias.buffer) if self.bias else (None, None)
        return _Convolve.apply(
            images.to(dtype),
            self.weight.link,
            bias_link,
            self._weight_by_dtype(dtype),
            self.weight.buffer,
            bias,
            members.contiguous(),
            self.dilation,
        )


def _to_channels_last(images: Tensor) -> Tensor:
    """Contiguous [rows * batch, height, width, channels]; a view if `images` is stored that way."""
    return images.permute(0, 1, 3, 4, 2).contiguous().flatten(0, 1)


def _allocate_like(images: Tensor, channel_count: int) -> Tensor:
    shape = (*images.shape[:2], channel_count, *images.shape[3:])
    return torch.empty_permuted(shape, (0, 1, 3, 4, 2), dtype=images.dtype, device=images.device)


class _Convolve(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        images: Tensor,
        weight_link: Tensor | None,
        bias_link: Tensor | None,
        weight: Tensor,
        weight_buffer: GradientBuffer,
        bias_buffer: GradientBuffer | None,
        members: Tensor,
        dilation: int,
    ) -> Tensor:
        result = _allocate_like(images, weight.shape[1])
        images = _to_channels_last(images)
        bias = bias_buffer.values if bias_buffer else None
        torch.ops.nmn.indexed_conv(images, weight, bias, members, dilation, False, _to_channels_last(result))
        ctx.save_for_backward(images, weight, members)
        ctx.weight_buffer, ctx.bias_buffer, ctx.dilation = weight_buffer, bias_buffer, dilation
        return result

    @staticmethod
    @forbid_double_backward
    def backward(ctx: Any, incoming: Tensor) -> tuple[Tensor | None, ...]:
        images, weight, members = ctx.saved_tensors
        gradient, image_gradient = _to_channels_last(incoming), None
        if ctx.needs_input_grad[0]:
            image_gradient = _allocate_like(incoming, images.shape[3])
            result = _to_channels_last(image_gradient)
            torch.ops.nmn.indexed_conv(gradient, weight, None, members, ctx.dilation, True, result)
        if ctx.needs_input_grad[1]:
            weight_gradient = ctx.weight_buffer.get_gradient()
            torch.ops.nmn.indexed_conv_weight_gradient(images, gradient, members, ctx.dilation, weight_gradient)
        if ctx.needs_input_grad[2]:
            ctx.bias_buffer.get_gradient().index_add_(0, members, gradient.sum((1, 2), dtype=torch.float32))
        return image_gradient, *[None] * 7
