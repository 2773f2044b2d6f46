"""Perez et al., "FiLM: Visual Reasoning with a General Conditioning Layer" (2018)."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from pydantic import PositiveInt
from torch import Tensor, nn

from ... import ranks
from ..model import Vocabularies, model
from .shared import EndToEnd, LastState, Retina, with_coordinates


@model("film")
@dataclass(eq=False, repr=False)
class Film(EndToEnd):
    """FiLM: the question rescales and shifts each channel of a few residual blocks."""

    embedding: PositiveInt = 200
    hidden: PositiveInt = 4096
    channels: PositiveInt = 128
    blocks: PositiveInt = 4
    projection: PositiveInt = 512
    classifier: PositiveInt = 1024
    strides: tuple[PositiveInt, ...] = (2, 2, 2, 2)

    def build(self, vocabularies: Vocabularies, sizes: Mapping[str, Any], seed: int) -> None:
        width = self.channels
        self.encoder = LastState(vocabularies["questions"], nn.GRU(self.embedding, self.hidden))
        self.modulate, self.retina = nn.Linear(self.hidden, self.blocks * 2 * width), Retina(sizes, width, self.strides)
        self.stem = nn.Sequential(
            nn.Conv2d(self.retina.depth + 2, width, 3, padding=1), nn.BatchNorm2d(width), nn.ReLU(True)
        )
        self.entries = nn.ModuleList(nn.Conv2d(width + 2, width, 1) for _ in range(self.blocks))
        self.bodies = nn.ModuleList(
            nn.Sequential(nn.Conv2d(width, width, 3, padding=1), nn.BatchNorm2d(width, affine=False))
            for _ in self.entries
        )
        self.head = nn.Sequential(
            *(nn.Conv2d(width + 2, self.projection, 1), nn.BatchNorm2d(self.projection), nn.ReLU(True)),
            *(nn.AdaptiveMaxPool2d(1), nn.Flatten(), nn.Linear(self.projection, self.classifier)),
            *(_RowNorm(self.classifier), nn.ReLU(True), nn.Linear(self.classifier, len(vocabularies["answers"]))),
        )
        self.to(memory_format=torch.channels_last)

    def read(self, questions: Sequence[Sequence[str]]) -> Tensor:
        return self.modulate(self.encoder(questions))

    def look(self, worlds: Tensor) -> Tensor:
        return self.stem(with_coordinates(self.retina(worlds)))

    def answer(self, question: Tensor, world: Tensor) -> Tensor:
        changes = question.view(len(question), self.blocks, 2, -1, 1, 1).unbind(1)
        for entry, body, change in zip(self.entries, self.bodies, changes, strict=True):
            world = entry(with_coordinates(world)).relu()
            world = world + torch.addcmul(change[:, 1], body(world), 1 + change[:, 0]).relu()
        return self.head(with_coordinates(world))


class _RowNorm(nn.BatchNorm1d):
    """An epoch's last batch may be a single example, which has no variance of its own."""

    def forward(self, rows: Tensor) -> Tensor:
        statistics = (self.running_mean, self.running_var)
        # Under torchrun, `rows` is one rank's share, and the synchronised layer counts the rows of all ranks.
        use_batch_statistics = self.training and (len(rows) > 1 or ranks.count() > 1)
        return nn.functional.batch_norm(rows, *statistics, self.weight, self.bias, use_batch_statistics)
