"""One call for several instances of a module class, each row with its own instance's weights.

The first instance's `forward` runs under `torch.func.vmap`, on one row at a time as far as it can tell. Meanwhile its
parameters and buffers resolve to that row's, gathered from stacks. Convolutions and word tables read their stacks in
place, because a copy for each row would cost more than the layer.
"""

import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from typing import Any, cast

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from ..devices import working_dtype
from . import indexed_conv
from .gradient_buffer import SharedTensor
from .module import Module, WordTable
from .values import flatten_tensors, map_tensors, replace_tensors

_ABSENT = object()
_IS_MAPPING_ROWS = ContextVar("is_mapping_rows", default=False)


class StackedModules:
    """`instances` of one class, for one forward and backward pass. A member is an index into `instances`.

    `world_position` is the index of the world among the arguments of `forward`, if it has one.
    """

    def __init__(self, instances: Sequence[Module], world_position: int | None) -> None:
        self.template = instances[0]
        # A `prepare` method may use the instance's weights, so it runs for each row, inside the call.
        self.prepares_rows = type(self.template).prepare is not Module.prepare and "prepare" not in vars(self.template)
        self._world_position = world_position if self.prepares_rows else None
        by_layer = zip(*(instance.modules() for instance in instances), strict=True)
        self._layers = [_StackedLayer(layers) for layers in by_layer if layers[0] is not layers[-1]]

    def call_forward(self, members: Tensor, *arguments: Any) -> Any:
        """`forward` for each row, with the weights of the sorted `members` [rows]."""
        return self._map_rows(self._forward_row, members, arguments)

    def compute_penalty(self, members: Tensor, output: Any) -> Tensor | None:
        """`penalty` for each row. It runs outside vmap if it reads no weights, as vmap hides `requires_grad`."""
        if type(self.template).penalty is Module.penalty:
            return None
        try:
            with self._substitute_weights(None):
                return self.template.penalty(output)
        except _WeightAccessError:
            return self._map_rows(self.template.penalty, members, (output,))

    def _forward_row(self, *arguments: Any) -> Any:
        prepared = list(arguments)
        if self._world_position is not None:
            prepared[self._world_position] = self.template.prepare(arguments[self._world_position])
        return self.template(*prepared)

    def _map_rows(self, function: Callable[..., Any], members: Tensor, arguments: tuple[Any, ...]) -> Any:
        arguments = map_tensors(arguments, lambda tensor: tensor.unsqueeze(1))  # each row is a batch of one
        output = None

        def call_row(member: Tensor, tensors: list[Tensor]) -> list[Tensor]:
            nonlocal output
            with self._substitute_weights(member):
                output = function(*replace_tensors(arguments, tensors))
            return flatten_tensors(output)

        with ExitStack() as stack:
            stack.callback(_IS_MAPPING_ROWS.reset, _IS_MAPPING_ROWS.set(True))
            for layer in self._layers:
                stack.enter_context(layer.forbid_mutation())
            tensors = torch.func.vmap(call_row, randomness="different")(members, flatten_tensors(arguments))
        if any(tensor.ndim < 2 or tensor.shape[1] != 1 for tensor in tensors):
            raise ValueError("the first axis of the result is not the batch")
        return replace_tensors(output, [tensor.squeeze(1) for tensor in tensors])

    @contextmanager
    def _substitute_weights(self, member: Tensor | None) -> Iterator[None]:
        with ExitStack() as stack:
            for layer in self._layers:
                stack.enter_context(override_items(vars(layer.template), layer.get_overrides(member)))
            yield


def call_on_all_rows(function: Callable[..., Tensor], *tensors: Tensor) -> Tensor:
    """`function(*tensors)`, which in a stacked call runs once on all rows, without vmap's slower batching rules.

    The first axis of each tensor must be the batch, and `function` must use no weights of the calling module.
    """
    if not _IS_MAPPING_ROWS.get():
        return function(*tensors)

    def call_flattened(*rows: Tensor) -> Tensor:
        return function(*(tensor.flatten(0, 1) for tensor in rows)).unflatten(0, rows[0].shape[:2])

    return _OutsideVmap.apply(call_flattened, *tensors)


@contextmanager
def override_items(target: dict[str, Any], overrides: Mapping[str, Any]) -> Iterator[None]:
    """Set `overrides` in `target` for the duration of the block."""
    originals = {key: target.get(key, _ABSENT) for key in overrides}
    target.update(overrides)
    try:
        yield
    finally:
        for key, original in originals.items():
            if original is _ABSENT:
                del target[key]
            else:
                target[key] = original


class _WeightAccessError(Exception):
    """A weight was read outside vmap, where no member is selected."""


