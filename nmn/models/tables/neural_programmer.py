"""Neelakantan et al., "Learning a Natural Language Interface with Neural Programmer" (2017).

Beside the paper's 15 operations it has `above` and `below`, which compare with the selected row. Without them it
could answer no nested question.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
import torch
import torch.nn.functional as F
from pydantic import Field
from torch import Tensor, nn

from ...execution.transfer import send
from ...recipe import Even
from ...tasks.mentions import linked
from ...tasks.tables.table import Table
from ..model import BARRED, Batch, Vocabularies, model
from ..question_encoder import QuestionEncoder
from .shared import COLUMNS, Grid, Reading, TableModel, grid_of, heading_vectors, padded, tables_of

_SELECTIONS: tuple[str, ...] = (
    "match",
    "greater",
    "less",
    "at-least",
    "at-most",
    "commonest",
    "argmax",
    "argmin",
    "above",
    "below",
)
_SELECTIONS += ("reset", "first", "last", "previous", "next")
_TINY = 1e-6


@model("neural-programmer")
@dataclass(eq=False, repr=False)
class NeuralProgrammer(TableModel):
    """Neural Programmer: training blends operations by their probabilities, and testing takes the likeliest."""

    steps: Annotated[int, Field(ge=2)] = 4
    hidden: Even = 256
    operation_names = (*_SELECTIONS, "print", "count")
    comparison_names = ("greater", "less", "at-least", "at-most", "argmax", "argmin", "above", "below")

    def build(self, vocabularies: Vocabularies, sizes: Mapping[str, Any], seed: int) -> None:
        width, self.headings = self.hidden, vocabularies[COLUMNS]
        self.encoder = QuestionEncoder(vocabularies["questions"], width, width, layers=1)
        self.operations = nn.Parameter(torch.randn(len(self.operation_names), width) * width**-0.5)
        self.embed_column = nn.Embedding(len(self.headings), width, padding_idx=0)
        self.attend, self.history = nn.Linear(width, width), nn.GRUCell(2 * width, width)
        self.for_operation, self.for_column = (nn.Linear(3 * width, width) for _ in "ab")
        self.first_history, self.bonus = (
            nn.Parameter(torch.randn(width)),
            nn.Parameter(torch.ones(len(self.operations))),
        )

    def read(self, batch: Batch) -> Reading:
        tables, questions = tables_of(batch.examples), linked(batch.examples)
        grid = grid_of(tables, questions, self.headings, batch.device)
        _, states, summary, mask, _ = self.encoder([own.words for own in questions])
        fixed, names = _fixed_selections(tables, grid), heading_vectors(self.embed_column, grid)
        rows, history = grid.present[:, :, 0].float(), self.first_history.expand_as(summary)
        is_final = torch.arange(len(self.operations), device=batch.device) >= len(_SELECTIONS)
        operations, fields = [], []
        for step in range(self.steps):
            attention = (
                (states @ self.attend(history)[..., None]).float().masked_fill(~mask[..., None], BARRED).softmax(1)
            )
            context = torch.cat([summary, (attention * states).sum(1), history], 1)
            logits = self.for_operation(context).relu() @ self.operations.T
            operation = self._choice(logits, is_final == (step == self.steps - 1))
            queries = (self.for_column(context)[:, None] + self.operations * self.hidden**0.5).relu()
            logits = (
                queries @ names.transpose(1, 2) * self.hidden**-0.5
                + self.bonus[:, None] * grid.mentioned.any(1)[:, None]
            )
            weights = operation[..., None] * self._choice(
                logits, grid.present[:, :1]
            )  # [examples, operations, columns]
            if step < self.steps - 1:
                results = torch.cat([fixed, _selections(rows, grid)], 1)  # [examples, operations, rows, columns]
                rows = (results * weights[:, : len(_SELECTIONS), None]).sum((1, 3)).clamp(0, 1)
            operations.append((operation.argmax(1), rows))
            fields.append(weights.sum(1))
            history = self.history(
                torch.cat([operation @ self.operations, (fields[-1][..., None] * names).sum(1)], 1), history
            )
        count = torch.stack([operation[:, -1], rows.sum(1)], 1)
        return Reading(rows[..., None] * weights[:, None, -2], torch.stack(fields, 1), count, operations)

    def log_likelihood(self, reading: Reading, right: Tensor, counts: Tensor) -> Tensor:
        """Of a lookup, by binary cross-entropy with the cheapest right cell; or of a count, by its squared error."""
        assert reading.counting is not None
        others = torch.log1p(-(reading.cells * ~right).clamp(max=1 - _TINY)).sum((1, 2))
        lookup = ((reading.cells * right).amax((1, 2)) + _TINY).log() + others
        weight, count = reading.counting.unbind(1)
        return torch.logaddexp(lookup, (weight + _TINY).log() - (count - counts.nan_to_num(-100)).square() / 2)

    def chosen(self, cells: np.ndarray) -> np.ndarray:
        return cells > 0.5

    def _choice(self, logits: Tensor, allowed: Tensor) -> Tensor:
        logits = logits.float().masked_fill(~allowed, BARRED)
        return logits.softmax(-1) if self.training else F.one_hot(logits.argmax(-1), logits.shape[-1]).float()


def _fixed_selections(tables: list[Table], grid: Grid) -> Tensor:
    """Those that don't depend on the rows selected so far."""
    commonest = padded(tables, 0, bool)
    for own, table in zip(commonest, tables, strict=True):
        own[: table.height, : len(table.literals)] = table.commonest
    numbers, bound = grid.numbers, grid.bound[:, None, None]
    masks = [grid.mentioned, numbers > bound, numbers < bound, numbers >= bound, numbers <= bound]
    return torch.stack([*masks, send(commonest, numbers.device)], 1).float()


def _selections(rows: Tensor, grid: Grid) -> Tensor:
    """The rest, from `rows` [examples, rows]. A row is the best as far as it is selected and no better one is."""
    is_number = ~grid.numbers.isnan()
    selected = rows[..., None] * is_number
    unselected = torch.log1p(-selected.clamp(max=1 - _TINY))
    rising, falling = (own.nan_to_num(torch.inf).argsort(1) for own in (grid.numbers, -grid.numbers))

    def among(values: Tensor, order: Tensor, counts: Tensor) -> Tensor:
        """For each cell, the sum over the first `counts` of its column in that order."""
        return F.pad(values.gather(1, order).cumsum(1), (0, 0, 1, 0)).gather(1, counts)

    sides = (falling, grid.larger), (rising, grid.smaller)
    extremes = [selected * among(unselected, *side).exp() for side in sides]
    beyond = [among(selected, *side) / selected.sum(1, keepdim=True).clamp(min=1) * is_number for side in sides[::-1]]
    logs, present = torch.log1p(-rows.clamp(max=1 - _TINY)), grid.present[:, :, 0]
    before = logs.cumsum(1) - logs
    ends = [rows * before.exp(), rows * (logs.sum(1, keepdim=True) - before - logs).exp()]
    shifted = [F.pad(rows[:, 1:], (0, 1)), F.pad(rows[:, :-1], (1, 0)) * present]
    plain = [own[..., None].expand_as(selected) for own in (present.float(), *ends, *shifted)]
    return torch.stack([*extremes, *beyond, *plain], 1)
