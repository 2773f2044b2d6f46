"""A pretrained encoder that classifies two sentences."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import takewhile
from typing import Any

import numpy as np
from torch import nn

from ..execution.transfer import send
from ..tasks.monli import BETWEEN
from .model import Batch, Model, Prediction, Vocabularies, model
from .pretrained import load_published, unloaded


@model("sentence-pairs")
@dataclass(eq=False, repr=False)
class SentencePairs(Model):
    """BERT or its like on 'premise => hypothesis', with a linear layer on the first token."""

    encoder: str = "google-bert/bert-base-uncased"
    reads_worlds = False
    position_names = ("first", "premise", "hypothesis")

    def build(self, vocabularies: Vocabularies, sizes: Mapping[str, Any], seed: int) -> None:
        self.tokenizer, self.text = unloaded(self.encoder)
        self.classifier = nn.Linear(self.text.config.hidden_size, len(vocabularies["answers"]))

    def load_pretrained(self) -> None:
        load_published(self.text, self.encoder)

    def forward(self, batch: Batch) -> Prediction:
        pieces = {name: send(own, batch.device) for name, own in self._pieces(batch).items()}
        logits = self.classifier(self.text(**pieces).last_hidden_state[:, 0])
        return Prediction.of(logits)

    def positions(self, batch: Batch) -> dict[str, np.ndarray]:
        """The first token, and in each sentence the first piece of the last word in which the two differ."""
        pieces, found = self._pieces(batch), []
        for row, pair in enumerate(_pairs(batch)):
            ending = sum(takewhile(bool, map(str.__eq__, *(own.split()[::-1] for own in pair), strict=False)))
            starts = [len(" ".join([*own.split()[: -ending - 1], ""])) for own in pair]
            found.append([0, *(pieces.char_to_token(row, start, side) or 0 for side, start in enumerate(starts))])
        return dict(zip(self.position_names, np.array(found).T, strict=True))

    def _pieces(self, batch: Batch) -> Any:
        return self.tokenizer(
            *map(list, zip(*_pairs(batch), strict=True)), padding=True, truncation=True, return_tensors="pt"
        )


def _pairs(batch: Batch) -> list[tuple[str, str]]:
    return [" ".join(question.split()).partition(BETWEEN)[::2] for question in batch.examples.questions]
