"""GQA's programs as typed layouts.

    Is the cake on a platter?    select: cake (4) -> verify rel: platter,on,o (-)
    exist(relate_object[on, platter](select[cake]))

A program knows things that its question doesn't say. Its object ids and `(-)` marks show what exists, and so do the
order of its alternatives and its plurals, which come from the scene graph. Ids and marks are dropped, and order and
number follow the question.
"""

import functools
import re
from collections.abc import Sequence

import msgspec

from ...errors import LayoutError
from ...syntax.grammar import Grammar
from ...syntax.layout import MAX_DEPTH, MAX_NODES, Layout
from ...syntax.signature import Signature
from ...syntax.types import Slot, ValueType
from .names import singular

ANY = "thing"  # the name that every object has, and the kind of an attribute that the program gives none for
_OBJECTS, _ANSWER = ValueType(("Objects",), object), ValueType(("Answer",), object)
_BOOL = ValueType(("Answer", "Bool"), object)
_SIGNATURES: dict[str, tuple[int, tuple[ValueType, ...], ValueType]] = {  # literals, inputs and output
    "scene": (0, (), _OBJECTS),
    "select": (1, (), _OBJECTS),
    **dict.fromkeys(
        ["filter", "exclude", "relate_subject", "relate_object", "relate_same"], (2, (_OBJECTS,), _OBJECTS)
    ),
    "exist": (0, (_OBJECTS,), _BOOL),
    "verify": (2, (_OBJECTS,), _BOOL),
    **dict.fromkeys(["and", "or"], (0, (_BOOL, _BOOL), _BOOL)),
    **dict.fromkeys(["all_same", "all_different"], (1, (_OBJECTS,), _BOOL)),
    **dict.fromkeys(["same", "different"], (1, (_OBJECTS, _OBJECTS), _BOOL)),
    "query": (1, (_OBJECTS,), _ANSWER),
    **dict.fromkeys(["choose", "choose_subject", "choose_object"], (3, (_OBJECTS,), _ANSWER)),
    "common": (0, (_OBJECTS, _OBJECTS), _ANSWER),
    "compare": (1, (_OBJECTS, _OBJECTS), _ANSWER),
}
PROGRAMS = Grammar(
    [Signature(name, (*[Slot.RAW] * count, *inputs), output) for name, (count, inputs, output) in _SIGNATURES.items()],
    [_ANSWER],
)
_IDS = re.compile(r"\([\d,\s-]*\)")
_WORD = re.compile(r"\w+(?:[-']\w+)*")
_ROLES = {"s": "subject", "o": "object"}


class Step(msgspec.Struct, gc=False):
    """One step of a program, as the files have it."""

    operation: str
    argument: str = ""
    dependencies: tuple[int, ...] = ()


def to_layout(steps: Sequence[Step], question: str) -> Layout:
    """A program's layout, which may still be ill typed."""
    if len(steps) > MAX_DEPTH:
        raise LayoutError(f"it is longer than the limit of {MAX_DEPTH} steps")
    wording, nodes, sizes = _Wording(question), list[Layout](), list[int]()
    for step in steps:
        if not all(0 <= n < len(nodes) for n in step.dependencies):
            raise LayoutError(f"'{step.operation}' depends on {list(step.dependencies)}, which are no earlier steps")
        sizes.append(1 + sum(sizes[n] for n in step.dependencies))
        if sizes[-1] > MAX_NODES:
            raise LayoutError(f"it makes a tree of more than the limit of {MAX_NODES:,} nodes")
        nodes.append(_node(step, wording.in_order([nodes[n] for n in step.dependencies]), wording))
    return nodes[-1]


class _Wording:
    """Where a question says things, and in which number."""

    def __init__(self, question: str) -> None:
        self._words = _WORD.findall(question.lower().replace("'s ", " "))
        self._singulars = list(map(singular, self._words))

    def name(self, name: str) -> str:
        if name in ("_", ""):
            return ANY
        start, space, last = singular(name).rpartition(" ")
        return start + space + (self._words[self._singulars.index(last)] if last in self._singulars else last)

    def place(self, phrase: str) -> tuple[int, str]:
        words = [singular(word) for word in phrase.split() if word not in ("to", "the", "of")]
        found = [self._singulars.index(word) for word in words if word in self._singulars]
        return max(found, default=len(self._words)), phrase

    def in_order(self, branches: list[Layout]) -> tuple[Layout, ...]:
        """By the first word that each has to itself. No function of two inputs depends on their order."""
        if len(branches) != 2:
            return tuple(branches)
        first, second = ({x for _, node in branch.walk() for x in node.literals[-1:]} for branch in branches)
        keys = [min(map(self.place, own), default=(len(self._words), "")) for own in (first - second, second - first)]
        return tuple(branch for _, branch in sorted(zip(keys, branches, strict=True)))


def _node(step: Step, inputs: tuple[Layout, ...], wording: _Wording) -> Layout:
    verb, _, kind = step.operation.strip().partition(" ")
    argument = _bare(step.argument)
    if verb == "select":
        return Layout("scene") if argument == "scene" else Layout(verb, (wording.name(argument),), inputs)
    if verb == "relate" or kind == "rel":
        return _relation(verb, argument, inputs, wording)
    if verb == "filter" and argument.startswith("not("):
        return Layout("exclude", (kind or ANY, argument[4:].removesuffix(")").strip()), inputs)
    if verb in ("filter", "verify"):
        return Layout(verb, (kind or ANY, argument), inputs)
    if verb == "choose" and len(inputs) == 2:
        return Layout("compare", (kind,), inputs)
    if verb == "choose":
        return Layout(verb, (kind or ANY, *sorted(argument.split("|"), key=wording.place)), inputs)
    if verb in ("same", "different"):
        return Layout(verb if len(inputs) == 2 else f"all_{verb}", (kind or argument,), inputs)
    return Layout(verb, (argument,) if verb == "query" else (), inputs)


@functools.lru_cache(1 << 16)
def _bare(argument: str) -> str:
    return " ".join(_IDS.sub("", argument).split())


def _relation(verb: str, argument: str, inputs: tuple[Layout, ...], wording: _Wording) -> Layout:
    parts = [part.strip() for part in argument.split(",")]
    if len(parts) != 3 or not (parts[2] in _ROLES or parts[1].startswith("same ")):
        raise LayoutError(f"the relation '{argument}' is not written as 'name,relation,s' or 'name,relation,o'")
    name, relation, role = wording.name(parts[0]), parts[1], _ROLES.get(parts[2])
    if verb == "choose":
        return Layout(f"choose_{role}", (*sorted(relation.split("|"), key=wording.place), name), inputs)
    related = Layout(f"relate_{role or 'same'}", (relation if role else relation.removeprefix("same "), name), inputs)
    return Layout("exist", (), (related,)) if verb == "verify" else related
