"""Fitting an instrument's own few weights to fixed vectors."""

from collections.abc import Callable

import torch
from torch import Tensor


@torch.enable_grad()
def minimise(optimizer: torch.optim.Optimizer, loss: Callable[[], Tensor], steps: int) -> float:
    """Descend on the whole of the data at each step. Gives the lowest loss that was met."""
    losses = []
    for _ in range(steps):
        optimizer.zero_grad()
        (current := loss()).backward()
        optimizer.step()
        losses.append(current.item())
    return min(losses)
