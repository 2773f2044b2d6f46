"""CLEVR's scenes and GQA's scene graphs in one form: nodes and edges that are labelled with words."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ..syntax.vocabulary import Vocabulary
from .clevr.functions import ATTRIBUTES, RELATIONS, SAID, VALUES
from .clevr.scenes import Scenes
from .gqa.graphs import Graph


class ConceptGraphs(NamedTuple):
    """A batch of graphs. Numbers are places in `concepts`, and -1 pads."""

    concepts: Sequence[str]
    properties: Sequence[str]
    nodes: np.ndarray  # [graphs, nodes, properties, values]
    relations: np.ndarray  # [graphs, edges]
    ends: np.ndarray  # [graphs, edges, 2]: from which node, and to which

    @staticmethod
    def of(worlds: Any) -> ConceptGraphs | None:
        """None for worlds of any other kind."""
        if isinstance(worlds, Scenes):
            return _of_scenes(worlds)
        return _of_graphs(worlds) if isinstance(worlds, list) and isinstance(worlds[0], Graph) else None


def _of_scenes(scenes: Scenes) -> ConceptGraphs:
    values, related = scenes.values[scenes.rows].astype(np.int64), scenes.related[scenes.rows]
    scene, start, relation, end = (related[..., None] >> np.arange(values.shape[1]) & 1).nonzero()
    edges = np.stack([len(VALUES) + relation, start, end], 1)
    concepts = [*VALUES, *(SAID.get(name, name) for name in RELATIONS)]
    return _joined(concepts, list(ATTRIBUTES), values[..., None], [edges[scene == n] for n in range(len(scenes))])


def _of_graphs(graphs: list[Graph]) -> ConceptGraphs:
    things = [list(graph.objects.values()) for graph in graphs]
    most = max([1, *(len(thing.attributes) for own in things for thing in own)])
    concepts, nodes, edges = Vocabulary(), np.full((len(graphs), max(1, *map(len, things)), 2, most), -1), []
    for graph, own, rows in zip(graphs, things, nodes, strict=True):
        places = {id_: place for place, id_ in enumerate(graph.objects)}
        for thing, row in zip(own, rows, strict=False):
            row[0, 0], row[1, : len(thing.attributes)] = (
                concepts.add(thing.name),
                list(map(concepts.add, thing.attributes)),
            )
        found = [
            (concepts.add(r.name), n, places[r.object])
            for n, t in enumerate(own)
            for r in t.relations
            if r.object in places
        ]
        edges.append(np.array(found, dtype=np.int64).reshape(-1, 3))
    return _joined(concepts.words, ["name", "attribute"], nodes, edges)


def _joined(concepts: list[str], properties: list[str], nodes: np.ndarray, edges: list[np.ndarray]) -> ConceptGraphs:
    table = np.tile([-1, 0, 0], (len(edges), max(1, *map(len, edges)), 1))
    for rows, own in zip(table, edges, strict=True):
        rows[: len(own)] = own
    return ConceptGraphs(concepts, properties, nodes, table[..., 0], table[..., 1:])
