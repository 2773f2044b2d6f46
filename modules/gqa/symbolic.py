"""GQA's programs, run on scene graphs. It has no weights, and runs on the host whatever the device.

A question about "the cup" may match several things. The first that has an answer gives it; with none, it fails.
"""

from collections.abc import Callable, Iterable
from typing import Annotated, Any

import numpy as np

import nmn
from nmn import Chosen, Fallible, Raw, UsageError
from nmn.tasks.gqa.graphs import Graph
from nmn.tasks.gqa.names import singular

from .knowledge import SCENE, Knowledge, meaning
from .translate import classic_to_gqa

Ids = list[str]
Graphs = Annotated[list[Graph], nmn.World()]
Objects = Annotated[list[Ids], nmn.Type("Objects")]
Answer = Annotated[list[Any], nmn.Type("Answer")]
Bool = Annotated[Answer, nmn.Type("Bool")]

_AS_ANSWER = {"to the left of": "left", "to the right of": "right", "in front of": "front"}
_HEALTHY = ("fruit", "vegetable")
_YOUNG = ("baby", "boy", "child", "girl", "kid", "calf", "kitten", "lamb", "puppy")
_DESCENDING = ("smaller", "shorter", "lower", "older", "less healthy")


def _module(name: str) -> Callable[[Any], Any]:
    return nmn.module(name, set="gqa-symbolic")


@nmn.module_set("gqa-symbolic")
class GqaSymbolic(nmn.ModuleSet):
    """GQA's functions, over scene graphs."""

    roots = (Answer,)
    light = True
    translate = staticmethod(classic_to_gqa)

    def __init__(self, concepts: dict[str, dict[str, list[str]]] | None = None) -> None:
        super().__init__()
        if concepts is None:
            raise UsageError("the gqa-symbolic modules run on scene graphs; use task: {name: gqa, world: graphs}")
        self.offers = {"knowledge": Knowledge(concepts)}

    def readable(self, values: Any, kind: str, world: list[Graph]) -> Any:
        if kind != "Objects" or values[0] == [SCENE]:
            return values
        graph = world[0]
        boxes = np.reshape([[t.x, t.y, t.x + t.w, t.y + t.h] for t in graph.objects.values()], (-1, 4))
        weights = np.isin(list(graph.objects), values[0]).astype(float)
        return Chosen(weights, boxes / np.maximum([graph.width, graph.height] * 2, 1), list(graph.objects))


class Rule(nmn.Module):
    """A function that may ask what words mean."""

    def __init__(self, knowledge: Knowledge) -> None:
        super().__init__()
        self.knows = knowledge

    def named(self, graph: Graph, name: str) -> Ids:
        """The things of that name, those that have the very name first."""
        found = [id_ for id_, thing in graph.objects.items() if self.knows.is_named(thing, name)]
        return sorted(found, key=lambda id_: singular(graph.objects[id_].name) != singular(name))

    def values(self, graph: Graph, ids: Ids, kind: str) -> set[str]:
        """What the first of the things that has a value of this kind has."""
        found = next(filter(None, (self.knows.values(graph, id_, kind) for id_ in ids)), [])
        return {meaning(singular(value)) for value in found}


def _said(truths: Iterable[object]) -> list[str]:
    return ["yes" if truth else "no" for truth in truths]


def _fallible(answers: Iterable[str | None]) -> Fallible[Answer]:
    found = list(answers)
    return Fallible(found, [answer is None for answer in found])


@_module("scene")
class Scene(Rule):
    """The image as a whole."""

    def forward(self, graphs: Graphs) -> Objects:
        return [[SCENE]] * len(graphs)


@_module("select")
class Select(Rule):
    """The things of that name."""

    def forward(self, graphs: Graphs, name: Raw) -> Objects:
        return list(map(self.named, graphs, name, strict=True))


@_module("filter")
class Filter(Rule):
    """Those that have the value."""

    wanted = True

    def forward(self, graphs: Graphs, kind: Raw, value: Raw, x: Objects) -> Objects:
        rows = zip(graphs, kind, value, x, strict=True)
        return [[id_ for id_ in ids if self.knows.has(graph, id_, k, v) == self.wanted] for graph, k, v, ids in rows]


@_module("exclude")
class Exclude(Filter):
    """Those that lack the value."""

    wanted = False


@_module("relate_subject")
class RelateSubject(Rule):
    """The things of that name which stand in the relation to the input."""

    def forward(self, graphs: Graphs, relation: Raw, name: Raw, x: Objects) -> Objects:
        return list(map(self.related, graphs, relation, name, x, strict=True))

    def related(self, graph: Graph, relation: str, name: str, anchors: Ids) -> Ids:
        """For one graph."""
        found = self.named(graph, name)
        return list(dict.fromkeys(id_ for to in anchors for id_ in found if self.holds(graph, id_, relation, to)))

    def holds(self, graph: Graph, found: str, relation: str, anchor: str) -> bool:
        """For one pair."""
        return self.knows.holds(graph, found, relation, anchor)


@_module("relate_object")
class RelateObject(RelateSubject):
    """The things of that name to which the input stands in the relation."""

    def holds(self, graph: Graph, found: str, relation: str, anchor: str) -> bool:
        return self.knows.holds(graph, anchor, relation, found)


