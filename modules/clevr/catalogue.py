"""Giving a module set one module for each of CLEVR's functions, from one class for each kind of function."""

from collections.abc import Mapping
from functools import cached_property
from typing import Annotated, Any, get_origin, get_type_hints

import nmn
from nmn import Fallible, Layout
from nmn.syntax.types import Slot, ValueType, marks
from nmn.tasks.clevr.functions import ANSWER_TYPES, FUNCTIONS, attribute_in

from .translate import classic_to_program


class ProgramSet(nmn.ModuleSet):
    """A set whose layouts are CLEVR's programs. It takes the parse heuristic's layouts too."""

    @staticmethod
    def translate(layout: Layout) -> Layout:
        return classic_to_program(layout)


class Function(nmn.Module):
    """A module that depends on which of CLEVR's functions it stands for, so each function has calls of its own."""

    function = ""  # its name

    @cached_property
    def attribute(self) -> str:
        """The 'color' of filter_color."""
        return attribute_in(self.function)


def answer_types(general: Any) -> list[Any]:
    """The types of CLEVR's answers, as subtypes of `general`."""
    return [Annotated[general, nmn.Type(name)] for name in ANSWER_TYPES]


def register(set_name: str, classes: Mapping[str, type[nmn.Module]]) -> None:
    """Register each function as the class for its kind, with that class's annotations narrowed to CLEVR's types.

    So `forward(self, x: Attention) -> Attention` can serve `unique`, from Objects to Object, both kinds of Attention.
    """
    for name, function in FUNCTIONS.items():
        cls = classes[function.kind]
        types, narrowed = iter([*function.inputs, function.output]), {}
        for parameter, hint in get_type_hints(cls.forward, include_extras=True).items():
            hint = hint.__args__[0] if get_origin(hint) is Fallible else hint
            if ValueType.of(hint):
                narrowed[parameter] = Annotated[hint, nmn.Type(next(types))]
            elif Slot.WORD in marks(hint):
                narrowed[parameter] = Annotated[hint, nmn.OneOf(function.words or ())]
        members = {"narrowed": narrowed, "__doc__": cls.__doc__, "__module__": cls.__module__}
        if issubclass(cls, Function):
            members["function"] = name
        nmn.module(name, set=set_name)(type(cls.__name__, (cls,), members))
