"""Feature maps that calls read in place. A light module would otherwise spend its time copying one for each row."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ..syntax.types import World
from .values import map_tensors, select


def cells_of(maps: Tensor) -> Tensor:
    """[n, cells, channels]."""
    return maps.flatten(2).transpose(1, 2)


def ready_for_dots(maps: Tensor) -> Tensor:
    """The same maps, stored as is fastest where `Maps.dot` will read them several times."""
    return maps.contiguous() if len(maps) > 1 and _bags_pay(maps) else maps


def _bags_pay(maps: Tensor) -> bool:
    """On a CPU, embedding_bag sums weighted rows several times as fast as small products, but not its gradient."""
    return maps.device.type == "cpu" and not torch.is_grad_enabled()


@dataclass(frozen=True)
class Maps:
    """The rows of `images` [worlds, channels, height, width] that a call looks at."""

    images: Tensor
    rows: np.ndarray | Tensor | None = None  # all, in order

    def take(self, rows: np.ndarray | Tensor) -> Maps:
        """Some of the rows."""
        return Maps(self.images, rows if self.rows is None else select(self.rows, rows))

    def dot(self, vectors: Tensor) -> Tensor:
        """[rows, 1, height, width]: each cell's product with its row's vector [rows, channels]."""
        return self._products(vectors, lambda maps: maps.flatten(2)).view(len(vectors), 1, *self.images.shape[2:])

    def pool(self, weights: Tensor) -> Tensor:
        """[rows, channels]: the sum of the cells under each row's weights [rows, 1, height, width]."""
        return self._products(weights.flatten(1), cells_of)

    def _products(self, weights: Tensor, as_matrices: Callable[[Tensor], Tensor]) -> Tensor:
        matrices = as_matrices(self.images)
        if isinstance(self.rows, np.ndarray) and matrices.is_contiguous() and _bags_pay(matrices):
            places = torch.from_numpy(self.rows[:, None] * matrices.shape[1] + np.arange(matrices.shape[1]))
            shares = weights.to(matrices.dtype)
            return F.embedding_bag(places, matrices.flatten(0, 1), mode="sum", per_sample_weights=shares)
        if not isinstance(self.rows, np.ndarray) or matrices.device.type != "cpu" or len(self.rows) * 4 < len(matrices):
            own = matrices if self.rows is None else as_matrices(select(self.images, self.rows))
            return (weights[:, None].to(own.dtype) @ own)[:, 0]
        # Lay each world's rows side by side, so that one batched product reads each world once.
        counts = np.bincount(self.rows, minlength=len(matrices))
        order = np.argsort(self.rows, kind="stable")
        slots = np.empty_like(order)
        slots[order] = np.arange(len(order)) + np.repeat(
            np.arange(len(counts)) * counts.max() - counts.cumsum() + counts, counts
        )
        places = torch.from_numpy(slots)
        padded = weights.new_zeros(len(counts) * int(counts.max()), weights.shape[1]).index_copy(0, places, weights)
        products = padded.view(len(counts), -1, weights.shape[1]).to(matrices.dtype) @ matrices
        return F.embedding(places, products.flatten(0, 1))


@map_tensors.register
def _(batch: Maps, function: Callable[[Tensor], Tensor]) -> Maps:
    return Maps(function(batch.images if batch.rows is None else select(batch.images, batch.rows)))


ImageMaps = Annotated[Maps, World()]
"""The world as Maps, for a light module that would spend its time on a copy for each row."""
