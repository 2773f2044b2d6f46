"""Which earlier step each step of a tree decoder goes on from."""

from typing import NamedTuple

import torch
from torch import Tensor


class Lineage(NamedTuple):
    """A first child goes on from its parent, and a later one from its elder sibling. Step 0 is the question itself."""

    history: Tensor  # [layouts, steps so far, width]: what each step left
    parents: Tensor  # [layouts, places]: the step that opened each place of the frontier
    latest: Tensor  # [layouts, steps]: each step's last child so far, or itself

    @staticmethod
    def start(root: Tensor, max_size: int) -> Lineage:
        """`root` [layouts, width] is what the first step goes on from."""
        steps = torch.arange(max_size + 1, device=root.device).expand(len(root), -1)
        return Lineage(root[:, None], torch.zeros_like(steps), steps)

    def sources(self, depth: Tensor) -> tuple[Tensor, Tensor]:
        """What the top place, at `depth` [layouts], goes on from; and what its parent left."""
        rows, parent = torch.arange(len(depth), device=depth.device), self._parent(depth)
        return self.history[rows, self.latest.gather(1, parent)[:, 0]], self.history[rows, parent[:, 0]]

    def after(self, depth: Tensor, left: Tensor) -> Lineage:
        """Once the place at `depth` has been filled by a step that `left` this."""
        step, places = self.history.shape[1], torch.arange(self.parents.shape[1], device=depth.device)
        parents = self.parents.masked_fill(places >= depth[:, None] - 1, step)
        return Lineage(
            torch.cat([self.history, left[:, None]], 1), parents, self.latest.scatter(1, self._parent(depth), step)
        )

    def index_select(self, axis: int, rows: Tensor) -> Lineage:
        """Some of the layouts, as a tensor would give them."""
        return Lineage(*(own.index_select(axis, rows) for own in self))

    def _parent(self, depth: Tensor) -> Tensor:
        return self.parents.gather(1, (depth - 1).clamp(min=0)[:, None])
