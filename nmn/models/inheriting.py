"""Starting from an earlier run's weights, with vocabularies that new data may have added to."""

import torch
from torch import nn

from ..execution.module import WordTable
from ..syntax.vocabulary import Vocabulary
from .model import Vocabularies


def extended(old: Vocabularies, new: Vocabularies) -> Vocabularies:
    """Every old word keeps its number, and new ones follow."""
    return {name: Vocabulary([*old.get(name, ()), *new.get(name, ())]) for name in old | new}


@torch.no_grad()
def take_weights(model: nn.Module, earlier: nn.Module) -> None:
    """Copy the weights of a model that differs only in its vocabularies. A new word starts as the unknown one was."""
    tables = {f"{name}.weight" for name, part in model.named_modules() if isinstance(part, nn.Embedding | WordTable)}
    ours = model.state_dict()
    for name, old in earlier.state_dict().items():
        if name in tables:
            ours[name][(slice(None), *map(slice, old.shape[1:]))] = old[0]
        ours[name][tuple(map(slice, old.shape))] = old
