"""Editing layouts about the Olympic games."""

import random
from collections.abc import Iterator
from typing import Any

from ...syntax.layout import Layout
from ..edits import APPEND, BOOLEAN, CHANGE, NUMBER, PRUNE, REPLACE, Constraint, Edit, surroundings
from .wording import FIELDS, NUMERIC

_OPPOSITES = {"argmax": "argmin", "argmin": "argmax", "greater": "less", "less": "greater"}


def edits_of(layout: Layout, answer: Any, rng: random.Random) -> Iterator[Edit]:
    """Of a layout that selects a cell."""
    if layout.module != "select":
        return
    (asked,), (rows,) = layout.literals, layout.children
    if str(answer).isdecimal():
        known, step = int(str(answer)), rng.randint(1, 3)
        bound = rng.choice([known, known + step, abs(known - step), known * (step + 1), known // (step + 1)])
        comparison = rng.choice(["above", "below", "equals"])
        yield Edit(APPEND, Layout(comparison, (), (layout, Layout("value", (str(bound),)))), BOOLEAN)
    for other in (field for field in FIELDS if (field,) != rows.literals or rows.module != "where"):
        yield Edit(CHANGE, layout._replace(literals=(other,)), _kind_of(other))
    for _, node, put in surroundings(layout):
        if node.module in _OPPOSITES:
            yield Edit(REPLACE, put(node._replace(module=_OPPOSITES[node.module])), _kind_of(asked))
        if node.module in ("greater", "less"):
            yield Edit(PRUNE, put(node.children[0]), _kind_of(asked))
            yield from [Edit(CHANGE, Layout("count", (), (node,)), NUMBER)] * len(FIELDS)  # as likely as another field


def _kind_of(field: str) -> Constraint:
    return NUMBER if field in NUMERIC else Constraint()
