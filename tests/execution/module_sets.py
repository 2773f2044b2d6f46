"""Small libraries of every neural module set, with random batches for them."""

import random
from dataclasses import dataclass

import numpy as np
import torch
from torch import nn

import nmn
from nmn import Attention, Image, Layout, Packed, Word, run_reference
from nmn.execution.library import Library, grammar_of
from nmn.execution.values import select
from nmn.recipe import Modules

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")
WORDS, TEXT_SIZE, WORLD_SHAPE, WORLD_COUNT = ["a", "b", "c"], 4, [3, 4, 16], 3


@nmn.module("per-word", set="users")
class PerWord(nmn.Module):
    """Uses weights in every way: through layers, directly, in `prepare` and in `penalty`."""

    one_per_word = True

    def __init__(self, channels: int):
        super().__init__()
        self.project = nn.Conv2d(channels, 16, 1)
        self.conv = nn.Conv2d(16, 16, 3, padding=2, dilation=2)
        self.norm, self.score = nn.GroupNorm(2, 16), nn.Linear(16, 1)
        self.gain = nn.Parameter(torch.randn(()))
        self.register_buffer("offset", torch.randn(1))

    def prepare(self, world):
        return self.project(world)

    def forward(self, image: Image, word: Word, x: Attention) -> Attention:
        maps = self.norm(self.conv(image * x)).relu_() + self.conv.weight.mean()
        return (self.gain * self.score(maps.movedim(1, 3)).movedim(3, 1) + self.offset).sigmoid()

    def penalty(self, output):
        return self.gain.square() * output.mean((1, 2, 3))


_MAP_SET = {"channels": 16, "stem_layers": 1, "hidden": 8}
CHOICES = {
    "classic": Modules(set="classic", channels=16),
    "user": Modules(set="classic", channels=16, add=["users.per-word"]),
    "tbd": Modules(set="tbd", projection=4, pool="all", penalty=0.01, **_MAP_SET),
    "iep": Modules(set="iep", projection=4, pool="all", **_MAP_SET),
    "vector": Modules(set="vector", blocks=1, **_MAP_SET),
    "n2nmn": Modules(set="n2nmn", projection=6),
    "n2nmn-vqa": Modules(set="n2nmn-vqa", projection=6),
    "dnmn": Modules(set="dnmn", channels=8, remove=["lookup"]),
    "gqa-neural": Modules(set="gqa-neural", channels=8),
    "sqoop": Modules(set="sqoop", channels=8, heads=2),
}


def build_library(choice, device=DEVICE):
    grammar = grammar_of(choice)
    words = dict.fromkeys(grammar.numbers, nmn.Vocabulary.of(WORDS))
    labels = nmn.Vocabulary(["no", "yes", "other"])
    library = Library(choice, grammar, words, labels=labels, world_shape=WORLD_SHAPE, text_size=TEXT_SIZE)
    return library.to(device)


@dataclass
class RandomBatch:
    layouts: list
    world_of: np.ndarray
    worlds: torch.Tensor
    text: torch.Tensor  # a row for each node


def sample_layout(grammar, rng, value_type=None, depth=3):
    fits = grammar.answers_with if value_type is None else lambda output: output.fits(value_type)
    options = [signature for signature in grammar.signatures if fits(signature.output)]
    if depth <= 0:
        sizes = grammar.smallest_trees(np.ones(len(grammar.signatures), dtype=bool))[1]
        options = [min(options, key=lambda signature: sizes[grammar.numbers[signature.name]])]
    signature = rng.choice(options)
    literals = tuple(rng.choice(signature.words or WORDS) for _ in signature.literals)
    children = tuple(sample_layout(grammar, rng, child_type, depth - 1) for child_type in signature.inputs)
    return Layout(signature.name, literals, children)


def build_batch(library, layouts, seed=0):
    layouts = [Layout.parse(layout) if isinstance(layout, str) else layout for layout in layouts]
    generator, anchor = torch.Generator().manual_seed(seed), library._anchor
    worlds = torch.randn(WORLD_COUNT, *WORLD_SHAPE, generator=generator).to(anchor)
    text = torch.randn(sum(layout.size for layout in layouts), TEXT_SIZE, generator=generator).to(anchor)
    return RandomBatch(layouts, np.arange(len(layouts)) % WORLD_COUNT, worlds, text.requires_grad_())


def sample_batch(library, seed, size=6):
    rng = random.Random(seed)
    return build_batch(library, [sample_layout(library.grammar, rng) for _ in range(size)], seed)


def run_executor(executor, library, batch):
    """The execution, each layout's root value and the total penalty."""
    packed = Packed.of(library.grammar, batch.layouts)
    reads_text = library.grammar.reads_text[packed.modules]
    packed = packed.with_text_rows(np.where(reads_text, np.arange(len(reads_text)), -1))
    execution = executor.run(library, library.set.stem(batch.worlds), packed, batch.world_of, batch.text, keep=False)
    values = [execution.values(np.array([index])) for index in range(len(packed))]
    penalties = execution.penalties()
    return execution, values, 0.0 if penalties is None else penalties.sum()


def run_reference_executor(library, batch):
    worlds, text_rows, results = library.set.stem(batch.worlds), iter(batch.text[:, None]), []
    for layout, world in zip(batch.layouts, batch.world_of, strict=True):
        text = {address: next(text_rows) for address, _ in layout.walk()}
        results.append(run_reference(library, select(worlds, np.array([world])), layout, text))
    return [result.value for result in results], sum(result.penalty for result in results)


def compute_loss(values, penalty):
    return penalty + sum((index + 1) * (value - 0.3).square().log1p().mean() for index, value in enumerate(values))
