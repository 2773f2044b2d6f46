"""What the training loop asks of an objective."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from torch import Tensor

from ..models.model import Batch
from ..registry import OBJECTIVES, registrar
from ..run import Run


@dataclass(frozen=True)
class Loss:
    """A loss summed over the examples of a batch, and figures for the log."""

    total: Tensor
    figures: dict[str, Tensor | float] = field(default_factory=dict)


class Objective:
    """A way to train: it gives a model's loss on a batch. The constructor's parameters are options."""

    reads_questions = True

    def __call__(self, run: Run, batch: Batch, progress: float) -> Loss:
        """The loss of `run.model` on `batch`. `progress` goes from 0 to 1 over the phase."""
        raise NotImplementedError

    def state(self) -> dict[Any, Any]:
        """What it remembers from step to step, as plain values, for a checkpoint."""
        return {}

    def restore(self, state: dict[Any, Any]) -> None:
        """Go on from a checkpoint's `state`."""


def objective[T](name: str) -> Callable[[T], T]:
    """Register an Objective under `name`."""
    return registrar(OBJECTIVES, name)
