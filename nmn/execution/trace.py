"""Reading and replacing the value of a node, by its address."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..syntax.layout import Address, Layout


@dataclass(frozen=True)
class Step:
    """What one node of one layout gave."""

    address: Address
    node: Layout
    type: str
    value: Any  # a batch of one row, or None if the node failed


@dataclass(frozen=True)
class Chosen:
    """Some of an image's things, as a module set's `readable` may give them to be drawn."""

    weights: np.ndarray  # [things], from 0 to 1
    boxes: np.ndarray | None  # [things, 4]: left, top, right and bottom, from 0 to 1
    names: Sequence[str] | None = None  # by default, their numbers


@dataclass(frozen=True)
class Patch:
    """Give the node at `address` in each of `layouts` the matching row of `values`, in place of its own."""

    layouts: Sequence[int] | np.ndarray
    address: Address
    values: Any
