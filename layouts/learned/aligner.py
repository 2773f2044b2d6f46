"""A decoder that learns from few layouts, because each node is tied to one word of the question.

A step picks a word i and a call c together, with the logit
    where(i) + meaning(i, c) + grammar(c),
and sums over i. `meaning` is mostly a table from words to calls. `where` sees how far i lies from the word last used,
and whether i has been used, so "the next adjective to the left" is one weight. What is carried to the next step is the
posterior over i given the call that was picked (Shankar and Sarawagi, "Posterior Attention Models", 2019).
"""

from collections.abc import Sequence
from typing import Annotated

import numpy as np
import torch
from pydantic import Field, PositiveInt
from torch import nn

import nmn
from nmn import Examples, Layout, Packed, Vocabulary
from nmn.execution.transfer import send
from nmn.models.model import Vocabularies
from nmn.models.question_encoder import QuestionEncoder
from nmn.models.strategy import module_words
from nmn.recipe import Choice, Even, Share
from nmn.syntax.layout import MAX_DEPTH

from .calls import CallTable
from .choices import BARRED, Chooser, Decoded
from .decoder import by_question
from .frontier import Frontier
from .strategy import Learned

_CALLS = "aligner/calls"
_DISTANCES = (1, 2, 3, 4, 6, 9, 14)  # where each bucket of distances starts
_BUCKETS = 2 * len(_DISTANCES) + 1
_GAIN = 4.0  # of the tables, so that they learn faster than the layers that could memorise


@nmn.strategy("aligner")
class Aligner(Learned):
    """A decoder for few gold layouts: it ties each call to a word, and knows which words it has used."""

    objective = "clone"

    def __init__(
        self,
        grammar: nmn.Grammar,
        teacher: Choice | None = Choice(name="gold"),  # noqa: B008
        max_size: Annotated[int, Field(ge=1, le=MAX_DEPTH)] = 32,
        beam: PositiveInt = 1,
        embedding: PositiveInt = 32,
        hidden: Even = 64,
        word_dropout: Share = 0.0,
        dropout: Share = 0.2,
    ) -> None:
        super().__init__(grammar, teacher, max_size, beam=beam)
        self.text_size, self._sizes = embedding, (embedding, hidden, 1, word_dropout)
        self._dropout = dropout

    def survey(self, train: Examples, questions: Vocabulary) -> Vocabularies:
        """It writes the teacher's calls, and every call of a module that takes no word or one from a closed list."""
        calls, words = set(), {}
        for signature in self.grammar.signatures:
            listed = [()] if not signature.literals else [(w,) for w in signature.words or ()]
            calls |= {Layout(signature.name, own).call for own in listed if len(own) == len(signature.literals)}
        if self.teacher is not None:
            layouts = self.taught(train)
            calls |= {Layout(*layouts.calls[token][:2]).call for token in layouts.used()}
            words = module_words(layouts, self.min_count)
        return words | {_CALLS: Vocabulary(sorted(calls))}

    def build(self, vocabularies: Vocabularies) -> None:
        calls = CallTable(self.grammar, vocabularies[_CALLS].words, self.max_size)
        self.decoder = AligningDecoder(QuestionEncoder(vocabularies["questions"], *self._sizes), calls, self._dropout)


