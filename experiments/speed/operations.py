"""Module calls and tensor operations in one TbD training step of 128 questions. On a GPU, launches set the time."""

from collections.abc import Iterator
from typing import Any, NamedTuple
from unittest import mock

import numpy as np
from torch.utils._python_dispatch import TorchDispatchMode

from nmn import Batch, Examples, Run
from nmn.execution import capture
from nmn.execution.executor import WARMUP_BATCH_COUNT
from nmn.execution.library import Library
from nmn.training.supervised import Answers

from .one_at_a_time import BATCH
from .runs import on_features
from .timing import Bench, Measurement


class StepCounts(NamedTuple):
    """Of the forward and backward pass, from the stem to the loss. Views launch nothing, and are not counted."""

    module_calls: int
    tensor_operations: int


class _OperationCounter(TorchDispatchMode):
    count = 0

    def __torch_dispatch__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        self.count += not function.is_view
        return function(*args, **(kwargs or {}))


def benchmarks(bench: Bench) -> Iterator[Measurement]:
    """The counts do not depend on the number of channels, so a CPU uses few."""
    shape, channels = ((1024, 14, 14), 128) if bench.device.type == "cuda" else ((32, 14, 14), 16)
    for executor in ("per-word", "stacked", "static"):
        run, examples = on_features(bench, "clevr-tbd", shape, executor=executor, modules__channels=channels)
        counts = count_step(run, examples)
        note = f"{counts.module_calls} module calls"
        yield Measurement(f"tbd, training step, {executor}", counts.tensor_operations, note=note, unit="operations")


def count_step(run: Run, examples: Examples) -> StepCounts:
    """The counts for a batch that the executor has not seen. A captured graph counts as the operations in it."""
    rng = np.random.default_rng(0)
    run.model.train()

    def take_step() -> None:
        batch = Batch(examples.take(rng.permutation(len(examples))[:BATCH]), run.device, traced=False)
        run.model.zero_grad()
        Answers()(run, batch, 0.0).total.backward()

    with mock.patch.object(capture, "record_graph", lambda function, device: function):
        for _ in range(WARMUP_BATCH_COUNT + 1 if run.recipe.executor == "static" else 0):
            take_step()
        invoke = mock.patch.object(Library, "invoke", autospec=True, side_effect=Library.invoke)
        with invoke as calls, _OperationCounter() as counter:
            take_step()
    return StepCounts(calls.call_count, counter.count)
