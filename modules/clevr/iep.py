"""The execution engine of Johnson et al., "Inferring and Executing Programs" (2017): a residual block a token."""

from typing import Annotated

import torch
from torch import Tensor

import nmn
from nmn import Image, Word
from nmn.tasks.clevr.functions import FUNCTIONS

from .catalogue import answer_types, register
from .layers import MapSet, Start, conv, started

Features = Annotated[Tensor, nmn.Type("Features")]  # [rows, channels, height, width]


@nmn.module_set("iep")
class IEP(MapSet):
    """Every module reads and writes a whole map of features. The image enters only through `scene`."""

    roots = answer_types(Features)


class Block(nmn.Module):
    """ReLU(x + conv(ReLU(conv(x))))."""

    def __init__(self, channels: int, start: Start) -> None:
        super().__init__()
        self.conv1 = started(conv(channels, channels, 3), start)
        self.conv2 = started(conv(channels, channels, 3), start, passing=0)

    def block(self, x: Tensor) -> Tensor:
        """Apply it."""
        return self.conv2(self.conv1(x).relu_()).add_(x).relu_()


class Scene(Block):
    """A residual block on the image."""

    def forward(self, image: Image) -> Features:
        return self.block(image)


class Unary(Block):
    """A residual block."""

    def forward(self, x: Features) -> Features:
        return self.block(x)


class Worded(Block):
    """A residual block for each word."""

    one_per_word = True

    def forward(self, word: Word, x: Features) -> Features:
        return self.block(x)


class Binary(Block):
    """A 1x1 convolution of both inputs, and a residual block."""

    def __init__(self, channels: int, start: Start) -> None:
        super().__init__(channels, start)
        self.proj = started(conv(2 * channels, channels, 1), start, passing=0.5)

    def forward(self, a: Features, b: Features) -> Features:
        return self.block(self.proj(torch.cat([a, b], 1)).relu_())


register("iep", {f.kind: Worded if f.words else (Scene, Unary, Binary)[len(f.inputs)] for f in FUNCTIONS.values()})
