"""Calls as tokens, for decoders that write a module and its literals in one step."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from nmn import Grammar, Packed
from nmn.execution.transfer import send
from nmn.syntax.layout import as_layout
from nmn.syntax.packed import combine

from .frontier import Frontier, GrammarTables


class CallTable(nn.Module):
    """A token for each of `calls`. The first `special` are no calls, and are never allowed."""

    module_of: Tensor  # [tokens]

    def __init__(self, grammar: Grammar, calls: Sequence[str], max_size: int, special: int = 0) -> None:
        super().__init__()
        self.grammar, self._special = grammar, special
        self.table = np.full((len(calls), 1 + grammar.max_literals), -1)  # each token's module and symbols
        for token, call in list(enumerate(calls))[special:]:
            module, literals, _ = as_layout(call)
            self.table[token, : 1 + len(literals)] = grammar.numbers[module], *map(grammar.symbols.add, literals)
        self.register_buffer("module_of", torch.from_numpy(self.table[:, 0].clip(0)), persistent=False)
        self.tables = GrammarTables(grammar, np.isin(np.arange(len(grammar.signatures)), self.table[:, 0]), max_size)

    def allowed(self, frontier: Frontier) -> Tensor:
        """[layouts, tokens]."""
        allowed = frontier.allowed()[:, self.module_of]
        allowed[:, : self._special].fill_(False)
        return allowed

    def tokens_of(self, layouts: Packed, min_steps: int = 0) -> Tensor:
        """[layouts, steps], with 0 after each one's end and for a call that has no token."""
        modules, literals = layouts.to_prefix(min_steps)
        nodes = np.concatenate([modules[..., None], literals], 2).reshape(modules.size, -1)
        keys = combine(list(np.concatenate([self.table, nodes]).T))
        _, first, places = np.unique(keys, return_index=True, return_inverse=True)
        tokens = first[places[len(self.table) :]].reshape(modules.shape)
        return send(tokens * (tokens < len(self.table)), self.module_of.device)

    def layouts_of(self, tokens: Tensor) -> Packed:
        """From [layouts, steps], with -1 after each one's end. This is the one copy back to the host."""
        nodes = np.pad(self.table, ((0, 1), (0, 0)), constant_values=-1)[tokens.cpu().numpy()]
        return Packed.from_prefix(self.grammar, nodes[..., 0], nodes[..., 1:])
