"""New pairs of question and layout from the parts of others (Jia and Liang, "Data Recombination", 2016)."""

import itertools
import random
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ..syntax.grammar import Grammar
from ..syntax.layout import Layout
from ..syntax.tokens import tokenize

_ASKING = {"what", "which", "who", "is", "are", "give", "me", "name", "list", "show", "tell", "all"}


class Pair(NamedTuple):
    """A question's words, with its layout."""

    words: tuple[str, ...]
    layout: Layout


def recombined(grammar: Grammar, pairs: Sequence[Pair], count: int, rng: random.Random) -> list[Pair]:
    """Up to `count` well-typed pairs that are none of `pairs`.

    Each has one literal that its question spells replaced, on both sides: by another of that module, or, in a leaf, by
    the whole of another question that asks for a thing of that type.
    """
    mentions = [(pair, *mention) for pair in pairs for mention in _mentions(pair)]
    alike = defaultdict(list)
    for _, node, _, _ in mentions:
        alike[node.module].append(node.literals[0])
    phrases = [_as_phrase(pair) for pair in pairs if len(pair.layout.children) == 1 and not pair.layout.literals]
    made, known = [], set(pairs)
    for pair, node, start, end in rng.choices(mentions, k=2 * count) if mentions else ():
        wanted = grammar.signature(node.module).output
        fitting = [] if node.children else [p for p in phrases if grammar.signature(p.layout.module).output == wanted]
        if fitting and rng.random() < 0.5:
            words, put = rng.choice(fitting)
        else:
            words, put = tokenize(literal := rng.choice(alike[node.module])), Layout(node.module, (literal,))
        new = Pair((*pair.words[:start], *words, *pair.words[end:]), _replaced(pair.layout, node, put))
        if new not in known:
            known.add(new)
            made.append(new)
    return made[:count]


def _mentions(pair: Pair) -> Iterator[tuple[Layout, int, int]]:
    """The nodes whose one literal the question spells once, and which no other node has; with where it is."""
    nodes = [node for _, node in pair.layout.walk() if len(node.literals) == 1]
    for node in nodes:
        spelled = tokenize(node.literals[0])
        starts = [n for n in range(len(pair.words)) if pair.words[n : n + len(spelled)] == spelled]
        if spelled and len(starts) == 1 and sum(other.literals == node.literals for other in nodes) == 1:
            yield node, starts[0], starts[0] + len(spelled)


def _as_phrase(pair: Pair) -> Pair:
    return Pair(tuple(itertools.dropwhile(_ASKING.__contains__, pair.words)), pair.layout.children[0])


def _replaced(layout: Layout, old: Layout, new: Layout) -> Layout:
    if layout == old:
        return new._replace(children=old.children) if old.children else new
    return layout._replace(children=tuple(_replaced(child, old, new) for child in layout.children))
