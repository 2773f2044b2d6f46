"""What learned strategies share: a decoder, and ways to draw layouts from it."""

import functools
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np
from torch import nn

import nmn
from nmn import Batch, Examples, Packed, Proposal
from nmn.models.strategy import INVALID
from nmn.recipe import Choice
from nmn.syntax.column import LayoutColumn
from nmn.syntax.tokens import words_of
from nmn.syntax.vocabulary import distinct

from ..teaching import Taught
from .choices import BARRED, Chooser, Decoded, without_dropout

_REMEMBERED, _AT_ONCE = 50_000, 2048  # questions


class Learned(Taught):
    """`decoder(questions, chooser, given)` gives Decoded. With `follow`, it only ever writes its teacher's layouts."""

    decoder: nn.Module

    def __init__(
        self, grammar: nmn.Grammar, teacher: Choice | None, max_size: int, follow: bool = False, beam: int = 1
    ) -> None:
        super().__init__(grammar, teacher)
        self.max_size, self.follow, self.beam = max_size, follow, 1 if follow else beam
        self._repeated: tuple[dict[tuple[str, ...], int], Decoded] | None = None
        if follow:
            self.objective = "answers"
            self.reads_gold = self._teacher().reads_gold
            self.answers_new_questions = self._teacher().answers_new_questions

    def words(self, question: str) -> tuple[str, ...]:
        """The question as the decoder reads it."""
        return words_of(question)

    def prepare(self, examples: Examples) -> None:
        if self.follow:
            self._teacher().prepare(examples)

    @contextmanager
    def answering(self, examples: Examples) -> Iterator[None]:
        """Decode the questions that occur more than once, ahead of their batches."""
        counts = Counter(() if self.follow else examples.questions).most_common(_REMEMBERED)
        repeated = list(dict.fromkeys(self.words(question) for question, count in counts if count > 1))
        parts = [self.decoder(repeated[n : n + _AT_ONCE], Chooser()) for n in range(0, len(repeated), _AT_ONCE)]
        if parts:
            self._repeated = (
                {words: n for n, words in enumerate(repeated)},
                functools.reduce(Decoded.followed_by, parts),
            )
        try:
            yield
        finally:
            self._repeated = None

    def _recall(
        self, questions: list[tuple[str, ...]], places: np.ndarray, known: dict[tuple[str, ...], int], decoded: Decoded
    ) -> Proposal:
        numbers = np.array([known.get(words, -1) for words in questions])
        decoded = decoded.take(numbers[numbers >= 0])
        if new := [words for words in questions if words not in known]:
            decoded = decoded.followed_by(self.decoder(new, Chooser()))
        return _proposal(decoded, np.argsort(np.argsort(numbers < 0, kind="stable"))[places, None])

    def forward(self, batch: Batch, samples: int | None = None) -> Proposal:
        if self.follow:
            return self.imitate(batch)
        questions, places = distinct(map(self.words, batch.examples.questions))
        if samples is None and self._repeated is not None:
            return self._recall(questions, places, *self._repeated)
        chooser = Chooser() if samples is None else Chooser("sample", samples)
        return _proposal(self.decoder(questions, chooser), places[:, None] * chooser.each + np.arange(chooser.each))

    def search(self, batch: Batch, width: int) -> Proposal:
        questions, places = distinct(map(self.words, batch.examples.questions))
        with without_dropout(self.decoder):
            found = self.decoder(questions, Chooser("beam", width))
        if found.text is not None:  # those of rows that the beam reordered
            again = self.decoder([words for words in questions for _ in range(width)], Chooser(), found.layouts)
            found = again._replace(log_prob=found.log_prob)
        choices = places[:, None] * width + np.arange(width)
        return _proposal(found, np.where((found.log_prob > BARRED / 2).cpu().numpy()[choices], choices, INVALID))

    def score(self, examples: Examples, layouts: LayoutColumn) -> Proposal:
        questions, lessons, choices = self._lessons(examples.questions, layouts)
        given = Packed.of_checked(self.grammar, lessons)
        if not questions:
            return Proposal(given, choices)
        return _proposal(self.decoder(questions, Chooser(), given), choices)

    def _lessons(
        self, questions: Sequence[str], layouts: LayoutColumn
    ) -> tuple[list[tuple[str, ...]], LayoutColumn, np.ndarray]:
        """The distinct pairs of question and layout, and [examples, 1]: each one's place among them, or INVALID."""
        rows = np.flatnonzero(layouts.sizes)
        words = [self.words(questions[row]) for row in rows.tolist()]
        pairs, places = distinct(zip(words, layouts.take(rows).keys(), strict=True))
        choices = np.full((len(layouts), 1), INVALID)
        choices[rows, 0] = places
        return [pair[0] for pair in pairs], layouts.take(rows[np.unique(places, return_index=True)[1]]), choices


def _proposal(decoded: Decoded, choices: np.ndarray) -> Proposal:
    return Proposal(decoded.layouts, choices, {}, decoded.log_prob, decoded.entropy, decoded.text)
