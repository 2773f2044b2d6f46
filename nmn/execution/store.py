"""Where each node's value is kept."""

from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from ..syntax.types import ValueType
from .gradient_buffer import share_gradient_buffer
from .values import concat, select

ABSENT = -1  # the block of a node that failed, or has not run


class Source(NamedTuple):
    """How to collect the values of some nodes: rows of blocks, joined and then put in `order` if they are not."""

    parts: list[tuple[int, np.ndarray]]
    order: np.ndarray | None = None
    pool: str | None = None  # if so, the one part holds the nodes themselves

    def indices(self) -> list[np.ndarray]:
        """All that a device needs to do it."""
        return [] if self.pool else [rows for _, rows in self.parts] + ([] if self.order is None else [self.order])


class Store:
    """The output of each call is one block. NumPy values are written into one array for each type, by node."""

    def __init__(self, nodes: int) -> None:
        self.block_of = np.full(nodes, ABSENT, dtype=np.int32)
        self.row_of = np.zeros(nodes, dtype=np.int64)
        self._blocks: list[Any] = []
        self.pools: dict[str, np.ndarray] = {}

    def renumber(self, old: np.ndarray, new: np.ndarray, nodes: int) -> None:
        """Make room for `nodes` nodes, among which those numbered `old` are now numbered `new`."""

        def moved(array: np.ndarray, fill: int) -> np.ndarray:
            larger = np.full((nodes, *array.shape[1:]), fill, array.dtype)
            larger[new] = array[old]
            return larger

        self.block_of, self.row_of = moved(self.block_of, ABSENT), moved(self.row_of, 0)
        self.pools = {name: moved(pool, 0) for name, pool in self.pools.items()}

    def reserve(self, nodes: np.ndarray) -> int:
        """A block for these nodes, which can be located before it is filled."""
        self.block_of[nodes], self.row_of[nodes] = len(self._blocks), np.arange(len(nodes))
        self._blocks.append(None)
        return len(self._blocks) - 1

    def fill(self, block: int, nodes: np.ndarray, kind: ValueType, values: Any) -> None:
        """Give a reserved block its values."""
        if kind.holder is not np.ndarray:
            self._blocks[block] = share_gradient_buffer(values)
            return
        self.write_arrays(nodes, kind, values)

    def write_arrays(self, nodes: np.ndarray, kind: ValueType, values: np.ndarray) -> None:
        """Put NumPy values in their type's pool."""
        name = kind.lineage[0]
        if name not in self.pools:
            self.pools[name] = np.zeros((len(self.block_of), *values.shape[1:]), values.dtype)
        elif self.pools[name].dtype != values.dtype:
            self.pools[name] = self.pools[name].astype(
                np.promote_types(self.pools[name].dtype, values.dtype), copy=False
            )
        self.pools[name][nodes] = values

    def release(self, block: int) -> None:
        """Let go of values that nothing will read again."""
        self._blocks[block] = None

    def locate(self, nodes: np.ndarray, kind: ValueType) -> Source:
        """Where the values of `nodes` are, or will be."""
        if kind.holder is np.ndarray:
            return Source([(ABSENT, nodes)], pool=kind.lineage[0])
        blocks, rows, order = self.block_of[nodes], self.row_of[nodes], None
        if (blocks[1:] < blocks[:-1]).any():
            by_block = np.argsort(blocks, kind="stable")
            blocks, rows, order = blocks[by_block], rows[by_block], np.argsort(by_block)
        bounds = [0, *(np.flatnonzero(blocks[1:] != blocks[:-1]) + 1).tolist(), len(nodes)]
        return Source([(int(blocks[a]), rows[a:b]) for a, b in pairwise(bounds)], order)

    def fetch(self, source: Source) -> Any:
        """A copy of the values, as one batch."""
        if source.pool:
            return self.pools[source.pool].take(source.parts[0][1], axis=0)
        if any(self._blocks[block] is None for block, _ in source.parts):
            raise LookupError("this execution kept only its roots' values; run it with keep=True to see the others")
        parts = [select(self._blocks[block], rows) for block, rows in source.parts]
        joined = concat(*parts) if len(parts) > 1 else parts[0]
        return joined if source.order is None else select(joined, source.order)
