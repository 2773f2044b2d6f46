"""The question encoder that learned strategies and other models share."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..execution.transfer import send
from ..syntax.vocabulary import UNKNOWN, Vocabulary


class Encoded(NamedTuple):
    """A batch of questions, as vectors."""

    embeddings: Tensor  # [questions, words, embedding]
    states: Tensor  # [questions, words, hidden]
    summary: Tensor  # [questions, hidden]
    mask: Tensor  # [questions, words]
    numbers: Tensor  # [questions, words]: in the vocabulary


def pad_numbers(rows: Sequence[np.ndarray], fill: int) -> np.ndarray:
    """Stack rows of different lengths."""
    lengths = np.array([len(row) for row in rows])
    table = np.full((len(rows), lengths.max()), fill, dtype=np.int64)
    table[np.arange(table.shape[1]) < lengths[:, None]] = np.concatenate(rows)
    return table


class QuestionEncoder(nn.Module):
    """Word embeddings and a bidirectional LSTM. With 0 `layers` each word is read alone, and the summary is zero.

    In training, `word_dropout` of the words are read as unknown.
    """

    def __init__(self, words: Vocabulary, embedding: int, hidden: int, layers: int, word_dropout: float = 0.0) -> None:
        super().__init__()
        self.words = words
        self.word_dropout = word_dropout
        self.embed = nn.Embedding(len(words), embedding, padding_idx=0)  # an unknown word is all zeros
        self.hidden = hidden
        self.alone = None if layers else nn.Linear(embedding, hidden)
        # One LSTM for each direction: packed sequences are slower on a CPU, and make the host wait for a GPU.
        widths = [embedding, *[hidden] * layers][:layers]
        self.onward, self.back = (
            nn.ModuleList(nn.LSTM(w, hidden // 2, batch_first=True) for w in widths) for _ in "ab"
        )

    def forward(self, questions: Sequence[Sequence[str]]) -> Encoded:
        """Encode tokenised questions."""
        table = pad_numbers([self.words.encode(words or [UNKNOWN]) for words in questions], -1)
        lengths, positions = (table >= 0).sum(1, keepdims=True), np.arange(table.shape[1])
        mirrored = np.where(table >= 0, lengths - 1 - positions, positions) + np.arange(len(table))[:, None] * len(
            positions
        )
        numbers, mirror = send(np.stack([table, mirrored]), self.embed.weight.device)
        mask, numbers = numbers >= 0, numbers.clamp(min=0)
        if self.training and self.word_dropout:
            numbers = numbers * (torch.rand(numbers.shape, device=numbers.device) >= self.word_dropout)
        states = embeddings = self.embed(numbers)
        if self.alone is not None:
            return Encoded(
                embeddings, self.alone(states).tanh(), states.new_zeros(len(mask), self.hidden), mask, numbers
            )

        def reverse(vectors: Tensor) -> Tensor:
            return F.embedding(mirror, vectors.flatten(0, 1))

        for onward, back in zip(self.onward, self.back, strict=True):
            ahead, behind = onward(states)[0], reverse(back(reverse(states))[0])
            states = torch.cat([ahead, behind], 2)
        return Encoded(
            embeddings,
            states,
            torch.cat([F.embedding(mirror[:, 0], ahead.flatten(0, 1)), behind[:, 0]], 1),
            mask,
            numbers,
        )
