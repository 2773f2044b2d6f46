"""What an unfinished run keeps, so that it can go on."""

import io
import pickle
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch

from ..errors import UsageError
from ..writing import write_durably

CHECKPOINT = "checkpoint.pt"


@dataclass
class State:
    """What a checkpoint holds besides the weights and the optimiser."""

    step: int = 0
    seconds: float = 0.0
    log: list[dict[str, Any]] = field(default_factory=list)
    best: dict[str, Any] | None = None  # the line of the log with the best held-out accuracy
    best_weights: dict[str, torch.Tensor] | None = None
    memories: list[list[dict[Any, Any]]] = field(default_factory=list)  # of each process's objectives


def write_checkpoint(folder: Path, weights: dict[str, Any], optimizer: dict[str, Any], state: State) -> None:
    """Replace the run's checkpoint, whole or not at all."""
    content = io.BytesIO()  # torch would report a full disk as a failed assertion
    torch.save({"weights": weights, "optimizer": optimizer, "state": vars(state)}, content)
    write_durably(folder / CHECKPOINT, content.getbuffer())


def read_checkpoint(folder: Path) -> tuple[dict[str, Any], dict[str, Any], State] | None:
    """What `write_checkpoint` was last given, if anything."""
    if not (path := folder / CHECKPOINT).exists():
        return None
    try:
        saved = torch.load(path, map_location="cpu", weights_only=True)
        return saved["weights"], saved["optimizer"], State(**saved["state"])
    except OSError, RuntimeError, EOFError, pickle.UnpicklingError, KeyError, TypeError:
        raise UsageError(f"{path} is damaged; delete it to train this run from the start") from None
