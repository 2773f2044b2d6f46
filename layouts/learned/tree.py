"""The tree decoder of Dong and Lapata, "Language to Logical Form with Neural Attention" (2016)."""

import nmn

from .attentive import Generator


@nmn.strategy("tree")
class Tree(Generator):
    """The generator as seq2tree: a node's children are a sequence of their own, which starts from it and is fed it."""

    top_down = True
