"""Vector-NMN (Bahdanau et al., "CLOSURE", 2019): modules pass vectors, and one network serves every token."""

from collections.abc import Callable
from typing import Annotated

import torch
from pydantic import NonNegativeInt, PositiveInt
from torch import Tensor, nn

import nmn
from nmn import Image, Vocabulary, Word, WordTable
from nmn.execution.stacking import call_on_all_rows
from nmn.tasks.clevr.functions import FUNCTIONS

from .catalogue import ProgramSet, answer_types, register
from .layers import Start, Stem, conv, started

Vector = Annotated[Tensor, nmn.Type("Vector")]  # [rows, channels]


@nmn.module_set("vector")
class VectorSet(ProgramSet):
    """Each call modulates residual blocks over the image by its token and its inputs, and keeps each channel's peak."""

    roots = answer_types(Vector)

    def __init__(
        self,
        answers: int,
        world_shape: list[int] | None = None,
        channels: PositiveInt = 128,
        stem_layers: NonNegativeInt = 2,
        blocks: PositiveInt = 2,
        hidden: PositiveInt = 1024,
        start: Start = "random",
    ) -> None:
        super().__init__()
        self.trunk = Stem(world_shape, channels, stem_layers)
        channels = self.trunk.channels
        self.convs = nn.ModuleList(started(conv(channels, channels, 3), start, 0.5) for _ in range(2 * blocks))
        self.films = nn.ModuleList(
            nn.Sequential(nn.Linear(3 * channels, 3 * channels), nn.ReLU(True), nn.Linear(3 * channels, 2 * channels))
            for _ in self.convs
        )
        self.classifier = nn.Sequential(nn.Linear(channels, hidden), nn.ReLU(True), nn.Linear(hidden, answers))
        self.offers = {"channels": channels, "network": self.network}

    def stem(self, worlds: Tensor) -> Tensor:
        return self.trunk(worlds)

    def network(self, image: Tensor, token: Tensor, *inputs: Tensor) -> Tensor:
        """[rows, channels], from the token's embedding and up to two inputs of that shape."""
        return call_on_all_rows(self._apply_blocks, image, token.expand(len(image), -1), *inputs)

    def _apply_blocks(self, image: Tensor, token: Tensor, *inputs: Tensor) -> Tensor:
        absent_inputs = [image.new_zeros(image.shape[:2])] * (2 - len(inputs))
        condition = torch.cat([token, *inputs, *absent_inputs], 1)

        def modulated(layer: int, maps: Tensor) -> Tensor:
            gain, shift = self.films[layer](condition)[:, :, None, None].chunk(2, 1)
            return self.convs[layer](torch.addcmul(shift, maps, 1 + 2 * gain.tanh()))

        for first in range(0, len(self.convs), 2):
            image = modulated(first + 1, modulated(first, image).relu_()).add_(image).relu_()
        return nn.functional.max_pool2d(image, image.shape[2:]).flatten(1)

    def head(self, values: Tensor, kind: str) -> Tensor:
        return self.classifier(values)


class Token(nmn.Module):
    """An embedding, given to the shared network."""

    def __init__(self, channels: int, network: Callable[..., Tensor]) -> None:
        super().__init__()
        self.network, self.token = network, nn.Parameter(torch.randn(1, channels))


class Scene(Token):
    """The shared network, with no input."""

    def forward(self, image: Image) -> Vector:
        return self.network(image, self.token)


class Unary(Token):
    """The shared network, with one input."""

    def forward(self, image: Image, x: Vector) -> Vector:
        return self.network(image, self.token, x)


class Binary(Token):
    """The shared network, with two inputs."""

    def forward(self, image: Image, a: Vector, b: Vector) -> Vector:
        return self.network(image, self.token, a, b)


class Worded(nmn.Module):
    """The shared network, with the word's embedding and one input."""

    def __init__(self, words: Vocabulary, channels: int, network: Callable[..., Tensor]) -> None:
        super().__init__()
        self.network, self.tokens = network, WordTable(words, channels, std=1)

    def forward(self, image: Image, word: Word, x: Vector) -> Vector:
        return self.network(image, self.tokens(word), x)


register("vector", {f.kind: Worded if f.words else (Scene, Unary, Binary)[len(f.inputs)] for f in FUNCTIONS.values()})
