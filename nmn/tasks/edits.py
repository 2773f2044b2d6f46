"""Edited layouts, from which contrast sets are made."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

from ..syntax.layout import Layout
from .numbers import number_of

APPEND, CHANGE, REPLACE, PRUNE = KINDS = ("append boolean", "change last step", "replace operator", "prune step")


class Constraint(NamedTuple):
    """What is known of an answer without its world: it is one of `words`, or a number within `bounds`, or anything."""

    words: tuple[str, ...] = ()
    bounds: tuple[float, float] | None = None

    def allows(self, answer: Any) -> bool:
        """Whether this answer meets it."""
        if self.bounds:
            return self.bounds[0] <= number_of(str(answer)) <= self.bounds[1]
        return str(answer) in self.words if self.words else answer is not None

    def __str__(self) -> str:
        if not self.bounds:
            return " or ".join(self.words) or "any"
        least, most = self.bounds
        return "a number" + f" of at least {least:g}" * (least > 0) + f" of at most {most:g}" * (most < math.inf)


BOOLEAN, NUMBER = Constraint(("yes", "no")), Constraint(bounds=(0, math.inf))


class Edit(NamedTuple):
    """A new layout. It `is_safe` if it is well posed wherever the original is."""

    kind: str
    layout: Layout
    constraint: Constraint
    is_safe: bool = False


def surroundings(layout: Layout) -> Iterator[tuple[list[Layout], Layout, Any]]:
    """Each node with its ancestors, root first, and a function that gives the whole with another node in its place."""
    yield [], layout, lambda new: new
    for place, child in enumerate(layout.children):
        for above, node, put in surroundings(child):

            def whole(new: Layout, place: int = place, put: Any = put) -> Layout:
                return layout._replace(children=(*layout.children[:place], put(new), *layout.children[place + 1 :]))

            yield [layout, *above], node, whole
