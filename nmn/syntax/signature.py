"""A module's signature, read from the annotations of its `forward`."""

import inspect
import itertools
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, get_args, get_origin, get_type_hints

import numpy as np

from ..errors import UsageError
from .layout import MODULE_NAME
from .types import OneOf, Slot, ValueType, World, marks

Role = ValueType | Slot | World
_NEW_TYPE = 'a new type is written Annotated[torch.Tensor, nmn.Type("Name")]'


@dataclass
class Fallible[T]:
    """What a module returns if some rows can fail on their world: all rows' values, and a flag a row."""

    values: T
    failed: Any  # a bool tensor or list, [rows]


@dataclass(frozen=True)
class Signature:
    """What a module takes and gives."""

    name: str
    roles: tuple[Role, ...]  # one for each parameter of forward, in order
    output: ValueType
    words: tuple[str, ...] | None = None  # all that its Word may be, if the list is closed
    host_words: bool = False  # whether words arrive in an array, and not in a tensor
    can_fail: bool = False
    world_holder: Any = None  # the class that it takes the world in

    @staticmethod
    def of(name: str, forward: Callable[..., Any], narrowed: Mapping[str, Any] | None = None) -> Signature:
        """Read an unbound `forward` method. `narrowed` replaces some of its annotations."""
        place = f"module '{name}'"
        if not MODULE_NAME.fullmatch(name):
            raise UsageError(f"{place}: a name starts with a letter and holds only letters, digits, '-' and '_'")
        hints = get_type_hints(forward, include_extras=True) | dict(narrowed or {})
        roles = []
        for parameter in list(inspect.signature(forward).parameters.values())[1:]:
            hint = hints.get(parameter.name)
            role = ValueType.of(hint) or next((m for m in marks(hint) if isinstance(m, Slot | World)), None)
            if role is None or parameter.kind not in (parameter.POSITIONAL_ONLY, parameter.POSITIONAL_OR_KEYWORD):
                raise UsageError(
                    f"{place}: parameter '{parameter.name}' of forward must be a plain parameter annotated with a type"
                    f" such as nmn.Attention, or with nmn.Image, nmn.Word, nmn.Raw or nmn.Text; {_NEW_TYPE}"
                )
            roles.append(role)
        returned = hints.get("return")
        can_fail = get_origin(get_type_hints(forward).get("return")) is Fallible
        output = ValueType.of(get_args(returned)[0] if get_origin(returned) is Fallible else returned)
        if output is None:
            raise UsageError(f"{place}: forward must declare the type it gives, as in '-> nmn.Attention'; {_NEW_TYPE}")
        worded = [hint for hint in hints.values() if Slot.WORD in marks(hint)]
        lists = {next((mark.words for mark in marks(hint) if isinstance(mark, OneOf)), None) for hint in worded}
        if len(lists) > 1:
            raise UsageError(f"{place}: its words share one vocabulary, so they must have the same nmn.OneOf")
        on_host = any(hint.__origin__ is np.ndarray for hint in worded)
        holder = next((hint.__origin__ for hint in hints.values() if World() in marks(hint)), None)
        return Signature(name, tuple(roles), output, next(iter(lists), None), on_host, can_fail, holder)

    @cached_property
    def inputs(self) -> tuple[ValueType, ...]:
        """The types of the children."""
        return tuple(role for role in self.roles if isinstance(role, ValueType))

    @cached_property
    def literals(self) -> tuple[Slot, ...]:
        """The slots written between square brackets."""
        return tuple(role for role in self.roles if isinstance(role, Slot) and role is not Slot.TEXT)

    @cached_property
    def reads_world(self) -> bool:
        """Whether it looks at the world."""
        return World() in self.roles

    @cached_property
    def reads_text(self) -> bool:
        """Whether it takes a text vector."""
        return Slot.TEXT in self.roles

    @cached_property
    def uses_arrays_only(self) -> bool:
        """Whether its values are NumPy arrays, and it takes nothing else but the world and words."""
        holders = {value_type.holder for value_type in (*self.inputs, self.output)}
        return holders == {np.ndarray} and not self.reads_text and Slot.RAW not in self.literals

    @cached_property
    def argument_order(self) -> tuple[int, ...]:
        """For each parameter of forward, its index in (world, text, *literals, *inputs)."""
        literal_indices, input_indices = itertools.count(2), itertools.count(2 + len(self.literals))
        order = []
        for role in self.roles:
            if isinstance(role, Slot):
                order.append(1 if role is Slot.TEXT else next(literal_indices))
            else:
                order.append(next(input_indices) if isinstance(role, ValueType) else 0)
        return tuple(order)

    def __str__(self) -> str:
        literals = f"[{', '.join(slot.value for slot in self.literals)}]" if self.literals else ""
        inputs = f"({', '.join(map(str, self.inputs))})" if self.inputs else ""
        return f"{self.name}{literals}{inputs} -> {self.output}"
