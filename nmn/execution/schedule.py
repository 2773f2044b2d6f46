"""A static schedule: one sequence of calls, each with a fixed number of rows, that most batches fit into."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..syntax.column import starts_of
from .plan import Plan, compute_urgency

_BEAM_WIDTH = 12
_MAX_SEARCHED_NODES = 6000
_STANDARD_DEVIATIONS = 3  # of spare capacity
_ROW_MULTIPLE = 4


class Filler(NamedTuple):
    """Subtrees of real layouts that run with every batch, so that no step is without valid inputs."""

    steps: np.ndarray  # [nodes]
    instances: np.ndarray  # [nodes]
    literals: np.ndarray  # [nodes, max_literals]
    children: np.ndarray  # [max_arity, nodes], padded with -1


@dataclass(frozen=True)
class Schedule:
    """A slot is one row of one step. Slots are numbered in running order."""

    groups: list[int]  # [steps]
    capacities: list[int]  # [steps], with the filler
    filler: Filler
    layout_capacity: int
    world_capacity: int

    @cached_property
    def starts(self) -> list[int]:
        """[steps + 1]: the first slot of each step, and the number of slots."""
        return starts_of(np.array(self.capacities)).tolist()

    def assign_nodes(self, plan: Plan) -> list[np.ndarray] | None:
        """The nodes of each step, or None if `plan` does not fit. Nodes beyond a capacity wait for a later step."""
        if len(plan.layouts) > self.layout_capacity or plan.worlds.max() >= self.world_capacity:
            return None
        free_rows = np.subtract(self.capacities, np.bincount(self.filler.steps))
        steps = _assign_nodes(plan.groups, plan.children, self.groups, free_rows.tolist())
        return steps if sum(map(len, steps)) == len(plan.groups) else None


def build_schedule(plans: Sequence[Plan]) -> Schedule:
    """A schedule that `plans` fit into, with spare capacity for other batches of the same distribution."""
    sequence = _search_sequence(*_merge_structures(plans))
    capacities = [max(len(plan.groups) for plan in plans)] * len(sequence)
    assignments = [_assign_nodes(plan.groups, plan.children, sequence, capacities) for plan in plans]
    counts = np.array([list(map(len, steps)) for steps in assignments])  # [plans, steps]
    layout_capacity = max(len(plan.layouts) for plan in plans)
    spread = np.maximum(counts.std(0), np.sqrt(counts.mean(0)) / 2)  # a few plans may understate it
    row_counts = np.maximum(counts.mean(0) + _STANDARD_DEVIATIONS * spread, counts.max(0))
    filler = _select_filler(plans, assignments)
    row_counts += np.bincount(filler.steps)
    capacities = (np.ceil(row_counts / _ROW_MULTIPLE).astype(int) * _ROW_MULTIPLE).tolist()
    world_count = max(int(plan.worlds.max()) + 1 for plan in plans)
    return Schedule(
        sequence, capacities, filler, layout_capacity, max(world_count, min(2 * world_count, layout_capacity))
    )


def _assign_nodes(
    groups: np.ndarray, children: np.ndarray, sequence: Sequence[int], capacities: Sequence[int]
) -> list[np.ndarray]:
    """Give each node the first step of its group at which its children are done and a row is free."""
    is_done = np.zeros(len(groups) + 1, dtype=bool)
    is_done[-1] = True  # the absent child
    waiting = {group: np.flatnonzero(groups == group) for group in set(sequence)}
    steps = []
    for group, capacity in zip(sequence, capacities, strict=True):
        nodes = waiting[group]
        is_ready = is_done.take(children.take(nodes, axis=1)).all(0)
        steps.append(nodes[is_ready][:capacity])
        is_done[steps[-1]] = True
        waiting[group] = nodes[~is_done.take(nodes)]
    return steps


def _select_filler(plans: Sequence[Plan], assignments: Sequence[list[np.ndarray]]) -> Filler:
    """From the last step to the first, add the subtree of one of its nodes unless the step is covered already."""
    rows: list[tuple[int, int, np.ndarray, list[int]]] = []

    def add_subtree(plan: Plan, step_of_node: dict[int, int], node: int) -> int:
        children = [add_subtree(plan, step_of_node, child) if child >= 0 else -1 for child in plan.children[:, node]]
        literals = plan.layouts.literals.take(plan.first_row.item(node), axis=0)
        rows.append((step_of_node[node], plan.instances.item(node), literals, children))
        return len(rows) - 1

    for step in reversed(range(len(assignments[0]))):
        if all(row[0] != step for row in rows):
            plan, steps = next(pair for pair in zip(plans, assignments, strict=True) if len(pair[1][step]))
            step_of_node = {node: index for index, nodes in enumerate(steps) for node in nodes.tolist()}
            add_subtree(plan, step_of_node, steps[step].item(0))
    step_column, instances, literals, children = (np.array(column, np.int64) for column in zip(*rows, strict=True))
    return Filler(step_column, instances, literals, children.T)


def _merge_structures(plans: Sequence[Plan]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The groups [nodes], heights [nodes] and children [max_arity, nodes] of the distinct subtrees of `plans`.

    Subtrees that differ only in worlds, words or text are equal here.
    """
    indices: dict[tuple[int, ...], int] = {}
    for plan in plans:
        merged = [-1] * (len(plan.groups) + 1)
        groups, heights, children = plan.groups.tolist(), plan.heights.tolist(), plan.children.T.tolist()
        for node in np.argsort(plan.heights, kind="stable").tolist():
            key = (groups[node], heights[node], *[merged[child] for child in children[node]])
            merged[node] = indices.setdefault(key, len(indices))
    table = np.array(list(indices)).T
    return table[0], table[1], table[2:]


def _search_sequence(groups: np.ndarray, heights: np.ndarray, children: np.ndarray) -> list[int]:
    """A short sequence of groups in which every node can run after its children, by beam search."""
    urgency = compute_urgency(heights, children)
    beam_width = _BEAM_WIDTH if len(groups) <= _MAX_SEARCHED_NODES else 1
    beam: list[tuple[list[int], np.ndarray]] = [([], np.arange(len(groups) + 1) == len(groups))]
    while not beam[0][1].all():
        candidates = {}
        for sequence, is_done in beam:
            is_ready = is_done.take(children).all(0) & ~is_done[:-1]
            for group in np.unique(groups[is_ready]).tolist():
                is_done_after = is_done | np.append(is_ready & (groups == group), True)
                candidates[is_done_after.tobytes()] = ([*sequence, group], is_done_after)
        beam = sorted(candidates.values(), key=lambda state: urgency @ ~state[1][:-1])[:beam_width]
    return beam[0][0]
