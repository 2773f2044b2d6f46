"""The programmer of Liang et al., "Neural Symbolic Machines" (2017)."""

import functools
import gc
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Annotated, Literal

import numpy as np
import torch
from pydantic import Field, PositiveInt

import nmn
from nmn import Batch, Examples, Layout, Packed, Proposal, UsageError, Vocabulary
from nmn.execution.library import Library
from nmn.execution.values import select
from nmn.models.model import Vocabularies
from nmn.models.question_encoder import QuestionEncoder, pad_numbers
from nmn.models.strategy import INVALID, fixed_strategy as fixed_strategy, module_words, places_of
from nmn.progress import note
from nmn.recipe import Choice, Even, Share
from nmn.syntax.column import LayoutColumn
from nmn.syntax.layout import MAX_DEPTH
from nmn.syntax.vocabulary import distinct
from nmn.tasks.mentions import Linked, linked

from ..learned.choices import BARRED, Chooser, without_dropout
from ..teaching import Taught
from .computer import Computer, Moves
from .writer import Writer, words_in

_LITERALS = "programmer/literals"
_SURVEYED = 1024  # examples at once


@contextmanager
def _without_collecting() -> Iterator[None]:
    """Programs are many small objects with no cycles, and the collector would take a third of the time."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


@nmn.strategy("programmer")
class Programmer(Taught):
    """Writes a layout from the leaves up and runs it as it goes, so that it is offered only what the values allow."""

    objective = "augmented"
    reads_worlds = True

    def __init__(
        self,
        grammar: nmn.Grammar,
        teacher: Choice | None = None,
        expressions: Annotated[int, Field(ge=1, le=MAX_DEPTH // 2)] = 3,
        mentions: Literal["some", "all"] = "some",
        beam: PositiveInt = 4,
        explore: Share = 0.1,
        embedding: PositiveInt = 48,
        hidden: Even = 64,
        dropout: Share = 0.1,
        word_dropout: Share = 0.02,
    ) -> None:
        super().__init__(grammar, teacher)
        if grammar.max_literals > 1:
            raise UsageError("programmer gives a module one literal at most; use generator")
        if self.teacher:
            self.objective = "clone"
        self._moves, self._width, self._explore = Moves(grammar, expressions), beam, explore
        self._sizes, self._dropout, self._uses_all = (embedding, hidden, 1, word_dropout), dropout, mentions == "all"
        self._library: list[Library] = []  # in a list, as its weights are not the strategy's

    def survey(self, train: Examples, questions: Vocabulary) -> Vocabularies:
        taught = module_words(self.taught(train), self.min_count) if self.teacher else {}
        words, unnamed = set[str](), 0
        literals = {word for signature in self.grammar.signatures for word in signature.words or ()}
        literals.update(word for name, own in taught.items() if self._is_written(name) for word in own)
        for part in train.in_parts(_SURVEYED):
            found, worlds = linked(part), part.distinct_worlds()[0]
            words.update(word for own in found for word in own.words)
            unnamed += sum(not own.mentions for own in found)
            literals.update(*(getattr(world, "literals", ()) for world in (worlds if isinstance(worlds, list) else ())))
        if unnamed and not self._moves.constants:
            note(f"{train.name}: {unnamed:,} of {len(train):,} questions name no entity, so they teach nothing")
        words.update(word for literal in literals for word in words_in(literal))
        return taught | {"questions": Vocabulary.of(words), _LITERALS: Vocabulary.of(literals)}

    def build(self, vocabularies: Vocabularies) -> None:
        encoder = QuestionEncoder(vocabularies["questions"], *self._sizes)
        self.writer = Writer(encoder, vocabularies[_LITERALS], self._moves, self._dropout)

    def attach(self, library: Library) -> None:
        self._library = [library]

    def forward(self, batch: Batch, samples: int | None = None) -> Proposal:
        if samples is not None:
            return self._write(batch, Chooser("sample", samples, self._explore))
        found = self.search(batch, self._width)
        firsts = (found.choices != INVALID).argmax(1)
        return replace(found, choices=found.choices[np.arange(len(firsts)), firsts, None])

    def search(self, batch: Batch, width: int) -> Proposal:
        with without_dropout(self.writer):
            return self._write(batch, Chooser("beam", width))

    def score(self, examples: Examples, layouts: LayoutColumn) -> Proposal:
        rows, choices = np.flatnonzero(layouts.sizes), np.full((len(layouts), 1), INVALID)
        if not len(rows):
            return Proposal(Packed.of(self.grammar, []), choices)
        found = self._write(Batch(examples.take(rows), self.writer.rate.device), Chooser(), list(layouts.take(rows)))
        choices[rows] = found.choices
        return replace(found, choices=choices, reasons={})

    def _is_written(self, vocabulary: str) -> bool:
        return self.grammar.numbers[vocabulary.removeprefix("words/")] not in self._moves.given

    @_without_collecting()
    def _write(self, batch: Batch, chooser: Chooser, wanted: Sequence[Layout | None] | None = None) -> Proposal:
        [library], (worlds, world_rows), nothing = self._library, batch.worlds, [None] * len(batch.examples)
        cases, places = distinct(
            zip(linked(batch.examples), world_rows.tolist(), wanted or nothing, batch.guides or nothing, strict=True)
        )
        questions, rows, layouts, guides = zip(*cases, strict=True)
        given = list(map(functools.cache(self._given), questions))
        calls = [tuple((call, (place + 1) * self._uses_all) for call, place in own.items()) for own in given]
        starts, start_of = distinct(zip(rows, calls, guides, strict=True))  # equal programs run once
        with torch.no_grad():
            computer = Computer(library, self._moves, library.set.stem(worlds))
            programs = select(computer.start(*zip(*starts, strict=True)), start_of)
        mentioned = pad_numbers([np.array([*own.values(), -1]) for own in given], -1)
        programs = self.writer(questions, mentioned, computer, programs, chooser, layouts if wanted else ())
        live = np.array([program.ended for program in programs]) & (chooser.log_prob > BARRED / 2).cpu().numpy()
        kept = np.flatnonzero(live)
        choices = places_of(live).reshape(len(cases), -1)[places]
        reasons = {
            row: "no program runs to its end" if given[places[row]] else "it names nothing that is in the graph"
            for row in np.flatnonzero((choices == INVALID).all(1)).tolist()
        }
        packed = Packed.of_checked(self.grammar, LayoutColumn.of(programs[row].layout for row in kept.tolist()))
        return Proposal(packed, choices, reasons, *select((chooser.log_prob, chooser.entropy), kept))

    def _given(self, question: Linked) -> dict[Layout, int]:
        """The variables that a program starts with, and where each is mentioned."""
        calls = {call: mention.place for mention in question.mentions for call in mention.calls}
        return dict.fromkeys(self._moves.constants, -1) | {
            z: n for z, n in calls.items() if z.module in self.grammar.numbers
        }
