"""Any world as a set of vectors: detected objects, the cells of a grid, or the objects of a CLEVR scene."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ..errors import UsageError
from ..execution.transfer import send
from ..tasks.clevr.functions import VALUES
from ..tasks.clevr.scenes import Scenes
from ..vision.regions import Regions

_CELL = 16  # pixels a side, where a task names no size of cell


class ObjectEncoder(nn.Module):
    """Gives Regions whose features are vectors of `width`, from each thing's own features and its place."""

    def __init__(self, sizes: Mapping[str, Any], width: int, dropout: float = 0.0) -> None:
        super().__init__()
        depth = (sizes.get("world_shape") or [len(VALUES)])[-1]
        self.cell = sizes.get("cell", _CELL) if depth == 3 else 1
        depth *= self.cell**2
        self.look = nn.Sequential(
            nn.LayerNorm(depth, elementwise_affine=False), nn.Dropout(dropout), nn.Linear(depth, width)
        )
        if self.cell > 1:
            self.look.extend([nn.ReLU(), nn.Linear(width, width)])
        self.place, self.spread, self.norm = nn.Linear(4, width), nn.Linear(width, width), nn.LayerNorm(width)

    def forward(self, worlds: Any) -> Regions:
        weight = self.place.weight
        if isinstance(worlds, Scenes):
            things = Regions(*(send(table, weight.device) for table in _of_scenes(worlds)))  # type: ignore[arg-type]
        elif isinstance(worlds, Regions | Tensor):
            things = worlds if isinstance(worlds, Regions) else _of_grids(worlds, self.cell)
        else:
            raise UsageError("this needs images, object features or CLEVR's scenes; set task.world to one of those")
        boxes = things.boxes.to(weight.dtype)
        vectors = self.look(things.features.to(weight.dtype)) + self.spread(waves(self.place, 4 * boxes - 2))
        return things._replace(features=self.norm(vectors), boxes=boxes)


def waves(layer: nn.Linear, places: Tensor) -> Tensor:
    """Sines of a layer's outputs, from slow to fast. They tell places apart even in a sum over many things."""
    return (layer(places) * torch.linspace(0.5, 4, layer.out_features, device=places.device)).sin()


def _of_grids(grids: Tensor, cell: int) -> Regions:
    cells = grids.unfold(1, cell, cell).unfold(2, cell, cell).flatten(3)
    count, height, width, _ = cells.shape
    left, top = torch.meshgrid([torch.arange(n, device=grids.device) / n for n in (width, height)], indexing="xy")
    boxes = torch.stack([left, top, left + 1 / width, top + 1 / height], 2).view(1, -1, 4).expand(count, -1, -1)
    return Regions(cells.flatten(1, 2), boxes, boxes.new_ones(boxes.shape[:2], dtype=torch.bool))


def _of_scenes(scenes: Scenes) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """In place of a box, an object has the share of the objects that lie in each direction from it."""
    values = scenes.values[scenes.rows]
    present = values[..., 0] >= 0
    places = np.bitwise_count(scenes.related[scenes.rows]) / np.maximum(present.sum(1) - 1, 1)[:, None, None]
    return (values[..., None] == np.arange(len(VALUES))).any(2), places.astype(np.float32), present
