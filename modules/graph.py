"""The computer of Liang et al., "Neural Symbolic Machines" (2017): exact steps over a knowledge graph.

    what is the nationality of claudius's parent?    hop[nationality](hop[parents](entity[claudius]))

A value is a sorted array of entities. All rows of a batch look at one graph.
"""

import itertools
from collections.abc import Sequence
from typing import Annotated, Any

import numpy as np
from pydantic import PositiveInt

import nmn
from nmn import Fallible, Raw, UsageError
from nmn.syntax.column import starts_of
from nmn.tasks.graphs.graph import KnowledgeGraph
from nmn.tasks.name_sets import Names

Graphs = Annotated[list[KnowledgeGraph], nmn.World()]
Entities = Annotated[list[np.ndarray], nmn.Type("Entities")]
Count = Annotated[list[int], nmn.Type("Count")]


@nmn.module_set("graph")
class GraphSet(nmn.ModuleSet):
    """Hops, filters and superlatives over a knowledge graph."""

    roots = (Entities, Count)
    light = True

    def stem(self, worlds: Any) -> list[KnowledgeGraph]:
        if not (isinstance(worlds, list) and isinstance(worlds[0], KnowledgeGraph)):
            raise UsageError("the graph modules run on a knowledge graph; use task: graph")
        self._graph = worlds[0]
        return worlds

    def head(self, values: list[Any], kind: str) -> list[Names]:
        return [Names([str(own)] if kind == "Count" else map(self._graph.name, own.tolist())) for own in values]

    def readable(self, values: list[Any], kind: str, world: list[KnowledgeGraph]) -> list[Names]:
        return self.head(values, kind)


@nmn.module("entity", set="graph")
class Entity(nmn.Module):
    """The entity of that name. It fails if the graph has none."""

    def forward(self, graphs: Graphs, name: Raw) -> Fallible[Entities]:
        found = graphs[0].entities(name)
        return Fallible(found, [not len(own) for own in found])


@nmn.module("hop", set="graph")
class Hop(nmn.Module):
    """All that the members have under the relation; ~relation goes backwards. It fails on an unknown relation."""

    def __init__(self, most: PositiveInt = 2000) -> None:
        super().__init__()
        self.most = most

    def forward(self, graphs: Graphs, relation: Raw, sets: Entities) -> Fallible[Entities]:
        rows, _, ends, unknown = _edges(graphs[0], relation, sets)
        return Fallible(_grouped(rows, ends, len(sets)), unknown)

    def offer(self, graphs: Graphs, sets: Entities) -> list[Sequence[str]]:
        """The relations that the members have, unless they lead to more than `most` entities."""
        rows, members = _flat(sets)
        places, relations, counts = graphs[0].leaving(members)
        pairs, inverse = np.unique(_paired(rows[places], relations), return_inverse=True)
        pairs = pairs[np.bincount(inverse, counts) <= self.most]
        return _spelled(graphs[0], _grouped(pairs >> 32, pairs & 0xFFFFFFFF, len(sets)))


@nmn.module("filter", set="graph")
class Filter(nmn.Module):
    """The members of the first set that have, under the relation, a member of the second."""

    def forward(self, graphs: Graphs, relation: Raw, sets: Entities, wanted: Entities) -> Fallible[Entities]:
        rows, members, ends, unknown = _edges(graphs[0], relation, sets)
        kept = np.isin(_paired(rows, ends), _paired(*_flat(wanted)))
        return Fallible(_grouped(rows[kept], members[kept], len(sets)), unknown)

    def offer(self, graphs: Graphs, sets: Entities, wanted: Entities) -> list[Sequence[str]]:
        """For a set of several, the relations that lead out of it and into the second."""
        pairs = zip(sets, _relations(graphs[0], sets), _relations(graphs[0], wanted), strict=True)
        return _spelled(
            graphs[0], [np.intersect1d(out, into ^ 1) if len(own) > 1 else out[:0] for own, out, into in pairs]
        )


