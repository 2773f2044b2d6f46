"""Many layouts in little memory. A tree is built only when one is asked for."""

import itertools
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from .layout import Layout
from .vocabulary import distinct

_ARRAYS = ("tokens", "heights", "spans", "starts")


class Call(NamedTuple):
    """A node without its children."""

    module: str
    literals: tuple[str, ...]
    arity: int


@dataclass(frozen=True, eq=False)
class LayoutColumn(Sequence[Layout | None]):
    """Layouts one after another, each with its nodes in prefix order. One with no nodes is None."""

    calls: Sequence[Call]
    tokens: np.ndarray  # [nodes]: indices into calls
    heights: np.ndarray  # [nodes]: the longest way down to a leaf
    spans: np.ndarray  # [nodes]: the size of the subtree
    starts: np.ndarray  # [layouts + 1]

    @staticmethod
    def of(layouts: Iterable[Layout | None]) -> LayoutColumn:
        """Store trees."""
        if isinstance(layouts, LayoutColumn):
            return layouts
        numbers: dict[tuple[str, tuple[str, ...], int], int] = {}
        nodes: list[int] = []  # the token, height and span of each; a list for each would keep the collector busy

        def store(node: Layout) -> int:
            module, literals, children = node
            first = len(nodes)
            nodes.extend((numbers.setdefault((module, literals, len(children)), len(numbers)), 0, 1))
            if not children:
                return 0
            nodes[first + 1] = height = 1 + (store(children[0]) if len(children) == 1 else max(map(store, children)))
            nodes[first + 2] = (len(nodes) - first) // 3
            return height

        starts = [0]
        for layout in layouts:
            if layout is not None:
                store(layout)
            starts.append(len(nodes) // 3)
        tokens, heights, spans = np.array(nodes, dtype=np.int32).reshape(-1, 3).T
        return LayoutColumn([Call(*call) for call in numbers], tokens, heights, spans, np.array(starts))

    @staticmethod
    def from_prefix(calls: Sequence[Call], tokens: np.ndarray, starts: np.ndarray) -> LayoutColumn:
        """Store whole trees that are given as tokens."""
        arity = np.array([call.arity for call in calls], dtype=np.int16)[tokens]
        return LayoutColumn(calls, tokens, *measure_trees(arity, starts), starts)

    @staticmethod
    def join(columns: Sequence[LayoutColumn]) -> LayoutColumn:
        """Several columns as one."""
        numbers: dict[Call, int] = {}
        tokens = [column.numbered(numbers) for column in columns]
        parts = [(own, c.heights, c.spans, c.sizes) for own, c in zip(tokens, columns, strict=True)]
        joined, heights, spans, sizes = map(np.concatenate, zip(*parts, strict=True))
        return LayoutColumn(list(numbers), joined, heights, spans, starts_of(sizes))

    def to_arrays(self) -> dict[str, np.ndarray]:
        """The column as arrays that need no pickling."""
        return {"calls": np.array(json.dumps(self.calls))} | {name: getattr(self, name) for name in _ARRAYS}

    @staticmethod
    def from_arrays(arrays: Mapping[str, np.ndarray]) -> LayoutColumn:
        """The inverse of `to_arrays`."""
        calls = [Call(module, tuple(literals), arity) for module, literals, arity in json.loads(str(arrays["calls"]))]
        return LayoutColumn(calls, *(arrays[name] for name in _ARRAYS))

    @property
    def sizes(self) -> np.ndarray:
        """[layouts]: the number of nodes in each."""
        return np.diff(self.starts)

    def used(self) -> list[int]:
        """The calls that occur."""
        return np.flatnonzero(np.bincount(self.tokens)).tolist()

    def numbered(self, numbers: dict[Call, int]) -> np.ndarray:
        """The tokens by another numbering of calls, to which new ones are added."""
        table = np.zeros(len(self.calls), dtype=np.int32)
        used = self.used()
        table[used] = [numbers.setdefault(self.calls[token], len(numbers)) for token in used]
        return table[self.tokens]

    def take(self, indices: np.ndarray) -> LayoutColumn:
        """The layouts at `indices`. An index of -1 gives None."""
        rows, starts = node_rows(self.starts, indices)
        return LayoutColumn(self.calls, self.tokens[rows], self.heights[rows], self.spans[rows], starts)

    def keys(self) -> list[bytes]:
        """For each layout, bytes that are equal where layouts of this column are."""
        spelled, bounds = self.tokens.tobytes(), (self.starts * self.tokens.itemsize).tolist()
        return [spelled[start:end] for start, end in itertools.pairwise(bounds)]

    def distinct(self) -> tuple[LayoutColumn, np.ndarray]:
        """The different layouts in order of appearance, and each layout's place among them."""
        places = distinct(self.keys())[1]
        return self.take(np.unique(places, return_index=True)[1]), places

    def equals(self, other: LayoutColumn) -> np.ndarray:
        """[layouts]: whether each equals the one at its place in `other`."""
        same = self.sizes == other.sizes
        numbers: dict[Call, int] = {}
        rows = np.flatnonzero(same)
        differ = self.take(rows).numbered(numbers) != other.take(rows).numbered(numbers)
        same[np.repeat(rows, self.sizes[rows])[differ]] = False
        return same

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return self.take(np.arange(len(self))[index])
        first, end = self.starts[:-1][index], self.starts[1:][index]
        return self._tree(iter(self.tokens[first:end].tolist())) if end > first else None

    def _tree(self, tokens: Iterator[int]) -> Layout:
        module, literals, arity = self.calls[next(tokens)]
        return Layout(module, literals, tuple([self._tree(tokens) for _ in range(arity)]))

    def __len__(self) -> int:
        return len(self.starts) - 1


def starts_of(sizes: np.ndarray) -> np.ndarray:
    """[layouts + 1]: where each layout starts, and where the last ends."""
    starts = np.zeros(len(sizes) + 1, dtype=np.int64)
    np.cumsum(sizes, out=starts[1:])
    return starts


def node_rows(starts: np.ndarray, indices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows of the layouts at `indices`, and the starts that they then have. An index of -1 has no rows."""
    sizes = (starts[indices + 1] - starts[indices]) * (indices >= 0)
    taken = starts_of(sizes)
    return np.arange(taken[-1]) + np.repeat(starts[indices] - taken[:-1], sizes), taken


def measure_trees(arity: np.ndarray, starts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The height and the span of each node of trees in prefix order, from the last position to the first."""
    heights, spans = np.zeros(len(arity), dtype=np.int16), np.ones(len(arity), dtype=np.int16)
    sizes = np.diff(starts)
    for position in reversed(range(sizes.max(initial=0))):
        rows = starts[:-1][sizes > position] + position
        for argument in range(arity[rows].max()):
            rows = rows[arity[rows] > argument]
            child = rows + spans[rows]  # it follows its elder siblings
            spans[rows] += spans[child]
            heights[rows] = np.maximum(heights[rows], heights[child] + 1)
    return heights, spans


def child_rows(arity: np.ndarray, spans: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """For each argument in turn, the rows of the nodes that have it and the rows of those children."""
    parents = np.flatnonzero(arity)
    children, argument = parents + 1, 1
    while len(parents):
        yield parents, children
        more = np.flatnonzero(arity[parents] > argument)
        parents, children, argument = parents[more], children[more] + spans[children[more]], argument + 1
