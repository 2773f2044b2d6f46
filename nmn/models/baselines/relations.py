"""Santoro et al., "A Simple Neural Network Module for Relational Reasoning" (2017)."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from pydantic import PositiveInt
from torch import Tensor, nn

from ...execution.maps import cells_of
from ...recipe import Share
from ..model import Vocabularies, model
from .shared import EndToEnd, LastState, Retina, with_coordinates

_PAIRS_AT_ONCE = 1 << 19


@model("relations")
@dataclass(eq=False, repr=False)
class RelationNetwork(EndToEnd):
    """The Relation Network: f(sum over all pairs of cells of g(cell, cell, question))."""

    embedding: PositiveInt = 32
    hidden: PositiveInt = 128
    channels: PositiveInt = 24
    width: PositiveInt = 256
    layers: PositiveInt = 4
    dropout: Share = 0.5
    strides: tuple[PositiveInt, ...] = (2, 2, 2, 2)

    def build(self, vocabularies: Vocabularies, sizes: Mapping[str, Any], seed: int) -> None:
        width, self.retina = self.width, Retina(sizes, self.channels, self.strides)
        self.encoder = LastState(vocabularies["questions"], nn.LSTM(self.embedding, self.hidden))
        # g's first layer, in three parts, so that it is not applied to every pair.
        self.of_question, self.of_cells = nn.Linear(self.hidden, width), nn.Linear(self.retina.depth + 2, 2 * width)
        self.g = nn.Sequential(nn.ReLU(True))
        for _ in range(self.layers - 1):
            self.g.extend([nn.Linear(width, width), nn.ReLU(True)])
        self.f = nn.Sequential(
            *(nn.Linear(width, width), nn.ReLU(True), nn.Linear(width, width), nn.ReLU(True)),
            *(nn.Dropout(self.dropout), nn.Linear(width, len(vocabularies["answers"]))),
        )

    def read(self, questions: Sequence[Sequence[str]]) -> Tensor:
        return self.of_question(self.encoder(questions))

    def look(self, worlds: Tensor) -> Tensor:
        return self.of_cells(cells_of(with_coordinates(self.retina(worlds))))

    def answer(self, question: Tensor, world: Tensor) -> Tensor:
        first, second = world.chunk(2, 2)
        rows = max(1, _PAIRS_AT_ONCE // world.shape[1] ** 2)
        parts = zip((first + question[:, None]).split(rows), second.split(rows), strict=True)
        return self.f(torch.cat([self.g(a[:, :, None] + b[:, None]).sum((1, 2)) for a, b in parts]))
