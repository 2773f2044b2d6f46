"""What a scene graph says of its things, given which words fall under which."""

import functools
import re
from collections.abc import Iterable, Mapping

from nmn.tasks.gqa.graphs import Graph, Thing
from nmn.tasks.gqa.names import singular
from nmn.tasks.gqa.programs import ANY

SCENE = "scene"  # the id of the whole image
_ANYTHING = (ANY, "this", "that", "it", "these", "object", "item")
_OPPOSITES = [("to the left of", "to the right of"), ("in front of", "behind"), ("above", "below")]
_CONVERSE = dict(_OPPOSITES) | {b: a for a, b in _OPPOSITES} | {word: word for word in ("near", "next to", "beside")}
_ALIKE = [
    ("below", "under", "beneath", "underneath"),
    ("near", "next to", "beside", "by", "close to"),
    ("on", "on top of"),
    ("in", "inside"),
    ("above", "over"),
    ("large", "big", "huge", "giant"),
    ("small", "little", "tiny"),
    ("wood", "wooden"),
    ("metal", "metallic"),
    ("gray", "grey"),
]
_MEANING = {word: words[0] for words in _ALIKE for word in words}
_SIDES = {"hposition": ("left", "right"), "vposition": ("top", "bottom")}


def meaning(word: str) -> str:
    """Equal for near synonyms."""
    return _MEANING.get(word, word)


@functools.lru_cache(1 << 12)
def _stem(relation: str) -> str:
    """Equal for 'sit on', 'sits on' and 'sitting on'."""
    verb, space, rest = meaning(relation).partition(" ")
    return re.sub(r"(.)\1?(?:ing|e?s|e)?$", r"\1", verb) + space + rest


class Knowledge:
    """`concepts` is what the task learned from its training split."""

    def __init__(self, concepts: Mapping[str, Mapping[str, Iterable[str]]]) -> None:
        self._kinds, self._names = ({key: set(own) for key, own in concepts[g].items()} for g in ("kinds", "names"))

    def is_named(self, thing: Thing, name: str) -> bool:
        """Whether the thing has that name, or one that falls under it: a tennis player is a player and a person."""
        own, wanted = singular(thing.name), singular(name)
        under, noun = self._names.get(wanted, ()), own.rpartition(" ")[2]
        return name in _ANYTHING or wanted in (own, noun) or own in under or noun in under

    def values(self, graph: Graph, id_: str, kind: str) -> list[str]:
        """The thing's values of one kind of attribute, or all its attributes if the kind is unknown."""
        if id_ == SCENE:
            return self._of_scene(graph, kind)
        thing = graph.objects[id_]
        if kind in ("name", "type"):
            return [thing.name]
        if kind in _SIDES:
            return [_SIDES[kind][_position(graph, thing, kind) > 0.5]]
        known = self._kinds.get(kind)
        found = [word for word in thing.attributes if known is None or word in known or meaning(word) in known]
        implied = ("female", "male") if kind in ("gender", ANY) else ()
        return found + [word for word in implied if self.is_named(thing, word)]

    def has(self, graph: Graph, id_: str, kind: str, value: str) -> bool:
        """Whether the thing has that value."""
        if id_ == SCENE:
            return singular(value) in map(singular, self._of_scene(graph, kind))
        if kind in ("name", "type"):
            return self.is_named(graph.objects[id_], value)
        if kind in _SIDES and value == "middle":
            return all(abs(_position(graph, graph.objects[id_], axis) - 0.5) < 0.3 for axis in _SIDES)
        return meaning(value) in map(meaning, self.values(graph, id_, kind if kind in _SIDES else ANY))

    def holds(self, graph: Graph, subject: str, relation: str, object_: str) -> bool:
        """Whether an edge says so, or its converse does."""

        def edge(start: str, name: str | None, end: str) -> bool:
            edges = graph.objects[start].relations if start != SCENE else ()
            return any(own.object == end and _stem(own.name) == name for own in edges)

        converse = _CONVERSE.get(meaning(relation))
        return edge(subject, _stem(relation), object_) or edge(object_, converse and _stem(converse), subject)

    def _of_scene(self, graph: Graph, kind: str) -> list[str]:
        things = graph.objects.values()
        if kind == "location":
            return [graph.location] if graph.location else []
        if kind == "weather":
            of_sky = [word for t in things if t.name == "sky" for word in t.attributes if word in self._kinds[kind]]
            return [*filter(None, [graph.weather]), *of_sky]
        return [t.name for t in sorted(things, key=lambda t: -t.w * t.h) if self.is_named(t, "place")]


def _position(graph: Graph, thing: Thing, axis: str) -> float:
    """Of the thing's centre, from 0 to 1."""
    start, length, whole = (thing.x, thing.w, graph.width) if axis == "hposition" else (thing.y, thing.h, graph.height)
    return (start + length / 2) / (whole or 1)
