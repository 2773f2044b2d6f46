"""Hiding names from a strategy, so that what it learns of one state or person holds for all (Dong and Lapata, 2016)."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from ..errors import UsageError
from ..execution.library import Library
from ..execution.values import select
from ..syntax.column import LayoutColumn
from ..syntax.layout import Layout
from ..syntax.packed import Packed
from ..syntax.vocabulary import Vocabulary
from ..tasks.examples import Examples
from ..tasks.mentions import linked
from .model import Batch, Vocabularies
from .strategy import INVALID, Proposal, Strategy, places_of

Spellings = Sequence[Mapping[str, str]]  # for each example, the placeholder of each name


class Placeholders(Strategy):
    """`inner` sees `_state` for "texas", in questions and gold layouts alike. Its own layouts get the names back."""

    def __init__(self, inner: Strategy) -> None:
        super().__init__(inner.grammar)
        if inner.reads_worlds:
            raise UsageError("this strategy hides names by itself; leave out layouts.placeholders")
        self.inner = inner
        for name in ("objective", "reads_gold", "learns_from_gold", "answers_new_questions", "text_size"):
            setattr(self, name, getattr(inner, name))
        self.gives_probabilities, self.beam, self.max_size = inner.gives_probabilities, inner.beam, inner.max_size
        self.reads_worlds = True

    def prepare(self, examples: Examples) -> None:
        self.inner.prepare(hidden(examples)[0])

    def survey(self, train: Examples, questions: Vocabulary) -> Vocabularies:
        self.inner.min_count, train = self.min_count, hidden(train)[0]
        words = Vocabulary.of(word for question in train.questions for word in question.split())
        return {"questions": words} | self.inner.survey(train, words)

    def build(self, vocabularies: Vocabularies) -> None:
        self.inner.build(vocabularies)

    def attach(self, library: Library) -> None:
        self.inner.attach(library)

    def load_pretrained(self) -> None:
        self.inner.load_pretrained()

    def forward(self, batch: Batch, samples: int | None = None) -> Proposal:
        examples, spellings = hidden(batch.examples)
        return _restored(self.inner(replace(batch, examples=examples), samples), spellings)

    def search(self, batch: Batch, width: int) -> Proposal:
        examples, spellings = hidden(batch.examples)
        return _restored(self.inner.search(replace(batch, examples=examples), width), spellings)

    def imitate(self, batch: Batch) -> Proposal:
        examples, spellings = hidden(batch.examples)
        return _restored(self.inner.imitate(replace(batch, examples=examples)), spellings)

    def score(self, examples: Examples, layouts: LayoutColumn) -> Proposal:
        examples, spellings = hidden(replace(examples, layouts=layouts))
        return _restored(self.inner.score(examples, examples.gold or layouts), spellings)


def hidden(examples: Examples) -> tuple[Examples, Spellings]:
    """The examples with placeholders."""
    found = linked(examples)
    spellings = [{mention.named.name: own.words[mention.place] for mention in own.mentions} for own in found]
    layouts = examples.layouts and [
        z and _respelled(z, own) for z, own in zip(examples.layouts, spellings, strict=True)
    ]
    return replace(examples, questions=[" ".join(own.words) for own in found], layouts=layouts), spellings


def _respelled(layout: Layout, spellings: Mapping[str, str]) -> Layout:
    literals = tuple(spellings.get(literal, literal) for literal in layout.literals)
    return Layout(layout.module, literals, tuple(_respelled(child, spellings) for child in layout.children))


def _restored(proposal: Proposal, spellings: Spellings) -> Proposal:
    """Examples that shared a layout may have had different names, so each gets its own."""
    valid = proposal.choices != INVALID
    picked = proposal.choices[valid]
    layouts: Packed = proposal.layouts.take(picked)
    symbols, literals = layouts.grammar.symbols, layouts.literals.copy()
    for number, row in enumerate(valid.nonzero()[0].tolist()):
        own = literals[layouts.starts[number] : layouts.starts[number + 1]]
        for name, placeholder in spellings[row].items():
            own[own == symbols.add(placeholder)] = symbols.add(name)
    choices = places_of(valid)
    log_prob, entropy = (select(own, picked) for own in (proposal.log_prob, proposal.entropy))
    return Proposal(replace(layouts, literals=literals), choices, proposal.reasons, log_prob, entropy, proposal.text)
