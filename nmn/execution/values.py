"""Batches of values: how tensors, arrays, masked tensors, lists and tuples of them are selected from and joined.

A world of another class needs a method `take(rows)`. Another holder of values joins in through `select.register`,
`concat.register` and `row_count.register`.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import singledispatch
from typing import Annotated, Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from ..syntax.types import Slot, Type, World
from .transfer import send

Attention = Annotated[Tensor, Type("Attention")]
"""A map over the image: [rows, 1, height, width], from 0 to 1."""
Label = Annotated[Tensor, Type("Label")]
"""Logits over the answers: [rows, answers]."""
Image = Annotated[Tensor, World()]
"""The world, as the stem gives it: [rows, channels, height, width]."""
Word = Annotated[Tensor, Slot.WORD]
"""A word between the call's square brackets: [rows], numbers in the module's vocabulary."""
Text = Annotated[Tensor, Slot.TEXT]
"""The vector that the strategy read from the question for this call: [rows, text_size]."""
Raw = Annotated[list[str], Slot.RAW]
"""A literal as it is written, which training may never have seen."""
HostWord = Annotated[np.ndarray, Slot.WORD]  # for modules that work on arrays


@dataclass
class Masked:
    """Rows of different lengths, padded with zeros to the longest."""

    values: Tensor  # [rows, length, ...]
    mask: Tensor  # [rows, length], true where there is a value

    @staticmethod
    def pad(rows: list[Tensor]) -> Masked:
        """Stack tensors of shape [length, ...]."""
        present = [row.new_ones(len(row), dtype=torch.bool) for row in rows]
        return Masked(pad_sequence(rows, batch_first=True), pad_sequence(present, batch_first=True))

    def __len__(self) -> int:
        return len(self.mask)


@singledispatch
def select(batch: Any, rows: np.ndarray | Tensor) -> Any:
    """The given rows of a batch, which may repeat."""
    if not hasattr(batch, "take"):
        raise TypeError(f"a batch is a tensor, an array, nmn.Masked, a list or a tuple, not {type(batch).__name__}")
    return batch.take(rows)


@select.register
def _(batch: np.ndarray, rows: np.ndarray) -> np.ndarray:
    return batch.take(rows, axis=0)


@select.register
def _(batch: Tensor, rows: np.ndarray) -> Tensor:
    index = send(rows, batch.device)
    if batch.ndim == 4 and not batch.is_contiguous():  # channels last: move whole rows, and keep that order
        return batch.permute(0, 2, 3, 1).index_select(0, index).permute(0, 3, 1, 2)
    return batch.index_select(0, index)


@select.register
def _(batch: Masked, rows: np.ndarray) -> Masked:
    return Masked(select(batch.values, rows), select(batch.mask, rows))


@select.register
def _(batch: list, rows: np.ndarray) -> list:
    return [batch[row] for row in rows.tolist()]


@select.register
def _(batch: tuple, rows: np.ndarray) -> tuple:
    return _like(batch, [select(part, rows) for part in batch])


@select.register
def _(batch: None, rows: np.ndarray) -> None:
    return None


@singledispatch
def concat(first: Any, *others: Any) -> Any:
    """Several batches as one."""
    raise TypeError(f"can't join batches of {type(first).__name__}")


@concat.register
def _(first: Tensor, *others: Tensor) -> Tensor:
    for other in others:
        if other.shape[1:] != first.shape[1:]:
            raise ValueError(
                f"values of one type have the shapes {list(first.shape[1:])} and {list(other.shape[1:])};"
                " give them one shape, or hold the type in nmn.Masked"
            )
    return torch.cat([first, *others])


@concat.register
def _(first: Masked, *others: Masked) -> Masked:
    parts = [first, *others]
    length = max(part.mask.shape[1] for part in parts)

    def widen(x: Tensor) -> Tensor:
        return torch.cat([x, x.new_zeros(len(x), length - x.shape[1], *x.shape[2:])], 1)

    return Masked(concat(*(widen(part.values) for part in parts)), concat(*(widen(part.mask) for part in parts)))


@concat.register
def _(first: np.ndarray, *others: np.ndarray) -> np.ndarray:
    return np.concatenate([first, *others])


@concat.register
def _(first: list, *others: list) -> list:
    return [value for part in (first, *others) for value in part]


@concat.register
def _(first: tuple, *others: tuple) -> tuple:
    return _like(first, [concat(*parts) for parts in zip(first, *others, strict=True)])


@singledispatch
def row_count(batch: Any) -> int:
    """The number of rows in a batch."""
    return row_count(batch[0]) if isinstance(batch, tuple) else len(batch)


def tensors_in(batch: Any) -> list[Tensor]:
    """The tensors that a batch is made of."""
    if isinstance(batch, Masked):
        return [batch.values, batch.mask]
    if isinstance(batch, tuple | list):
        return [tensor for part in batch if isinstance(part, Tensor | Masked | tuple) for tensor in tensors_in(part)]
    return [batch] if isinstance(batch, Tensor) else []


@singledispatch
def map_tensors(batch: Any, function: Callable[[Any], Any]) -> Any:
    """`batch` with `function` applied to each of its tensors and arrays. Other parts, such as lists, are unchanged."""
    if isinstance(batch, np.ndarray | Tensor):
        return function(batch)
    if isinstance(batch, Masked):
        return Masked(function(batch.values), function(batch.mask))
    if isinstance(batch, tuple):
        return _like(batch, [map_tensors(part, function) for part in batch])
    return batch


def flatten_tensors(batch: Any) -> list[Any]:
    """The tensors and arrays of a batch, in the order of `map_tensors`.

    Raises:
        TypeError: If the batch holds other data too.
    """
    if isinstance(batch, tuple):
        return [tensor for part in batch for tensor in flatten_tensors(part)]
    tensors: list[Any] = []
    map_tensors(batch, tensors.append)
    if not tensors and batch is not None:
        raise TypeError(f"expected a batch of tensors, got a {type(batch).__name__}")
    return tensors


def replace_tensors(batch: Any, tensors: Iterable[Any]) -> Any:
    """The inverse of `flatten_tensors`: the structure of `batch` around other `tensors`."""
    remaining = iter(tensors)
    return map_tensors(batch, lambda _: next(remaining))


def to_device(batch: Any, device: torch.device) -> Any:
    """Move a batch, with arrays becoming tensors. Lists stay on the host."""
    return map_tensors(batch, lambda tensor: send(tensor, device))


def _like(template: tuple, parts: list[Any]) -> tuple:
    return getattr(type(template), "_make", tuple)(parts)
