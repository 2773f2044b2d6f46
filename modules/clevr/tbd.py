"""Transparency by Design (Mascharka et al., 2018): modules pass masks, and read the image again at each step."""

from typing import Annotated, Any

import torch
import torch.nn.functional as F
from pydantic import NonNegativeFloat
from torch import Tensor, nn

import nmn
from nmn import Attention, Image, Word
from nmn.execution.maps import cells_of

from .catalogue import answer_types, register
from .layers import MapSet, Start, conv, started

Encoding = Annotated[Tensor, nmn.Type("Encoding")]  # [rows, channels, height, width]


@nmn.module_set("tbd")
class TbD(MapSet):
    """Masks between 0 and 1, with convolutions for each token, and a penalty that clears the background."""

    roots = answer_types(Encoding)

    # The penalty is for one question. The paper's 2.5e-7 is on a sum over 128, beside a mean cross-entropy.
    def __init__(self, penalty: NonNegativeFloat = 3.2e-5, **options: Any) -> None:
        super().__init__(**options)
        self.offers["penalty"] = penalty


class Everything(nmn.Module):
    """A mask of ones."""

    def prepare(self, world: Tensor) -> Tensor:
        return world.new_ones(len(world), 1, *world.shape[2:])

    def forward(self, ones: Image) -> Attention:
        return ones


class Unique(nmn.Module):
    """The mask as it is."""

    def forward(self, mask: Attention) -> Attention:
        return mask


class Intersect(nmn.Module):
    """The lower of two masks."""

    def forward(self, a: Attention, b: Attention) -> Attention:
        return torch.minimum(a, b)


class Union(nmn.Module):
    """The higher of two masks."""

    def forward(self, a: Attention, b: Attention) -> Attention:
        return torch.maximum(a, b)


class Convolutions(nn.Sequential):
    """3x3 convolutions, each with a ReLU."""

    def __init__(self, channels: int, start: Start, dilations: tuple[int, ...] = (1, 1)) -> None:
        super().__init__(*(started(conv(channels, channels, 3, dilation, he=True), start) for dilation in dilations))

    def forward(self, maps: Tensor) -> Tensor:
        for layer in self:
            maps = layer(maps).relu_()
        return maps


class Masking(nmn.Module):
    """A module whose masks cost `penalty` for each unit of attention."""

    def __init__(self, penalty: float) -> None:
        super().__init__()
        self.cost = penalty

    def penalty(self, output: Tensor) -> Tensor | None:
        return self.cost * output.sum((1, 2, 3)) if self.cost and output.requires_grad else None


class Filter(Masking):
    """Where the word holds, within the mask."""

    one_per_word = True
    dilations: tuple[int, ...] = (1, 1)

    def __init__(self, channels: int, start: Start, penalty: float) -> None:
        super().__init__(penalty)
        self.layers, self.to_mask = Convolutions(channels, start, self.dilations), conv(channels, 1, 1, he=True)

    def forward(self, image: Image, word: Word, mask: Attention) -> Attention:
        cells = self.layers(image * mask).movedim(1, 3)  # a convolution to one channel is slower than this product
        logits = F.linear(cells, self.to_mask.weight.flatten(1), self.to_mask.bias)
        return logits.movedim(3, 1).sigmoid().to(image.dtype)


class Relate(Filter):
    """The region in that direction. Dilations let the mask spread across the image."""

    dilations = (1, 2, 4, 8, 1)


class Same(Masking):
    """What is like the most attended cell. The mask is an input too, so that the object itself can be left out."""

    def __init__(self, channels: int, penalty: float) -> None:
        super().__init__(penalty)
        self.to_mask = conv(channels + 1, 1, 1, he=True)

    def forward(self, image: Image, mask: Attention) -> Attention:
        cells = cells_of(image)
        chosen = cells[torch.arange(len(cells), device=cells.device), mask.flatten(1).argmax(1)]
        on_image, on_mask = self.to_mask.weight.flatten().split(image.shape[1])
        likeness = (cells @ (chosen * on_image)[:, :, None]).view(mask.shape)
        return (likeness + on_mask * mask + self.to_mask.bias).sigmoid().to(image.dtype)


class Query(nmn.Module):
    """An encoding of what the mask holds."""

    def __init__(self, channels: int, start: Start) -> None:
        super().__init__()
        self.layers = Convolutions(channels, start)

    def forward(self, image: Image, mask: Attention) -> Encoding:
        return self.layers(image * mask)


class Compare(nmn.Module):
    """An encoding of how two encodings compare."""

    def __init__(self, channels: int, start: Start) -> None:
        super().__init__()
        self.projection, self.layers = conv(2 * channels, channels, 1), Convolutions(channels, start)

    def forward(self, a: Encoding, b: Encoding) -> Encoding:
        return self.layers(self.projection(torch.cat([a, b], 1)).relu_())


register(
    "tbd",
    {"scene": Everything, "filter": Filter, "unique": Unique, "relate": Relate, "same": Same}
    | {"intersect": Intersect, "union": Union}
    | dict.fromkeys(["query", "count", "exist"], Query)
    | dict.fromkeys(["equal", "equal_integer", "less_than", "greater_than"], Compare),
)
