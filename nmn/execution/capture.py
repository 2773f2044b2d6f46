"""A function of fixed-shape tensors, with its backward pass, replayed as CUDA graphs.

Unlike `torch.cuda.make_graphed_callables`, it verifies the first replay, gives no gradient to parameters that a call
did not use, and returns tensors that later calls do not overwrite.
"""

import functools
import gc
import warnings
import weakref
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import Tensor, nn

from ..devices import working_dtype
from ..errors import describe_error
from .gradient_buffer import forbid_double_backward
from .module_state import ModuleState
from .stacking import override_items

# Relative to the largest norm among the outputs or the gradients. Atomic additions make two runs differ by rounding.
_FLOAT32_TOLERANCE, _HALF_TOLERANCE = 1e-3, 3e-2


class CaptureError(Exception):
    """The function cannot be replayed. The message says why."""


class _PendingBackward:
    """Lives as long as the autograd node of a call."""


class CapturedFunction:
    """`function(*inputs)`, which uses the parameters of `module` and returns a sequence of tensors.

    Later calls must have inputs of the same shapes, and `module` must be unchanged but for its tensors' values.
    On devices other than CUDA, each call runs `function` again.

    Raises:
        CaptureError: If `function` raises, waits for the device, or gives another result when it is replayed.
    """

    def __init__(self, function: Callable[..., Sequence[Tensor]], inputs: Sequence[Tensor], module: nn.Module) -> None:
        self._function, self._module, self._device = function, module, inputs[0].device
        self._has_backward, self._dtype = torch.is_grad_enabled(), working_dtype(self._device)
        self._inputs = [tensor.detach().clone().requires_grad_(tensor.requires_grad) for tensor in inputs]
        self.parameters = [parameter for parameter in module.parameters() if parameter.requires_grad]
        # A parameter's autograd node belongs to the stream of its first use. Aliases keep it out of the capture.
        self._aliases = {parameter: nn.Parameter(parameter.detach()) for parameter in self.parameters}
        self.leaves: list[Tensor] = [*self._inputs, *self._aliases.values()]
        self._outputs: Sequence[Tensor] = ()
        self._output_gradients: list[Tensor] = []
        self._gradients: dict[int, Tensor] = {}  # by index in `leaves`
        self._pending: weakref.ref[_PendingBackward] | None = None
        self._latest: weakref.ref[_PendingBackward] | None = None
        try:
            self._capture()
        except CaptureError:
            raise
        except Exception as error:
            raise CaptureError(describe_error(error)) from error

    @property
    def is_busy(self) -> bool:
        """Whether an earlier call still awaits its backward pass, whose saved tensors another call would overwrite."""
        return self._pending is not None and self._pending() is not None

    def __call__(self, inputs: Sequence[Tensor], is_used: Sequence[bool] | None = None) -> tuple[Tensor, ...]:
        """The outputs for `inputs`. Each of `leaves` that `is_used` marks False gets no gradient."""
        if not self._has_backward:
            return self._replay_forward(inputs)
        return _Replay.apply(self, is_used, *inputs, *self.parameters)

    def _capture(self) -> None:
        gc.collect()  # frees the memory of replaced graphs
        state = ModuleState(self._module)
        devices = [self._device] if self._device.type == "cuda" else []
        with torch.random.fork_rng(devices), _use_capture_stream(self._device), _forbid_synchronization(self._device):
            self._run_forward()
            self._require_known_leaves()
            self._output_gradients = [torch.randn_like(output) for output in self._outputs if output.requires_grad]
            self._run_backward()
        if not state.is_current():  # as nn.LSTM does, when its parameters are replaced by aliases
            raise CaptureError("it assigns to attributes of a module")
        self._has_backward = bool(self._output_gradients)
        self._is_differentiable = [output.requires_grad for output in self._outputs]
        expected_outputs, expected_gradients = [output.detach() for output in self._outputs], self._gradients
        self._outputs = ()  # frees the activations
        with torch.random.fork_rng(devices):
            self._forward = record_graph(self._run_forward, self._device)
            self._backward = record_graph(self._run_backward, self._device) if self._has_backward else lambda: None
        with torch.random.fork_rng(devices):  # the same random numbers as in the eager run
            self._forward()
            self._backward()
        self._require_close("outputs", self._outputs, expected_outputs)
        self._require_close("gradients", list(self._gradients.values()), list(expected_gradients.values()))

    def _run_forward(self) -> None:
        with ExitStack() as stack:
            stack.enter_context(torch.set_grad_enabled(self._has_backward))
            for layer in self._module.modules():
                aliases = {name: self._aliases[own] for name, own in layer._parameters.items() if own in self._aliases}
                stack.enter_context(override_items(layer._parameters, aliases))
            # Autocast caches its casts of parameters, and these must be part of the graph.
            torch.clear_autocast_cache()
            stack.callback(torch.clear_autocast_cache)
            self._outputs = self._function(*self._inputs)

    def _run_backward(self) -> None:
        outputs = [output for output in self._outputs if output.requires_grad]
        if not outputs:
            return
        leaves = {index: leaf for index, leaf in enumerate(self.leaves) if leaf.requires_grad}
        with torch.autocast(self._device.type, enabled=False):
            gradients = torch.autograd.grad(
                outputs, list(leaves.values()), self._output_gradients, retain_graph=True, allow_unused=True
            )
        pairs = zip(leaves, gradients, strict=True)
        self._gradients = {index: gradient for index, gradient in pairs if gradient is not None}

    def _require_known_leaves(self) -> None:
        if find_leaves(self._outputs) - set(self.leaves):
            raise CaptureError("it uses a trainable tensor that it does not read as an attribute of a module")

    def _require_close(self, name: str, actual: Sequence[Tensor], expected: Sequence[Tensor]) -> None:
        if not expected:
            return
        with torch.no_grad():
            pairs = zip(actual, expected, strict=True)
            difference = torch.stack([(first.float() - second.float()).norm() for first, second in pairs]).max()
            scale = torch.stack([tensor.float().norm() for tensor in expected]).max()
        tolerance = _HALF_TOLERANCE if self._dtype.itemsize < 4 else _FLOAT32_TOLERANCE
        if not difference <= tolerance * scale:
            raise CaptureError(f"the {name} of a replay differ from eager execution by {float(difference / scale):.2g}")

    def _replay_forward(self, inputs: Sequence[Tensor]) -> tuple[Tensor, ...]:
        with torch.no_grad():
            for target, source in zip(self._inputs, inputs, strict=True):
                target.copy_(source)
        self._forward()
        return tuple(output.detach().clone() for output in self._outputs)

    def _replay_backward(self, incoming: Sequence[Tensor], is_used: Sequence[bool] | None) -> list[Tensor | None]:
        for target, source in zip(self._output_gradients, incoming, strict=True):
            target.copy_(source)
        self._backward()
        indices = [index for index in self._gradients if is_used is None or is_used[index]]
        # Autograd keeps what it is given as `.grad`, and the next replay would overwrite it. Parameters have one dtype,
        # so their gradients are copied in few kernels.
        by_index = {index: self._gradients[index].clone() for index in indices if index < len(self._inputs)}
        if parameter_indices := indices[len(by_index) :]:
            copies = torch._foreach_mul([self._gradients[index] for index in parameter_indices], 1.0)
            by_index.update(zip(parameter_indices, copies, strict=True))
        return [by_index.get(index) for index in range(len(self.leaves))]


