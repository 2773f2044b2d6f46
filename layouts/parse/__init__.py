"""Layouts by rule from a dependency parse."""

from collections.abc import Mapping, Sequence

import nmn
from nmn import Layout
from nmn.syntax.classic import ANYTHING, join

from .candidates import variants
from .clauses import Comparison, Piece, cut
from .remembered import readings_of
from .rules import Reading, last_resort, wrap


@nmn.strategy("parse")
class Parse(nmn.FixedStrategy):
    """Rules over spaCy's dependency parse, giving layouts of the classic modules. It needs no training."""

    def __init__(self, grammar: nmn.Grammar) -> None:
        super().__init__(grammar)
        self._known: dict[str, Layout] = {}
        self._readings: dict[str, Reading] = {}

    def write(self, examples: nmn.Examples) -> Sequence[Layout]:
        cuts = {
            question: cut(question) for question in dict.fromkeys(examples.questions) if question not in self._known
        }
        texts = [
            text for text in dict.fromkeys(t for c in cuts.values() for t in c.texts()) if text not in self._readings
        ]
        self._readings |= readings_of(texts)
        for question, pieces in cuts.items():
            self._known[question] = _respelled(self._layout(pieces), examples.synonyms)
        return [self._known[question] for question in examples.questions]

    def candidates(self, examples: nmn.Examples) -> Sequence[Sequence[Layout]]:
        return list(map(variants, self.write(examples)))

    def _layout(self, question: Piece | Comparison) -> Layout:
        if isinstance(question, Comparison):
            module, how = ("classify", "pair") if question.word.startswith("same_") else ("measure", "versus")
            sides = tuple(self._region(side) or ANYTHING for side in question.sides)
            return Layout(module, (question.word,), (Layout("combine", (how,), sides),))
        reading = self._readings[question.text]
        return Layout(reading.module, (reading.word,), (self._region(question) or last_resort(reading),))

    def _region(self, piece: Piece) -> Layout | None:
        reading = self._readings[piece.text]
        conditions = [condition for condition in reading.conditions if condition != ANYTHING]
        for relations, anchor in reversed(piece.links):  # either order means the same, and CLEVR's programs have this
            conditions += wrap(relations, [self._region(anchor) or ANYTHING])
        if either := join("or", [self._region(alternative) or ANYTHING for alternative in piece.alternatives]):
            conditions.append(either)
        return join("and", conditions) or (ANYTHING if reading.names_a_thing else None)


def _respelled(layout: Layout, synonyms: Mapping[str, str]) -> Layout:
    literals = (
        tuple(synonyms.get(word, word) for word in layout.literals) if layout.module == "attend" else layout.literals
    )
    return Layout(layout.module, literals, tuple(_respelled(child, synonyms) for child in layout.children))
