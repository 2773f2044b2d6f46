"""The question prior of Andreas et al. (2016): what a question says of its answer that its layout has dropped."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
from pydantic import BaseModel, ConfigDict, PositiveInt
from torch import Tensor, nn

from ..errors import UsageError
from ..execution.values import select
from ..recipe import Even, Share
from ..syntax.tokens import tokenize
from ..syntax.vocabulary import distinct
from .model import Vocabularies
from .question_encoder import QuestionEncoder


class PriorOptions(BaseModel):
    """With h from an LSTM, 'hidden' answers W2 ReLU(W1 h + root), and 'logits' answers W2 ReLU(W1 h) + root."""

    model_config = ConfigDict(extra="forbid")

    join: Literal["hidden", "logits"] = "hidden"
    width: PositiveInt = 500
    embedding: PositiveInt = 300
    hidden: Even = 1000
    dropout: Share = 0.5
    word_dropout: Share = 0.05  # so that the unknown word means something


class Prior(nn.Module):
    """Joins the root's output, of `root_size`, with a reading of the whole question."""

    def __init__(self, options: PriorOptions, vocabularies: Vocabularies) -> None:
        super().__init__()
        words, answers = vocabularies["questions"], len(vocabularies["answers"])
        self.joins_hidden = options.join == "hidden"
        self.root_size = options.width if self.joins_hidden else answers
        self.encoder = QuestionEncoder(words, options.embedding, options.hidden, 1, options.word_dropout)
        self.read = nn.Linear(options.hidden, options.width)
        self.answer = nn.Sequential(nn.ReLU(), nn.Dropout(options.dropout), nn.Linear(options.width, answers))

    def forward(self, questions: Sequence[str], rows: np.ndarray, roots: Tensor | list) -> Tensor:
        """Answer logits for `roots`, each of which answers the question at that place in `rows`."""
        if not isinstance(roots, Tensor) or roots.shape[1:] != (self.root_size,):
            raise UsageError("model.prior doesn't fit what these modules give; try join: logits, or no prior")
        words, places = distinct(map(tokenize, questions))
        reading = self.read(self.encoder(words).summary)
        if self.joins_hidden:
            return self.answer(select(reading, places[rows]) + roots)
        return select(self.answer(reading), places[rows]) + roots
