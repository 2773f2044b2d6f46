"""After Herzig and Berant, "Span-based Semantic Parsing for Compositional Generalization" (2021)."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from pydantic import NonNegativeInt, PositiveInt

import nmn
from nmn import Batch, Examples, Layout, LayoutError, Packed, Proposal, UsageError, Vocabulary
from nmn.models.model import Vocabularies
from nmn.models.strategy import module_words, numbered
from nmn.recipe import Choice, Even, Share
from nmn.spreadsheets import read_rows
from nmn.syntax.column import Call, LayoutColumn
from nmn.syntax.layout import MAX_DEPTH
from nmn.syntax.vocabulary import distinct

from ..learned.strategy import Learned
from .composition import Composer
from .encoders import Nearby, Pretrained
from .parser import SpanParser

_CALLS, _LEXICON = "span/calls", "span/lexicon"
_SURVEYED = 100_000  # examples


@nmn.strategy("span")
class Span(Learned):
    """Words mean calls, spans join them by type, and CKY finds the best tree. It learns from layouts without trees."""

    objective = "clone"
    gives_probabilities = False

    def __init__(
        self,
        grammar: nmn.Grammar,
        teacher: Choice = Choice(name="gold"),  # noqa: B008
        beam: PositiveInt = 8,
        lexicon: Path | None = None,
        encoder: str | None = None,
        reach: NonNegativeInt = 3,
        hidden: Even = 64,
        dropout: Share = 0.1,
        word_dropout: Share = 0.2,
    ) -> None:
        super().__init__(grammar, teacher, MAX_DEPTH, beam=beam)
        self._composer, self._lexicon, self._encoder, self._reach = Composer(grammar), lexicon, encoder, reach
        self._hidden, self._dropout, self._word_dropout = hidden, dropout, word_dropout
        self._parsed: dict[tuple[str, ...], Layout | None] = {}
        self._recurring: set[tuple[str, ...]] = set()
        self._lessons_seen: list[tuple[set[str], set[str]]] = []  # the words and the calls of training examples

    def survey(self, train: Examples, questions: Vocabulary) -> Vocabularies:
        layouts = self.taught(train)
        trees, places = layouts.distinct()
        spoken = [{call.call for call in self._composer.spoken(tree)[0]} if tree else set() for tree in trees]
        entries = self._entries()
        calls = Vocabulary(sorted(set().union(*spoken, (call for _, call in entries))))
        rows = np.flatnonzero(layouts.sizes).tolist()
        self._lessons_seen = [(set(self.words(train.questions[row])), spoken[places[row]]) for row in rows[:_SURVEYED]]
        return module_words(layouts, self.min_count) | {_CALLS: calls, _LEXICON: Vocabulary(map("\t".join, entries))}

    def build(self, vocabularies: Vocabularies) -> None:
        calls, words, lexicon = vocabularies[_CALLS], vocabularies["questions"], defaultdict(list)
        for phrase, _, call in (entry.partition("\t") for entry in vocabularies[_LEXICON]):
            lexicon[tuple(phrase.split())].append(int(calls.encode([call])[0]))
        self._affinity = _correlations(self._lessons_seen, words, calls)
        encoder = (
            Pretrained(self._encoder, self._hidden)
            if self._encoder
            else Nearby(words, self._hidden, self._reach, self._word_dropout)
        )
        trees = list(map(Layout.parse, calls))
        self.parser = SpanParser(self._composer, trees, words, encoder, dict(lexicon), self._hidden, self._dropout)

    def load_pretrained(self) -> None:
        if isinstance(self.parser.encoder, Pretrained):
            self.parser.encoder.load_pretrained()

    @contextmanager
    def answering(self, examples: Examples) -> Iterator[None]:
        """Remember the parses of questions that occur more than once."""
        self._parsed, self._recurring = (
            {},
            {self.words(text) for text, n in Counter(examples.questions).items() if n > 1},
        )
        try:
            yield
        finally:
            self._parsed, self._recurring = {}, set()

    def forward(self, batch: Batch, samples: int | None = None) -> Proposal:
        if samples is not None:
            raise UsageError("span can't sample layouts; train it with the objective 'clone'")
        questions, places = distinct(map(self.words, batch.examples.questions))
        new = [words for words in questions if words not in self._parsed]
        parsed = dict(zip(new, self.parser.parse(new) if new else (), strict=True))
        self._parsed |= {words: parsed[words] for words in self._recurring.intersection(new)}
        column = LayoutColumn.of(parsed.get(words) or self._parsed.get(words) for words in questions).take(places)
        reasons = dict.fromkeys(np.flatnonzero(column.sizes == 0).tolist(), "its words compose into no whole layout")
        return Proposal.of(self.grammar, column, reasons)

    def search(self, batch: Batch, width: int) -> Proposal:
        found = self.parser.alternatives(list(map(self.words, batch.examples.questions)), width)
        packed = Packed.of_checked(self.grammar, LayoutColumn.of(layout for own in found for layout in own))
        return Proposal(packed, numbered(list(map(len, found)), width))

    def score(self, examples: Examples, layouts: LayoutColumn) -> Proposal:
        """In place of log-probabilities it gives its losses, negated."""
        questions, lessons, choices = self._lessons(examples.questions, layouts)
        given = Packed.of_checked(self.grammar, lessons)
        if not questions:
            return Proposal(given, choices)
        losses = self.parser.losses(questions, list(filter(None, lessons)), self._affinity)
        return Proposal(given, choices, log_prob=-losses)

    def _entries(self) -> list[tuple[str, str]]:
        """The lexicon's phrases with their calls."""
        entries = []
        for line, row in read_rows(self._lexicon, "phrase", "call").items() if self._lexicon else ():
            try:
                module, literals, _ = call = Layout.parse(row["call"])
                arity = len(self.grammar.signature(module).inputs) if module in self.grammar.numbers else 0
                if fault := self.grammar.call_fault(Call(module, literals, arity)):
                    raise LayoutError(fault)
            except LayoutError as error:
                raise UsageError(f"{self._lexicon}, line {line}: {error}") from None
            entries.append((" ".join(self.words(row["phrase"])), call.call))
        return entries


def _correlations(lessons: list[tuple[set[str], set[str]]], words: Vocabulary, calls: Vocabulary) -> np.ndarray:
    """[words, calls]: the correlation between a question's having the word and its layout's having the call."""
    both, count = np.zeros((len(words), len(calls))), max(len(lessons), 1)
    said, called = np.zeros((len(words), 1)), np.zeros(len(calls))
    for own_words, own_calls in lessons:
        rows, columns = words.encode(own_words), calls.encode(own_calls)
        both[np.ix_(rows, columns)] += 1 / count
        said[rows] += 1 / count
        called[columns] += 1 / count
    return ((both - said * called) / np.sqrt(said * (1 - said) * called * (1 - called) + 1e-9)).astype(np.float32)
