"""Composing calls by their types.

A part is a layout with open slots. Joining two puts one, the argument, into a slot of the other. If each has a single
slot, the argument's stays open, so "large" and "cube" make one filter. Otherwise the argument is closed first.

What needs no word is supplied: between two types, the one shortest chain of wordless modules (`unique`); and in a slot
that stays open, the one smallest wordless layout (`scene`).
"""

from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from nmn import Grammar, Layout
from nmn.syntax.types import ValueType

_LONGEST_CHAIN = 2


class State(NamedTuple):
    """What the chart knows of a part."""

    top: Hashable
    slots: tuple[Hashable, ...]


@dataclass(frozen=True)
class Rules:
    """A grammar over numbered states. A join's label is twice the slot, plus 1 if the argument is on the left."""

    table: np.ndarray  # [4, rules]: parent, left, right and label
    leaves: np.ndarray  # [leaves]: the state of each
    finals: np.ndarray  # [states]: whether it may be the root


class Derivation(NamedTuple):
    """A leaf at one word, or a join. `first` and `last` are its outermost words."""

    first: int
    last: int
    label: int  # the leaf's number, or the join's label
    parts: tuple[Derivation, ...] = ()

    def walk(self) -> Iterable[Derivation]:
        """It and all below it."""
        yield self
        for part in self.parts:
            yield from part.walk()


def make_rules(
    leaves: Sequence[State],
    fits: Callable[[Hashable, Hashable], bool],
    closes: Callable[[Hashable], bool],
    is_root: Callable[[Hashable], bool],
) -> Rules:
    """All that can be built from `leaves`, given which top `fits` which slot and which slots may stay open."""
    numbers = {state: number for number, state in enumerate(dict.fromkeys(leaves))}
    states, rules = list(numbers), []
    for newest, state in enumerate(states):  # the list grows
        pairs = [(state, other) for other in states[: newest + 1]] + [(other, state) for other in states[:newest]]
        for function, argument in pairs:
            for place, slot in enumerate(function.slots):
                composes = len(function.slots) == len(argument.slots) == 1
                if not (fits(argument.top, slot) and (composes or all(map(closes, argument.slots)))):
                    continue
                rest = argument.slots if composes else function.slots[:place] + function.slots[place + 1 :]
                if (parent := numbers.setdefault(State(function.top, rest), len(numbers))) == len(states):
                    states.append(State(function.top, rest))
                rules.append((parent, numbers[function], numbers[argument], 2 * place))
                rules.append((parent, numbers[argument], numbers[function], 2 * place + 1))
    finals = [is_root(state.top) and all(map(closes, state.slots)) for state in states]
    table = np.array(rules, dtype=np.int64).reshape(-1, 4).T
    return Rules(table, np.array([numbers[state] for state in leaves]), np.array(finals))


@dataclass(eq=False)
class _Node:
    call: Layout
    children: list[_Node | None]


class Composer:
    """The chains and defaults of a grammar, and the way between layouts and derivations."""

    def __init__(self, grammar: Grammar) -> None:
        self.grammar = grammar
        wordless = [s for s in grammar.signatures if not s.literals]
        self._steps = [s for s in wordless if len(s.inputs) == 1]
        kinds = {kind for s in grammar.signatures for kind in (*s.inputs, s.output)}
        self._chains = {(given, wanted): self._chain(given, wanted) for given in kinds for wanted in kinds}
        self._defaults: dict[Hashable, Layout] = {}
        for wanted in kinds:
            ends = [s for s in wordless if not s.inputs and self._chains[s.output, wanted] is not None]
            if len(ends) == 1:
                self._defaults[wanted] = self._coerced(Layout(ends[0].name), wanted)

    def typed_rules(self, calls: Sequence[Layout]) -> Rules:
        """For every well-typed layout of these calls. A leaf's number is its call's."""
        signatures = [self.grammar.signature(call.module) for call in calls]
        return make_rules(
            [State(signature.output, signature.inputs) for signature in signatures],
            lambda given, wanted: self._chains[given, wanted] is not None,  # type: ignore[index]
            self._defaults.__contains__,
            self.grammar.answers_with,  # type: ignore[arg-type]
        )

    def spoken(self, layout: Layout) -> tuple[list[Layout], tuple[tuple[int, ...], ...]]:
        """The calls that need a word, root first; and for each one's slots, which of them is there, or -1."""
        calls: list[Layout] = []
        children: list[tuple[int, ...]] = []

        def add(node: Layout) -> int:
            number = len(calls)
            calls.append(Layout(node.module, node.literals))
            children.append(())
            slots = zip(node.children, self.grammar.signature(node.module).inputs, strict=True)
            children[number] = tuple(
                -1 if child == self._defaults.get(kind) else add(self._bare(child, kind)) for child, kind in slots
            )
            return number

        add(layout)
        return calls, tuple(children)

    def layout_of(self, derivation: Derivation, calls: Sequence[Layout]) -> Layout:
        """What a derivation means, where its leaves number `calls`."""

        def build(own: Derivation) -> tuple[_Node, list[tuple[_Node, int]]]:
            if not own.parts:
                node = _Node(calls[own.label], [None] * len(self.grammar.signature(calls[own.label].module).inputs))
                return node, [(node, place) for place in range(len(node.children))]
            (top, slots), (argument, its_slots) = map(build, own.parts[:: -1 if own.label % 2 else 1])
            composes = len(slots) == len(its_slots) == 1
            owner, place = slots.pop(own.label // 2)
            owner.children[place] = argument
            return top, its_slots if composes else slots

        return self._finished(build(derivation)[0])

    def _finished(self, node: _Node) -> Layout:
        slots = zip(node.children, self.grammar.signature(node.call.module).inputs, strict=True)
        children = (self._coerced(self._finished(x), kind) if x else self._defaults[kind] for x, kind in slots)
        return node.call._replace(children=tuple(children))

    def _chain(self, given: ValueType, wanted: ValueType) -> tuple[str, ...] | None:
        paths: list[tuple[tuple[str, ...], ValueType]] = [((), given)]
        for _ in range(_LONGEST_CHAIN + 1):
            if found := [names for names, kind in paths if kind.fits(wanted)]:
                return found[0] if len(found) == 1 else None
            paths = [
                ((*names, s.name), s.output) for names, kind in paths for s in self._steps if kind.fits(s.inputs[0])
            ]
        return None

    def _coerced(self, layout: Layout, wanted: ValueType) -> Layout:
        for name in self._chains[self.grammar.signature(layout.module).output, wanted] or ():
            layout = Layout(name, (), (layout,))
        return layout

    def _bare(self, layout: Layout, wanted: ValueType) -> Layout:
        """Without as much of its top as would be supplied."""
        bare = inner = layout
        for _ in range(_LONGEST_CHAIN):
            if len(inner.children) == 1:
                inner = inner.children[0]
                bare = inner if self._coerced(inner, wanted) == layout else bare
        return bare


def gold_rules(children: tuple[tuple[int, ...], ...]) -> Rules:
    """For the derivations of one layout, given as `Composer.spoken` gives it. A slot is known by what belongs in it."""
    leaves = [State(number, slots) for number, slots in enumerate(children)]
    return make_rules(leaves, lambda top, slot: top == slot, lambda slot: slot == -1, lambda top: top == 0)