@_module("relate_same")
class RelateSame(RelateSubject):
    """The other things of that name which share an attribute of that kind with the input."""

    def holds(self, graph: Graph, found: str, relation: str, anchor: str) -> bool:
        return found != anchor and bool(self.values(graph, [found], relation) & self.values(graph, [anchor], relation))


@_module("choose_subject")
class ChooseSubject(RelateSubject):
    """In which of two relations a thing of that name stands to the input."""

    def forward(self, graphs: Graphs, a: Raw, b: Raw, name: Raw, x: Objects) -> Fallible[Answer]:  # type: ignore[override]
        return _fallible(
            next((_AS_ANSWER.get(r, r) for r in relations if self.related(graph, r, own, ids)), None)
            for graph, own, ids, *relations in zip(graphs, name, x, a, b, strict=True)
        )


@_module("choose_object")
class ChooseObject(ChooseSubject, RelateObject):
    """In which of two relations the input stands to a thing of that name."""


@_module("exist")
class Exist(Rule):
    """Whether there is any."""

    def forward(self, x: Objects) -> Bool:
        return _said(x)


@_module("verify")
class Verify(Filter):
    """Whether any has the value."""

    def forward(self, graphs: Graphs, kind: Raw, value: Raw, x: Objects) -> Bool:
        return _said(super().forward(graphs, kind, value, x))


@_module("and")
class And(Rule):
    """Whether both hold."""

    def forward(self, a: Bool, b: Bool) -> Bool:
        return _said("no" not in pair for pair in zip(a, b, strict=True))


@_module("or")
class Or(Rule):
    """Whether either holds."""

    def forward(self, a: Bool, b: Bool) -> Bool:
        return _said("yes" in pair for pair in zip(a, b, strict=True))


@_module("query")
class Query(Rule):
    """The thing's name, or its value of that kind."""

    def forward(self, graphs: Graphs, kind: Raw, x: Objects) -> Fallible[Answer]:
        rows = zip(graphs, kind, x, strict=True)
        return _fallible(next((v for id_ in ids for v in self.knows.values(g, id_, k)), None) for g, k, ids in rows)


@_module("choose")
class Choose(Rule):
    """Which of two values the thing has."""

    def forward(self, graphs: Graphs, kind: Raw, a: Raw, b: Raw, x: Objects) -> Fallible[Answer]:
        return _fallible(
            next((value for id_ in ids for value in values if self.knows.has(graph, id_, k, value)), None)
            for graph, k, ids, *values in zip(graphs, kind, x, a, b, strict=True)
        )


@_module("same")
class Same(Rule):
    """Whether two things share a value of that kind."""

    wanted = True

    def forward(self, graphs: Graphs, kind: Raw, a: Objects, b: Objects) -> Bool:
        rows = zip(graphs, kind, a, b, strict=True)
        return _said(bool(self.values(g, x, k) & self.values(g, y, k)) == self.wanted for g, k, x, y in rows)


@_module("different")
class Different(Same):
    """Whether two things share no value of that kind."""

    wanted = False


@_module("all_same")
class AllSame(Rule):
    """Whether all of the things are alike in that kind of attribute."""

    wanted = True

    def forward(self, graphs: Graphs, kind: Raw, x: Objects) -> Bool:
        rows = zip(graphs, kind, x, strict=True)
        found = ([own for id_ in ids if (own := self.values(graph, [id_], k))] for graph, k, ids in rows)
        return _said(all(own & sets[0] for own in sets) == self.wanted for sets in found)


@_module("all_different")
class AllDifferent(AllSame):
    """Whether any of the things differ in that kind of attribute."""

    wanted = False


@_module("common")
class Common(Rule):
    """Which of color, material and shape two things share."""

    def forward(self, graphs: Graphs, a: Objects, b: Objects) -> Fallible[Answer]:
        return _fallible(
            next((k for k in ("color", "material", "shape") if self.values(g, x, k) & self.values(g, y, k)), None)
            for g, x, y in zip(graphs, a, b, strict=True)
        )


@_module("compare")
class Compare(Rule):
    """The name of the one that is bigger, taller, younger or the like."""

    def forward(self, graphs: Graphs, word: Raw, a: Objects, b: Objects) -> Fallible[Answer]:
        return _fallible(map(self._winner, graphs, word, a, b, strict=True))

    def _winner(self, graph: Graph, word: str, *sides: Ids) -> str | None:
        if not all(ids and ids[0] != SCENE for ids in sides):
            return None
        pick = min if word in _DESCENDING else max
        return graph.objects[pick((ids[0] for ids in sides), key=lambda id_: self._measure(graph, id_, word))].name

    def _measure(self, graph: Graph, id_: str, word: str) -> float:
        thing = graph.objects[id_]
        if "health" in word:
            return any(self.knows.is_named(thing, name) for name in _HEALTHY)
        if word in ("younger", "older"):
            return (singular(thing.name) in _YOUNG or "young" in thing.attributes) - ("old" in thing.attributes)
        lengths = {"taller": thing.h, "shorter": thing.h, "longer": max(thing.w, thing.h)}
        return -thing.y if word in ("higher", "lower") else lengths.get(word, thing.w * thing.h)
