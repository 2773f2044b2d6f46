"""What the neural table executors have in common: tables as tensors, and answers as weights on cells."""

import math
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from ...errors import UsageError
from ...execution.trace import Step
from ...execution.values import to_device
from ...syntax.layout import Layout
from ...syntax.vocabulary import Vocabulary
from ...tasks.cell_parsing import parse_cell
from ...tasks.column_parsing import parse_lone_value
from ...tasks.examples import Examples
from ...tasks.mentions import Linked, linked
from ...tasks.name_sets import Names
from ...tasks.tables.table import Table
from ..model import Batch, Model, Prediction, Vocabularies
from ..question_encoder import pad_numbers

COLUMNS = "table/columns"
_MOST_CELLS = 1 << 20  # in a batch, with its padding


class Grid(NamedTuple):
    """A table for each example, padded. The last five are [examples, rows, columns]."""

    columns: Tensor  # [examples, columns, words]: of each heading, by the vocabulary of headings
    bound: Tensor  # [examples]: the question's first number, or NaN
    present: Tensor
    mentioned: Tensor  # whether the question names the cell
    numbers: Tensor  # NaN for a cell that is none
    smaller: Tensor  # how many cells of the column have a smaller number
    larger: Tensor


class Reading(NamedTuple):
    """What an executor made of a batch."""

    cells: Tensor  # [examples, rows, columns]: the weight of each as an answer
    fields: Tensor  # [examples, steps, columns]: where each step looked
    counting: Tensor | None = None  # [examples, 2]: the weight of answering with a count, and that count
    operations: Sequence[
        tuple[Tensor, Tensor]
    ] = ()  # for each step: which it chose, and the weights of the rows after it


class TableModel(Model):
    """Write `read`. The objective `cells` trains it."""

    objective = "cells"
    operation_names: Sequence[str] = ()
    comparison_names: Collection[str] = ()  # the operations that compare a column's numbers

    def survey(self, train: Examples, questions: Vocabulary) -> Vocabularies:
        words = Vocabulary.of(word for own in linked(train) for word in own.words)
        return {
            "questions": words,
            COLUMNS: Vocabulary.of(
                word for table in tables_of(train) for name in table.literals for word in name.split()
            ),
        }

    def read(self, batch: Batch) -> Reading:
        """Run the batch's questions on their tables."""
        raise NotImplementedError

    def log_likelihood(self, reading: Reading, right: Tensor, counts: Tensor) -> Tensor:
        """[examples]. `right` marks the cells that hold the answer, and `counts` has it as a number, or NaN."""
        return ((reading.cells * right).sum((1, 2)) + 1e-12).log()

    def chosen(self, cells: np.ndarray) -> np.ndarray:
        """Which of one table's cells are the answer."""
        return cells == cells.max()

    def forward(self, batch: Batch) -> Prediction:
        tables, answers = tables_of(batch.examples), list[Names | None]()
        if math.prod(_shape(tables)) > _MOST_CELLS and len(tables) > 1:
            halves = (
                self(Batch(part, batch.device, False)) for part in batch.examples.in_parts((len(tables) + 1) // 2)
            )
            return Prediction.of([x for half in halves for x in half.output])
        reading = self.read(batch)
        for table, weights in zip(tables, reading.cells.detach().float().cpu().numpy(), strict=True):
            picked = np.argwhere(self.chosen(weights[: table.height, : len(table.literals)])).tolist()
            answers.append(Names(table.columns[table.literals[column]][row] for row, column in picked))
        for row, (weight, count) in enumerate(() if reading.counting is None else reading.counting.tolist()):
            answers[row] = Names([str(round(count))]) if weight > 0.5 else answers[row]
        for row in self._find_failed_rows(reading, tables):
            answers[row] = None
        steps = self._steps(reading, tables[0], answers[0]) if batch.traced else None
        return Prediction.of(answers, steps=steps)

    def _find_failed_rows(self, reading: Reading, tables: Sequence[Table]) -> Iterator[int]:
        """Yield the examples in which a step compares a column with a cell that can't be compared."""
        for step, (operations, _) in enumerate(reading.operations):
            columns = reading.fields[:, step].argmax(1).tolist()
            for row, (table, operation) in enumerate(zip(tables, operations.tolist(), strict=True)):
                if self.operation_names[operation] not in self.comparison_names:
                    continue
                name = table.literals[columns[row]]
                # Comparing a column of text selects no row, which the model may have learned to rely on.
                if any(map(parse_cell, table.columns[name])) and not table.check_comparable(name, range(table.height)):
                    yield row

    def _steps(self, reading: Reading, table: Table, answer: Names | None) -> list[Step]:
        """The first example's, last first."""
        steps, last = [], reading.fields.shape[1] - 1
        for number, column in enumerate(reading.fields[0].argmax(1).tolist()):
            name, value = "read", f"{float(reading.fields[0, number, column]):.0%} of its attention"
            if reading.operations:
                operation, rows = reading.operations[number]
                name, value = (
                    self.operation_names[int(operation[0])],
                    str((rows[0] > 0.5).nonzero()[:, 0].add(1).tolist()),
                )
            node = Layout(name, (table.literals[column],))
            steps.append(Step((0,) * (last - number), node, "Step", [answer if number == last else value]))
        return steps[::-1]


def tables_of(examples: Examples) -> list[Table]:
    """Each example's."""
    worlds, rows = examples.distinct_worlds()
    if not (isinstance(worlds, list) and isinstance(worlds[0], Table)):
        raise UsageError("this model reads tables; use task: tables or olympics")
    return [worlds[row] for row in rows.tolist()]


def padded(tables: Sequence[Table], fill: float, dtype: type) -> np.ndarray:
    """An array [examples, rows, columns] that has room for each table."""
    if math.prod(shape := _shape(tables)) > _MOST_CELLS:
        raise UsageError(f"a batch of these tables has over {_MOST_CELLS:,} cells; lower train.batch_size")
    return np.full(shape, fill, dtype)


def _shape(tables: Sequence[Table]) -> tuple[int, int, int]:
    return len(tables), max(table.height for table in tables), max(len(table.literals) for table in tables)


def heading_vectors(embed: nn.Embedding, grid: Grid) -> Tensor:
    """[examples, columns, width]: the mean of each heading's known words."""
    return embed(grid.columns).sum(2) / (grid.columns > 0).sum(2, keepdim=True).clamp(min=1)


def grid_of(tables: Sequence[Table], questions: Sequence[Linked], headings: Vocabulary, device: torch.device) -> Grid:
    """The tables as tensors."""
    present, mentioned, numbers = padded(tables, 0, bool), padded(tables, 0, bool), padded(tables, np.nan, float)
    smaller, larger = padded(tables, 0, np.int64), padded(tables, 0, np.int64)
    names, bounds = Vocabulary([""]), np.full(len(tables), np.nan)
    columns = np.zeros(present.shape[::2], np.int64)
    for row, (table, question) in enumerate(zip(tables, questions, strict=True)):
        own = row, slice(table.height), slice(len(table.literals))
        present[own], columns[own[::2]] = True, list(map(names.add, table.literals))
        numbers[own], smaller[own], larger[own] = table.ranked
        for name in (mention.named.name for mention in reversed(question.mentions)):
            mentioned[own] |= table.mask(name)
            bounds[row] = bounds[row] if math.isnan(number := parse_lone_value(name)) else number
    columns = pad_numbers([headings.encode(name.split() or [""]) for name in names], 0)[columns]
    return Grid(*to_device((columns, bounds, present, mentioned, numbers, smaller, larger), device))
