"""SHAPES queries, such as `(is red (left_of circle))`: their wording, their layouts and their meaning."""

import re
from typing import NamedTuple

import numpy as np

from ...syntax.layout import Layout
from ...syntax.tokens import tokenize

COLORS = ("red", "green", "blue")
SHAPES = ("circle", "square", "triangle")
MOVES = {"above": (-1, 0), "below": (1, 0), "left_of": (0, -1), "right_of": (0, 1)}  # rows, columns
SIDE, CELL = 3, 10
EMPTY = -1

_QUERY = re.compile(r"\(\s*is\s+(\w+)\s*((?:\(\s*\w+\b\s*){0,8})(\w+)((?:\s*\))+)")


class Query(NamedTuple):
    """Is some `subject` in the cells reached from some `reference` by the `relations`, last one first?"""

    subject: str
    relations: tuple[str, ...]
    reference: str

    @staticmethod
    def parse(text: str) -> Query | None:
        """Read the official form."""
        found = _QUERY.fullmatch(text)
        if not found or text.count("(") != text.count(")"):
            return None
        return Query(found[1], tuple(re.findall(r"\w+", found[2])), found[3])

    def __str__(self) -> str:
        opened = "".join(f"({relation} " for relation in self.relations)
        return f"(is {self.subject} {opened}{self.reference}{')' * len(self.relations)})"

    @property
    def question(self) -> str:
        """The official wording."""
        reference = self.reference if self.reference in COLORS and not self.relations else _phrase(self.reference)
        return " ".join(["is", _phrase(self.subject), *self.relations, reference]).replace("_", " ")

    @property
    def layout(self) -> Layout:
        """The gold layout, in the classic modules."""
        region = Layout("attend", (self.reference,))
        for relation in reversed(self.relations):
            region = Layout("re-attend", (relation,), (region,))
        return Layout("measure", ("is",), (Layout("combine", ("and",), (Layout("attend", (self.subject,)), region)),))

    def holds(self, colors: np.ndarray, shapes: np.ndarray) -> np.ndarray:
        """The answer on each scene. `colors` and `shapes` are [scenes, 3, 3] of indices, or EMPTY."""

        def cells(attribute: str) -> np.ndarray:
            return colors == COLORS.index(attribute) if attribute in COLORS else shapes == SHAPES.index(attribute)

        region = cells(self.reference)
        for relation in reversed(self.relations):
            region = moved(region, relation)
        return (cells(self.subject) & region).any((1, 2))


def moved(region: np.ndarray, relation: str) -> np.ndarray:
    """Cells [n, 3, 3], exactly one step on. What leaves the grid is gone."""
    return np.roll(np.pad(region, ((0, 0), (1, 1), (1, 1))), MOVES[relation], (1, 2))[:, 1:-1, 1:-1]


def question_type(question: str) -> str:
    """Which kinds of attribute a question sets against each other, such as 'color-shape'."""
    kinds = ["color" if word in COLORS else "shape" for word in tokenize(question) if word in COLORS + SHAPES]
    return "-".join(kinds) or "other"


def _phrase(attribute: str) -> str:
    return f"a {attribute} shape" if attribute in COLORS else f"a {attribute}"
