"""A module set with every feature that batching could get wrong, on a grid that is not square."""

from typing import Annotated

import torch
from torch import Tensor, nn

import nmn
from nmn import Attention, Fallible, Image, Label, Text, Word
from nmn.execution.library import Library, grammar_of
from nmn.recipe import Modules

CHANNELS, HEIGHT, WIDTH, TEXT_SIZE, ANSWERS = 4, 2, 5, 3, 3
WORDS = ["a", "b", "c"]
Sharp = Annotated[Attention, nmn.Type("Sharp")]


@nmn.module_set("stress")
class Stress(nmn.ModuleSet):
    def __init__(self):
        super().__init__()
        self.layer = nn.Conv2d(CHANNELS, CHANNELS, 1)

    def stem(self, worlds):
        return self.layer(worlds).tanh()


@nmn.module("find", set="stress")
class Find(nmn.Module):
    def __init__(self, words: nmn.Vocabulary):
        super().__init__()
        self.project = nn.Conv2d(CHANNELS, 2, 1)
        self.table = nmn.WordTable(words, 2, std=1)

    def prepare(self, world):
        return self.project(world)

    def forward(self, image: Image, word: Word) -> Attention:
        return (image * self.table(word)[:, :, None, None]).sum(1, keepdim=True).sigmoid()

    def penalty(self, output):
        return output.sum((1, 2, 3))


@nmn.module("read", set="stress")
class Read(nmn.Module):
    def forward(self, image: Image, text: Text) -> Sharp:
        return (image[:, :TEXT_SIZE] * text[:, :, None, None]).sum(1, keepdim=True).sigmoid()


@nmn.module("move", set="stress")
class Move(nmn.Module):
    one_per_word = True

    def __init__(self):
        super().__init__()
        self.conv = nn.Conv2d(1, 1, 3, padding=1)

    def forward(self, word: Word, x: Attention) -> Attention:
        return self.conv(x).sigmoid()

    def penalty(self, output):
        return output.square().mean((1, 2, 3))


@nmn.module("minus", set="stress")
class Minus(nmn.Module):
    def forward(self, a: Attention, b: Attention) -> Attention:
        return a * (1 - 0.5 * b)


@nmn.module("blend", set="stress")
class Blend(nmn.Module):
    def __init__(self, words: nmn.Vocabulary):
        super().__init__()
        self.table = nmn.WordTable(words, 1, 1, 1, std=1)

    def forward(self, first: Word, a: Attention, b: Sharp, second: Word, c: Attention) -> Attention:
        return (a * self.table(first) + 2 * b - c * self.table(second)).sigmoid()


@nmn.module("risk", set="stress")
class Risk(nmn.Module):
    def __init__(self):
        super().__init__()
        self.scale = nn.Parameter(torch.ones(()))

    def forward(self, image: Image, x: Attention) -> Fallible[Attention]:
        corner = image[:, :1, :1, :1]
        return Fallible(x * corner.sqrt() * self.scale, corner.flatten() < 0)  # NaN in the rows that fail


@nmn.module("answer", set="stress")
class Answer(nmn.Module):
    def __init__(self):
        super().__init__()
        self.linear = nn.Linear(HEIGHT * WIDTH, ANSWERS)

    def forward(self, x: Attention) -> Label:
        return self.linear(x.flatten(1))


def make_library(choice=None, words=WORDS, **sizes):
    choice = choice or Modules(set="stress")
    grammar = grammar_of(choice)
    return Library(choice, grammar, dict.fromkeys(grammar.numbers, nmn.Vocabulary.of(words)), **sizes).double()


def random_worlds(count) -> Tensor:
    return torch.randn(count, CHANNELS, HEIGHT, WIDTH, dtype=torch.double, generator=torch.Generator().manual_seed(0))
