"""The floor of a comparison: what can be guessed without looking."""

from collections.abc import Mapping
from typing import Any

from pydantic import PositiveInt
from torch import nn

from ..execution.values import select
from ..recipe import Even
from ..syntax.tokens import tokenize
from ..syntax.vocabulary import distinct
from .model import Batch, Model, Prediction, Vocabularies, model
from .question_encoder import QuestionEncoder


@model("question-only")
class QuestionOnly(Model):
    """An LSTM that answers from the question and never sees the world."""

    reads_worlds = False

    def __init__(self, embedding: PositiveInt = 32, hidden: Even = 64) -> None:
        super().__init__()
        self.embedding, self.hidden = embedding, hidden

    def build(self, vocabularies: Vocabularies, sizes: Mapping[str, Any], seed: int) -> None:
        self.encoder = QuestionEncoder(vocabularies["questions"], self.embedding, self.hidden, layers=1)
        self.classifier = nn.Linear(self.hidden, len(vocabularies["answers"]))

    def forward(self, batch: Batch) -> Prediction:
        questions, places = distinct(map(tokenize, batch.examples.questions))
        logits = self.classifier(self.encoder(questions).summary)
        return Prediction.of(select(logits, places))