@nmn.module("argmax", set="graph")
class Argmax(nmn.Module):
    """The members with the largest number or date under the relation: all that tie.

    It fails if one of their values can't be compared with the others.
    """

    sign = 1

    def forward(self, graphs: Graphs, relation: Raw, sets: Entities) -> Fallible[Entities]:
        rows, members, ends, unknown = _edges(graphs[0], relation, sets)
        numbers, failed = np.full(len(ends), np.nan), unknown.copy()
        bounds = starts_of(np.bincount(rows, minlength=len(sets))).tolist()  # `rows` is sorted
        for row, (start, end) in enumerate(itertools.pairwise(bounds)):
            values = graphs[0].parse_values(ends[start:end].tolist())
            if values is None:
                failed[row] = True
            else:
                numbers[start:end] = values
        numbers *= self.sign
        best = np.full(len(sets), np.nan)
        np.fmax.at(best, rows, numbers)
        kept = numbers == best[rows]
        return Fallible(_grouped(rows[kept], members[kept], len(sets)), failed)

    def offer(self, graphs: Graphs, sets: Entities) -> list[Sequence[str]]:
        """For a set of several, its relations to numbers."""
        graph, several = graphs[0], [own if len(own) > 1 else own[:0] for own in sets]
        return _spelled(graph, [own[graph.numeric[own]] for own in _relations(graph, several)])


@nmn.module("argmin", set="graph")
class Argmin(Argmax):
    """The members with the smallest number or date under the relation."""

    sign = -1


@nmn.module("count", set="graph")
class Counting(nmn.Module):
    """The number of members."""

    def forward(self, sets: Entities) -> Count:
        return list(map(len, sets))


@nmn.module("and", set="graph")
class And(nmn.Module):
    """The members of both."""

    def forward(self, first: Entities, second: Entities) -> Entities:
        return list(map(np.intersect1d, first, second, strict=True))

    def offer(self, first: Entities, second: Entities) -> list[Sequence[str]]:
        """Only for sets that differ."""
        return [[""] * (a.tobytes() != b.tobytes()) for a, b in zip(first, second, strict=True)]


@nmn.module("or", set="graph")
class Or(And):
    """The members of either."""

    def forward(self, first: Entities, second: Entities) -> Entities:
        return list(map(np.union1d, first, second, strict=True))


def _flat(sets: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """The row of each member, and the members."""
    return np.repeat(np.arange(len(sets)), list(map(len, sets))), np.concatenate(sets)


def _paired(rows: np.ndarray, members: np.ndarray) -> np.ndarray:
    return rows << 32 | members


def _grouped(rows: np.ndarray, members: np.ndarray, count: int) -> list[np.ndarray]:
    """The distinct members of each of `count` rows."""
    pairs = np.unique(_paired(rows, members))
    bounds, members = starts_of(np.bincount(pairs >> 32, minlength=count)).tolist(), pairs & 0xFFFFFFFF
    return [members[bounds[row] : bounds[row + 1]] for row in range(count)]


def _edges(graph: KnowledgeGraph, relation: list[str], sets: list[np.ndarray]) -> tuple[np.ndarray, ...]:
    """The row, start and end of each edge along a row's relation; and which rows' relations the graph lacks."""
    numbers, (rows, members) = graph.relation_numbers(relation), _flat(sets)
    places, ends = graph.follow(members, numbers[rows])
    return rows[places], members[places], ends, numbers < 0


def _relations(graph: KnowledgeGraph, sets: list[np.ndarray]) -> list[np.ndarray]:
    rows, members = _flat(sets)
    places, relations, _ = graph.leaving(members)
    return _grouped(rows[places], relations, len(sets))


def _spelled(graph: KnowledgeGraph, relations: list[np.ndarray]) -> list[Sequence[str]]:
    names, offered = graph.relations.words, graph.offered
    return [[names[number] for number in own.tolist() if offered[number]] for own in relations]
