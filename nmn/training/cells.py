"""Objectives for the neural table executors."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from pydantic import NonNegativeFloat

from ..errors import UsageError
from ..execution.transfer import send
from ..models.model import Batch
from ..models.tables.shared import TableModel, padded, tables_of
from ..run import Run
from ..syntax.layout import Layout
from ..tasks.mentions import fold
from ..tasks.numbers import lone_number
from .objective import Loss, Objective, objective
from .weak import MarginalLikelihood


@objective("cells")
class Cells(Objective):
    """-log p(a cell that holds the answer). Step by step, `fields` times -log p(each gold step's column) is added."""

    def __init__(self, fields: NonNegativeFloat = 0.0) -> None:
        self.fields = fields

    def __call__(self, run: Run, batch: Batch, progress: float) -> Loss:
        model, tables = _table_model(run), tables_of(batch.examples)
        reading = model.read(batch.blind())
        right, counts = padded(tables, 0, bool), np.full(len(tables), math.nan, np.float32)
        for row, (table, answer) in enumerate(zip(tables, batch.examples.answers or [], strict=True)):
            for name in answer:
                right[row, : table.height, : len(table.literals)] |= table.mask(name)
                counts[row] = lone_number(name) if len(answer) == 1 else math.nan
        loss = -model.log_likelihood(reading, send(right, batch.device), send(counts, batch.device)).sum()
        if not self.fields:
            return Loss(loss)
        if batch.examples.layouts is None:
            raise UsageError(f"{batch.examples.name} has no gold layouts to teach the steps; set fields to 0")
        taught = np.zeros(reading.fields.shape, np.float32)
        for steps, table, layout in zip(taught, tables, batch.examples.layouts, strict=True):
            # The last steps are the gold ones, and any before them are free.
            for step, column in zip(
                steps[::-1], _columns(layout, table.literals)[::-1] if layout else [], strict=False
            ):
                step[column] = 1
        return Loss(loss - self.fields * ((reading.fields + 1e-12).log() * send(taught, batch.device)).sum())


@objective("guided")
class Guided(MarginalLikelihood):
    """Marginal likelihood over layouts whose columns are those that the Enquirer attends to, in its order."""

    def __call__(self, run: Run, batch: Batch, progress: float) -> Loss:
        with torch.no_grad():
            looks: Any = _table_model(run).read(batch.blind()).fields.argmax(2).tolist()
        guides = [
            tuple(table.literals[n] for n in own) for table, own in zip(tables_of(batch.examples), looks, strict=True)
        ]
        return super().__call__(run, replace(batch, guides=guides), progress)


def _table_model(run: Run) -> TableModel:
    for part in run.model.modules():
        if isinstance(part, TableModel):
            return part
    raise UsageError("this objective needs the model enquirer, neural-programmer or coupled")


def _columns(layout: Layout, names: tuple[str, ...]) -> list[int]:
    """In the order in which they are used."""
    own = [names.index(fold(x)) for x in layout.literals if layout.children and fold(x) in names]
    return [column for child in layout.children for column in _columns(child, names)] + own
