"""An attention decoder that writes layouts in prefix order, masked by the grammar.

One LSTM step makes one node: it attends over the question, picks a module, and then picks the module's literals.
The attention-weighted word embeddings are the node's text vector (Hu et al., "Learning to Reason", 2017).
"""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from nmn import Grammar, Packed, Vocabulary
from nmn.execution.graph_cache import GraphCache
from nmn.execution.transfer import send
from nmn.models.question_encoder import QuestionEncoder

from .choices import BARRED, Chooser, Decoded, can_stop_early, pad_batch
from .frontier import Frontier, GrammarTables
from .lineage import Lineage
from .literals import Candidates, encode_candidates


class Decoder(nn.Module):
    """`writes` [modules, written words] says what a module may be given from the list, and `points` [modules] whether
    it may be given a word of the question."""

    writes: Tensor
    points: Tensor
    slots: Tensor  # [modules]: how many literals each takes

    def __init__(
        self,
        grammar: Grammar,
        encoder: QuestionEncoder,
        tables: GrammarTables,
        written: Vocabulary,
        writes: np.ndarray,
        points: np.ndarray,
        left_to_right: bool,
        dropout: float = 0.0,
        top_down: bool = False,
    ) -> None:
        super().__init__()
        self.grammar, self.encoder, self.tables, self.written = grammar, encoder, tables, written
        self.left_to_right = left_to_right
        self.dropout = nn.Dropout(dropout)
        self.graphs = GraphCache()
        self.any_pointing = bool((points & [bool(signature.literals) for signature in grammar.signatures]).any())
        self.reads_text = grammar.reads_text
        slots = np.array([len(signature.literals) for signature in grammar.signatures])
        for name, table in {"writes": writes, "points": points, "slots": slots}.items():
            self.register_buffer(name, torch.from_numpy(table), persistent=False)
        hidden = encoder.hidden
        self.cell = nn.LSTMCell(hidden, hidden)
        self.embed_goal = nn.Embedding(len(tables.fills), hidden)
        self.embed_module = nn.Embedding(len(slots), hidden)
        self.embed_written = nn.Embedding(len(written), hidden)
        self.keys = nn.Linear(hidden + encoder.embed.embedding_dim, 2 * hidden)  # to attend, and to point
        self.mix = nn.Linear(2 * hidden, hidden)
        self.choose_module = nn.Linear(hidden, len(slots))
        self.literal_query = nn.Linear(2 * hidden, hidden)
        self.choose_written = nn.Linear(hidden, len(written))
        self.from_parent = nn.Linear(hidden, hidden) if top_down else None

    def forward(self, questions: Sequence[Sequence[str]], chooser: Chooser, given: Packed | None = None) -> Decoded:
        """The `chooser`'s layouts for each question, or the `given` one."""
        device, layout_count = self.slots.device, len(questions) * chooser.each
        questions, padded = pad_batch(questions, given, self.graphs.round_size(len(questions), 8, device))
        embeddings, states, summary, *_ = self.encoder(questions)
        position_count = self.graphs.round_size(states.shape[1], 16, device)
        embeddings, states = (F.pad(x, (0, 0, 0, position_count - x.shape[1])) for x in (embeddings, states))
        tables = encode_candidates(self.grammar, self.written, questions, position_count)
        if padded is not None:
            tables += padded.to_prefix(self.graphs.round_size(int(padded.sizes.max()), 8, device))
        inputs = [embeddings, states, summary, *(send(table, device) for table in tables)]
        decode = functools.partial(self._decode, chooser.settings)
        table, *outputs = self.graphs.call(self, chooser.settings, decode, *inputs)
        if given is None:
            nodes = table[:layout_count].cpu().numpy()  # the one copy back
            given = Packed.from_prefix(self.grammar, nodes[..., 0], nodes[..., 1:])
        return Decoded.of(given, *outputs)

    def _decode(
        self,
        chooser_settings: tuple[Any, ...],
        embeddings: Tensor,
        states: Tensor,
        summary: Tensor,
        listed: Tensor,
        pointed: Tensor,
        first: Tensor,
        *forced: Tensor,
    ) -> list[Tensor]:
        """All steps, with no host data, so that they can be captured. `forced` is the result of `Packed.to_prefix`.

        Returns the nodes [layouts, steps, 1 + max_literals], the log-probabilities, the entropies and any text vectors.
        """
        chooser, device = Chooser(*chooser_settings), states.device
        rows = torch.arange(len(states) * chooser.each, device=device) // chooser.each
        states = self.dropout(states)
        keys = self.keys(torch.cat([states, embeddings], 2)) * states.shape[2] ** -0.5
        attend_keys, point_keys = keys.transpose(1, 2).chunk(2, 1)  # [questions, hidden, positions]
        summary = summary.index_select(0, rows)
        frontier = Frontier(self.tables, len(rows))
        candidates = Candidates(listed, pointed, first, rows, self.left_to_right)

        state, previous = (summary, torch.zeros_like(summary)), torch.zeros_like(summary)
        table, texts = (
            rows.new_zeros(len(rows), 0, 1 + self.grammar.max_literals),
            [],
        )  # a module and its symbols a step
        lineage = Lineage.start(torch.cat([*state, previous], 1), self.tables.max_size) if self.from_parent else None
        for step in range(forced[0].shape[1] if forced else self.tables.max_size):
            active = frontier.active
            if can_stop_early(self.graphs, device) and not active.any():
                break
            depth = frontier.depth
            if lineage and self.from_parent:
                source, parent = (own.chunk(3, 1) for own in lineage.sources(depth))
                state, previous = (source[0], source[1]), source[2] + self.from_parent(parent[0])
            state = self.cell(previous + self.embed_goal(frontier.goal), state)
            attention = candidates.logits(by_question(state[0], attend_keys), candidates.open_positions()).softmax(1)
            context = by_question(attention, states)
            output = self.mix(torch.cat([self.dropout(state[0]), context], 1)).tanh()
            if self.reads_text.any():
                texts.append(by_question(attention, embeddings))

            probabilities = self.choose_module(output).float().masked_fill(~frontier.allowed(), BARRED).softmax(1)
            module = chooser.pick(probabilities, active, forced[0][:, step].clamp(min=0) if forced else None)
            frontier, state, output, context, table, candidates.cursor = chooser.follow(
                frontier, state, output, context, table, candidates.cursor
            )
            lineage, depth = chooser.follow(lineage, depth)
            node = module.masked_fill(~frontier.active, -1)[:, None]
            frontier.advance(module)
            previous = self.embed_module(module)
            for slot in range(self.grammar.max_literals):
                module = node[:, 0].clamp(min=0)
                needed = (node[:, 0] >= 0) & (self.slots[module] > slot)
                query = self.literal_query(torch.cat([output, previous], 1)).tanh()
                wanted = forced[1][:, step, slot] if forced else None
                symbol, vector = self._literal(query, module, needed, wanted, candidates, point_keys, states, chooser)
                frontier, state, output, context, table, node, previous = chooser.follow(
                    frontier, state, output, context, table, node, previous
                )
                lineage, depth = chooser.follow(lineage, depth)
                node, previous = torch.cat([node, symbol[:, None]], 1), previous + vector
            previous = previous + context  # so that the next step knows how far the question has been read
            lineage = lineage and lineage.after(depth, torch.cat([*state, previous], 1))
            table = torch.cat([table, node[:, None]], 1)
        return [table, chooser.log_prob, chooser.entropy] + ([torch.stack(texts, 1)] if texts else [])

    def _literal(
        self,
        query: Tensor,
        module: Tensor,
        needed: Tensor,
        wanted: Tensor | None,
        candidates: Candidates,
        keys: Tensor,
        states: Tensor,
        chooser: Chooser,
    ) -> tuple[Tensor, Tensor]:
        """Pick one literal where it is `needed`. Gives its symbol or -1, and a vector of it for the next step."""
        writing = self.choose_written(query).float().masked_fill(~self.writes[module], BARRED)
        if self.any_pointing:
            open_positions = candidates.open_positions() & (self.points[module] & needed)[:, None]
            pointing = candidates.logits(by_question(query, keys), open_positions)
            probabilities = candidates.by_word(torch.cat([writing, pointing], 1).softmax(1))
        else:
            probabilities = writing.softmax(1)
        symbols = candidates.symbols[:, : probabilities.shape[1]]
        choice = chooser.pick(probabilities, needed, None if wanted is None else (symbols == wanted[:, None]).max(1)[1])
        [needed] = chooser.follow(needed)
        symbol = symbols.gather(1, choice[:, None])[:, 0].masked_fill(~needed, -1)
        if not self.any_pointing:
            return symbol, self.embed_written(choice) * needed[:, None]
        open_positions, candidates.cursor = chooser.follow(open_positions, candidates.cursor)
        position, found = candidates.take(symbol, open_positions)
        pointed = states.flatten(0, 1).index_select(0, candidates.question_of * states.shape[1] + position)
        listed = self.embed_written(choice.masked_fill(choice >= candidates.writable, 0))
        return symbol, torch.where(found[:, None], pointed, listed) * needed[:, None]


def by_question(vectors: Tensor, matrices: Tensor) -> Tensor:
    """Multiply [questions * samples, a] by each one's own of [questions, a, b], without copying those."""
    return (vectors.reshape(len(matrices), -1, vectors.shape[1]) @ matrices).flatten(0, 1)
