"""Well-typed layouts for any grammar: at random, or all of them."""

import itertools

import numpy as np
from hypothesis import strategies as st

from nmn import Layout


def _fitting(grammar, kind):
    fits = grammar.answers_with if kind is None else lambda given: given.fits(kind)
    return [signature for signature in grammar.signatures if fits(signature.output)]


@st.composite
def layouts(draw, grammar, words, kind=None, depth=4):
    sizes = grammar.smallest_trees(np.ones(len(grammar.signatures), dtype=bool))[1]
    options = _fitting(grammar, kind)
    if depth <= 0:
        least = min(sizes[grammar.numbers[option.name]] for option in options)
        options = [option for option in options if sizes[grammar.numbers[option.name]] == least]
    signature = draw(st.sampled_from(options))
    children = [draw(layouts(grammar, words, wanted, depth - 1)) for wanted in signature.inputs]
    if len(children) > 1 and signature.inputs[0] == signature.inputs[-1] and draw(st.booleans()):
        children[-1] = children[0]  # a repeated subtree
    return Layout(signature.name, tuple(draw(st.sampled_from(words)) for _ in signature.literals), tuple(children))


def all_layouts(grammar, words, max_size, kind=None):
    found = []
    for signature in _fitting(grammar, kind) if max_size > 0 else ():
        below = [all_layouts(grammar, words, max_size - len(signature.inputs), wanted) for wanted in signature.inputs]
        for children in itertools.product(*below):
            for literals in itertools.product(words, repeat=len(signature.literals)):
                found.append(Layout(signature.name, literals, children))
    return [layout for layout in found if layout.size <= max_size]
