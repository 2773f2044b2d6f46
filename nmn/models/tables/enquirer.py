"""Yin et al., "Neural Enquirer: Learning to Query Tables with Natural Language" (2016)."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import torch
from pydantic import PositiveInt
from torch import Tensor, nn

from ...execution.transfer import send
from ...recipe import Even
from ...syntax.tokens import words_of
from ...syntax.vocabulary import Vocabulary
from ...tasks.examples import Examples
from ...tasks.mentions import linked
from ...tasks.tables.table import Table
from ..model import BARRED, Batch, Vocabularies, model
from ..question_encoder import QuestionEncoder
from .shared import COLUMNS, Grid, Reading, TableModel, grid_of, heading_vectors, padded, tables_of


@model("enquirer")
@dataclass(eq=False, repr=False)
class Enquirer(TableModel):
    """Neural Enquirer: each executor reads one softly chosen field of every row, and annotates rows and table.

    With `cells: words`, as published, a cell is a learned word, and the order of numbers must be learned too. With
    `cells: facts` it is whether the question names it, where its number ranks, and on which side of the question's
    number that lies. Those hold for values never seen.
    """

    cells: Literal["facts", "words"] = "facts"
    executors: PositiveInt = 5
    width: PositiveInt = 20
    hidden: Even = 300
    layer: PositiveInt = 50

    def survey(self, train: Examples, questions: Vocabulary) -> Vocabularies:
        found = super().survey(train, questions)
        if self.cells == "words":
            cells = {cell for table in tables_of(train) for column in table.folded.values() for cell in column}
            found["questions"] = Vocabulary.of({*questions.words[1:], *cells})
        return found

    def build(self, vocabularies: Vocabularies, sizes: Mapping[str, Any], seed: int) -> None:
        width, hidden, self.headings = self.width, self.hidden, vocabularies[COLUMNS]
        self.encoder = QuestionEncoder(vocabularies["questions"], width, hidden, layers=1)
        self.encoder.embed.weight.data *= 0.1 if self.cells == "words" else 1  # noise would hide the order of numbers
        self.embed_field = nn.Embedding(len(self.headings), width, padding_idx=0)
        self.from_value, self.from_field = (
            nn.Linear(width if self.cells == "words" else 4, width),
            nn.Linear(width, width),
        )
        self.readers = nn.ModuleList(_Joint([width, hidden + width], self.layer, 1) for _ in range(self.executors - 1))
        self.annotators = nn.ModuleList(_Joint([2 * width, hidden + width], self.layer, width) for _ in self.readers)
        self.final = _Joint([width, width, hidden + width], self.layer, 1)

    def read(self, batch: Batch) -> Reading:
        tables, questions = tables_of(batch.examples), linked(batch.examples)
        grid = grid_of(tables, questions, self.headings, batch.device)
        words = map(words_of, batch.examples.questions) if self.cells == "words" else (own.words for own in questions)
        query, fields = self.encoder(list(words)).summary, heading_vectors(self.embed_field, grid)
        cells = (self.from_value(self._values(tables, grid)) + self.from_field(fields)[:, None]).tanh()
        has_row, has_column = grid.present[:, :, :1], grid.present[:, 0]
        notes, whole, looks = torch.zeros_like(cells[:, :, 0]), torch.zeros_like(cells[:, 0, 0]), []
        for reader, annotator in zip(self.readers, self.annotators, strict=True):
            context = torch.cat([query, whole], 1)[:, None]
            looks.append(reader(fields, context)[..., 0].float().masked_fill(~has_column, BARRED).softmax(1))
            read = (looks[-1][:, None, :, None].to(cells.dtype) * cells).sum(2)  # [examples, rows, width]
            notes = annotator(torch.cat([read, notes], 2), context).tanh()
            whole = notes.masked_fill(~has_row, -1).amax(1)
        scores = self.final(cells, notes[:, :, None], torch.cat([query, whole], 1)[:, None, None])[..., 0]
        answer = scores.float().masked_fill(~grid.present, BARRED).flatten(1).softmax(1).view(scores.shape)
        return Reading(answer, torch.stack([*looks, answer.sum(1)], 1))

    def _values(self, tables: list[Table], grid: Grid) -> Tensor:
        """[examples, rows, columns, features]."""
        if self.cells == "facts":
            rank = 3 * (grid.smaller - grid.larger) / grid.present.sum(1, keepdim=True).clamp(min=1)
            side = (grid.numbers - grid.bound[:, None, None]).nan_to_num().sign().float()
            return torch.stack([3.0 * grid.mentioned, rank, 2 * side, grid.numbers.isnan().float()], 3)
        numbers = padded(tables, 0, np.int64)
        for own, table in zip(numbers, tables, strict=True):
            words = self.encoder.words.encode(cell for column in table.folded.values() for cell in column)
            own[: table.height, : len(table.literals)] = words.reshape(-1, table.height).T
        return self.encoder.embed(send(numbers, grid.present.device))


class _Joint(nn.Module):
    """A network with one hidden layer over several inputs, which are broadcast and never copied."""

    def __init__(self, inputs: list[int], hidden: int, outputs: int) -> None:
        super().__init__()
        self.entries = nn.ModuleList(nn.Linear(size, hidden, bias=not n) for n, size in enumerate(inputs))
        self.exit = nn.Linear(hidden, outputs)

    def forward(self, first: Tensor, *others: Tensor) -> Tensor:
        shift = sum(entry(own) for entry, own in zip(self.entries[1:], others, strict=True))
        return self.exit((self.entries[0](first) + shift).relu_())
