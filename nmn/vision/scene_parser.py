"""From pixels to objects: a heat map of where each is seen, and a reading of its attributes and its centre there.

An object is marked at the middle of its visible part, so that a mostly hidden one is still read on its own pixels.
"""

from pathlib import Path
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from .backbone import feature_network

STRIDE = 4  # pixels to a cell of the heat map
_REACH = 16  # pixels to a unit of the offset to a centre
_MEAN, _DEVIATION = 115.0, 57.0


class Sightings(NamedTuple):
    """The strongest peaks of each image."""

    heat: Tensor  # [images, peaks]: logits
    attributes: Tensor  # [images, peaks, values]: logits
    centres: Tensor  # [images, peaks, 2]: column and row, in pixels


class SceneParser(nn.Module):
    """A timm backbone through its third stage, with a feature pyramid down to a quarter of the image's size."""

    def __init__(self, backbone: str, values: int) -> None:
        super().__init__()
        width, hidden = 64, 256
        self.name, self.backbone = backbone, feature_network(backbone, [1, 2, 3], pretrained=False)
        channels = self.backbone.feature_info.channels()
        self.lateral = nn.ModuleList(nn.Conv2d(own, width, 1) for own in channels)
        self.merge = nn.Sequential(
            nn.Conv2d(width, width, 3, padding=1, bias=False), nn.BatchNorm2d(width), nn.ReLU(True)
        )
        self.heat = nn.Linear(width, 1)
        nn.init.constant_(self.heat.bias, -4)
        # A near small object and a far large one look alike, so the reader is told how high in the image it looks.
        self.features, self.height = nn.Linear(width + sum(channels[1:]), hidden), nn.Linear(1, hidden)
        self.reader = nn.Sequential(nn.ReLU(), nn.Linear(hidden, hidden), nn.ReLU(), nn.Linear(hidden, values + 2))
        self.to(memory_format=torch.channels_last)

    def load_pretrained(self, weights: Path | None) -> None:
        """Give the backbone its published weights, or those of a file."""
        self.backbone.load_state_dict(feature_network(self.name, [1, 2, 3], weights=weights).state_dict())

    def look(self, pixels: Tensor) -> tuple[Tensor, list[Tensor]]:
        """Heat logits [n, rows, columns] and the maps to `read`, for RGB from 0 to 255, [n, height, width, 3]."""
        stages = self.backbone((pixels.permute(0, 3, 1, 2) - _MEAN) / _DEVIATION)
        merged = self.lateral[-1](stages[-1])
        for layer, stage in zip(reversed(self.lateral[:-1]), reversed(stages[:-1]), strict=True):
            merged = layer(stage) + F.interpolate(merged, stage.shape[2:])
        merged = self.merge(merged)
        return self.heat(merged.movedim(1, 3))[..., 0].float(), [merged, *stages[1:]]

    def read(self, maps: list[Tensor], cells: Tensor, heights: Tensor) -> tuple[Tensor, Tensor]:
        """Attribute logits, and the object's centre, at `cells` [n, points, 2] of the heat map (column and row).

        `heights` [n, points] places each in its whole image, from 0 at the top to 1.
        """
        images, found = torch.arange(len(cells), device=cells.device)[:, None], []
        for own in maps:
            column, row = (cells // round(maps[0].shape[2] / own.shape[2])).unbind(2)
            places = (images * own.shape[2] + row) * own.shape[3] + column
            found.append(F.embedding(places, own.movedim(1, 3).flatten(0, 2)))
        output = self.reader(self.features(torch.cat(found, 2)) + self.height(8 * heights[..., None] - 4)).float()
        return output[..., :-2], STRIDE * (cells + 0.5) + _REACH * output[..., -2:]

    def forward(self, pixels: Tensor, peaks: int) -> Sightings:
        """The mean of what is seen in each image and in its mirror image."""
        count, columns = len(pixels), pixels.shape[2] // STRIDE
        heats, maps = self.look(torch.cat([pixels, pixels.flip(2)]))
        heat = (heats[:count] + heats[count:].flip(2)) / 2
        is_peak = heat == F.max_pool2d(heat, 3, 1, 1)
        strength, places = heat.masked_fill(~is_peak, -30).flatten(1).topk(min(peaks, heat[0].numel()))
        column, row = places % columns, places // columns
        cells = torch.stack([torch.cat([column, columns - 1 - column]), row.repeat(2, 1)], 2)
        attributes, centres = self.read(maps, cells, (cells[..., 1] + 0.5) / heat.shape[1])
        mirrored = torch.stack([pixels.shape[2] - centres[count:, :, 0], centres[count:, :, 1]], 2)
        return Sightings(strength, (attributes[:count] + attributes[count:]) / 2, (centres[:count] + mirrored) / 2)
