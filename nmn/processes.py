"""Several processes under torchrun. With one, everything here does nothing.

Each takes its share of the same batches, and gradients are summed. The first does all the writing.
"""

import atexit
import os
from collections.abc import Callable, Sequence
from typing import Any

import torch
import torch.distributed as group
from torch import Tensor

from .errors import UsageError
from .ranks import count, rank


def gathered[T](value: T) -> list[T]:
    """Every process's `value`, by rank."""
    if count() == 1:
        return [value]
    values: list[Any] = [None] * count()
    _group().all_gather_object(values, value)
    return values


def from_first[T](job: Callable[[], T]) -> T:
    """Do `job` in the first process alone. All get its result, or its UsageError."""
    if count() == 1:
        return job()
    outcome: list[Any] = [None]
    if rank() == 0:
        try:
            outcome = [job()]
        except UsageError as error:
            outcome = [error]
    _group().broadcast_object_list(outcome, 0)
    if isinstance(outcome[0], UsageError):
        raise outcome[0]
    return outcome[0]


def stack_over_ranks(tensor: Tensor) -> Tensor:
    """Return [ranks, *shape]: every process's `tensor`."""
    tensors = [torch.empty_like(tensor, memory_format=torch.contiguous_format) for _ in range(count())]
    _group().all_gather(tensors, tensor.contiguous())
    return torch.stack(tensors)


def sum_gradients(weights: Sequence[Tensor]) -> None:
    """Give each weight the sum of all processes' gradients. One that none of them used still has none."""
    if count() == 1 or not weights:
        return

    # The flags are summed on the host, so a GPU is not waited for.
    users = torch.tensor([weight.grad is not None for weight in weights], dtype=torch.int32)
    _group().all_reduce(users)
    used = [weight for weight, found in zip(weights, users.tolist(), strict=True) if found]
    if not used:
        return
    gradients = [torch.zeros_like(weight) if weight.grad is None else weight.grad for weight in used]
    total = torch.cat([gradient.flatten() for gradient in gradients])
    _group().all_reduce(total)
    for weight, gradient, part in zip(used, gradients, total.split([g.numel() for g in gradients]), strict=True):
        weight.grad = gradient.copy_(part.view(gradient.shape))


def _group() -> Any:
    if not group.is_initialized():
        results = os.dup(1)
        os.dup2(2, 1)  # some releases of gloo greet on stdout, which is for results alone
        try:
            group.init_process_group("cpu:gloo,cuda:nccl" if torch.cuda.is_available() else "gloo")
        finally:
            os.dup2(results, 1)
            os.close(results)
        atexit.register(group.destroy_process_group)
    return group
