"""GQA's programs, run softly on object features or grid cells. Words are embeddings, learned from the answers.

A set of objects is a probability for each, and a truth value is a logit.
"""

from collections.abc import Callable
from typing import Annotated, Any

import torch
from pydantic import PositiveInt
from torch import Tensor, nn

import nmn
from nmn import Label, Regions, Vocabulary, Word, WordTable
from nmn.recipe import Share

from ..photographs.things import Objects, Things, ThingSet, mean_under
from .translate import classic_to_gqa

Bool = Annotated[Tensor, nmn.Type("Bool")]  # [rows]
_NEVER = -30.0  # the logit of an answer of the wrong kind


def _module(name: str) -> Callable[[Any], Any]:
    return nmn.module(name, set="gqa-neural")


def _layers(inputs: int, channels: int, outputs: int) -> nn.Module:
    return nn.Sequential(nn.Linear(inputs, channels), nn.ReLU(True), nn.Linear(channels, outputs))


@nmn.module_set("gqa-neural")
class GqaNeural(ThingSet):
    """GQA's functions, learned."""

    roots = (Label, Bool)
    translate = staticmethod(classic_to_gqa)
    polarity: Tensor  # [answers]: 1 for yes, -1 for no, and 0 for the others

    def __init__(
        self,
        labels: Vocabulary,
        world_shape: list[int] | None = None,
        channels: PositiveInt = 256,
        dropout: Share = 0.0,
    ) -> None:
        super().__init__(world_shape, channels, dropout)
        signs = [float(word == "yes") - (word == "no") for word in labels]
        self.register_buffer("polarity", torch.tensor(signs), persistent=False)
        self.answer = nn.Linear(channels, len(labels))
        self.offers["answer"] = self.answer.forward  # one classifier, for every module that names something

    def head(self, values: Tensor, kind: str) -> Tensor:
        if kind == "Label":
            return values.to(self.polarity.dtype)
        return torch.where(self.polarity == 0, _NEVER, values[:, None] * self.polarity / 2)

    def readable(self, values: Any, kind: str, world: Regions) -> Any:
        return [f"yes {float(values.sigmoid()):.0%}"] if kind == "Bool" else super().readable(values, kind, world)


class Worded(nmn.Module):
    """A function with an embedding for each of its words."""

    def __init__(self, words: Vocabulary, channels: int) -> None:
        super().__init__()
        self.word, self.bias = WordTable(words, channels, std=0.5), WordTable(words, std=0)

    def fits(self, vectors: Tensor, word: Tensor) -> Tensor:
        """[rows, things]: the logit that the word holds of each of the vectors [rows, things, channels]."""
        products = vectors @ self.word(word)[:, :, None].to(vectors.dtype)
        return products[..., 0] * vectors.shape[2] ** -0.5 + self.bias(word)[:, None]


@_module("scene")
class Scene(nmn.Module):
    """Everything."""

    def forward(self, things: Things) -> Objects:
        return things.present.to(things.boxes.dtype)


@_module("select")
class Select(Worded):
    """The things of that name."""

    def forward(self, things: Things, name: Word) -> Objects:
        return self.fits(things.features, name).sigmoid() * things.present


@_module("filter")
class Filter(Worded):
    """Those that have the value."""

    sign = 1

    def forward(self, things: Things, kind: Word, value: Word, x: Objects) -> Objects:
        return x * (self.sign * self.fits(things.features, value)).sigmoid()


@_module("exclude")
class Exclude(Filter):
    """Those that lack the value."""

    sign = -1


@_module("verify")
class Verify(Worded):
    """Whether the attended thing has the value."""

    def forward(self, things: Things, kind: Word, value: Word, x: Objects) -> Bool:
        return self.fits(mean_under(x, things.features)[:, None], value)[:, 0]


class Pairing(Worded):
    """A function of each thing together with the attended one: their features, and how their boxes lie."""

    def __init__(self, words: Vocabulary, channels: int) -> None:
        super().__init__(words, channels)
        self.anchor, self.offset = nn.Linear(channels, channels), nn.Linear(4, channels)

    def pairs(self, things: Regions, x: Tensor) -> Tensor:
        """[rows, things, channels]."""
        offsets = 4 * (things.boxes - mean_under(x, things.boxes)[:, None])
        return (self.offset(offsets) + things.features + self.anchor(mean_under(x, things.features))[:, None]).relu_()


