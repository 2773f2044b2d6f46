"""The marks that give a Python annotation its part in a module's signature.

A type is a meaning attached to a way of holding a batch of values:

    Count = Annotated[Tensor, Type("Count")]
    Digit = Annotated[Count, Type("Digit")]      # a subtype: allowed wherever a Count is
"""

from dataclasses import dataclass
from enum import Enum
from typing import Annotated, Any, get_origin

from ..errors import UsageError


@dataclass(frozen=True)
class Type:
    """Marks an annotation as a type of value that modules pass to each other."""

    name: str


@dataclass(frozen=True)
class World:
    """Marks an annotation as the thing that modules look at."""


@dataclass(frozen=True)
class OneOf:
    """Marks a word as one of a closed list. It arrives as its place in the list, and any other is a type error."""

    words: tuple[str, ...]

    def __post_init__(self) -> None:
        if not isinstance(self.words, tuple) or not all(isinstance(x, str) for x in self.words):
            raise UsageError(f'OneOf takes a tuple of words, such as ("a", "b") or ("a",), not {self.words!r}')


class Slot(Enum):
    """Marks an annotation as something that the layout strategy supplies."""

    WORD = "word"  # written in the layout; arrives as an index into the module's vocabulary
    RAW = "raw"  # written in the layout; arrives as the string itself
    TEXT = "text"  # not written; arrives as a vector


@dataclass(frozen=True)
class ValueType:
    """A type with its ancestors, and the class that holds a batch of its values."""

    lineage: tuple[str, ...]  # most general first
    holder: type

    @staticmethod
    def of(annotation: Any) -> ValueType | None:
        """The type that an annotation declares, if any."""
        lineage = tuple(mark.name for mark in marks(annotation) if isinstance(mark, Type))
        if not lineage:
            return None
        return ValueType(lineage, get_origin(annotation.__origin__) or annotation.__origin__)

    def fits(self, wanted: ValueType) -> bool:
        """Whether a value of this type may stand where `wanted` is asked for."""
        return self.lineage[: len(wanted.lineage)] == wanted.lineage

    def __str__(self) -> str:
        return self.lineage[-1]


def marks(annotation: Any) -> tuple[Any, ...]:
    """What `Annotated` attached to an annotation, innermost first."""
    return annotation.__metadata__ if get_origin(annotation) is Annotated else ()
