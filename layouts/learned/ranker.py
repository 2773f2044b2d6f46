"""Choosing among a few candidate layouts (Andreas et al., "Learning to Compose Neural Networks", 2016)."""

import functools
from collections.abc import Sequence

import numpy as np
import torch
import torch.nn.functional as F
from pydantic import PositiveInt
from torch import nn

import nmn
from nmn import Batch, Examples, Layout, Packed, Proposal, UsageError, Vocabulary
from nmn.execution.transfer import send
from nmn.execution.values import select
from nmn.models.model import Vocabularies
from nmn.models.question_encoder import QuestionEncoder, pad_numbers
from nmn.models.strategy import INVALID, Written, fixed_strategy, module_words
from nmn.recipe import Choice, Even
from nmn.syntax.column import LayoutColumn
from nmn.syntax.vocabulary import distinct

from .choices import BARRED, Chooser

_FEATURES = "ranker/features"


@nmn.strategy("ranker")
class Ranker(nmn.Strategy):
    """D-NMN: candidates from the parse or a file, ranked by a network that REINFORCE trains.

    A candidate z scores a . ReLU(B h + C f(z)), where h reads the question and f counts z's modules and words.
    """

    objective = "reinforce"

    def __init__(
        self,
        grammar: nmn.Grammar,
        source: Choice = Choice(name="parse"),  # noqa: B008
        candidates: PositiveInt = 8,
        entities: list[str] | None = None,
        embedding: PositiveInt = 64,
        hidden: Even = 128,
        width: PositiveInt = 100,
    ) -> None:
        super().__init__(grammar)
        self.source = fixed_strategy(source, grammar, "layouts.source")
        self.reads_gold = self.learns_from_gold = self.source.reads_gold
        self.answers_new_questions = self.source.answers_new_questions
        if entities and "lookup" not in grammar.numbers:
            raise UsageError("layouts.entities needs a module named lookup, as the set dnmn has")
        self._most, self._entities = candidates, {name.lower() for name in entities or ()}
        self._sizes = (embedding, hidden, width)
        self._valid = functools.lru_cache(1 << 16)(self._check)

    def prepare(self, examples: Examples) -> None:
        self.source.prepare(examples)

    def survey(self, train: Examples, questions: Vocabulary) -> Vocabularies:
        candidates = self._candidates(train)
        # A word counts once for each example, however many of its candidates have it.
        calls = [own for layouts in candidates for own in {Layout(*n[:2]) for z in layouts for _, n in z.walk()}]
        words = module_words(LayoutColumn.of(calls), self.min_count)
        known = {call for call in calls if all(word in words[f"words/{call.module}"] for word in call.literals)}
        return words | {_FEATURES: Vocabulary.of([*self.grammar.numbers, *(call.call for call in known)])}

    def build(self, vocabularies: Vocabularies) -> None:
        embedding, hidden, width = self._sizes
        self.features = vocabularies[_FEATURES]
        self.encoder = QuestionEncoder(vocabularies["questions"], embedding, hidden, layers=1)
        self.read, self.rate = nn.Linear(hidden, width), nn.Linear(width, 1)
        self.embed = nn.Embedding(len(self.features), width, padding_idx=0)
        self._features_of = functools.lru_cache(1 << 16)(self._encode)

    def forward(self, batch: Batch, samples: int | None = None) -> Proposal:
        return self._choose(batch.examples, Chooser() if samples is None else Chooser("sample", samples))

    def search(self, batch: Batch, width: int) -> Proposal:
        return self._choose(batch.examples, Chooser("beam", width))

    def score(self, examples: Examples, layouts: LayoutColumn) -> Proposal:
        return self._choose(examples, Chooser(), layouts)

    def _choose(self, examples: Examples, chooser: Chooser, given: LayoutColumn | None = None) -> Proposal:
        options, each = self._candidates(examples), chooser.each
        rows = [row for row, own in enumerate(options) if own]
        reasons = {row: "no candidate is a valid layout" for row, own in enumerate(options) if not own}
        cases, places = distinct(
            (nmn.tokenize(examples.questions[row]), options[row], options[row].index(given[row]) if given else 0)
            for row in rows
        )
        choices = np.full((len(options), each), INVALID)
        if not cases:
            return Proposal(Packed.of(self.grammar, []), choices, reasons)
        questions, candidates, wanted = zip(*cases, strict=True)
        probabilities = self._probabilities(questions, candidates).repeat_interleave(each, 0)
        forced = send(np.array(wanted), probabilities.device) if given else None
        picked = chooser.pick(probabilities, torch.ones_like(probabilities[:, 0], dtype=torch.bool), forced)
        picked, live = torch.stack([picked, chooser.log_prob > BARRED / 2]).cpu().numpy()
        own = places[:, None] * each + np.arange(each)
        choices[rows] = np.where(live[own], own, INVALID)
        layouts = LayoutColumn.of(candidates[row // each][number] for row, number in enumerate(picked.tolist()))
        return Proposal(Packed.of_checked(self.grammar, layouts), choices, reasons, chooser.log_prob, chooser.entropy)

    def _probabilities(self, questions: Sequence[Sequence[str]], options: Sequence[Sequence[Layout]]) -> torch.Tensor:
        """[questions, candidates]."""
        device, counts = self.embed.weight.device, np.array(list(map(len, options)))
        bags = send(pad_numbers([self._features_of(layout) for own in options for layout in own], 0), device)
        readings = select(self.read(self.encoder(questions).summary), np.arange(len(counts)).repeat(counts))
        scores = self.rate((readings + self.embed(bags).sum(1)).relu_())[:, 0].float()
        table = np.full((len(counts), counts.max()), len(scores))
        table[np.arange(counts.max()) < counts[:, None]] = np.arange(len(scores))
        return select(F.pad(scores, (0, 1), value=BARRED), table.ravel()).view(table.shape).softmax(1)

    def _encode(self, layout: Layout) -> np.ndarray:
        return self.features.encode(name for _, node in layout.walk() for name in sorted({node.module, node.call}))

    def _candidates(self, examples: Examples) -> list[tuple[Layout, ...]]:
        valid = (filter(None, map(self._valid, own)) for own in self.source.candidates(examples))
        return [tuple(dict.fromkeys(own))[: self._most] for own in valid]

    def _check(self, written: Written) -> Layout | None:
        layout = self.source.checked(written)
        return self._looked_up(layout) if isinstance(layout, Layout) else None

    def _looked_up(self, node: Layout) -> Layout:
        if node.module == "find" and self._entities.intersection(node.literals):
            return node._replace(module="lookup")
        return node._replace(children=tuple(map(self._looked_up, node.children)))