@_module("relate_subject")
@_module("relate_object")
@_module("relate_same")
class Relate(Pairing):
    """The things of that name which are in that relation with the input."""

    def forward(self, things: Things, relation: Word, name: Word, x: Objects) -> Objects:
        related, named = self.fits(self.pairs(things, x), relation), self.fits(things.features, name)
        return related.sigmoid() * named.sigmoid() * things.present * x.amax(1, keepdim=True)


@_module("choose_subject")
@_module("choose_object")
class ChooseRelation(Pairing):
    """Which of two relations holds between a thing of that name and the input."""

    def __init__(self, words: Vocabulary, channels: int, answer: Callable[[Tensor], Tensor]) -> None:
        super().__init__(words, channels)
        self.answer = answer

    def forward(self, things: Things, a: Word, b: Word, name: Word, x: Objects) -> Label:
        named = self.fits(things.features, name).sigmoid() * things.present
        return self.answer((mean_under(named, self.pairs(things, x)) + self.word(a) + self.word(b)).relu_())


@_module("exist")
class Exist(nmn.Module):
    """Whether there is any."""

    def forward(self, x: Objects) -> Bool:
        return x.amax(1).float().logit(1e-6)


@_module("and")
class And(nmn.Module):
    """The less likely of two."""

    def forward(self, a: Bool, b: Bool) -> Bool:
        return torch.minimum(a, b)


@_module("or")
class Or(nmn.Module):
    """The likelier of two."""

    def forward(self, a: Bool, b: Bool) -> Bool:
        return torch.maximum(a, b)


class Naming(nmn.Module):
    """A function that answers with a word."""

    def __init__(self, words: Vocabulary, channels: int, answer: Callable[[Tensor], Tensor]) -> None:
        super().__init__()
        self.word, self.thing, self.answer = WordTable(words, channels, std=0.5), nn.Linear(channels, channels), answer

    def name(self, vectors: Tensor, *words: Tensor) -> Tensor:
        """Answer logits, for vectors [rows, channels] and the words that ask."""
        return self.answer(sum(map(self.word, words), self.thing(vectors)).relu())


@_module("query")
class Query(Naming):
    """The attended thing's name, or its value of that kind."""

    def forward(self, things: Things, kind: Word, x: Objects) -> Label:
        return self.name(mean_under(x, things.features), kind)


@_module("choose")
class Choose(Naming):
    """Which of two values the attended thing has."""

    def forward(self, things: Things, kind: Word, a: Word, b: Word, x: Objects) -> Label:
        return self.name(mean_under(x, things.features), kind, a, b)


@_module("compare")
class Compare(Worded):
    """The name of the one that the word fits better."""

    def __init__(self, words: Vocabulary, channels: int, answer: Callable[[Tensor], Tensor]) -> None:
        super().__init__(words, channels)
        self.thing, self.answer = nn.Linear(channels, channels), answer

    def forward(self, things: Things, word: Word, a: Objects, b: Objects) -> Label:
        sides = torch.stack([mean_under(side, things.features) for side in (a, b)], 1)
        return self.answer(self.thing(mean_under(self.fits(sides, word).softmax(1), sides)).relu_())


@_module("common")
class Common(nmn.Module):
    """What kind of attribute two things share."""

    def __init__(self, channels: int, answer: Callable[[Tensor], Tensor]) -> None:
        super().__init__()
        self.layers, self.answer = _layers(channels, channels, channels), answer

    def forward(self, things: Things, a: Objects, b: Objects) -> Label:
        return self.answer(self.layers(mean_under(a, things.features) * mean_under(b, things.features)))


@_module("same")
@_module("different")
class Alike(Worded):
    """Whether two things are alike, or differ, in that kind of attribute."""

    def forward(self, things: Things, kind: Word, a: Objects, b: Objects) -> Bool:
        return self.fits((mean_under(a, things.features) - mean_under(b, things.features)).square()[:, None], kind)[
            :, 0
        ]


@_module("all_same")
@_module("all_different")
class AllAlike(Worded):
    """Whether the attended things are alike, or differ, in that kind of attribute."""

    def forward(self, things: Things, kind: Word, x: Objects) -> Bool:
        spread = mean_under(x, (things.features - mean_under(x, things.features)[:, None]).square())
        return self.fits(spread[:, None], kind)[:, 0]
