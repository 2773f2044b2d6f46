"""Batch normalisation over the whole batch of a step under torchrun, on any backend.

`torch.nn.SyncBatchNorm` needs a GPU, and deadlocks unless every rank calls the same layers. Here a rank may have an
empty share or skip layers. In each round the ranks announce the layer that they have reached, and all of them join
the all-reduce of the first such layer, with zeros if they are elsewhere. The backward pass repeats the rounds in
reverse order.
"""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm
from torch.overrides import TorchFunctionMode

from . import processes, ranks


def synchronize_batch_norm(model: nn.Module) -> BatchNormGroup:
    """Make the batch normalisation of `model` use the statistics of all ranks. State-dict keys do not change.

    A training step takes its rows from `select_share`, and passes its loss through `finish_forward` on every rank.
    With one process, or without such layers, the model is left as it is.
    """
    layers = [layer for layer in model.modules() if isinstance(layer, _BatchNorm)] if ranks.count() > 1 else []
    group = BatchNormGroup([layer for layer in layers if not isinstance(layer, nn.SyncBatchNorm)])
    for index, layer in enumerate(group.layers):
        layer.forward = functools.partial(_run_layer, group, index, layer.forward)  # type: ignore[method-assign]
    return group


class _Statistics(NamedTuple):
    """Of one layer's input, over all ranks."""

    value_count: int  # in each channel
    mean: Tensor  # [channels]
    variance: Tensor  # [channels], biased


class BatchNormGroup:
    """The synchronised layers of a model."""

    def __init__(self, layers: Sequence[_BatchNorm]) -> None:
        self.layers = layers
        # Each all-reduce consumes the previous one's token, so every rank runs all their backward passes, in order.
        self._token: Tensor | None = None

    def select_share(self, rows: np.ndarray, world_ids: np.ndarray) -> np.ndarray:
        """Return this rank's share of a batch's `rows`. `world_ids` has the world of every example."""
        if not self.layers:
            return np.array_split(rows, ranks.count())[ranks.rank()]
        # A model encodes each distinct world once, so a world on two ranks would count twice in the statistics.
        _, world_indices, counts = np.unique(world_ids[rows], return_inverse=True, return_counts=True)
        world_ranks = (np.cumsum(counts) - counts) * ranks.count() // len(rows)
        return rows[world_ranks[world_indices] == ranks.rank()]

    def finish_forward(self, loss: Tensor) -> Tensor:
        """Join the other ranks' remaining rounds. Return `loss`, linked to all the rounds of this step."""
        if not self.layers:
            return loss
        self._run_rounds(len(self.layers), 0, 0.0, None)
        counters = [layer.num_batches_tracked for layer in self.layers if layer.num_batches_tracked is not None]
        if counters:  # a layer's own forward increments its counter, so an idle rank's is behind
            maxima = processes.stack_over_ranks(torch.stack(counters)).amax(0)
            for counter, maximum in zip(counters, maxima, strict=True):
                counter.copy_(maximum)
        token, self._token = self._token, None
        return loss if token is None else loss + token

    def normalize(
        self,
        layer_index: int,
        inputs: Tensor,
        running_mean: Tensor | None,
        running_var: Tensor | None,
        weight: Tensor | None = None,
        bias: Tensor | None = None,
        training: bool = False,
        momentum: float = 0.1,
        eps: float = 1e-5,
    ) -> Tensor:
        """Compute `F.batch_norm` of `inputs` [rows, channels, ...] with the statistics of all ranks."""
        if not training or not inputs.numel():
            return F.batch_norm(inputs, running_mean, running_var, weight, bias, training, momentum, eps)
        values = inputs.to(torch.promote_types(inputs.dtype, torch.float32))
        variance, mean = torch.var_mean(values, [0, *range(2, values.ndim)], correction=0)
        value_count = values.numel() // len(mean)
        # [2, channels]: sums of the values and of their squares, in float64 against cancellation.
        sums = value_count * torch.stack([mean.double(), variance.double() + mean.double().square()])
        statistics = self._run_rounds(layer_index, value_count, momentum, sums)
        if statistics is None:
            return F.batch_norm(inputs, running_mean, running_var, weight, bias, False, momentum, eps)
        shape = (-1, *[1] * (values.ndim - 2))
        scale = (statistics.variance + eps).rsqrt().to(values.dtype)
        if weight is not None:
            scale = scale * weight
        outputs = (values - statistics.mean.to(values.dtype).view(shape)) * scale.view(shape)
        return (outputs if bias is None else outputs + bias.view(shape)).to(inputs.dtype)

    def _run_rounds(self, own_index: int, value_count: int, momentum: float, sums: Tensor | None) -> _Statistics | None:
        """Join rounds until that of layer `own_index`, or until every rank has finished if `sums` is None.

        Return None if all ranks together have one value per channel, which has no variance.
        """
        device = torch.device("cpu") if sums is None else sums.device
        while True:
            header = [own_index, value_count, momentum, device.type != "cpu"]
            headers = processes.stack_over_ranks(torch.tensor(header, dtype=torch.float64))  # [ranks, 4]
            index = int(headers[:, 0].min())
            if index == len(self.layers):
                return None
            active_headers = headers[headers[:, 0] == index]
            total_count, statistics = int(active_headers[:, 1].sum()), None
            _, _, active_momentum, is_on_gpu = active_headers[0].tolist()
            if total_count > 1:
                layer = self.layers[index]
                zeros = torch.zeros(2, layer.num_features, dtype=torch.float64, device="cuda" if is_on_gpu else "cpu")
                own_sums = sums if index == own_index and sums is not None else zeros
                statistics = self._reduce_sums(own_sums, total_count)
                _update_running_statistics(layer, statistics, active_momentum)
            if index == own_index:
                return statistics

    def _reduce_sums(self, sums: Tensor, total_count: int) -> _Statistics:
        with torch.enable_grad():  # an idle rank can't know whether the others are under no_grad
            token = torch.zeros((), device=sums.device, requires_grad=True) if self._token is None else self._token
            totals, self._token = _AllReduce.apply(sums, token)
        mean, mean_square = totals / total_count
        return _Statistics(total_count, mean, (mean_square - mean.square()).clamp(min=0))


