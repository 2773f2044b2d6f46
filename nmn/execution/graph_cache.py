"""Replaying a function of tensors as a CUDA graph, for each combination of shapes that it is often called with."""

from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field

import torch
from torch import Tensor, nn

from ..progress import note
from ..recipe import ExecutorMode
from .capture import CapturedFunction, CaptureError
from .executor import resolve_executor_mode
from .groups import has_hooks
from .module_state import ModuleCache, get_compute_mode

_WARMUP_CALL_COUNT = 4  # eager calls with one combination of shapes before it is captured
_MAX_GRAPH_COUNT = 8


@dataclass
class _Graphs:
    is_capturable: bool
    call_counts: Counter[Hashable] = field(default_factory=Counter)
    functions: dict[Hashable, CapturedFunction] = field(default_factory=dict)


class GraphCache(nn.Module):
    """A submodule without weights. A module network sets its `mode` to the recipe's `executor`."""

    def __init__(self) -> None:
        super().__init__()
        self.mode: ExecutorMode = "auto"
        self._graphs = ModuleCache[_Graphs]()

    def is_enabled(self, device: torch.device) -> bool:
        """Whether calls on `device` are captured."""
        return resolve_executor_mode(self.mode, device) == "static"

    def round_size(self, size: int, minimum: int, device: torch.device) -> int:
        """The size to pad an axis to, so that few shapes occur: `minimum` or more, and 2 or 3 times a power of two."""
        if not self.is_enabled(device):
            return size
        power = 1 << (max(size, minimum) - 1).bit_length()
        return power * 3 // 4 if minimum < size <= power * 3 // 4 else power

    def call(
        self, module: nn.Module, key: Hashable, function: Callable[..., Sequence[Tensor]], *inputs: Tensor
    ) -> Sequence[Tensor]:
        """`function(*inputs)`, whose result depends only on `inputs`, `key` and the attributes of `module`."""
        device = inputs[0].device
        if not self.is_enabled(device):
            return function(*inputs)
        graphs = self._graphs.get_or_create(module, get_compute_mode(device), lambda: _Graphs(not has_hooks(module)))
        key = (key, tuple((tensor.shape, tensor.dtype, tensor.requires_grad) for tensor in inputs))
        graphs.call_counts[key] += 1
        has_room = graphs.is_capturable and len(graphs.functions) < _MAX_GRAPH_COUNT
        if has_room and key not in graphs.functions and graphs.call_counts[key] > _WARMUP_CALL_COUNT:
            try:
                graphs.functions[key] = CapturedFunction(function, inputs, module)
            except CaptureError as error:
                graphs.is_capturable = False
                note(f"{type(module).__name__} runs eagerly, because capturing it failed: {error}")
        captured = graphs.functions.get(key)
        return function(*inputs) if captured is None or captured.is_busy else captured(inputs)
