"""Yang et al., "Stacked Attention Networks for Image Question Answering" (2016), as clevr-iep has it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from pydantic import PositiveInt
from torch import Tensor, nn

from ...execution.maps import cells_of
from ..model import Vocabularies, model
from .shared import EndToEnd, LastState, Retina, attend, with_coordinates


@model("stacked-attention")
@dataclass(eq=False, repr=False)
class StackedAttention(EndToEnd):
    """Stacked attention: the question's vector attends over the image a few times, and adds what it finds."""

    embedding: PositiveInt = 300
    hidden: PositiveInt = 256
    layers: PositiveInt = 2
    rounds: PositiveInt = 2
    attention: PositiveInt = 512
    classifier: PositiveInt = 1024
    coordinates: bool = False
    strides: tuple[PositiveInt, ...] = (2, 2, 2, 2)

    def build(self, vocabularies: Vocabularies, sizes: Mapping[str, Any], seed: int) -> None:
        width, answers = self.hidden, len(vocabularies["answers"])
        self.encoder = LastState(vocabularies["questions"], nn.LSTM(self.embedding, width, self.layers))
        self.retina = Retina(sizes, min(width, 128), self.strides)
        self.project = nn.Linear(self.retina.depth + 2 * self.coordinates, width)
        self.keys = nn.Linear(width, self.rounds * self.attention)
        self.queries = nn.ModuleList(nn.Linear(width, self.attention) for _ in range(self.rounds))
        self.scores = nn.ModuleList(nn.Linear(self.attention, 1) for _ in range(self.rounds))
        self.head = nn.Sequential(nn.Linear(width, self.classifier), nn.ReLU(True), nn.Linear(self.classifier, answers))

    def read(self, questions: Sequence[Sequence[str]]) -> Tensor:
        return self.encoder(questions)

    def look(self, worlds: Tensor) -> tuple[Tensor, Tensor]:
        maps = self.retina(worlds)
        cells = self.project(cells_of(with_coordinates(maps) if self.coordinates else maps))
        return cells, self.keys(cells)

    def answer(self, question: Tensor, world: tuple[Tensor, Tensor]) -> Tensor:
        for keys, query, score in zip(world[1].chunk(self.rounds, 2), self.queries, self.scores, strict=True):
            question = question + attend(score((keys + query(question)[:, None]).tanh())[..., 0], world[0])
        return self.head(question)