class AligningDecoder(nn.Module):
    """See the top of this file."""

    def __init__(self, encoder: QuestionEncoder, calls: CallTable, dropout: float) -> None:
        super().__init__()
        self.encoder, self.calls, self.dropout = encoder, calls, nn.Dropout(dropout)
        hidden, count = encoder.hidden, len(calls.module_of)
        self.meanings = nn.Embedding(
            len(encoder.words), count, padding_idx=0, _weight=torch.zeros(len(encoder.words), count)
        )
        self.in_context, self.keys = nn.Linear(hidden, count), nn.Linear(hidden, hidden)
        self.cell = nn.LSTMCell(hidden, hidden)
        self.embed_goal = nn.Embedding(len(calls.tables.fills), hidden)
        self.embed_module = nn.Embedding(len(calls.grammar.signatures), hidden)
        self.next_call, self.next_place = nn.Linear(hidden, count), nn.Linear(hidden, _BUCKETS + 1)
        # How far each call moves on to its word and uses it up. One that has a literal starts out doing so.
        self.moves = nn.Parameter(torch.from_numpy(np.where((calls.table[:, 1:] >= 0).any(1), 0.75, -0.25)).float())
        self.places = nn.Parameter(torch.tensor([0.0] * _BUCKETS + [-0.75]))

    def forward(self, questions: Sequence[Sequence[str]], chooser: Chooser, given: Packed | None = None) -> Decoded:
        """The `chooser`'s layouts for each question, or the `given` one."""
        calls, device, each = self.calls, self.places.device, chooser.each
        embeddings, states, summary, mask, numbers = self.encoder(questions)
        states, length = self.dropout(states), mask.shape[1]
        rows = torch.arange(len(questions) * each, device=device) // each
        keys, outside = self.keys(states).transpose(1, 2) * states.shape[2] ** -0.5, ~mask[rows]
        meanings = _GAIN * self.meanings(numbers) + self.in_context(states).float()  # [questions, words, calls]
        peaks = meanings.detach().amax(2, keepdim=True)
        meanings, peaks = (meanings - peaks).exp(), peaks[rows, :, 0]
        by_call, buckets = meanings.transpose(1, 2).flatten(0, 1), send(_buckets(length), device)

        frontier, forced = Frontier(calls.tables, len(rows)), None if given is None else calls.tokens_of(given)
        state, previous = (summary[rows], torch.zeros_like(summary[rows])), torch.zeros_like(summary[rows])
        used = torch.zeros(outside.shape, device=device)
        at = (torch.arange(length, device=device) == 0).float().expand_as(used)
        written, texts = rows.new_zeros(len(rows), 0), []
        for step in range(calls.tables.max_size if forced is None else forced.shape[1]):
            if device.type == "cpu" and not frontier.active.any():
                break
            state = self.cell(previous + self.embed_goal(frontier.goal), state)
            output = self.dropout(state[0])
            wishes = self.next_place(output).float() + _GAIN * self.places
            nearness = (wishes[:, None, :-1] @ (at @ buckets).view(len(rows), _BUCKETS, length))[:, 0]
            where = by_question(output, keys).float() + nearness + wishes[:, -1:] * used + peaks
            where = where.masked_fill(outside, BARRED).softmax(1)
            logits = (by_question(where, meanings).float() + 1e-30).log() + self.next_call(output)
            probabilities = logits.masked_fill(~calls.allowed(frontier), BARRED).softmax(1)
            token = chooser.pick(probabilities, frontier.active, None if forced is None else forced[:, step])
            frontier, state, where, used, at, written = chooser.follow(frontier, state, where, used, at, written)

            written = torch.cat([written, token.masked_fill(~frontier.active, -1)[:, None]], 1)
            posterior = where * by_call.index_select(0, rows * len(calls.module_of) + token)
            posterior = posterior / (posterior.sum(1, keepdim=True) + 1e-30)
            move = (_GAIN * self.moves).sigmoid().index_select(0, token)[:, None]
            at, used = at + move * (posterior - at), used + move * posterior * (1 - used)
            frontier.advance(module := calls.module_of[token])
            previous = self.embed_module(module) + by_question(posterior.to(states.dtype), states)
            if calls.grammar.reads_text.any():
                texts.append(by_question(posterior, embeddings))
        layouts = calls.layouts_of(written) if given is None else given
        return Decoded.of(layouts, chooser.log_prob, chooser.entropy, torch.stack(texts, 1) if texts else None)


def _buckets(length: int) -> np.ndarray:
    """[from, buckets * to]: 1 where the step from one word to another falls in that bucket."""
    steps = np.arange(length) - np.arange(length)[:, None]
    bucket = len(_DISTANCES) + np.sign(steps) * np.searchsorted(_DISTANCES, np.abs(steps), side="right")
    return (bucket[:, None] == np.arange(_BUCKETS)[:, None]).reshape(length, -1).astype(np.float32)
