"""Which literals a decoder may give a module: words written from a list, and words pointed at in the question."""

from collections.abc import Sequence

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from nmn import Grammar, Layout, Vocabulary

from .choices import BARRED


class Candidates:
    """The literals open to a batch of layouts: first every writable word, then each position in the question.

    A choice is a word, not a position: its probability is the sum over the candidates that spell it. With
    `left_to_right`, pointing starts after the earliest open position of the word last pointed at; the last word of the
    question stays open, so that there is always a choice.
    """

    def __init__(
        self, listed: Tensor, pointed: Tensor, first: Tensor, question_of: Tensor, left_to_right: bool
    ) -> None:
        """The first three arguments come from `encode_candidates`, and `question_of` [count] has each layout's row."""
        self.question_of, self.left_to_right = question_of, left_to_right
        self.writable = len(listed)
        self.pointed = pointed[question_of]  # [count, positions]
        self.symbols = torch.cat([listed.expand(len(question_of), -1), self.pointed], 1)
        own = torch.arange(self.writable, device=question_of.device).expand(len(question_of), -1)
        self.first = torch.cat([own, first[question_of]], 1)
        self.positions = torch.arange(self.pointed.shape[1], device=question_of.device)
        self.last = (self.pointed >= 0).sum(1) - 1
        self.cursor = torch.zeros_like(question_of)

    def open_positions(self) -> Tensor:
        """[count, positions]: the words that each layout may still look and point at."""
        return (self.pointed >= 0) & (self.positions >= self.cursor[:, None])

    def logits(self, scores: Tensor, open_positions: Tensor) -> Tensor:
        """Logits over positions. Left to right, a score is the log-odds of stopping at a word once it is reached.

        So "the next word of this kind" needs no notion of position, and holds for questions of any length.
        """
        scores = scores.float()
        if self.left_to_right:
            scores = scores - (F.softplus(scores) * open_positions).cumsum(1)
        return scores.masked_fill(~open_positions, BARRED)

    def by_word(self, probabilities: Tensor) -> Tensor:
        """Move the probabilities [count, candidates] of each word onto its first candidate."""
        return torch.zeros_like(probabilities).scatter_add(1, self.first, probabilities)

    def take(self, symbol: Tensor, open_positions: Tensor) -> tuple[Tensor, Tensor]:
        """Note that `symbol` [count] was chosen. Gives its earliest open position, and whether it has one."""
        found, position = (open_positions & (self.pointed == symbol[:, None])).max(1)
        if self.left_to_right:
            self.cursor = torch.where(found, torch.minimum(position + 1, self.last), self.cursor)
        return position, found


def encode_candidates(
    grammar: Grammar, written: Vocabulary, questions: Sequence[Sequence[str]], position_count: int
) -> list[np.ndarray]:
    """The symbols of the written words [words], and two tables [questions, position_count].

    These hold each position's symbol or -1, and the first candidate with the same word, which collects its probability.
    """

    def encode_symbols(words: Sequence[str]) -> np.ndarray:
        return np.array([grammar.symbols.add(word) for word in words], dtype=np.int64)

    pointed = np.full((len(questions), position_count), -1)
    first = np.zeros_like(pointed)
    for row, words in enumerate(questions):
        pointed[row, : len(words)] = encode_symbols(words)
        labels = written.encode(words, -1)
        first[row, : len(words)] = np.where(labels >= 0, labels, [len(written) + words.index(word) for word in words])
    return [encode_symbols(written.words), pointed, first]


def out_of_reach(layout: Layout, words: Sequence[str], listed: set[str], left_to_right: bool) -> list[tuple[str, str]]:
    """The (module, literal) pairs of `layout` that can't be pointed at in `words`. `listed` modules never point."""
    missed, cursor = [], 0
    for _, node in layout.walk():
        for literal in node.literals:
            if node.module in listed or literal not in words[cursor:]:
                missed.append((node.module, literal))
            elif left_to_right:
                cursor = min(words.index(literal, cursor) + 1, len(words) - 1)
    return missed
