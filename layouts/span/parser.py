"""Scoring words and spans, and learning those scores from layouts that come without trees."""

import functools
from collections.abc import Mapping, Sequence

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from nmn import Layout, Vocabulary
from nmn.execution.transfer import send
from nmn.models.question_encoder import pad_numbers

from .chart import NEVER, Scores, best_derivations
from .composition import Composer, Derivation, gold_rules

Questions = Sequence[Sequence[str]]
_UNLIKELY = -5.0  # a word whose best call scores less, against meaning nothing, stays out of the chart
_MOST_WORDS = 24  # in a chart
_GAIN = 4.0  # of the table of meanings, so that it learns before the context does
_LEANING = 30.0
_NOISE, _DRAWS = 2.5, 4  # the most that is added to a score; and charts for each alternative
_LISTED = 20.0  # what the lexicon adds at first
_gold_rules = functools.lru_cache(1 << 12)(gold_rules)


class SpanParser(nn.Module):
    """`lexicon` gives, for a phrase, the numbers of the calls that it may mean."""

    def __init__(
        self,
        composer: Composer,
        calls: Sequence[Layout],
        words: Vocabulary,
        encoder: nn.Module,
        lexicon: Mapping[tuple[str, ...], list[int]],
        hidden: int,
        dropout: float,
    ) -> None:
        super().__init__()
        self.composer, self.calls, self.words, self.encoder, self.lexicon = composer, calls, words, encoder, lexicon
        self._numbers, self._typed = {call: n for n, call in enumerate(calls)}, composer.typed_rules(calls)
        labels = 2 * max(composer.grammar.max_arity, 1)
        self.meanings = nn.Embedding.from_pretrained(torch.zeros(len(words), len(calls)), False, padding_idx=0)
        self.in_context, self.trust = nn.Linear(hidden, len(calls)), nn.Parameter(torch.ones(()))
        nn.init.zeros_(self.in_context.weight)
        nn.init.constant_(self.in_context.bias, _UNLIKELY - 1)
        self.ends, self.join, self.split = (
            nn.Linear(hidden, 2 * hidden),
            nn.Linear(hidden, labels),
            nn.Linear(hidden, labels),
        )
        self.dropout = nn.Dropout(dropout)

    def parse(self, questions: Questions, least: float = _UNLIKELY) -> list[Layout | None]:
        """The best layout of each question. One whose likely words make none is tried again with all its words."""
        states, leaf = self._read(questions)
        known = leaf.detach().cpu().numpy()
        chosen = [_likely(own[: len(words)], least=least) for own, words in zip(known, questions, strict=True)]
        scores = _on_host(self._spans(states, leaf, chosen), chosen)
        found = best_derivations(scores, [self._typed] * len(scores))
        failed = [words for words, derivation in zip(questions, found, strict=True) if not derivation]
        again = iter(self.parse(failed, -np.inf) if failed and least == _UNLIKELY else ())
        return [self.composer.layout_of(own, self.calls) if own else next(again, None) for own in found]

    def alternatives(self, questions: Questions, count: int) -> list[list[Layout]]:
        """Up to `count` different layouts for each question, best first.

        The next best derivations nearly all mean the same, so these are the best under more and more noise, and the
        best with one word of the first barred from its call.
        """
        states, leaf = self._read(questions)
        known, levels = leaf.detach().cpu().numpy(), np.linspace(0, _NOISE, _DRAWS * count, dtype=np.float32)
        chosen = [_likely(own[: len(words)], least=2 * _UNLIKELY) for own, words in zip(known, questions, strict=True)]
        found = []
        for scores in _on_host(self._spans(states, leaf, chosen), chosen):
            rng = np.random.default_rng(0)
            noisy = [
                Scores(*(x + level * rng.standard_normal(x.shape, np.float32) for x in scores)) for level in levels
            ]
            best, *others = best_derivations(noisy, [self._typed] * len(noisy))
            barred = [_without(scores, part) for part in (best.walk() if best else ()) if not part.parts]
            others += best_derivations(barred, [self._typed] * len(barred))
            derivations = sorted(filter(None, [*others, best]), key=scores.of)
            found.append(
                [*dict.fromkeys(self.composer.layout_of(own, self.calls) for own in derivations[::-1])][:count]
            )
        return found

    def losses(self, questions: Questions, layouts: Sequence[Layout], affinity: np.ndarray) -> Tensor:
        """[questions]. Hard EM: find each layout's best derivation, and make it the best of all by a margin.

        That search leans towards the `affinity` [words, calls]. Left alone, it would keep a call on whatever word it
        first fell on. A layout that has no derivation teaches nothing.
        """
        states, leaf = self._read(questions)
        spoken = [self.composer.spoken(layout) for layout in layouts]
        wanted = [np.array([self._numbers.get(call, 0) for call in calls]) for calls, _ in spoken]
        present = send(np.arange(leaf.shape[1]) < np.array([[len(words)] for words in questions]), leaf.device)
        known = leaf.detach().cpu().numpy()
        leaning = [
            own[: len(words)] + _LEANING * affinity[self.words.encode(words)]
            for own, words in zip(known, questions, strict=True)
        ]
        chosen = [
            _likely(own[: len(lean)], lean[:, calls]) for own, lean, calls in zip(known, leaning, wanted, strict=True)
        ]
        tables = self._spans(states, leaf, chosen)
        scores = _on_host(tables, chosen)
        allowed = [own._replace(leaf=leaning[row][chosen[row]][:, wanted[row]]) for row, own in enumerate(scores)]
        golds = best_derivations(allowed, [_gold_rules(children) for _, children in spoken])
        rows = [row for row, gold in enumerate(golds) if gold]
        tags, signs = np.full(known.shape[:2], len(self.calls)), [np.zeros(own.shape, np.float32) for own in tables]
        for row in rows:
            _mark(golds[row], [own[row] for own in signs], -1, wanted[row])
            words, calls = signs[0][row].nonzero()
            tags[row, chosen[row][words]] = calls
        # Every part of a rival earns 1 more, but for those that the gold derivation has.
        raised = [
            Scores(
                *(x + 1 + 2 * sign[row][tuple(map(slice, x.shape))] for x, sign in zip(scores[row], signs, strict=True))
            )
            for row in rows
        ]
        for row, rival in zip(rows, best_derivations(raised, [self._typed] * len(rows)), strict=True):
            _mark(rival, [own[row] for own in signs], 1, np.arange(len(self.calls)))
        lead = sum((send(sign, leaf.device) * own).flatten(1).sum(1) for sign, own in zip(signs, tables, strict=True))
        margin = send(sum(np.abs(sign).reshape(len(sign), -1).sum(1) for sign in signs), leaf.device)  # type: ignore[arg-type]
        logs = F.pad(leaf, (0, 1)).log_softmax(2)  # the last category is no meaning
        mistagged = -(logs.gather(2, send(tags, leaf.device)[..., None])[..., 0] * present).sum(1)
        return (mistagged + lead + margin) * send(np.isin(np.arange(len(golds)), rows), leaf.device)

    def _read(self, questions: Questions) -> tuple[Tensor, Tensor]:
        """Each word's state, and each call's score there against that of meaning nothing."""
        device, states = self.trust.device, self.dropout(self.encoder(questions))
        numbers = send(pad_numbers([self.words.encode(words) for words in questions], 0), device)
        leaf = _GAIN * self.meanings(numbers) + self.in_context(states).float()
        if not self.lexicon:
            return states, leaf
        listed, longest = np.zeros(leaf.shape, np.float32), max(map(len, self.lexicon))
        for row, words in enumerate(questions):
            for last in range(len(words)):
                for first in range(max(0, last + 1 - longest), last + 1):
                    if calls := self.lexicon.get(tuple(words[first : last + 1])):
                        listed[row, first:last], listed[row, last, calls] = -_LISTED, _LISTED  # its last word bears it
        return states, leaf + self.trust * send(listed, device)

    def _spans(self, states: Tensor, leaf: Tensor, chosen: Sequence[np.ndarray]) -> tuple[Tensor, Tensor, Tensor]:
        """The tables of `Scores`, over each question's chosen words."""
        places = send(pad_numbers(chosen, 0) + np.arange(len(chosen))[:, None] * leaf.shape[1], leaf.device)
        states, leaf = (F.embedding(places, own.flatten(0, 1)) for own in (states, leaf))
        first, last = self.ends(states).chunk(2, 2)
        return leaf, self.join((first[:, :, None] + last[:, None]).relu_()).float(), self.split(states).float()


