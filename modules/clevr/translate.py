"""CLEVR's programs as layouts of the classic modules, and back.

    How many small cubes are left of the sphere?
    count(filter_shape[cube](filter_size[small](relate[left](unique(filter_shape[sphere](scene))))))
    measure[count](combine[and](combine[and](attend[small], attend[cube]), re-attend[left_of](attend[sphere])))

A comparison joins its two sides with combine[versus] for numbers, or combine[pair] for attributes, under a root that
names it. Each function leaves a layout of any other modules as it is.
"""

from functools import reduce

from nmn import Layout, LayoutError
from nmn.errors import shorten
from nmn.syntax.classic import ANYTHING, conjuncts, is_classic, join
from nmn.tasks.clevr.functions import (
    ATTRIBUTE_OF,
    FUNCTIONS,
    PROGRAMS,
    SAID,
    attribute_in,
    call,
    in_spoken_order,
)

_MEASURES = {"count": "count", "exist": "is", "greater_than": "more", "less_than": "fewer", "equal_integer": "as_many"}


def is_program(layout: Layout) -> bool:
    """Whether all of its modules are CLEVR's functions. If so it must be well typed."""
    return all(node.module in FUNCTIONS for _, node in layout.walk()) and bool(PROGRAMS.check(layout))


def program_to_classic(program: Layout) -> Layout:
    """A program in the classic modules."""
    if not is_program(program):
        return program
    kind, attribute = FUNCTIONS[program.module].kind, attribute_in(program.module)
    if len(program.children) == 1:
        region = _region(program.children[0])
    else:
        sides = tuple(_region(side.children[0]) for side in program.children)
        region = Layout("combine", ("pair" if kind == "equal" else "versus",), sides)
    if kind in _MEASURES:
        return Layout("measure", (_MEASURES[kind],), (region,))
    return Layout("classify", (attribute if kind == "query" else f"same_{attribute}",), (region,))


def _region(node: Layout) -> Layout:
    return join("and", _conditions(node)) or ANYTHING


def _conditions(node: Layout) -> list[Layout]:
    """What a set's members must satisfy, in the order of the sentence: attributes, and then relations."""
    attributes: list[Layout] = []
    while FUNCTIONS[node.module].kind in ("filter", "unique"):
        attributes[:0] = [Layout("attend", node.literals)] if node.literals else []
        node = node.children[0]
    if node.module in ("scene", "intersect"):
        return attributes + [condition for child in node.children for condition in _conditions(child)]
    word = "or" if node.module == "union" else SAID[node.literals[0]] if node.literals else node.module
    return [
        *attributes,
        Layout("combine" if word == "or" else "re-attend", (word,), tuple(map(_region, node.children))),
    ]


def classic_to_program(layout: Layout) -> Layout:
    """A layout of the classic modules as a program, if its words are CLEVR's."""
    if not is_classic(layout):
        return layout
    try:
        return _answer(layout)
    except LayoutError as error:
        raise LayoutError(f"layout '{shorten(str(layout))}': {error} has no counterpart in CLEVR's functions") from None


def _answer(root: Layout) -> Layout:
    word = root.literals[0]
    if root.module == "measure":
        name = next((name for name, own in _MEASURES.items() if own == word), "")
    else:
        name = f"equal_{word.removeprefix('same_')}" if word.startswith("same_") else f"query_{word}"
    if name not in FUNCTIONS or root.module not in ("measure", "classify"):
        raise LayoutError(root.call)
    [region], function = root.children, FUNCTIONS[name]
    if len(function.inputs) == 1:
        return call(name, _one(region) if function.kind == "query" else _objects(region))
    if region.module != "combine":
        raise LayoutError(root.call)
    if function.kind == "equal":
        return call(name, *(call(name.replace("equal", "query"), _one(side)) for side in region.children))
    return call(name, *(call("count", _objects(side)) for side in region.children))


def _objects(region: Layout) -> Layout:
    values, sources = [], []
    spatial = {word: relation for relation, word in SAID.items()}
    for node in conjuncts(region):
        module, (word,), children = node
        if (module, word) == ("combine", "or"):
            sources.append(call("union", *map(_objects, children)))
        elif module == "re-attend" and word in spatial:
            sources.append(Layout("relate", (spatial[word],), (_one(children[0]),)))
        elif module == "re-attend" and word.startswith("same_") and word in FUNCTIONS:
            sources.append(call(word, _one(children[0])))
        elif module == "attend" and word in ATTRIBUTE_OF:
            values.append(word)
        elif node != ANYTHING:
            raise LayoutError(node.call)
    program = reduce(lambda a, b: call("intersect", a, b), sources or [Layout("scene")])
    for value in in_spoken_order(values):
        program = Layout(f"filter_{ATTRIBUTE_OF[value]}", (value,), (program,))
    return program


def _one(region: Layout) -> Layout:
    return call("unique", _objects(region))
