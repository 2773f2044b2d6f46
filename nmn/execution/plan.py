"""The planner: find the distinct nodes of a batch of layouts, and order them into few, large module calls.

A node's identity is (world, module, literals, text row, children). Everything is array operations; the Python
loops run over tree heights and module calls, never over nodes.
"""

import itertools
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..syntax.column import child_rows
from ..syntax.packed import Packed, combine
from .library import Library

_URGENCY_EXPONENT = 8


@dataclass(frozen=True)
class Plan:
    """Which distinct node each row of the layouts is, and the calls that compute those nodes."""

    layouts: Packed
    node_of_row: np.ndarray  # [rows]
    first_row: np.ndarray  # [nodes]: where each node first occurs
    worlds: np.ndarray  # [nodes]
    children: np.ndarray  # [max_arity, nodes], padded with -1
    instances: np.ndarray  # [nodes]: indices into the library's instances
    groups: np.ndarray  # [nodes]: nodes of one group can run in one call
    is_given: np.ndarray  # [nodes]: whether the node already has a value
    is_light: bool  # whether scheduling well would cost more than the calls that it saves

    @cached_property
    def steps(self) -> list[np.ndarray]:
        """The nodes of each call, in running order."""
        schedule = _schedule_cyclically if self.is_light else _schedule_greedily
        return schedule(self.groups, self.heights, self.children, self.is_given)

    @cached_property
    def modules(self) -> np.ndarray:
        """[nodes]: indices into the grammar's signatures."""
        return self.layouts.modules.take(self.first_row)

    @property
    def heights(self) -> np.ndarray:
        """[nodes]: the length of the longest path down to a leaf."""
        return self.layouts.heights.take(self.first_row)

    @property
    def roots(self) -> np.ndarray:
        """[layouts]: the node at the root of each."""
        return self.node_of_row.take(self.layouts.starts[:-1])

    def __str__(self) -> str:
        lines = [f"{len(self.layouts)} layouts, {len(self.node_of_row)} nodes, {len(self.first_row)} distinct"]
        for number, nodes in enumerate(self.steps, 1):
            names = [self.layouts.grammar.signatures[module].name for module in np.unique(self.modules[nodes])]
            lines.append(f"{number:3}. {', '.join(names)} x {len(nodes)}")
        return "\n".join(lines)


def make_plan(
    library: Library,
    layouts: Packed,
    worlds: np.ndarray,
    patched_rows: np.ndarray | None = None,
    done_rows: int = 0,
    group_of_instance: np.ndarray | None = None,
) -> Plan:
    """Plan layout i on world `worlds[i]`. Nodes at `patched_rows`, or among the first `done_rows`, need no call.

    Without `group_of_instance`, a call has the nodes of one instance.
    """
    node_of_row = first_row = np.arange(len(layouts.modules))
    is_given = first_row < done_rows
    if patched_rows is not None:
        is_given[patched_rows] = True
    children = np.full((layouts.grammar.max_arity, len(first_row)), -1)
    arguments = child_rows(layouts.grammar.arity.take(layouts.modules), layouts.spans)
    for argument, (parent_rows, argument_rows) in enumerate(arguments):
        children[argument, parent_rows] = argument_rows
    worlds = np.repeat(worlds, layouts.sizes)
    instances = library.find_instances(layouts.modules, layouts.literals)
    if not library.set.light:
        private = library.stochastic[layouts.modules]
        if patched_rows is not None:
            private[patched_rows] = True
        node_of_row, first_row = _distinct_nodes(layouts, worlds, children, private)
        children, node_of_row = node_of_row.take(children.take(first_row, axis=1)), node_of_row[:-1]
        worlds, instances, is_given = worlds[first_row], instances[first_row], is_given[first_row]
    groups = instances if group_of_instance is None else group_of_instance.take(instances)
    return Plan(layouts, node_of_row, first_row, worlds, children, instances, groups, is_given, library.set.light)


def _schedule_cyclically(
    groups: np.ndarray, heights: np.ndarray, children: np.ndarray, is_given: np.ndarray
) -> list[np.ndarray]:
    """Cycle through the groups, lowest first, and run each node at its group's first turn after its children's.

    This makes more calls than the greedy schedule, but needs few array operations.
    """
    if not len(groups):
        return []
    ranks = _rank_groups(groups, heights, children)
    by_height, ends = _sort_by_key(heights)
    position_of = np.full(len(groups) + 1, len(groups))  # the last entry is the absent child
    position_of[by_height] = np.arange(len(groups))
    sorted_children, sorted_ranks = position_of.take(children.take(by_height, axis=1)), ranks.take(groups[by_height])
    next_turns = np.zeros(len(groups) + 1, dtype=np.int64)  # the turn after each node's
    for start, end in itertools.pairwise([0, *ends]):
        earliest = np.maximum.reduce(next_turns.take(sorted_children[:, start:end]), initial=0)
        next_turns[start:end] = earliest + (sorted_ranks[start:end] - earliest) % len(ranks) + 1

    order, ends = _sort_by_key(next_turns.take(position_of[:-1]) * ~is_given)
    return [order[start:end] for start, end in itertools.pairwise(ends) if end > start]