def _likely(leaf: np.ndarray, needed: np.ndarray | None = None, least: float = _UNLIKELY) -> np.ndarray:
    """The words that may mean something, with a different word for each call that is `needed` [words, calls]."""
    best = leaf.max(1)
    taken = np.zeros(len(best), dtype=bool)
    for own in [best] if needed is None else needed.T[np.argsort(-needed.max(0))]:
        taken[np.where(taken, -np.inf, own).argmax()] = True
    order = np.lexsort([-best, ~taken])[: max(_MOST_WORDS, taken.sum())]
    return np.sort(order[((best > least) | taken)[order]])


def _without(scores: Scores, leaf: Derivation) -> Scores:
    table = scores.leaf.copy()
    table[leaf.first, leaf.label] = NEVER
    return scores._replace(leaf=table)


def _on_host(tables: Sequence[Tensor], chosen: Sequence[np.ndarray]) -> list[Scores]:
    leaf, join, split = (own.detach().cpu().numpy() for own in tables)
    return [Scores(leaf[row, :n], join[row, :n, :n], split[row, :n]) for row, n in enumerate(map(len, chosen))]


def _mark(derivation: Derivation | None, tables: Sequence[np.ndarray], sign: int, calls: np.ndarray) -> None:
    """Add `sign` to the entry of each score that the derivation earns."""
    for part in derivation.walk() if derivation else ():
        if part.parts:
            tables[1][part.first, part.last, part.label] += sign
            tables[2][part.parts[1].first, part.label] += sign
        else:
            tables[0][part.first, calls[part.label]] += sign
