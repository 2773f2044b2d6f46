"""GQA's scene graphs."""

from pathlib import Path

import msgspec

from ...files import read_typed


class Relation(msgspec.Struct, gc=False):
    """An edge from the thing that holds it."""

    name: str
    object: str


class Thing(msgspec.Struct, gc=False):
    """A node, with its box in pixels."""

    name: str
    x: float = 0
    y: float = 0
    w: float = 0
    h: float = 0
    attributes: tuple[str, ...] = ()
    relations: tuple[Relation, ...] = ()


class Graph(msgspec.Struct, gc=False):
    """One image's things, by id."""

    objects: dict[str, Thing]
    width: float = 1
    height: float = 1
    location: str | None = None
    weather: str | None = None

    def describe(self) -> list[str]:
        """A line for each thing."""
        return [f"{id_}: {' '.join([*thing.attributes, thing.name])}" for id_, thing in self.objects.items()]


def read_graphs(path: Path) -> dict[str, Graph]:
    """The graphs of a file, by image id."""
    return read_typed(path, dict[str, Graph], "GQA's scene graphs")