@torch.no_grad()
def _update_running_statistics(layer: _BatchNorm, statistics: _Statistics, momentum: float) -> None:
    if layer.track_running_stats and layer.running_mean is not None and layer.running_var is not None:
        unbiased_variance = statistics.variance * statistics.value_count / (statistics.value_count - 1)
        layer.running_mean.lerp_(statistics.mean.to(layer.running_mean.dtype), momentum)
        layer.running_var.lerp_(unbiased_variance.to(layer.running_var.dtype), momentum)


class _AllReduce(torch.autograd.Function):
    """A differentiable sum over ranks. The token is a zero that only orders the backward passes."""

    @staticmethod
    def forward(context: Any, sums: Tensor, token: Tensor) -> tuple[Tensor, Tensor]:
        context.set_materialize_grads(False)
        context.zeros = torch.zeros_like(sums)
        return processes.stack_over_ranks(sums).sum(0), token.clone()

    @staticmethod
    def backward(context: Any, gradient: Tensor | None, token_gradient: Tensor) -> tuple[Tensor | None, Tensor]:
        # If no rank's loss depends on the layer, its inputs get no gradient: an optimiser would apply a zero one.
        if not processes.stack_over_ranks(torch.tensor([int(gradient is not None)])).any():
            return None, token_gradient
        return processes.stack_over_ranks(context.zeros if gradient is None else gradient).sum(0), token_gradient


class _RedirectBatchNorm(TorchFunctionMode):
    """Replaces `F.batch_norm` only, so a subclass keeps the rest of its `forward`, such as an activation."""

    def __init__(self, replacement: Callable[..., Tensor]) -> None:
        super().__init__()
        self._replacement = replacement

    def __torch_function__(
        self, function: Any, types: Any, args: Sequence[Any] = (), kwargs: Mapping[str, Any] | None = None
    ) -> Any:
        return (self._replacement if function is F.batch_norm else function)(*args, **(kwargs or {}))


def _run_layer(group: BatchNormGroup, index: int, forward: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    if not group.layers[index].training:
        return forward(*args, **kwargs)
    with _RedirectBatchNorm(functools.partial(group.normalize, index)):
        return forward(*args, **kwargs)
