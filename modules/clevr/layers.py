"""Layers that CLEVR's neural module sets share. Maps are [n, channels, height, width], stored channels last."""

from typing import Any, Literal

import torch
import torch.nn.functional as F
from pydantic import NonNegativeInt, PositiveInt
from torch import Tensor, nn

from nmn import UsageError
from nmn.devices import working_dtype

from .catalogue import ProgramSet

Start = Literal["random", "identity"]
_PATCH = 4
_MANY_ROWS = 200
_FAINT = 0.1  # of the usual random weights


def conv(inputs: int, outputs: int, size: int, dilation: int = 1, stride: int = 1, he: bool = False) -> nn.Conv2d:
    """A convolution that keeps the size of the map, unless it has a stride."""
    layer = nn.Conv2d(inputs, outputs, size, stride, dilation * ((size - 1) // 2) * (size % 2), dilation)
    if he:
        nn.init.kaiming_normal_(layer.weight)
    return layer.to(memory_format=torch.channels_last)


@torch.no_grad()
def started(layer: nn.Conv2d, start: Start, passing: float = 1.0) -> nn.Conv2d:
    """With an 'identity' start, make the layer nearly pass its input on, times `passing`, summing stacked inputs.

    A deep stack of random 3x3 layers scrambles the image, and then needs tens of thousands of steps to find any signal.
    """
    if start == "identity":
        outputs, inputs, size, _ = layer.weight.shape
        for weight in layer.parameters():
            weight.mul_(_FAINT)
        layer.weight[:, :, size // 2, size // 2] += passing * torch.eye(outputs).repeat(1, inputs // outputs)
    return layer


class Eye(nn.Module):
    """A small network from pixels to a map an eighth as high and wide, with a learned vector for each cell's place."""

    def __init__(self, height: int, width: int, channels: int) -> None:
        super().__init__()
        self.patches, self.cells = (
            conv(3, channels, _PATCH, stride=_PATCH, he=True),
            conv(channels, channels, 3, stride=2, he=True),
        )
        self.shape = [(height // _PATCH + 1) // 2, (width // _PATCH + 1) // 2, channels]
        self.places = nn.Parameter(torch.zeros(self.shape))
        with torch.no_grad():  # start out more sensitive to hue than to brightness, which shadows change
            brightness = self.patches.weight.mean(1, keepdim=True)
            self.patches.weight.copy_(0.6 * brightness + 2.5 * (self.patches.weight - brightness))

    def forward(self, pixels: Tensor) -> Tensor:
        # Each channel is standardised over its image. Otherwise early training silences nearly all of them for good.
        patches = F.group_norm(self.patches((pixels - 120.0) / 40), self.shape[2]).relu()
        return (F.group_norm(self.cells(patches), self.shape[2]) / 2 + self.places.permute(2, 0, 1)).relu_()


class Stem(nn.Module):
    """From worlds [n, height, width, depth] to maps: `layers` 3x3 convolutions, after an Eye if they are pixels."""

    def __init__(self, world_shape: list[int] | None, channels: int, layers: int) -> None:
        super().__init__()
        if world_shape is None:
            raise UsageError("these modules look at images; set task.world to pixels or features")
        self.eye = Eye(world_shape[0], world_shape[1], channels) if world_shape[2] == 3 else None
        self.height, self.width, self.channels = world_shape if self.eye is None else self.eye.shape
        self.layers = nn.ModuleList()
        for _ in range(layers):
            self.layers.append(conv(self.channels, channels, 3, he=True))
            self.channels = channels

    def forward(self, worlds: Tensor) -> Tensor:
        maps = worlds.permute(0, 3, 1, 2)
        if self.eye is None:
            maps = maps.to(working_dtype(maps.device), memory_format=torch.channels_last)  # one pass for both
        else:
            maps = self.eye(maps)
        for layer in self.layers:
            maps = layer(maps).relu_()
        return maps


class MapSet(ProgramSet):
    """The stem and the classifier of Johnson et al. (2017), around modules whose roots give maps."""

    def __init__(
        self,
        answers: int,
        world_shape: list[int] | None = None,
        channels: PositiveInt = 128,
        stem_layers: NonNegativeInt = 2,
        projection: PositiveInt = 512,
        pool: Literal[1, 2, 4, "all"] = 2,
        hidden: PositiveInt = 1024,
        start: Start = "random",
        norm: bool = False,
    ) -> None:
        super().__init__()
        self.trunk = Stem(world_shape, channels, stem_layers)
        channels = self.trunk.channels
        window = (self.trunk.height, self.trunk.width) if pool == "all" else (pool, pool)
        self.project, self.pool = conv(channels, projection, 1), nn.MaxPool2d(window)
        cells = (self.trunk.height // window[0]) * (self.trunk.width // window[1])
        self.hidden, self.answer = nn.Linear(projection * cells, hidden), nn.Linear(hidden, answers)
        self.norm = nn.LayerNorm(projection * cells, elementwise_affine=False) if norm else nn.ReLU()
        self.offers: dict[str, Any] = {"channels": channels, "start": start}

    def stem(self, worlds: Tensor) -> Tensor:
        return self.trunk(worlds)

    def head(self, values: Tensor, kind: str) -> Tensor:
        return self.answer(_wide(self.hidden, self.norm(self.pool(self.project(values)).flatten(1))).relu_())


def _wide(layer: nn.Linear, rows: Tensor) -> Tensor:
    """Apply a large layer. On a CPU, many float32 rows go through it half as fast again as a 1x1 convolution."""
    if rows.device.type != "cpu" or working_dtype(rows.device) != torch.float32 or len(rows) < _MANY_ROWS:
        return layer(rows)
    cells = F.conv2d(rows[None, None].permute(0, 3, 1, 2), layer.weight[:, :, None, None], layer.bias)
    return cells[0, :, 0].T
