"""The program generator of Johnson et al., "Inferring and Executing Programs" (2017)."""

import functools
import unicodedata
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from pydantic import PositiveInt
from torch import Tensor, nn

import nmn
from nmn import Examples, Grammar, Packed, Vocabulary
from nmn.execution.graph_cache import GraphCache
from nmn.execution.transfer import send
from nmn.execution.values import select
from nmn.models.model import Vocabularies
from nmn.models.question_encoder import pad_numbers
from nmn.models.strategy import module_words
from nmn.recipe import Choice
from nmn.tasks.clevr.encoded_questions import SPECIAL_TOKENS

from .calls import CallTable
from .choices import BARRED, Chooser, Decoded, can_stop_early, pad_batch
from .frontier import Frontier
from .strategy import Learned

WORDS, CALLS = "seq2seq/words", "seq2seq/calls"  # each begins with the special tokens
_PADDING, _START, _END, _UNKNOWN = range(len(SPECIAL_TOKENS))
_State = tuple[tuple[Tensor, ...], ...]  # for each layer, the hidden and the cell state


@nmn.strategy("seq2seq")
class Seq2Seq(Learned):
    """IEP's LSTMs without attention, for which a module with its words is one token. The grammar masks them."""

    objective = "clone"

    def __init__(
        self,
        grammar: Grammar,
        teacher: Choice = Choice(name="gold"),  # noqa: B008
        max_size: PositiveInt = 30,
        beam: PositiveInt = 1,
        embedding: PositiveInt = 300,
        hidden: PositiveInt = 256,
        layers: PositiveInt = 2,
    ) -> None:
        super().__init__(grammar, teacher, max_size, beam=beam)
        self._sizes = (embedding, hidden, layers)

    def words(self, question: str) -> tuple[str, ...]:
        """As clevr-iep splits them, keeping case, so that its checkpoints read what they were trained on."""
        text = unicodedata.normalize("NFKC", question)
        text = text.replace(";", " ;").replace(",", " ,").replace("?", "").replace(".", "").strip()
        return tuple((text[:1].upper() + text[1:]).split(" "))

    def survey(self, train: Examples, questions: Vocabulary) -> Vocabularies:
        layouts = self.taught(train)
        calls = sorted(nmn.Layout(*layouts.calls[token][:2]).call for token in layouts.used())
        words = sorted({word for question in train.questions for word in self.words(question)})
        own = {WORDS: Vocabulary([*SPECIAL_TOKENS, *words]), CALLS: Vocabulary([*SPECIAL_TOKENS, *calls])}
        return module_words(layouts, self.min_count) | own

    def build(self, vocabularies: Vocabularies) -> None:
        self.decoder = TokenDecoder(self.grammar, vocabularies[WORDS], vocabularies[CALLS], self.max_size, *self._sizes)


class TokenDecoder(nn.Module):
    """The decoder starts at zero, and gets the encoder's last output beside the previous token at every step."""

    def __init__(
        self,
        grammar: Grammar,
        words: Vocabulary,
        calls: Vocabulary,
        max_size: int,
        embedding: int,
        hidden: int,
        layers: int,
    ) -> None:
        super().__init__()
        self.words, self.calls = words, CallTable(grammar, calls.words, max_size, len(SPECIAL_TOKENS))
        self.encoder_embed = nn.Embedding(len(words), embedding)
        self.encoder_rnn = nn.LSTM(embedding, hidden, layers, batch_first=True)
        self.decoder_embed = nn.Embedding(len(calls), embedding)
        self.decoder_rnn = nn.LSTM(hidden + embedding, hidden, layers, batch_first=True)
        self.decoder_linear = nn.Linear(hidden, len(calls))
        self.graphs = GraphCache()

    def forward(self, questions: Sequence[Sequence[str]], chooser: Chooser, given: Packed | None = None) -> Decoded:
        """The `chooser`'s layouts for each question, or the `given` one."""
        device, layout_count = self.calls.module_of.device, len(questions) * chooser.each
        questions, padded = pad_batch(questions, given, self.graphs.round_size(len(questions), 8, device))
        rows = [np.concatenate([[_START], self.words.encode(words, _UNKNOWN), [_END]]) for words in questions]
        states = self.encoder_rnn(self.encoder_embed(send(pad_numbers(rows, _PADDING), device)))[0]
        lasts = np.arange(len(rows)) * states.shape[1] + [len(row) - 1 for row in rows]
        summary = select(states.flatten(0, 1), lasts.repeat(chooser.each))
        inputs = [summary]
        if padded is not None:  # all steps' logits come from one call of the LSTM
            forced = self.calls.tokens_of(padded, self.graphs.round_size(int(padded.sizes.max()), 8, device))
            embeddings = self.decoder_embed(F.pad(forced[:, :-1], (1, 0), value=_START))
            outputs = self.decoder_rnn(torch.cat([summary[:, None].expand(-1, forced.shape[1], -1), embeddings], 2))[0]
            inputs += [forced, self.decoder_linear(outputs).float()]
        decode = functools.partial(self._decode, chooser.settings)
        tokens, log_prob, entropy = self.graphs.call(self, chooser.settings, decode, *inputs)
        return Decoded.of(self.calls.layouts_of(tokens[:layout_count]) if given is None else given, log_prob, entropy)

    def _decode(
        self,
        chooser_settings: tuple[Any, ...],
        summary: Tensor,
        forced: Tensor | None = None,
        forced_logits: Tensor | None = None,
    ) -> list[Tensor]:
        """All steps, with no host data. Returns the tokens [layouts, steps], log-probabilities and entropies."""
        chooser, calls = Chooser(*chooser_settings), self.calls
        token = torch.full((len(summary),), _START, device=summary.device)
        frontier, written = Frontier(calls.tables, len(summary)), token.new_zeros(len(summary), 0)
        zeros = torch.zeros_like(summary)
        state: _State = ((zeros, zeros),) * self.decoder_rnn.num_layers
        known = () if forced_logits is None else forced_logits.unbind(1)
        for step in range(len(known) or calls.tables.max_size):
            if can_stop_early(self.graphs, summary.device) and not frontier.active.any():
                break
            if not known:
                state = self._advance_lstm(torch.cat([summary, self.decoder_embed(token)], 1), state)
            logits = known[step] if known else self.decoder_linear(state[-1][0]).float()
            probabilities = logits.masked_fill(~calls.allowed(frontier), BARRED).softmax(1)
            token = chooser.pick(probabilities, frontier.active, None if forced is None else forced[:, step])
            frontier, written, state = chooser.follow(frontier, written, state)
            written = torch.cat([written, token.masked_fill(~frontier.active, -1)[:, None]], 1)
            frontier.advance(calls.module_of[token])
        return [written, chooser.log_prob, chooser.entropy]

    def _advance_lstm(self, inputs: Tensor, state: _State) -> _State:
        """One step of `decoder_rnn`, by cells: nn.LSTM would copy its weights for cuDNN at every step."""
        new_state = []
        for weights, layer_state in zip(self.decoder_rnn.all_weights, state, strict=True):
            new_state.append(tuple(torch.lstm_cell(inputs, layer_state, *weights)))
            inputs = new_state[-1][0]
        return tuple(new_state)
