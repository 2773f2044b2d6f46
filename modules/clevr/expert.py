"""N2NMN's layouts, from CLEVR's programs."""

from collections.abc import Iterator

from nmn import Layout
from nmn.execution.module_set import Meaning
from nmn.syntax.layout import Address
from nmn.tasks.clevr.functions import FUNCTIONS

from .translate import classic_to_program, is_program

_NAMES = {
    "relate": "transform",
    "same": "find-same-property",
    "intersect": "and",
    "union": "or",
    "query": "describe",
    "equal": "same-property",
    "equal_integer": "equal-num",
    "greater_than": "more-num",
    "less_than": "less-num",
}


def expert_layout(layout: Layout) -> Layout:
    """From a program or a classic layout. Any other stays as it is."""
    program = classic_to_program(layout)
    return _from_program(program) if is_program(program) else layout


def expert_meaning(layout: Layout, gold: Layout | None) -> Meaning | None:
    """These layouts have no words, so only one that is shaped like the gold program's has a known meaning."""
    if gold is None or not is_program(gold) or _from_program(gold) != layout:
        return None
    return Meaning(gold, dict(_counterparts(layout, gold, (), ())))


def _counterparts(node: Layout, step: Layout, here: Address, there: Address) -> Iterator[tuple[Address, Address]]:
    while step.module == "unique":
        step, there = step.children[0], (*there, 0)
    yield here, there
    while FUNCTIONS[step.module].kind == FUNCTIONS[(step.children or [Layout("scene")])[0].module].kind == "filter":
        step, there = step.children[0], (*there, 0)
    for place, child in enumerate(node.children):
        below, address = step.children[place], (*there, place)
        if len(step.children) == 2 and FUNCTIONS[step.module].output == "Bool":
            below, address = below.children[0], (*address, 0)
        yield from _counterparts(child, below, (*here, place), address)


def _from_program(node: Layout) -> Layout:
    """The paper's expert layout: one module for a whole noun phrase, and comparisons that take attentions."""
    function = FUNCTIONS[node.module]
    compares = len(node.children) == 2 and function.output == "Bool"
    children = tuple(_from_program(child.children[0] if compares else child) for child in node.children)
    if function.kind == "unique" or (function.kind == "filter" and children[0].module in ("find", "filter")):
        return children[0]
    if function.kind == "filter" and children[0].module == "scene":
        return Layout("find")
    return Layout(_NAMES.get(function.kind, function.kind), (), children)
