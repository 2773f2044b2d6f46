"""Dynamic module networks (Andreas et al., "Learning to Compose Neural Networks for Question Answering", 2016).

Weights belong to each type of module, and a word is only an embedding, so a rare word has little to learn.

    What color is the bird on the fence?    describe[color](and(find[bird], relate[on](find[fence])))
"""

import torch
from pydantic import PositiveInt
from torch import Tensor, nn

import nmn
from nmn import Label, Layout, Raw, Regions, Vocabulary, Word, WordTable
from nmn.execution.transfer import send
from nmn.recipe import Share

from .things import Objects, Things, ThingSet, mean_under

_NAMES = {"attend": "find", "re-attend": "relate", "classify": "describe", "measure": "describe"}


@nmn.module_set("dnmn")
class Dynamic(ThingSet):
    """find, lookup, relate, and, or, describe and exists, over grid cells, objects or named entities."""

    def __init__(
        self,
        world_shape: list[int] | None = None,
        channels: PositiveInt = 256,
        dropout: Share = 0.0,
    ) -> None:
        super().__init__(world_shape, channels, dropout)

    @staticmethod
    def translate(layout: Layout) -> Layout:
        children = tuple(map(Dynamic.translate, layout.children))
        if layout.module == "combine":
            return Layout("and" if layout.literals == ("and",) else "or", (), children)
        if layout.call == "measure[is]":
            return Layout("exists", (), children)
        return Layout(_NAMES.get(layout.module, layout.module), layout.literals, children)


@nmn.module("find", set="dnmn")
class Find(nmn.Module):
    """Where the word is seen: sigmoid(a . ReLU(v + C w)) for each thing w."""

    def __init__(self, words: Vocabulary, channels: int) -> None:
        super().__init__()
        self.word = WordTable(words, channels, std=0.5)
        self.thing, self.score = nn.Linear(channels, channels), nn.Linear(channels, 1)

    def prepare(self, world: Regions) -> Regions:
        return world._replace(features=self.thing(world.features))

    def forward(self, things: Things, word: Word) -> Objects:
        return self.attend(things, self.word(word))

    def attend(self, things: Regions, query: Tensor) -> Tensor:
        """[rows, things], for queries [rows, channels]."""
        return self.score((things.features + query[:, None]).relu_())[..., 0].sigmoid() * things.present


@nmn.module("relate", set="dnmn")
class Relate(Find):
    """What stands in that relation to the attended things: find, with their mean added to the word."""

    def __init__(self, words: Vocabulary, channels: int) -> None:
        super().__init__(words, channels)
        self.anchor = nn.Linear(channels, channels)

    def forward(self, things: Things, word: Word, x: Objects) -> Objects:  # type: ignore[override]
        return self.attend(things, self.word(word) + self.anchor(mean_under(x, things.features)))


@nmn.module("lookup", set="dnmn")
class Lookup(nmn.Module):
    """The thing of that name. Where things have no names, as in a photograph, it attends to nothing."""

    def forward(self, things: Things, name: Raw) -> Objects:
        found = torch.zeros(things.present.shape, dtype=things.boxes.dtype)
        for row, names in enumerate(things.names or ()):
            found[row, [place for place, own in enumerate(names) if own.casefold() == name[row].casefold()]] = 1
        return send(found, things.present.device)


@nmn.module("and", set="dnmn")
class And(nmn.Module):
    """The product of two attentions."""

    def forward(self, a: Objects, b: Objects) -> Objects:
        return a * b


@nmn.module("or", set="dnmn")
class Or(nmn.Module):
    """The higher of two attentions."""

    def forward(self, a: Objects, b: Objects) -> Objects:
        return torch.maximum(a, b)


@nmn.module("describe", set="dnmn")
class Describe(nmn.Module):
    """Answer what the word asks of the attended things: A ReLU(B mean + v)."""

    def __init__(self, words: Vocabulary, channels: int, answers: int) -> None:
        super().__init__()
        self.word = WordTable(words, channels, std=0.5)
        self.thing, self.answer = nn.Linear(channels, channels), nn.Linear(channels, answers)

    def forward(self, things: Things, word: Word, x: Objects) -> Label:
        return self.answer((self.thing(mean_under(x, things.features)) + self.word(word)).relu_())


@nmn.module("exists", set="dnmn")
class Exists(nmn.Module):
    """Answer from an attention's peak."""

    def __init__(self, answers: int) -> None:
        super().__init__()
        self.answer = nn.Linear(1, answers)

    def forward(self, x: Objects) -> Label:
        return self.answer(x.amax(1, keepdim=True).float().logit(1e-4))
