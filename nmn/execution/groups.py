"""Which module instances run in one call.

An instance is a built module: one for each name, or one for each word if the class sets `one_per_word`. Instances form
a group if they have the same implementation and settings, so that only their weights differ.
"""

import functools
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from ..errors import describe_error
from ..progress import note
from ..syntax.signature import Signature
from ..syntax.types import Slot, ValueType, World
from .library import Library
from .module import Module, WordTable
from .stacking import StackedModules
from .transfer import send

_TORCH_ATTRIBUTES = frozenset(vars(nn.Module())) - {"training"}
_HOOK_ATTRIBUTES = ("_forward_hooks", "_forward_pre_hooks", "_backward_hooks", "_backward_pre_hooks")


class GroupCallError(Exception):
    """A call for several instances failed. Its group has been split, so the batch can be planned again."""


class BoundCall(NamedTuple):
    """The methods of a Module, bound to the instances of one call's rows."""

    forward: Callable[..., Any]
    prepare: Callable[[Any], Any] | None  # None if `forward` takes the world as it is
    penalty: Callable[[Any], Tensor | None]


def bind_call(
    library: Library, instance: int, stack: StackedModules | None = None, members: np.ndarray | Tensor | None = None
) -> BoundCall:
    """A call on `stack` for the sorted `members` [rows] or, without a stack, on `instance`."""
    module = library.instances[instance]
    prepare = None if getattr(module.prepare, "__func__", None) is Module.prepare else module.prepare
    if stack is None or members is None:
        return BoundCall(module, prepare, module.penalty)
    members = send(members, library.device)
    return BoundCall(
        functools.partial(stack.call_forward, members),
        None if stack.prepares_rows else prepare,
        functools.partial(stack.compute_penalty, members),
    )


class ModuleGroups:
    """A partition of a library's instances. `split_group` adds to `failures`, the classes that are not grouped."""

    def __init__(self, library: Library, failures: set[type]) -> None:
        self.library, self._failures = library, failures
        self._partition_instances()

    def _partition_instances(self) -> None:
        library = self.library
        indices_by_key: dict[Hashable, list[int]] = {}
        self.has_weights = np.array([_has_weights(instance) for instance in library.instances], dtype=bool)
        for index, instance in enumerate(library.instances):
            signature = library.grammar.signatures[library.module_of_instance[index]]
            is_separate = (self.has_weights[index] and not _is_stackable(instance, signature)) or has_hooks(instance)
            is_separate = is_separate or _get_implementation(type(instance)) in self._failures
            key = index if is_separate else (_describe_roles(signature), _describe_module(instance))
            indices_by_key.setdefault(key, []).append(index)
        self.instances_of_group = [np.array(indices) for indices in indices_by_key.values()]
        self.group_of_instance = np.empty(len(library.instances), dtype=np.int64)
        for group, indices in enumerate(self.instances_of_group):
            self.group_of_instance[indices] = group

    def stack_instances(self, indices: np.ndarray) -> StackedModules | None:
        """The stacked weights of some instances of one group, or None if any one of them can serve all rows."""
        if len(indices) == 1 or not self.has_weights[indices[0]]:
            return None
        module = self.library.module_of_instance.item(indices[0])
        roles = self.library.grammar.signatures[module].roles
        world_position = roles.index(World()) if World() in roles else None
        return StackedModules([self.library.instances[index] for index in indices.tolist()], world_position)

    def split_group(self, instance: int, error: Exception) -> GroupCallError:
        """From now on, call each instance of this one's class separately. Returns the error to raise."""
        implementation = _get_implementation(type(self.library.instances[instance]))
        note(f"{implementation.__name__} runs one call per word, because one for all raised {describe_error(error)}")
        self._failures.add(implementation)
        self._partition_instances()
        return GroupCallError()


def _has_weights(instance: nn.Module) -> bool:
    return next(instance.parameters(), None) is not None or next(instance.buffers(), None) is not None


def has_hooks(instance: nn.Module) -> bool:
    """Whether a hook is registered on `instance` or one of its submodules."""
    return any(getattr(layer, name) for layer in instance.modules() for name in _HOOK_ATTRIBUTES)


def _is_stackable(instance: Module, signature: Signature) -> bool:
    for layer in instance.modules():  # vmap applies these options to the stacked table, not to each instance's
        if isinstance(layer, nn.Embedding | nn.EmbeddingBag) and (
            layer.padding_idx is not None or layer.scale_grad_by_freq
        ):
            return False
    holders = [value_type.holder for value_type in (*signature.inputs, signature.output)]
    has_host_values = signature.host_words or Slot.RAW in signature.literals or list in holders or np.ndarray in holders
    return not (has_host_values or signature.can_fail)


def _describe_roles(signature: Signature) -> Hashable:
    roles = (*signature.roles, signature.output)
    return tuple(role.lineage[0] if isinstance(role, ValueType) else role for role in roles)


def _get_implementation(cls: type) -> type:
    """`cls`, or its base class if all that `cls` adds is `narrowed` annotations."""
    added = {name for name, value in vars(cls).items() if callable(value) or not name.startswith("__")}
    return _get_implementation(cls.__bases__[0]) if added == {"narrowed"} and len(cls.__bases__) == 1 else cls


def _describe_module(instance: nn.Module) -> Hashable:
    """Equal for modules that compute the same function of their parameters and buffers."""
    layers = []
    for path, layer in instance.named_modules():
        first_axis = 1 if type(layer) is WordTable else 0  # vocabularies may differ in size
        tensors = (layer._parameters | layer._buffers).items()
        shapes = tuple(
            (name, tensor.shape[first_axis:], tensor.dtype) for name, tensor in tensors if tensor is not None
        )
        settings = tuple(
            (name, _describe_value(value)) for name, value in vars(layer).items() if name not in _TORCH_ATTRIBUTES
        )
        layers.append((path, _get_implementation(type(layer)), shapes, settings))
    return tuple(layers)


def _describe_value(value: Any) -> Hashable:
    """A key that is equal only for interchangeable values. Tensors and unknown objects are compared by identity."""
    if isinstance(value, list | tuple):
        return type(value), tuple(map(_describe_value, value))
    if isinstance(value, dict):
        return dict, _describe_value(list(value.items()))
    if isinstance(value, torch.Tensor) or not isinstance(value, Hashable):
        return object, id(value)
    return type(value), value
