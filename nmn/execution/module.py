"""The base of every module, and weights that belong to words."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from ..errors import UsageError
from ..registry import MODULES, registrar
from ..seeding import seeded
from ..syntax.signature import Signature
from ..syntax.types import Slot
from ..syntax.vocabulary import Vocabulary


class Module(nn.Module):
    """One step of reasoning. Write one annotated `forward` over a batch whose rows don't affect each other."""

    stochastic: ClassVar[bool] = False  # equal calls may differ, so none is shared; implied by dropout in training
    one_per_word: ClassVar[bool] = False  # build a copy for each word, and run each word's calls as one batch
    narrowed: ClassVar[Mapping[str, Any]] = {}  # annotations that replace forward's own, so that it can serve several

    @classmethod
    def signature(cls, name: str) -> Signature:
        """What the module takes and gives."""
        return Signature.of(name, cls.forward, cls.narrowed)

    def prepare(self, world: Any) -> Any:
        """Work that needs the world alone. It runs once a world, and `forward` gets the result in the world's place."""
        return world

    def penalty(self, output: Any) -> Tensor | None:
        """A loss for each row of `output`, added to the objective once for each node that it stands for."""
        return None


def module[M: type[Module]](name: str, set: str | None = None) -> Callable[[M], M]:
    """Register a Module under `name`: as one of a module set's own, or for recipes to `add`."""
    add = registrar(MODULES, f"{set}.{name}" if set else name)

    def register(cls: M) -> M:
        if not (isinstance(cls, type) and issubclass(cls, Module)):
            raise UsageError(f"module '{name}' must be a class that derives from nmn.Module")
        if cls.forward is Module.forward:
            raise UsageError(f"module '{name}' needs a method forward, with annotated parameters and result")
        signature = cls.signature(name)
        if cls.one_per_word and signature.literals.count(Slot.WORD) != 1:
            raise UsageError(f"module '{name}' sets one_per_word, so its forward must take exactly one nmn.Word")
        return add(cls)

    return register


class WordTable(nn.Module):
    """A learned tensor of `shape` for each word: `table(word)` gives [rows, *shape].

    Each word starts at `mean` plus normal noise of deviation `std`, drawn by its spelling, so the same word starts
    alike whatever else is in the vocabulary. Training leaves a word's weights alone in steps that don't use it.
    """

    def __init__(
        self, words: Vocabulary, *shape: int, std: float = 0.1, mean: Tensor | Sequence[float] | float = 0
    ) -> None:
        super().__init__()
        if isinstance(words, int):
            raise TypeError("WordTable takes the constructor's `words` themselves, not their number")
        stream = int(torch.randint(1 << 62, ()))
        rows = []
        for word in words:
            with seeded(stream, word):
                rows.append(torch.randn(shape) * std + torch.as_tensor(mean))
        self.weight = nn.Parameter(torch.stack(rows))

    def forward(self, word: Tensor) -> Tensor:
        """[rows, *shape]: each word's tensor."""
        return self.weight.index_select(0, word)
