"""N2NMN for VQA (Hu et al., "Learning to Reason", 2017): four of its modules, on features with coordinates.

What color is the bird on the fence?    describe(and(find, transform(find)))
"""

from functools import reduce
from typing import Any

from torch import Tensor

import nmn
from nmn import Layout
from nmn.models.baselines.shared import with_coordinates
from nmn.syntax.classic import conjuncts, is_classic

from ..clevr.n2nmn import N2NMN, And, Describe, Find, FindSameProperty

_RELATIONS = (2, 1, 0)  # the most that a phrase keeps, by its depth; so a layout has 14 nodes at most


@nmn.module_set("n2nmn-vqa")
class N2NMNForVqa(N2NMN):
    """find, transform, and and describe. Each reads a text vector, so layouts hold no words."""

    def __init__(self, world_shape: list[int] | None = None, **options: Any) -> None:
        super().__init__(world_shape=world_shape and [*world_shape[:-1], world_shape[-1] + 2], **options)

    def stem(self, worlds: Tensor) -> Tensor:
        return super().stem(with_coordinates(worlds.float().movedim(3, 1)).movedim(1, 3))

    @staticmethod
    def translate(layout: Layout) -> Layout:
        return (
            Layout("describe", (), (_region(layout.children[0]),)) if is_classic(layout) and layout.children else layout
        )


def _region(region: Layout, depth: int = 0) -> Layout:
    """One find for all of a phrase's own words, and a transform for each relation."""
    parts = conjuncts(region)
    anchors = [part.children[0] for part in parts if part.module == "re-attend"][: _RELATIONS[depth]]
    own = [Layout("find")] * (len(anchors) < len(parts))
    related = [Layout("transform", (), (_region(anchor, depth + 1),)) for anchor in anchors]
    return reduce(lambda a, b: Layout("and", (), (a, b)), own + related)


for _name, _module in {"find": Find, "transform": FindSameProperty, "and": And, "describe": Describe}.items():
    nmn.module(_name, set="n2nmn-vqa")(_module)
