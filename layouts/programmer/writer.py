"""The programmer's network. One step writes one expression.

Each module attends over the question in its own way. An option scores the sum of its module's logit, a query's
product with its literal's vector, and a query's product with the key of each argument. A given variable's key is the
encoder's state at its mention, and a result's key is the decoder's state after its expression.
"""

import itertools
from collections.abc import Sequence

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from nmn import Layout, Vocabulary, tokenize
from nmn.execution.transfer import send
from nmn.execution.values import select
from nmn.models.question_encoder import QuestionEncoder, pad_numbers
from nmn.syntax.column import node_rows, starts_of
from nmn.syntax.vocabulary import distinct
from nmn.tasks.mentions import Linked, fold

from ..learned.choices import BARRED, Chooser
from .computer import Computer, Moves, Program

_FIRST_ODDS_OF_ENDING = 2.5  # a logit; without it, the first searches would meet only long programs


def words_in(literal: str) -> tuple[str, ...]:
    """The words of a relation's or column's name."""
    return tokenize(fold(literal).replace(".", " "))


class Writer(nn.Module):
    """A literal's vector is its own, if training knew it, plus the mean of its words'."""

    def __init__(self, encoder: QuestionEncoder, literals: Vocabulary, moves: Moves, dropout: float) -> None:
        super().__init__()
        self.encoder, self.literals, self.moves, self.dropout = encoder, literals, moves, nn.Dropout(dropout)
        hidden, modules, self.arity = encoder.hidden, moves.end + 1, max(moves.grammar.max_arity, 1)
        self.cell = nn.LSTMCell(hidden, hidden)
        self.embed_module, self.embed_literal = nn.Embedding(modules, hidden), nn.Embedding(len(literals), hidden, 0)
        self.from_words = nn.Linear(encoder.embed.embedding_dim, hidden, bias=False)
        self.keys, self.values = (nn.Linear(hidden + encoder.embed.embedding_dim, hidden) for _ in "kv")
        self.attend, self.attend_as = nn.Linear(hidden, hidden), nn.Embedding(modules, hidden)
        self.mix, self.rate = nn.Linear(hidden, hidden), nn.Parameter(torch.zeros(modules, hidden))
        self.literal_query, self.argument_queries = nn.Linear(hidden, hidden), nn.Linear(hidden, self.arity * hidden)
        self.liking = nn.Parameter(F.pad(torch.zeros(moves.end), (0, 1), value=_FIRST_ODDS_OF_ENDING))
        self.spelled_out = nn.Parameter(torch.ones(()))  # the worth of attending to a word of the literal's name

    def forward(
        self,
        questions: Sequence[Linked],
        places: np.ndarray,
        computer: Computer,
        programs: list[Program],
        chooser: Chooser,
        wanted: Sequence[Layout] = (),
    ) -> list[Program]:
        """The `chooser`'s programs from each empty one, or the `wanted` one.

        `places` [questions, given] says where each given variable is mentioned, or is -1.
        """
        device, count, limit = self.rate.device, len(questions), self.moves.limit
        embeddings, states, summary, mask, _ = self.encoder([own.words for own in questions])
        read = self.dropout(torch.cat([states, embeddings], 2))
        scale, hidden = states.shape[2] ** -0.5, states.shape[2]
        keys, values = self.keys(read).transpose(1, 2) * scale, self.values(read)
        rows = np.arange(count).repeat(chooser.each)
        memory, summary = select((self._first_memory(values, places, programs), summary), rows)
        state = self.cell(torch.zeros_like(summary), (summary, torch.zeros_like(summary)))
        scripts = list(map(_expressions, wanted, programs, strict=False))
        programs, every = [programs[row] for row in rows.tolist()], torch.arange(len(rows), device=device)
        for step in range(limit + 1):
            with torch.no_grad():
                computer.assist(dict.fromkeys(programs))
            options, offered = self._options(programs)  # [rows, options, 2 + arity], [literals]
            names = [computer.literals.words[number] for number in offered.tolist()]
            vectors, spelled = self._literal_vectors(names), send(_spelled(questions, names, mask.shape[1]), device)
            modules, literals, *arguments = send(options, device).unbind(2)
            output = self.dropout(state[0])
            queries = (self.attend(output)[:, None] + self.attend_as.weight).tanh().view(count, -1, hidden)
            attention = (queries @ keys).float().masked_fill(~mask[:, None], BARRED).softmax(2)
            contexts = (attention @ values).view(len(rows), -1, hidden)  # [rows, modules, hidden]
            views = (contexts + self.mix(output)[:, None] + self.embed_module.weight * 0.3).tanh()
            by_literal = self.literal_query(views) @ vectors.T * scale
            by_literal = by_literal + self.spelled_out * (attention @ spelled).view(by_literal.shape)
            by_key = self.argument_queries(output).view(len(rows), self.arity, hidden) @ memory.transpose(1, 2) * scale
            own = modules.clamp(min=0)
            logits = ((views * self.rate).sum(2) + self.liking).gather(1, own) + by_literal.flatten(1).gather(
                1, own * len(names) + literals
            )
            for position, slots in enumerate(arguments):
                logits = logits + by_key[:, position].gather(1, slots.clamp(min=0)) * (slots >= 0)
            probabilities = logits.float().masked_fill(modules < 0, BARRED).softmax(1) * (modules >= 0)
            forced = [_number(p, own, step, computer) for p, own in zip(programs, scripts, strict=False)]
            counted = send(np.array([not program.ended for program in programs]), device)
            choice = chooser.pick(
                probabilities, counted, send(np.array(forced).clip(max=own.shape[1] - 1), device) if forced else None
            )
            parents, state, memory, contexts = chooser.follow(every, state, memory, contexts)
            sources, picks = torch.stack([parents, choice]).tolist()
            with torch.no_grad():
                programs = computer.advance([programs[row] for row in sources], forced or picks)
            if all(program.options == [] for program in programs):
                break
            module, written = own[parents, choice], vectors[literals[parents, choice]]
            for slots in (slots[parents, choice] for slots in arguments):
                written = written + memory[every, slots] * (slots >= 0)[:, None]
            state = self.cell(written + self.embed_module(module) + contexts[every, module], state)
            memory = torch.cat([memory[:, :step], state[0][:, None].to(memory.dtype), memory[:, step + 1 :]], 1)
        return programs

    def _first_memory(self, values: Tensor, places: np.ndarray, programs: list[Program]) -> Tensor:
        """[questions, slots, hidden]: room for the results' keys, and then the given variables'."""
        kinds = np.zeros_like(places)
        for own, program in zip(kinds, programs, strict=True):
            for variable in program.given:
                own[variable.slot - self.moves.limit] = variable.kind
        at, modules = send(np.stack([places, kinds]), values.device)
        mentioned = values[torch.arange(len(at), device=at.device)[:, None], at] * (at >= 0)[..., None]
        return F.pad(mentioned + self.embed_module(modules), (0, 0, self.moves.limit, 0))

    def _options(self, programs: list[Program]) -> tuple[np.ndarray, np.ndarray]:
        """Each option's module, literal and argument slots, padded with -1; and the literals that those number."""
        different, places = distinct(programs)
        groups = [group for program in different for group in program.options or ()]
        padding = [-1] * self.arity
        shared = [
            [module, 0, *[x.slot for x in arguments], *padding[len(arguments) :]] for module, _, arguments in groups
        ]
        table = np.array(shared, dtype=np.int64).reshape(-1, 2 + self.arity).repeat([len(own[1]) for own in groups], 0)
        literals = np.fromiter(itertools.chain([0], *(own[1] for own in groups)), np.int64)
        offered, numbers = np.unique(literals, return_inverse=True)
        table[:, 1] = numbers[1:]
        counts = np.array([sum(len(own[1]) for own in program.options or ()) for program in different])
        options = np.tile([-1, 0, *padding], (len(programs), int(counts.max(initial=1)), 1))
        options[np.arange(options.shape[1]) < counts[places, None]] = table[node_rows(starts_of(counts), places)[0]]
        return options, offered

    def _literal_vectors(self, names: Sequence[str]) -> Tensor:
        device = self.rate.device
        words = send(pad_numbers([self.encoder.words.encode(words_in(name) or [""]) for name in names], 0), device)
        means = self.encoder.embed(words).sum(1) / (words > 0).sum(1, keepdim=True).clamp(min=1)
        return self.embed_literal(send(self.literals.encode(names), device)) + self.from_words(means)


def _spelled(questions: Sequence[Linked], names: Sequence[str], length: int) -> np.ndarray:
    """[questions, words, literals]: 1 where the word is in the literal's name."""
    words = Vocabulary(["", *(word for name in names for word in words_in(name))])
    table = np.zeros((len(words), len(names)), np.float32)
    for column, name in enumerate(names):
        table[words.encode(words_in(name)), column] = 1
    return table[pad_numbers([words.encode(own.words, 0) for own in questions], 0)[:, :length]]


def _expressions(layout: Layout, program: Program) -> list[Layout]:
    """Children first, leaving out the given variables."""
    if any(layout == variable.layout for variable in program.given):
        return []
    return [*(own for child in layout.children for own in _expressions(child, program)), layout]


def _number(program: Program, script: Sequence[Layout], step: int, computer: Computer) -> int:
    """The option that writes the script's next expression, or one past all options."""
    if step >= len(script):
        number = program.number_of(computer.moves.end, 0, ())
    else:
        module, literals, children = script[step]
        number = program.number_of(computer.grammar.numbers[module], computer.literals.add("".join(literals)), children)
    return 1 << 30 if number is None else number
