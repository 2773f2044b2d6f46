"""CUDA graphs, emulated on a CPU: a replay repeats operators on the recorded memory, and runs no Python."""

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from nmn.execution import capture


class _Recorder(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        if function is torch.ops.aten._local_scalar_dense.default or torch.Tag.dynamic_output_shape in function.tags:
            has_mask = any(getattr(leaf, "dtype", None) == torch.bool for leaf in tree_leaves(args[1:]))
            if function is not torch.ops.aten.index.Tensor or has_mask:
                raise RuntimeError(f"{function} is a synchronizing operation")
        result = function(*args, **(kwargs or {}))
        if not function.is_view and torch.Tag.inplace_view not in function.tags:
            # Aliases keep the shapes of this moment, as later in-place view operations may change a tensor's.
            recorded = torch.utils._pytree.tree_map_only(
                torch.Tensor, torch.Tensor.detach, (args, kwargs or {}, result)
            )
            self.calls.append((function, *recorded))
        return result


def record_operators(run, device):
    with _Recorder() as recorder:
        run()

    @torch.no_grad()
    @torch.autocast("cpu", enabled=False)
    def replay():
        for function, args, kwargs, result in recorder.calls:
            for target, source in zip(tree_leaves(result), tree_leaves(function(*args, **kwargs)), strict=True):
                if isinstance(target, torch.Tensor) and not target.is_set_to(source):
                    target.copy_(source)

    return replay


@pytest.fixture(autouse=True)
def emulate_graphs_without_cuda(monkeypatch):
    if not torch.cuda.is_available():
        monkeypatch.setattr(capture, "record_graph", record_operators)
