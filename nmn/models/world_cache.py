"""Keeping a training set's worlds in device memory, so that each crosses from the host once."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..execution.transfer import send
from ..execution.values import flatten_tensors, replace_tensors, select
from ..tasks.examples import Examples

_MIN_FREE_FRACTION = 0.2  # of the device's memory, as later phases may need more than the first step
_WORKING_MEMORY_FACTOR = 2  # times the first step's memory stays free, for CUDA graphs and evaluation
_MIN_FEATURE_SIZE = 4096  # elements per world; smaller float32 tensors, such as boxes, keep their precision


class WorldCache:
    """A row on the device for each distinct world of `examples`, filled when a batch first needs it.

    `example_batch` is a batch of such worlds. With `use_bf16`, float32 features are stored in bf16, to which autocast
    would round them anyway. Worlds always come back in their original dtype.
    """

    def __init__(self, examples: Examples, example_batch: Any, use_bf16: bool, device: torch.device) -> None:
        self._world_ids = np.unique(examples.world_ids)
        self._is_reserved = np.zeros(len(self._world_ids), dtype=bool)
        self._structure = replace_tensors(example_batch, [t[:0].clone() for t in flatten_tensors(example_batch)])
        self._tables = [
            torch.empty((len(self._world_ids), *tensor.shape[1:]), dtype=_get_dtype(tensor, use_bf16), device=device)
            for tensor in flatten_tensors(example_batch)
        ]

    @staticmethod
    def fits_in_memory(examples: Examples, example_batch: Any, use_bf16: bool, device: torch.device) -> bool:
        """Whether the cache leaves enough memory. Call it after a step, so that the model's own use is known."""
        tensors = flatten_tensors(example_batch)
        bytes_per_world = sum(tensor[0].numel() * _get_dtype(tensor, use_bf16).itemsize for tensor in tensors)
        return bytes_per_world * len(np.unique(examples.world_ids)) <= get_spare_bytes(device)

    def reserve_missing(self, world_ids: np.ndarray) -> np.ndarray:
        """Those of the distinct `world_ids` that no earlier call returned. The caller must `store` them."""
        rows = np.searchsorted(self._world_ids, world_ids)
        is_missing = ~self._is_reserved[rows]
        self._is_reserved[rows] = True
        return world_ids[is_missing]

    def accepts(self, worlds: Any) -> bool:
        """Whether `worlds` have the shapes and dtypes of the example batch."""
        return _describe_batch(worlds) == _describe_batch(self._structure)

    def store(self, world_ids: np.ndarray, worlds: Any) -> None:
        """Copy a batch of `worlds` to the device."""
        for table, tensor in zip(self._tables, flatten_tensors(worlds), strict=True):
            rows = send(np.searchsorted(self._world_ids, world_ids), table.device)
            table.index_copy_(0, rows, send(tensor, table.device).to(table.dtype))

    def gather(self, world_ids: np.ndarray) -> Any:
        """A batch of stored worlds."""
        rows = np.searchsorted(self._world_ids, world_ids)
        pairs = zip(self._tables, flatten_tensors(self._structure), strict=True)
        return replace_tensors(self._structure, [select(table, rows).to(like.dtype) for table, like in pairs])


def get_spare_bytes(device: torch.device) -> int:
    """The device memory that a cache may take."""
    free_bytes, total_bytes = torch.cuda.mem_get_info(device)
    return free_bytes - max(
        int(_MIN_FREE_FRACTION * total_bytes), _WORKING_MEMORY_FACTOR * torch.cuda.memory_reserved(device)
    )


def _get_dtype(tensor: Tensor, use_bf16: bool) -> torch.dtype:
    is_features = tensor.dtype == torch.float32 and tensor[0].numel() >= _MIN_FEATURE_SIZE
    return torch.bfloat16 if use_bf16 and is_features else tensor.dtype


def _describe_batch(worlds: Any) -> list[tuple[torch.Size, torch.dtype]] | None:
    try:
        return [(tensor.shape[1:], tensor.dtype) for tensor in flatten_tensors(worlds)]
    except TypeError:
        return None
