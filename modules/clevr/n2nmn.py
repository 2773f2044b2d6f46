"""End-to-end module networks (Hu et al., "Learning to Reason", 2017).

Layouts hold no words: each call reads a text vector, the decoder's attention over the question. Attentions are logits.

    How many small cubes are left of the sphere?    count(filter(transform(find)))
"""

from collections.abc import Callable
from typing import Annotated

import torch
import torch.nn.functional as F
from pydantic import PositiveInt
from torch import Tensor, nn

import nmn
from nmn import Attention, Image, ImageMaps, Label, Maps, Text
from nmn.execution.maps import ready_for_dots

from .expert import expert_layout, expert_meaning
from .layers import Stem, conv

Prepared = Annotated[tuple[Maps, ...], nmn.World()]


@nmn.module_set("n2nmn")
class N2NMN(nmn.ModuleSet):
    """Weights belong to each type of module, and the words arrive as text vectors."""

    def __init__(
        self,
        text_size: int,
        world_shape: list[int] | None = None,
        projection: PositiveInt = 250,
        channels: PositiveInt = 64,  # of the stem for pixels; features are used as they are
    ) -> None:
        super().__init__()
        self.trunk = Stem(world_shape, channels, layers=0)
        self.finder = Matcher(self.trunk.channels, text_size, projection)
        self.offers = {"channels": self.trunk.channels, "cells": self.trunk.height * self.trunk.width}
        self.offers |= {"projection": projection, "finder": self._finder}

    def _finder(self) -> Matcher:
        """Offered as a method, so that the modules which share it don't each save a copy."""
        return self.finder

    def stem(self, worlds: Tensor) -> Tensor:
        return self.trunk(worlds)

    translate, meaning = staticmethod(expert_layout), staticmethod(expert_meaning)


class Matcher(nn.Module):
    """conv1(normalise(conv1(image) * W text * more)). Two products with a vector give it, with no map a call."""

    def __init__(self, channels: int, text_size: int, projection: int) -> None:
        super().__init__()
        self.project = conv(channels, projection, 1)
        self.read, self.score = nn.Linear(text_size, projection), _after_normalising(projection, 1)

    def prepare(self, image: Tensor) -> tuple[Maps, Maps]:
        """The projected image, and its square."""
        projected = ready_for_dots(self.project(image))
        return Maps(projected), Maps(projected.square())

    def forward(self, prepared: tuple[Maps, ...], text: Tensor, more: Tensor | float = 1.0) -> Tensor:
        gains = self.read(text) * more  # [rows, projection]
        return (
            _normalised(prepared[0].dot(gains * self.score.weight), prepared[1].dot(gains.square())) + self.score.bias
        )


def _normalised(scores: Tensor, squares: Tensor) -> Tensor:
    return scores * squares.clamp(min=1e-12).rsqrt()


def _after_normalising(inputs: int, outputs: int) -> nn.Linear:
    """A layer for vectors of length 1. The usual small weights would leave every softmax flat for a long time."""
    layer = nn.Linear(inputs, outputs)
    nn.init.normal_(layer.weight)
    return layer


def _pool(image: Maps, attention: Tensor) -> Tensor:
    """[rows, channels]: the mean of the image under the attention's softmax."""
    return image.pool(attention.flatten(2).softmax(2))


def _count_features(attention: Tensor) -> Tensor:
    cells = attention.flatten(1)
    return torch.cat([cells, cells.amin(1, keepdim=True), cells.amax(1, keepdim=True)], 1)


@nmn.module("scene", set="n2nmn")
class Scene(nmn.Module):
    """Attend everywhere."""

    def prepare(self, world: Tensor) -> Tensor:
        return world.new_full((len(world), 1, *world.shape[2:]), 3.0)

    def forward(self, everywhere: Image) -> Attention:
        return everywhere


@nmn.module("find", set="n2nmn")
class Find(nmn.Module):
    """Where the text is seen."""

    def __init__(self, finder: Callable[[], Matcher]) -> None:
        super().__init__()
        self.finder = finder
        self.prepare = finder().prepare  # type: ignore[method-assign, assignment]

    def forward(self, maps: Prepared, text: Text) -> Attention:
        return self.finder()(maps, text)


@nmn.module("filter", set="n2nmn")
class Filter(Find):
    """Where the text is seen within an attention, with find's weights."""

    def forward(self, maps: Prepared, text: Text, x: Attention) -> Attention:  # type: ignore[override]
        return torch.minimum(x, self.finder()(maps, text))