class _Replay(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, captured: CapturedFunction, is_used: Sequence[bool] | None, *leaves: Tensor) -> Any:
        outputs = captured._replay_forward(leaves[: len(captured._inputs)])
        ctx.captured, ctx.is_used, ctx.token = captured, is_used, _PendingBackward()
        captured._pending = captured._latest = weakref.ref(ctx.token)
        flags = zip(outputs, captured._is_differentiable, strict=True)
        ctx.mark_non_differentiable(*(output for output, is_differentiable in flags if not is_differentiable))
        return outputs

    @staticmethod
    @forbid_double_backward
    def backward(ctx: Any, *incoming: Tensor) -> tuple[Tensor | None, ...]:
        captured = ctx.captured
        if captured._latest() is not ctx.token:
            raise RuntimeError(
                "backward was called again after a later forward pass; set the recipe's executor: stacked"
            )
        captured._pending = None
        flags = zip(incoming, captured._is_differentiable, strict=True)
        gradients = [gradient for gradient, is_differentiable in flags if is_differentiable]
        return None, None, *captured._replay_backward(gradients, ctx.is_used)


def record_graph(run: Callable[[], None], device: torch.device) -> Callable[[], None]:
    """A function that repeats the device's work in `run`, on the same memory."""
    if device.type != "cuda":
        return run
    graph = torch.cuda.CUDAGraph()
    # Thread-local, because loader threads allocate pinned memory meanwhile.
    capture = torch.cuda.graph(graph, stream=_get_capture_stream(device), capture_error_mode="thread_local")
    with ExitStack() as stack:
        if gc.isenabled():  # destroying another graph would invalidate the capture
            gc.disable()
            stack.callback(gc.enable)
        with capture:
            run()
    return graph.replay


def find_leaves(outputs: Sequence[Tensor], boundary: Collection[Any] = ()) -> set[Tensor]:
    """The tensors that get a gradient from `outputs` by a path through none of the autograd nodes in `boundary`."""
    pending: list[Any] = [output.grad_fn for output in outputs]
    visited, leaves = {None, *boundary}, set()
    while pending:
        node = pending.pop()
        if node in visited:
            continue
        visited.add(node)
        if hasattr(node, "variable"):
            leaves.add(node.variable)
        pending += [parent for parent, _ in node.next_functions]
    return leaves


@functools.cache
def _get_capture_stream(device: torch.device) -> torch.cuda.Stream:
    return torch.cuda.Stream(device)


@contextmanager
def _use_capture_stream(device: torch.device) -> Iterator[None]:
    """Libraries allocate a workspace for each stream on first use, which must happen before a capture."""
    if device.type != "cuda":
        yield
        return
    torch.cuda.synchronize(device)
    try:
        with torch.cuda.stream(_get_capture_stream(device)):
            yield
    finally:
        torch.cuda.synchronize(device)


@contextmanager
def _forbid_synchronization(device: torch.device) -> Iterator[None]:
    """Raise where the host would wait for the device. Within a capture, the same call would break the CUDA context."""
    if device.type != "cuda":
        yield
        return
    previous_mode = torch.cuda.get_sync_debug_mode()
    with warnings.catch_warnings(action="ignore"):  # that the mode is a prototype
        torch.cuda.set_sync_debug_mode("error")
    try:
        yield
    finally:
        torch.cuda.set_sync_debug_mode(previous_mode)
