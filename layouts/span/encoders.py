"""What the span parser reads words with. Each gives [questions, words, hidden]."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from nmn import Vocabulary
from nmn.execution.transfer import send
from nmn.models.pretrained import load_published, unloaded
from nmn.models.question_encoder import pad_numbers


class Nearby(nn.Module):
    """Each word with `reach` neighbours on either side. Seeing no more, it can't tie a phrase to a kind of sentence."""

    def __init__(self, words: Vocabulary, hidden: int, reach: int, word_dropout: float) -> None:
        super().__init__()
        self.word_dropout = word_dropout
        self.words, self.embed = words, nn.Embedding(len(words) + 1, hidden // 2, padding_idx=0)  # 1 is the edge
        self.window, self.reach = nn.Linear((2 * reach + 1) * (hidden // 2), hidden), reach

    def forward(self, questions: Sequence[Sequence[str]]) -> Tensor:
        table = pad_numbers([(own := self.words.encode(words)) + (own > 0) for words in questions], 1)
        table = np.pad(table, ((0, 0), (self.reach, self.reach)), constant_values=1)
        numbers = send(table, self.embed.weight.device)
        if self.training:
            numbers = numbers * (torch.rand(numbers.shape, device=numbers.device) >= self.word_dropout)
        vectors = self.embed(numbers)
        return self.window(vectors.unfold(1, 2 * self.reach + 1, 1).flatten(2)).relu()


class Pretrained(nn.Module):
    """A transformers model, by its name or folder. A word's state is that of its first piece."""

    def __init__(self, name: str, hidden: int) -> None:
        super().__init__()
        self.name, (self.tokenizer, self.network) = name, unloaded(name)
        self.project = nn.Linear(self.network.config.hidden_size, hidden)

    def load_pretrained(self) -> None:
        """Take the published weights."""
        load_published(self.network, self.name)

    def forward(self, questions: Sequence[Sequence[str]]) -> Tensor:
        device, texts = self.project.weight.device, [[w.replace("_", " ") for w in words] for words in questions]
        pieces = self.tokenizer(texts, is_split_into_words=True, padding=True, truncation=True, return_tensors="pt")
        states = self.network(**{name: send(own, device) for name, own in pieces.items()}).last_hidden_state
        owners = [pieces.word_ids(row) for row in range(len(texts))]
        firsts = [
            [own.index(n) if n in own else 0 for n in range(len(t))] for own, t in zip(owners, texts, strict=True)
        ]
        places = send(pad_numbers(list(map(np.array, firsts)), 0), device)
        return self.project(states[torch.arange(len(texts), device=device)[:, None], places]).relu()
