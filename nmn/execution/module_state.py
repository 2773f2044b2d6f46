"""Caching what was derived from a torch module, such as a CUDA graph, for as long as the module is unchanged."""

import itertools
import operator
from collections.abc import Callable, Hashable
from typing import Any

import torch
from torch import nn

from ..devices import get_tf32_settings, working_dtype

_MAX_ENTRIES = 4
_WATCHED_DICTS = (
    "_parameters",
    "_buffers",
    "_modules",
    "_forward_hooks",
    "_forward_pre_hooks",
    "_backward_hooks",
    "_backward_pre_hooks",
)


class ModuleState:
    """A snapshot of the attributes of a module and its submodules, and of where their tensors are stored.

    The values of tensors are not part of it. Nor are the contents of mutable attributes.
    """

    def __init__(self, module: nn.Module) -> None:
        layers = list(module.modules())
        self._dicts = [vars(layer) for layer in layers]
        self._dicts += [vars(layer)[name] for layer in layers for name in _WATCHED_DICTS]
        self._tensors = [*module.parameters(), *module.buffers()]
        self._values, self._storage = self._read_values(), self._read_storage()

    def is_current(self) -> bool:
        """Whether the module is as it was."""
        values = self._read_values()
        if len(values) != len(self._values) or not all(map(operator.is_, values, self._values, strict=True)):
            return False
        return self._read_storage() == self._storage

    def _read_values(self) -> list[Any]:
        return list(itertools.chain.from_iterable(mapping.values() for mapping in self._dicts if mapping))

    def _read_storage(self) -> list[tuple[int, bool]]:
        return [(tensor.data_ptr(), tensor.requires_grad) for tensor in self._tensors]


class ModuleCache[T]:
    """The most recently used values, each for one key and one state of a module. A copy of the cache is empty."""

    def __init__(self) -> None:
        self._entries: list[tuple[Hashable, ModuleState, T]] = []

    def get_or_create(self, module: nn.Module, key: Hashable, create: Callable[[], T]) -> T:
        """The value for `key` and the current state of `module`."""
        for index, (entry_key, state, value) in enumerate(self._entries):
            if entry_key == key and state.is_current():
                self._entries.insert(0, self._entries.pop(index))
                return value
        value = create()
        self._entries = [(key, ModuleState(module), value), *self._entries[: _MAX_ENTRIES - 1]]
        return value

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return ModuleCache, ()


def get_compute_mode(device: torch.device) -> Hashable:
    """The global settings that a captured computation depends on."""
    return torch.is_grad_enabled(), torch.is_inference_mode_enabled(), working_dtype(device), get_tf32_settings()
