"""A batch of layouts as flat integer arrays: the form that decoders write and the planner reads."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..errors import LayoutError
from .column import Call, LayoutColumn, measure_trees, node_rows, starts_of
from .grammar import Grammar
from .layout import Address, Layout

_PER_NODE = ("modules", "literals", "text_rows", "heights", "spans")


@dataclass(frozen=True)
class Packed:
    """Well-typed layouts, one after another, each with its nodes in prefix order."""

    grammar: Grammar
    modules: np.ndarray  # [nodes]: numbers in the grammar
    literals: np.ndarray  # [nodes, max_literals]: numbers in `grammar.symbols`, padded with -1
    text_rows: np.ndarray  # [nodes]: the row of the strategy's text vectors that the node reads, or -1
    heights: np.ndarray  # [nodes]: the longest way down to a leaf
    spans: np.ndarray  # [nodes]: the size of the subtree
    starts: np.ndarray  # [layouts + 1]: layout i owns the rows from starts[i] to starts[i + 1], root first

    @property
    def sizes(self) -> np.ndarray:
        """[layouts]: the number of nodes in each."""
        return np.diff(self.starts)

    @staticmethod
    def of(grammar: Grammar, layouts: Sequence[Layout] | LayoutColumn) -> Packed:
        """Type-check and pack layouts, which need not be whole."""
        column = LayoutColumn.of(layouts)
        for index in grammar.faults(column, whole=False)[:1]:
            if column[index] is None:
                raise LayoutError(f"layout {index} is missing")
            grammar.check(column[index], whole=False)
        return Packed.of_checked(grammar, column)

    @staticmethod
    def of_checked(grammar: Grammar, column: LayoutColumn) -> Packed:
        """Pack layouts that are known to be well typed."""
        table = grammar.encode(column)
        modules, literals = table[:, 0].take(column.tokens), table[:, 1:].take(column.tokens, axis=0)
        return Packed(
            grammar, modules, literals, np.full_like(modules, -1), column.heights, column.spans, column.starts
        )

    @staticmethod
    def from_prefix(grammar: Grammar, modules: np.ndarray, literals: np.ndarray) -> Packed:
        """Pack a decoder's output: modules [layouts, steps] and literals [layouts, steps, max_literals].

        A module of -1 marks the steps after a layout's end.
        """
        present = modules >= 0
        starts, modules = starts_of(present.sum(1)), modules[present]
        heights, spans = measure_trees(grammar.arity[modules], starts)
        return Packed(grammar, modules, literals[present], np.full_like(modules, -1), heights, spans, starts)

    def to_prefix(self, min_steps: int = 0) -> tuple[np.ndarray, np.ndarray]:
        """The modules and literals as `from_prefix` takes them, padded to at least `min_steps`."""
        present = np.arange(self.sizes.max(initial=min_steps)) < self.sizes[:, None]
        modules, literals = np.full(present.shape, -1), np.full((*present.shape, self.literals.shape[1]), -1)
        modules[present], literals[present] = self.modules, self.literals
        return modules, literals

    def to_column(self) -> LayoutColumn:
        """The same layouts, apart from any grammar."""
        _, first, tokens = np.unique(combine([self.modules, *self.literals.T]), return_index=True, return_inverse=True)
        signatures, symbols = self.grammar.signatures, self.grammar.symbols.words
        calls = [
            Call(signatures[module].name, tuple(symbols[n] for n in literals if n >= 0), len(signatures[module].inputs))
            for module, literals in zip(self.modules[first].tolist(), self.literals[first].tolist(), strict=True)
        ]
        return LayoutColumn(calls, tokens.astype(np.int32), self.heights, self.spans, self.starts)

    def with_text_rows(self, rows: np.ndarray) -> Packed:
        """The same layouts, reading other text vectors."""
        return replace(self, text_rows=rows)

    def take(self, indices: np.ndarray) -> Packed:
        """The layouts at `indices`, which may repeat."""
        if len(indices) == len(self) and (indices == np.arange(len(self))).all():
            return self
        rows, starts = node_rows(self.starts, indices)
        taken = {name: getattr(self, name).take(rows, axis=0) for name in _PER_NODE}
        return Packed(self.grammar, starts=starts, **taken)

    def followed_by(self, other: Packed) -> Packed:
        """These layouts and then the others."""
        joined = {name: np.concatenate([getattr(self, name), getattr(other, name)]) for name in _PER_NODE}
        return Packed(self.grammar, starts=np.concatenate([self.starts, other.starts[1:] + self.starts[-1]]), **joined)

    def rows_at(self, indices: np.ndarray, address: Address) -> np.ndarray:
        """The row of the node at `address` in each of the layouts at `indices`."""
        rows = self.starts[:-1][indices]
        for position in address:
            absent = (position < 0) | (position >= self.grammar.arity[self.modules[rows]])
            if absent.any():
                raise LayoutError(f"layout '{self[indices[absent][0]]}' has no node at address {address}")
            rows = rows + 1
            for _ in range(position):
                rows = rows + self.spans[rows]
        return rows

    def __getitem__(self, index: int) -> Layout:
        return self.take(np.arange(len(self))[[index]]).to_column()[0]

    def __len__(self) -> int:
        return len(self.starts) - 1


def combine(columns: Sequence[np.ndarray]) -> np.ndarray:
    """One integer a row, equal exactly where all columns are. Entries are at least -1."""
    keys, span = columns[0].astype(np.int64) + 1, int(columns[0].max(initial=0)) + 2
    for column in columns[1:]:
        radix = int(column.max(initial=-1)) + 2
        if radix == 1:
            continue
        if span * radix >= 1 << 62:
            keys, span = np.unique(keys, return_inverse=True)[1], len(keys)
        keys *= radix
        keys += column
        keys += 1
        span *= radix
    return keys
