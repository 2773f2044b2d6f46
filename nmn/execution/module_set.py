"""Module sets."""

from collections.abc import Callable, Sequence
from typing import Any, ClassVar, NamedTuple

from torch import nn

from ..registry import MODULE_SETS, registrar
from ..syntax.layout import Address, Layout
from .values import Label


class Meaning(NamedTuple):
    """A layout in a task's exact modules, and the address there of each original node that has a counterpart."""

    layout: Layout
    places: dict[Address, Address]


class ModuleSet(nn.Module):
    """What a family of modules has in common: the stem, shared weights and the head."""

    roots: ClassVar[Sequence[Any]] = (Label,)  # the types that a whole layout may give
    light: ClassVar[bool] = False  # its modules cost less to run again than it costs to find equal calls
    reads_true_worlds: ClassVar[bool] = (
        False  # its stem takes the exact modules' worlds too, and then has nothing to see
    )

    def __init__(self) -> None:
        super().__init__()
        self.offers: dict[str, Any] = {}  # sizes and shared layers that modules' constructors may ask for by name

    def load_pretrained(self) -> None:
        """Fetch the weights that a new run starts from. A run that is opened has its own, and doesn't call this."""

    def stem(self, worlds: Any) -> Any:
        """Turn a batch of the task's worlds into what modules look at."""
        return worlds

    def head(self, values: Any, kind: str) -> Any:
        """Turn root values of the type `kind`, or of its subtypes, into answer logits or a list of answers."""
        return values

    def readable(self, values: Any, kind: str, world: Any) -> Any:
        """One value of the type `kind` as people should see it in a trace. It and its world are batches of one."""
        return values

    def describe(self, world: Any) -> list[str]:
        """Lines that tell people what the stem made of a batch of one world, where steps refer to its parts."""
        return []

    @staticmethod
    def translate(layout: Layout) -> Layout:
        """Rewrite a layout of other modules, such as a dataset's program, in these. Leave one that it can't."""
        return layout

    @staticmethod
    def meaning(layout: Layout, gold: Layout | None) -> Meaning | None:
        """What a layout of these modules means in the task's exact ones, where those have other names."""
        return None


def module_set[T](name: str) -> Callable[[T], T]:
    """Register a ModuleSet under `name`."""
    return registrar(MODULE_SETS, name)
