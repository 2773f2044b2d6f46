"""Modules for SQOOP that can be wired as a tree or as a chain, after Bahdanau et al. (2019).

    tree     relate[left_of](find[a], find[b])
    chain    link[b](link[left_of](find[a]))

As in their Find module, a word is a gain on each channel of layers that all words share. Theirs are convolutions,
which are slow to find any signal. Here `find` gives attentions, and the others weigh cells by position.
"""

from typing import Annotated

import torch
from pydantic import PositiveInt
from torch import Tensor, nn

import nmn
from nmn import Image, Vocabulary, Word, WordTable
from nmn.models.baselines.shared import Retina, with_coordinates

Maps = Annotated[Tensor, nmn.Type("Maps")]  # [rows, heads, height, width]


@nmn.module_set("sqoop")
class SqoopSet(nmn.ModuleSet):
    """find, relate and link, which all pass a few maps. The answer is read from the last maps' sums."""

    roots = (Maps,)

    def __init__(
        self,
        answers: int,
        world_shape: list[int] | None = None,
        channels: PositiveInt = 32,
        heads: PositiveInt = 8,
        strides: tuple[PositiveInt, ...] = (2, 2, 2, 1),
    ) -> None:
        super().__init__()
        self.retina = Retina({"world_shape": world_shape}, channels, strides)
        self.direct = nn.Linear(heads, answers)
        self.classifier = nn.Sequential(nn.Linear(heads, 2 * channels), nn.ReLU(True), nn.Linear(2 * channels, answers))
        self.offers = {"channels": channels, "heads": heads, "depth": self.retina.depth}

    def stem(self, worlds: Tensor) -> Tensor:
        return self.retina(worlds)

    def head(self, values: Tensor, kind: str) -> Tensor:
        return self.direct(sums := values.sum((2, 3))) + self.classifier(sums)


@nmn.module("find", set="sqoop")
class Find(nmn.Module):
    """Attend to the word's character, with several heads that may each lean another way."""

    def __init__(self, words: Vocabulary, depth: int, channels: int, heads: int) -> None:
        super().__init__()
        self.gains, self.lean = WordTable(words, 1, 1, channels, std=1), nn.Linear(2, heads)
        self.mix, self.score = nn.Linear(depth, channels), nn.Linear(channels, heads)

    def forward(self, image: Image, word: Word) -> Maps:
        scores = self.score(self.mix(image.movedim(1, 3)) * self.gains(word)) + self.lean(_places(image))
        return scores.float().flatten(1, 2).softmax(1).view(scores.shape).movedim(3, 1)


@nmn.module("link", set="sqoop")
class Link(nmn.Module):
    """Weigh maps by position, as the word says."""

    inputs = 1

    def __init__(self, words: Vocabulary, channels: int, heads: int) -> None:
        super().__init__()
        self.gains = WordTable(words, 1, 1, channels, std=1)
        self.mix, self.out = nn.Linear(3 * self.inputs * heads, channels, False), nn.Linear(channels, heads, False)

    def forward(self, word: Word, x: Maps) -> Maps:
        cells, (down, across) = x.movedim(1, 3), _places(x).chunk(2, 3)
        return self.out(self.mix(torch.cat([cells, cells * down, cells * across], 3)) * self.gains(word)).movedim(3, 1)


@nmn.module("relate", set="sqoop")
class Relate(Link):
    """The same, of two inputs."""

    inputs = 2

    def forward(self, word: Word, a: Maps, b: Maps) -> Maps:  # type: ignore[override]
        return super().forward(word, torch.cat([a, b], 1))


def _places(maps: Tensor) -> Tensor:
    """[1, height, width, 2], from -2 to 2."""
    return 2 * with_coordinates(maps[:1, :0]).movedim(1, 3)