class _StackedLayer:
    """The submodules that have one name in all instances. Each tensor is stacked on first use."""

    def __init__(self, layers: Sequence[nn.Module]) -> None:
        self.template = layers[0]
        self._stacks: dict[str, SharedTensor] = {}
        self._gathered: list[Tensor] = []  # in the current call
        self._is_grad_enabled = torch.is_grad_enabled()
        self._tensors = {
            name: [getattr(layer, name) for layer in layers]
            for name, tensor in (self.template._parameters | self.template._buffers).items()
            if tensor is not None
        }
        self._indexed_forward: Callable[[Tensor, Tensor], Tensor] | None = None
        if indexed_conv.is_supported(self.template):
            self._indexed_forward = indexed_conv.IndexedConv(cast("Sequence[nn.Conv2d]", layers))
        elif type(self.template) is WordTable:
            tables = pad_sequence(self._tensors["weight"], batch_first=True)  # [members, words, ...]
            rows = SharedTensor(tables.flatten(0, 1))
            self._indexed_forward = functools.partial(_look_up_words, rows, tables.shape[1])

    @contextmanager
    def forbid_mutation(self) -> Iterator[None]:
        """Undo and refuse the block's changes to the template or to gathered tensors, which no other instance gets."""
        attributes = vars(self.template)
        originals, self._gathered = attributes.copy(), []
        try:
            yield
        finally:
            is_assigned = any(originals.get(name, _ABSENT) is not value for name, value in attributes.items())
            attributes.clear()
            attributes.update(originals)
        if is_assigned or any(tensor._version for tensor in self._gathered if not tensor.is_inference()):
            raise RuntimeError("forward modifies the module's attributes, parameters or buffers")

    def get_overrides(self, member: Tensor | None) -> dict[str, Any]:
        """The attributes that make the template act as `member`."""
        if not self._tensors:
            return {}
        gather = functools.partial(self._gather_tensor, member)
        overrides: dict[str, Any] = {
            store: _RowTensors(vars(self.template)[store], gather) for store in ("_parameters", "_buffers")
        }
        if self._indexed_forward is not None and member is not None:
            overrides["forward"] = functools.partial(_OutsideVmap.apply, self._indexed_forward, member)
        elif type(self.template) in (nn.Conv1d, nn.Conv2d, nn.Conv3d):
            overrides["forward"] = self._convolve_with_autocast
        return overrides

    def _convolve_with_autocast(self, inputs: Tensor) -> Tensor:
        """vmap checks the dtypes of a convolution's arguments before autocast has cast them."""
        layer: Any = self.template
        arguments = (inputs, layer.weight, layer.bias)
        if (dtype := working_dtype(inputs.device)) != torch.get_default_dtype():
            arguments = map_tensors(arguments, lambda tensor: tensor.to(dtype))
        return layer._conv_forward(*arguments)

    def _gather_tensor(self, member: Tensor | None, name: str) -> Tensor:
        if member is None:
            raise _WeightAccessError
        return _OutsideVmap.apply(functools.partial(self._take_rows, name), member)

    def _take_rows(self, name: str, members: Tensor) -> Tensor:
        with torch.set_grad_enabled(self._is_grad_enabled):  # the first read may be under no_grad, and is cached
            if name not in self._stacks:
                self._stacks[name] = SharedTensor(torch.stack(self._tensors[name]))
            self._gathered.append(self._stacks[name].take(members))
        return self._gathered[-1]


def _look_up_words(rows: SharedTensor, word_count: int, members: Tensor, words: Tensor) -> Tensor:
    return rows.take(words.add(members[:, None], alpha=word_count).flatten()).unflatten(0, words.shape)


class _RowTensors(Mapping[str, Tensor | None]):
    """Stands in for a layer's `_parameters` or `_buffers`, and gathers each tensor when it is read."""

    def __init__(self, originals: Mapping[str, Tensor | None], gather: Callable[[str], Tensor]) -> None:
        self._originals, self._gather = originals, functools.cache(gather)

    def __getitem__(self, name: str) -> Tensor | None:
        return None if self._originals[name] is None else self._gather(name)

    def __contains__(self, name: object) -> bool:
        return name in self._originals

    def __iter__(self) -> Iterator[str]:
        return iter(self._originals)

    def __len__(self) -> int:
        return len(self._originals)


class _OutsideVmap(torch.autograd.Function):
    """Within vmap, calls `function` on all rows at once: its tensors have the rows as a first axis."""

    @staticmethod
    def forward(function: Callable[..., Tensor], *tensors: Tensor) -> Tensor:
        raise RuntimeError("a stacked layer was called outside vmap")

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, output: Any) -> None:
        """Nothing is saved, as autograd records the operations of `function`."""

    @staticmethod
    def vmap(info: Any, in_dims: Any, function: Callable[..., Tensor], *tensors: Tensor) -> tuple[Tensor, int]:
        rows = [
            tensor.expand(info.batch_size, *tensor.shape) if axis is None else tensor.movedim(axis, 0)
            for tensor, axis in zip(tensors, in_dims[1:], strict=True)
        ]
        return function(*rows), 0
