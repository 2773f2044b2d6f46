"""Layouts that keep only some of what a parse says, for a ranker to choose among."""

import functools
import itertools

from nmn import Layout
from nmn.syntax.classic import conjuncts, join

_FRAGMENTS = 6  # more than these are never taken apart


@functools.lru_cache(1 << 16)
def variants(layout: Layout) -> list[Layout]:
    """The layout, and then each single fragment and each pair; a yes-or-no question both measured and described."""
    fragments = conjuncts(layout.children[0])[:_FRAGMENTS]
    subsets = [*itertools.combinations(fragments, 1), *itertools.combinations(fragments, 2)]
    regions = [layout.children[0], *(join("and", list(subset)) for subset in subsets)]
    roots = [layout.module, *["classify"] * (layout.call == "measure[is]")]
    return [Layout(root, layout.literals, (region,)) for region in regions if region for root in roots]
