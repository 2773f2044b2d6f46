"""CLEVR's attributes, answers and functions (Johnson et al., 2017)."""

from collections.abc import Iterable
from typing import NamedTuple

from ...syntax.grammar import Grammar
from ...syntax.layout import Layout
from ...syntax.signature import Role, Signature
from ...syntax.types import Slot, ValueType

# In the order in which a noun phrase says them, and its program filters by them.
ATTRIBUTES = {
    "size": ("large", "small"),
    "color": ("blue", "brown", "cyan", "gray", "green", "purple", "red", "yellow"),
    "material": ("metal", "rubber"),
    "shape": ("cube", "cylinder", "sphere"),
}
VALUES = tuple(value for values in ATTRIBUTES.values() for value in values)
ATTRIBUTE_OF = {value: attribute for attribute, values in ATTRIBUTES.items() for value in values}
RELATIONS = ("behind", "front", "left", "right")
SAID = {"left": "left_of", "right": "right_of", "front": "in_front_of", "behind": "behind"}  # as questions have them
ANSWERS = (*VALUES, "no", "yes", *map(str, range(11)))
ANSWER_TYPES = ("Bool", "Integer", *(attribute.title() for attribute in ATTRIBUTES))
SYNONYMS = {
    "big": "large",
    "tiny": "small",
    "metallic": "metal",
    "shiny": "metal",
    "matte": "rubber",
    "block": "cube",
    "ball": "sphere",
}


class Function(NamedTuple):
    """One function of the programs. Those of a `kind` differ only in their attribute."""

    kind: str
    inputs: tuple[str, ...]
    output: str
    words: tuple[str, ...] | None = None  # what its one literal may be
    group: str | None = None  # of the questions that it ends


FUNCTIONS = {
    "scene": Function("scene", (), "Objects"),
    **{f"filter_{a}": Function("filter", ("Objects",), "Objects", values) for a, values in ATTRIBUTES.items()},
    "unique": Function("unique", ("Objects",), "Object"),
    "relate": Function("relate", ("Object",), "Objects", RELATIONS),
    **{f"same_{a}": Function("same", ("Object",), "Objects") for a in ATTRIBUTES},
    "intersect": Function("intersect", ("Objects",) * 2, "Objects"),
    "union": Function("union", ("Objects",) * 2, "Objects"),
    "count": Function("count", ("Objects",), "Integer", group="count"),
    "exist": Function("exist", ("Objects",), "Bool", group="exist"),
    **{f"query_{a}": Function("query", ("Object",), a.title(), group="query attribute") for a in ATTRIBUTES},
    **{f"equal_{a}": Function("equal", (a.title(),) * 2, "Bool", group="compare attribute") for a in ATTRIBUTES},
    **{
        name: Function(name, ("Integer",) * 2, "Bool", group="compare numbers")
        for name in ("equal_integer", "less_than", "greater_than")
    },
}


def call(name: str, *children: Layout) -> Layout:
    """A step of a program that takes no word."""
    return Layout(name, (), children)


def attribute_in(name: str) -> str:
    """The 'color' of filter_color."""
    return name.rpartition("_")[2]


def in_spoken_order(values: Iterable[str]) -> list[str]:
    """Values in the order of their attributes."""
    return sorted(values, key=lambda value: list(ATTRIBUTES).index(ATTRIBUTE_OF[value]))


def _signature(name: str, function: Function) -> Signature:
    roles: list[Role] = [Slot.WORD] if function.words else []
    roles += [ValueType((kind,), object) for kind in function.inputs]
    return Signature(name, tuple(roles), ValueType((function.output,), object), function.words)


PROGRAMS = Grammar(
    map(_signature, FUNCTIONS, FUNCTIONS.values(), strict=True), [ValueType((kind,), object) for kind in ANSWER_TYPES]
)