def _rank_groups(groups: np.ndarray, heights: np.ndarray, children: np.ndarray) -> np.ndarray:
    """[groups]: positions in the cycle. Of groups that start at one height, the usual child precedes its parent."""
    group_count = groups.max() + 1
    lowest = np.full(group_count, heights.max())
    np.minimum.at(lowest, groups, heights)
    edges = (groups.take(children) * group_count + groups)[children >= 0]
    edge_counts = np.bincount(edges, minlength=group_count**2).reshape(group_count, -1)  # [child's, parent's]
    predecessor_counts = ((edge_counts > edge_counts.T) & (lowest[:, None] == lowest)).sum(0)
    return np.argsort(np.lexsort([predecessor_counts, lowest]))


def _sort_by_key(keys: np.ndarray) -> tuple[np.ndarray, list[int]]:
    """The indices that sort the non-negative `keys`, and where each key from 0 ends among them."""
    order = np.argsort(keys.astype(np.min_scalar_type(keys.max())), kind="stable")  # a radix sort, if small
    return order, np.bincount(keys).cumsum().tolist()


def _distinct_nodes(
    layouts: Packed, worlds: np.ndarray, children: np.ndarray, private: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Number equal subtrees alike, from the leaves up. A private row equals no other, so nor do its ancestors.

    Gives each row's node, with a last entry of -1 for the absent child, and each node's first row.
    """
    count = len(layouts.modules)
    every = np.arange(count)
    salt = np.where(private, every, -1)
    own = combine([worlds, layouts.modules, layouts.text_rows, salt, *layouts.literals.T])
    node_of_row = np.full(count + 1, -1)
    first_rows = [every[:0]]
    nodes = 0
    heights = layouts.heights
    for height in range(heights.max(initial=-1) + 1):
        rows = np.flatnonzero(heights == height)
        child_nodes = node_of_row.take(children.take(rows, axis=1))
        keys = combine([own[rows], *child_nodes]) if height else own[rows]
        _, first, inverse = np.unique(keys, return_index=True, return_inverse=True)
        # Number by first occurrence. Keys depend on the order in which this process met its literals, and sums of
        # gradients taken in that order would make a resumed run differ from an unbroken one.
        is_first = np.zeros(len(rows), dtype=bool)
        is_first[first] = True
        node_of_row[rows] = (nodes - 1 + is_first.cumsum())[first][inverse]
        first_rows.append(rows[is_first])
        nodes += len(first)
    return node_of_row, np.concatenate(first_rows)


def _schedule_greedily(
    groups: np.ndarray, heights: np.ndarray, children: np.ndarray, is_given: np.ndarray
) -> list[np.ndarray]:
    """Repeatedly run one group's ready nodes: a group that is wholly ready, or else the one on the critical path."""
    urgency = compute_urgency(heights, children)
    groups = np.unique(groups, return_inverse=True)[1]
    is_done = np.append(is_given, True)  # index -1 is the absent child
    waiting = np.flatnonzero(~is_given)
    remaining = np.bincount(groups[waiting])
    steps = []
    while len(waiting):
        ready = waiting
        for column in children:
            ready = ready[is_done.take(column.take(ready))]
        candidates = groups.take(ready)
        scores = np.bincount(candidates, urgency.take(ready), len(remaining))
        scores[(np.bincount(candidates, minlength=len(remaining)) == remaining) & (remaining > 0)] = np.inf
        group = scores.argmax()
        steps.append(ready[candidates == group])
        is_done[steps[-1]] = True
        remaining[group] -= len(steps[-1])
        waiting = waiting[~is_done.take(waiting)]
    return steps


def compute_urgency(heights: np.ndarray, children: np.ndarray) -> np.ndarray:
    """[nodes]: a positive weight that grows steeply with the length of the longest path up to a root."""
    depths = np.ones(len(heights) + 1)  # the last entry is the absent child
    for height in range(heights.max(initial=0), 0, -1):
        nodes = np.flatnonzero(heights == height)
        for column in children:
            np.maximum.at(depths, column.take(nodes), depths.take(nodes) + 1)
    return depths[:-1] ** _URGENCY_EXPONENT
