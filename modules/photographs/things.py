"""A world as a set of things with boxes: detected objects, or the cells of a grid."""

from typing import Annotated, Any

from torch import Tensor

import nmn
from nmn import Chosen, Regions, UsageError
from nmn.models.objects import ObjectEncoder

Things = Annotated[Regions, nmn.World()]
Objects = Annotated[Tensor, nmn.Type("Objects")]  # [rows, things], from 0 to 1
_TINY = 1e-6


class ThingSet(nmn.ModuleSet):
    """Its stem gives each thing a vector of `channels`, from its features and its box."""

    def __init__(self, world_shape: list[int] | None, channels: int, dropout: float) -> None:
        super().__init__()
        if world_shape is None:
            raise UsageError("these modules look at images or object features; set task.world to one of those")
        self.objects = ObjectEncoder({"world_shape": world_shape}, channels, dropout)
        self.offers = {"channels": channels}

    def stem(self, worlds: Regions | Tensor) -> Regions:
        return self.objects(worlds)

    def readable(self, values: Any, kind: str, world: Regions) -> Any:
        if kind != "Objects":
            return values
        weights, boxes = (x[0][world.present[0]].float().cpu().numpy() for x in (values, world.boxes))
        return Chosen(weights, boxes, world.names[0] if world.names else None)


def mean_under(weights: Tensor, vectors: Tensor) -> Tensor:
    """[rows, channels], from weights [rows, things] and vectors [rows, things, channels]."""
    shares = weights / (weights.sum(1, keepdim=True) + _TINY)
    return (shares[:, None].to(vectors.dtype) @ vectors)[:, 0]
