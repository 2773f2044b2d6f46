"""A torch optimiser with a learning rate for each part of a model, which leaves unused words alone."""

from typing import Any

import torch
from torch import Tensor, nn

from .. import processes
from ..execution.module import Module, WordTable
from ..models.strategy import Strategy
from ..recipe import Train


class Optimizer:
    """One update from a loss.

    In a table with a row for each word, an unused word has a zero gradient, not a missing one, and momentum and weight
    decay would go on moving it. Its row and its optimiser state are put back after the step.
    """

    def __init__(self, model: nn.Module, settings: Train) -> None:
        self.clip = settings.clip
        self.tables = [layer.weight for layer in model.modules() if isinstance(layer, WordTable)]
        in_strategy = {p for layer in model.modules() if isinstance(layer, Strategy) for p in layer.parameters()}
        in_tables = set(self.tables) - in_strategy
        in_modules = {
            p for layer in model.modules() if isinstance(layer, Module) for p in layer.parameters()
        } - in_tables
        general = set(model.parameters()) - in_strategy - in_tables - in_modules
        rates = (None, settings.module_learning_rate, settings.word_learning_rate, settings.strategy_learning_rate)
        groups = [
            {"params": [p for p in model.parameters() if p in members], "full_rate": rate or settings.learning_rate}
            for members, rate in zip((general, in_modules, in_tables, in_strategy), rates, strict=True)
        ]
        kinds: dict[str, tuple[Any, dict[str, Any]]] = {
            "adam": (torch.optim.AdamW, {"fused": True}),
            "adadelta": (torch.optim.Adadelta, {"rho": 0.95}),
            "sgd": (torch.optim.SGD, {"momentum": 0.9}),
        }
        kind, options = kinds[settings.optimizer]
        self.inner: torch.optim.Optimizer = kind(groups, weight_decay=settings.weight_decay, **options)

    def step(self, loss: Tensor, rate: float = 1.0) -> None:
        """Descend `loss`, with every learning rate multiplied by `rate`."""
        self.inner.zero_grad()
        if loss.requires_grad:  # unless no layout of the batch was valid
            loss.backward()
        processes.sum_gradients([weight for group in self.inner.param_groups for weight in group["params"]])
        for group in self.inner.param_groups:
            group["lr"] = group["full_rate"] * rate
            nn.utils.clip_grad_norm_(group["params"], self.clip)
        with torch.no_grad():
            kept = [
                (tensor, tensor.clone(), used)
                for table in self.tables
                if table.grad is not None
                for used in [table.grad.reshape(len(table), -1).any(1).view(-1, *[1] * (table.ndim - 1))]
                for tensor in (table, *self.inner.state[table].values())
                if tensor.shape == table.shape
            ]
            self.inner.step()
            for tensor, before, used in kept:
                torch.where(used, tensor, before, out=tensor)
