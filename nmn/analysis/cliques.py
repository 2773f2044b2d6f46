"""Sets of examples on which every interchange succeeds (Geiger et al., 2020)."""

import math
from collections.abc import Iterable

import numpy as np

_CLIQUES = 4
_SEEDS = 8  # tried for each clique


def large_cliques(edges: np.ndarray, changing: np.ndarray) -> list[np.ndarray]:
    """A few disjoint cliques of a symmetric graph, found greedily. Each has an edge that is `changing`.

    Without that rule, examples that share the variable's value would be a clique at any unused site.
    """
    edges, found = edges & ~np.eye(len(edges), dtype=bool), list[np.ndarray]()
    while len(found) < _CLIQUES and (seeds := np.argwhere(np.triu(edges & changing))).size:
        best = np.argsort(-edges.sum(1)[seeds].min(1), kind="stable")[:_SEEDS]
        found.append(max((_grown(edges, *pair) for pair in seeds[best]), key=len))
        edges[found[-1]] = edges[:, found[-1]] = False
    return sorted(found, key=len, reverse=True)


def log10_expected(group_sizes: Iterable[int], size: int, density: float) -> float:
    """How many cliques of `size` random graphs would have, with edges of that `density` within each group."""
    ways = sum(math.comb(nodes, size) for nodes in group_sizes)
    return math.log10(ways) + math.comb(size, 2) * math.log10(density)


def _grown(edges: np.ndarray, first: int, second: int) -> np.ndarray:
    members, candidates = [first, second], edges[first] & edges[second]
    degrees = edges[candidates].sum(0)
    while candidates.any():
        members.append(int(np.where(candidates, degrees, -1).argmax()))
        dropped, candidates = candidates & ~edges[members[-1]], candidates & edges[members[-1]]
        degrees -= edges[dropped].sum(0)
    return np.sort(members)