@nmn.module("transform", set="n2nmn")
class Transform(nmn.Module):
    """Move an attention as the text says, without seeing the image."""

    def __init__(self, text_size: int, projection: int, size: PositiveInt = 5) -> None:
        super().__init__()
        self.side = size | 1
        self.kernels = nn.Parameter(torch.randn(projection, self.side**2 + 1) / (2 * self.side))  # the last is the bias
        self.read, self.score = nn.Linear(text_size, projection), _after_normalising(projection, 1)

    def forward(self, text: Text, x: Attention) -> Attention:
        # The same as conv1(normalise(conv(x) * W text)), worked out among a window's few cells, not the many channels.
        windows = F.pad(x, [self.side // 2] * 4).unfold(2, x.shape[2], 1).unfold(3, x.shape[3], 1)
        windows = F.pad(windows.reshape(len(x), self.side**2, -1), (0, 0, 0, 1), value=1)  # [rows, taps, cells]
        gains, taps = self.read(text), windows.shape[1]
        with torch.autocast(
            x.device.type if x.is_cuda else "cpu", enabled=False
        ):  # a sum of squares must stay positive
            gains, windows = gains.to(self.kernels.dtype), windows.to(self.kernels.dtype)
            gram = (gains.square() @ (self.kernels[:, :, None] * self.kernels[:, None]).flatten(1)).view(-1, taps, taps)
            scores = ((gains * self.score.weight) @ self.kernels)[:, None] @ windows
            squares = ((gram @ windows) * windows).sum(1, keepdim=True)
        return _normalised(scores, squares).view(x.shape) + self.score.bias


@nmn.module("find-same-property", set="n2nmn")
class FindSameProperty(nmn.Module):
    """What is like the attended thing, in the way that the text says."""

    def __init__(self, channels: int, text_size: int, projection: int) -> None:
        super().__init__()
        self.match, self.attended = Matcher(channels, text_size, projection), nn.Linear(channels, projection)

    def prepare(self, world: Tensor) -> tuple[Maps, ...]:
        return Maps(world), *self.match.prepare(world)

    def forward(self, maps: Prepared, text: Text, x: Attention) -> Attention:
        return self.match(maps[1:], text, self.attended(_pool(maps[0], x)))


@nmn.module("and", set="n2nmn")
class And(nmn.Module):
    """The lower of two attentions."""

    def forward(self, a: Attention, b: Attention) -> Attention:
        return torch.minimum(a, b)


@nmn.module("or", set="n2nmn")
class Or(nmn.Module):
    """The higher of two attentions."""

    def forward(self, a: Attention, b: Attention) -> Attention:
        return torch.maximum(a, b)


@nmn.module("exist", set="n2nmn")
class Exist(nmn.Module):
    """Answer from an attention's lowest, mean and highest value."""

    def __init__(self, answers: int) -> None:
        super().__init__()
        self.answer = nn.Linear(3, answers)

    def forward(self, x: Attention) -> Label:
        cells = x.flatten(1)
        return self.answer(torch.stack([cells.amin(1), cells.mean(1), cells.amax(1)], 1))


@nmn.module("count", set="n2nmn")
class Count(nmn.Module):
    """Answer from a whole attention."""

    def __init__(self, cells: int, answers: int) -> None:
        super().__init__()
        self.answer = nn.Linear(cells + 2, answers)

    def forward(self, x: Attention) -> Label:
        return self.answer(_count_features(x))


@nmn.module("equal-num", set="n2nmn")
@nmn.module("less-num", set="n2nmn")
@nmn.module("more-num", set="n2nmn")
class CompareNumbers(nmn.Module):
    """Answer from two whole attentions."""

    def __init__(self, cells: int, answers: int) -> None:
        super().__init__()
        self.answer = nn.Linear(2 * (cells + 2), answers)

    def forward(self, a: Attention, b: Attention) -> Label:
        return self.answer(torch.cat([_count_features(a), _count_features(b)], 1))


@nmn.module("describe", set="n2nmn")
class Describe(nmn.Module):
    """Name what the text asks of the attended thing."""

    def __init__(self, channels: int, text_size: int, projection: int, answers: int) -> None:
        super().__init__()
        self.read, self.attended = nn.Linear(text_size, projection), nn.Linear(channels, projection)
        self.answer = _after_normalising(projection, answers)

    def forward(self, image: ImageMaps, text: Text, x: Attention) -> Label:
        return self.answer(F.normalize(self.read(text) * self.attended(_pool(image, x))))


@nmn.module("same-property", set="n2nmn")
class SameProperty(Describe):
    """Whether two attended things are alike, in the way that the text says."""

    def __init__(self, channels: int, text_size: int, projection: int, answers: int) -> None:
        super().__init__(channels, text_size, projection, answers)
        self.other = nn.Linear(channels, projection)

    def forward(self, image: ImageMaps, text: Text, a: Attention, b: Attention) -> Label:  # type: ignore[override]
        return self.answer(F.normalize(self.attended(_pool(image, a)) * self.read(text) * self.other(_pool(image, b))))
