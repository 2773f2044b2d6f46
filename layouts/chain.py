"""The words in a row, with no tree."""

import nmn
from nmn import Layout
from nmn.syntax.layout import MAX_DEPTH


@nmn.strategy("chain")
def chain(question: str, first: str = "find", then: str = "link") -> Layout | None:
    """The module `first` on the question's first word, and `then` on each later one."""
    layout = None
    for word in nmn.tokenize(question):
        layout = Layout(then, (word,), (layout,)) if layout else Layout(first, (word,))
    return layout if len(nmn.tokenize(question)) <= MAX_DEPTH else None
