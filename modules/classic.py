"""The five modules of Andreas et al., "Neural Module Networks" (2016).

    Is there a red shape above a circle?
    measure[is](combine[and](attend[red], re-attend[above](attend[circle])))

Every word starts from the same distribution, and learns its meaning from answers. Attentions lie between 0 and 1
and are not normalised, so that they can say "nowhere" and "in three places".
"""

import torch
import torch.nn.functional as F
from pydantic import PositiveInt
from torch import Tensor, nn

import nmn
from nmn import Attention, ImageMaps, Label, Vocabulary, Word, WordTable
from nmn.execution.module_set import Meaning

from .clevr.meanings import classic_meaning
from .clevr.translate import program_to_classic

_TINY = 1e-6
_SLOWLY = 0.1  # so that measure learns no shortcut before the attentions mean anything


@nmn.module_set("classic")
class Classic(nmn.ModuleSet):
    """attend, re-attend, combine, classify and measure, over a small network that reads each cell of the image."""

    def __init__(self, world_shape: list[int] | None = None, cell: PositiveInt = 1, channels: PositiveInt = 64) -> None:
        super().__init__()
        if world_shape is None:
            raise nmn.UsageError("the classic modules look at images; set task.world to pixels or features")
        height, width, depth = world_shape
        self.cell = cell
        self.layers = nn.Sequential(
            nn.Linear(cell * cell * depth, channels),
            nn.LayerNorm(channels, elementwise_affine=False),
            nn.ReLU(),
            nn.Linear(channels, channels),
            nn.LayerNorm(channels, elementwise_affine=False),
        )
        self.offers = {"channels": channels, "height": height // cell, "width": width // cell}

    def stem(self, worlds: Tensor) -> Tensor:
        cells = worlds.unfold(1, self.cell, self.cell).unfold(2, self.cell, self.cell).flatten(3)  # [n, h, w, pixels]
        cells = cells / 255 if cells.dtype == torch.uint8 else cells.to(self.layers[0].weight.dtype)  # type: ignore[arg-type]
        return self.layers(cells).permute(0, 3, 1, 2)

    @staticmethod
    def translate(layout: nmn.Layout) -> nmn.Layout:
        return program_to_classic(layout)

    @staticmethod
    def meaning(layout: nmn.Layout, gold: nmn.Layout | None) -> Meaning | None:
        return classic_meaning(layout)


@nmn.module("attend", set="classic")
class Attend(nmn.Module):
    """Where the word is seen: a 1x1 convolution for each word."""

    def __init__(self, words: Vocabulary, channels: int) -> None:
        super().__init__()
        self.weight = WordTable(words, channels)
        self.bias = WordTable(words, std=0, mean=-1)

    def forward(self, image: ImageMaps, word: Word) -> Attention:
        weight = self.weight(word)
        logits = image.dot(weight * weight.shape[1] ** -0.5)
        return (logits + self.bias(word)[:, None, None, None]).sigmoid()


@nmn.module("re-attend", set="classic")
class ReAttend(nmn.Module):
    """Move an attention: each word has a learned distribution over shifts of up to `reach` cells."""

    neighbours: Tensor  # [shifts * cells]: the cell that each shift reads; one past the last is off the grid

    def __init__(self, words: Vocabulary, height: int, width: int, reach: PositiveInt = 1) -> None:
        super().__init__()
        cells = F.pad(torch.arange(height * width).view(height, width), [reach] * 4, value=height * width)
        self.register_buffer("neighbours", cells.unfold(0, height, 1).unfold(1, width, 1).flatten(), persistent=False)
        self.shifts = WordTable(words, (2 * reach + 1) ** 2)

    def forward(self, word: Word, x: Attention) -> Attention:
        windows = F.pad(x.flatten(1), (0, 1)).index_select(1, self.neighbours).view(len(x), -1, x[0].numel())
        return (windows * self.shifts(word).softmax(1)[:, :, None]).sum(1).view(x.shape)


@nmn.module("combine", set="classic")
class Combine(nmn.Module):
    """Merge two attentions cell by cell, through a learned truth table for each word."""

    def __init__(self, words: Vocabulary) -> None:
        super().__init__()
        # Logits for neither, only a, only b and both. Every word starts dim, and rising with each input.
        self.table = WordTable(words, 4, mean=(-8, -4, -4, 0))

    def forward(self, word: Word, a: Attention, b: Attention) -> Attention:
        neither, only_a, only_b, both = self.table(word).sigmoid()[:, :, None, None, None].unbind(1)
        without_b, with_b = neither + a * (only_a - neither), only_b + a * (both - only_b)
        return without_b + b * (with_b - without_b)


@nmn.module("classify", set="classic")
class Classify(nmn.Module):
    """Name what is attended: a linear map, for each word, of the attention-weighted mean of the image."""

    def __init__(self, words: Vocabulary, channels: int, answers: int) -> None:
        super().__init__()
        self.weight = WordTable(words, answers, channels, std=0.01)
        self.bias = WordTable(words, answers, std=0)

    def forward(self, image: ImageMaps, word: Word, x: Attention) -> Label:
        attended = image.pool(x) / (x.sum((2, 3)) + _TINY)  # [n, channels]
        return (self.weight(word) * attended[:, None]).sum(2) + self.bias(word)


@nmn.module("measure", set="classic")
class Measure(nmn.Module):
    """Answer from an attention alone: a linear map, for each word, of whether it holds anything and how much."""

    ramp: Tensor  # [answers]

    def __init__(self, words: Vocabulary, answers: int) -> None:
        super().__init__()
        # Brighter starts out as later in the answers' order: no to yes, 0 to 9. Without some such convention, half of
        # all seeds begin by reading attentions as negatives, and never recover.
        self.register_buffer("ramp", torch.linspace(-0.5, 0.5, answers), persistent=False)
        self.weight = WordTable(words, answers, 3, std=0)

    def forward(self, word: Word, x: Attention) -> Label:
        cells = x.flatten(1).float()
        log_none = torch.log1p(-cells.clamp(0, 1 - _TINY)).sum(1) - _TINY
        odds_of_any = torch.log(-torch.expm1(log_none)) - log_none  # a noisy-or, as a logit
        summary = torch.stack([odds_of_any, cells.sum(1), torch.ones_like(log_none)], 1)
        return self.ramp * odds_of_any[:, None] + _SLOWLY * (self.weight(word) * summary[:, None]).sum(2)
