"""Hudson and Manning, "Compositional Attention Networks for Machine Reasoning" (2018), as its release is set up."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F
from pydantic import PositiveInt
from torch import Tensor, nn

from ...execution.maps import cells_of
from ...recipe import Even, Share
from ..model import BARRED, Vocabularies, model
from ..question_encoder import QuestionEncoder
from .shared import EndToEnd, Retina, attend, with_coordinates


@model("mac")
@dataclass(eq=False, repr=False)
class Mac(EndToEnd):
    """MAC: at each step a control attends over the words, and steers what a memory reads from the image."""

    embedding: PositiveInt = 300
    hidden: Even = 512
    steps: PositiveInt = 12
    dropout: Share = 0.15
    coordinates: bool = False
    strides: tuple[PositiveInt, ...] = (2, 2, 2, 2)

    def build(self, vocabularies: Vocabularies, sizes: Mapping[str, Any], seed: int) -> None:
        width, self.drop = self.hidden, nn.Dropout(self.dropout)
        self.encoder = QuestionEncoder(vocabularies["questions"], self.embedding, width, layers=1)
        self.retina = Retina(sizes, min(width, 128), self.strides)
        self.stem = nn.Sequential(
            *(self.drop, nn.Conv2d(self.retina.depth + 2 * self.coordinates, width, 3, padding=1), nn.ELU()),
            *(self.drop, nn.Conv2d(width, width, 3, padding=1), nn.ELU()),
        ).to(memory_format=torch.channels_last)
        self.for_steps = nn.Sequential(nn.Linear(width, width), nn.Tanh(), nn.Linear(width, self.steps * width))
        self.word_score, self.cell_score = nn.Linear(width, 1), nn.Linear(width, 1)
        self.keys, self.recall, self.mix, self.mix_keys = (nn.Linear(width, width) for _ in range(4))
        self.write, self.first_memory = nn.Linear(2 * width, width), nn.Parameter(torch.randn(width))
        answers = len(vocabularies["answers"])
        self.head = nn.Sequential(
            self.drop, nn.Linear(2 * width, width), nn.ELU(), self.drop, nn.Linear(width, answers)
        )
        for layer in self.modules():
            if isinstance(layer, nn.Linear):
                nn.init.xavier_uniform_(layer.weight)

    def read(self, questions: Sequence[Sequence[str]]) -> tuple[Tensor, Tensor]:
        """The question's summary, and the control of each step."""
        encoded = self.encoder(questions)
        queries = self.for_steps(encoded.summary).view(len(questions), self.steps, -1) * self.word_score.weight
        scores = (queries @ encoded.states.transpose(1, 2)).masked_fill(~encoded.mask[:, None], BARRED)
        return encoded.summary, scores.softmax(2).to(encoded.states.dtype) @ encoded.states

    def look(self, worlds: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        maps = self.retina(worlds)
        cells = cells_of(self.stem(with_coordinates(maps) if self.coordinates else maps))
        keys = self.keys(self.drop(cells))
        return cells, keys, self.mix_keys(keys)  # the half of the read unit's layer that no step changes

    def answer(self, question: tuple[Tensor, Tensor], world: tuple[Tensor, Tensor, Tensor]) -> Tensor:
        (summary, controls), (cells, keys, mixed_keys) = question, world
        memory, kept = self.first_memory.expand_as(summary), self.drop(torch.ones_like(summary))
        for control in controls.unbind(1):
            evidence = F.elu(self.mix(keys * self.recall(memory * kept)[:, None]) + mixed_keys)
            scores = self.cell_score(F.elu(evidence * control[:, None]))[..., 0]
            memory = self.write(torch.cat([memory, attend(scores, cells)], 1))
        return self.head(torch.cat([memory, summary], 1))
