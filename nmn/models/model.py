"""What training and evaluation ask of a model."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
import torch
from torch import Tensor, nn

from ..errors import UsageError
from ..execution.trace import Step
from ..execution.values import to_device
from ..registry import MODELS, registrar
from ..syntax.vocabulary import Vocabulary
from ..tasks.examples import Examples

if TYPE_CHECKING:
    from ..execution.batched import Execution
    from .strategy import Proposal

BARRED = -1e4  # the logit of what may not be chosen; it is finite, so that a row of them gives no NaN
Vocabularies = dict[str, Vocabulary]  # 'questions', 'answers', and whatever a model's survey adds


@dataclass(frozen=True)
class Batch:
    """Examples on their way through a model."""

    examples: Examples
    device: torch.device
    traced: bool = True  # whether every step's value is kept
    loaded: tuple[Any, np.ndarray] | None = None  # its worlds, if they were read ahead
    guides: Sequence[tuple[str, ...]] | None = None  # for each example, the literals that a search may use, in order

    @cached_property
    def worlds(self) -> tuple[Any, np.ndarray]:
        """The distinct worlds, on the device, and the row of each example's."""
        worlds, rows = self.loaded or self.examples.distinct_worlds()
        return to_device(worlds, self.device), rows

    def blind(self, keep_layouts: bool = False) -> Batch:
        """The same batch without what gives the answers away."""
        layouts = self.examples.layouts if keep_layouts else None
        hidden: dict[str, Any] = dict.fromkeys(["answers", "types", "details", "families", "withheld"])
        return replace(self, examples=replace(self.examples, layouts=layouts, load_annotation=lambda _: None, **hidden))


@dataclass(frozen=True)
class Prediction:
    """A model's attempts at a batch: one an example, or one for each of an example's sampled layouts."""

    answered: np.ndarray  # [examples, attempts]: false where the layout was invalid or failed on its world
    output: Tensor | list[Any]  # for each answered attempt, in row order: logits [answers], a label or the answer
    penalty: Tensor | None = None  # [answered attempts]
    proposal: Proposal | None = None
    execution: Execution | None = None  # its layouts are the valid attempts, in row order
    steps: list[Step] | None = None  # of a model without layouts, for a traced batch of one example

    @staticmethod
    def of(output: Tensor | list[Any], steps: list[Step] | None = None) -> Prediction:
        """One answer for each example."""
        return Prediction(np.ones((len(output), 1), dtype=bool), output, steps=steps)

    def table(self, vocabulary: Vocabulary) -> np.ndarray:
        """[examples, attempts] of objects: the answers, with None where there is none."""
        table, found = np.full(self.answered.shape, None, dtype=object), self.answers(vocabulary)
        table[self.answered] = np.fromiter(found, object, len(found))
        return table

    def answers(self, vocabulary: Vocabulary) -> list[Any]:
        """The answer of each answered attempt."""
        if isinstance(self.output, list):
            return self.output
        labels = self.output.argmax(1) if self.output.ndim > 1 else self.output
        return [vocabulary.words[label] for label in labels.tolist()]


class Model(nn.Module):
    """A model is made in two steps: the constructor takes options, and `build` makes weights once words are known."""

    objective = "answers"  # the usual way to train it
    reads_worlds = True
    reads_gold = False  # whether evaluation shows it gold layouts
    learns_from_gold = False  # whether training needs them
    answers_new_questions = True  # it doesn't if it looks its layouts up
    position_names: ClassVar[Sequence[str]] = ()  # that an analysis may ask for, as in SUBMODULE@NAME
    _frozen_layers: list[nn.Module] | None = None

    def __post_init__(self) -> None:
        """So that a model may be a dataclass of its options, with eq=False."""
        super().__init__()

    def train(self, mode: bool = True) -> Self:
        """Set the mode of all layers but those that were built frozen and in eval mode."""
        if self._frozen_layers is None:  # the first call, which follows `build`
            self._frozen_layers = [layer for layer in self.modules() if not layer.training and _is_frozen(layer)]
        super().train(mode)
        for layer in self._frozen_layers:
            nn.Module.train(layer, False)
        return self

    def prepare(self, examples: Examples) -> Examples:
        """Look over a whole split, to check it and do work that is cheaper in bulk. Batches come from what it gives."""
        return examples

    def survey(self, train: Examples, questions: Vocabulary) -> Vocabularies:
        """The further vocabularies that the model needs. They are stored with the run."""
        return {}

    def build(self, vocabularies: Vocabularies, sizes: Mapping[str, Any], seed: int) -> None:
        """Make the weights."""
        raise NotImplementedError

    def load_pretrained(self) -> None:
        """Fetch the weights that a new run starts from, if there are any."""

    def forward(self, batch: Batch) -> Prediction:
        """The best attempt at each example."""
        raise NotImplementedError

    def answering(self, examples: Examples) -> AbstractContextManager[None]:
        """A context for answering these examples with weights that don't change, in which work may be reused."""
        return nullcontext()

    def positions(self, batch: Batch) -> dict[str, np.ndarray]:
        """For each of `position_names`, each example's place along axis 1 of the layers' outputs."""
        return {}

    def part(self, name: str) -> nn.Module:
        """The 'modules' or the 'strategy', for a phase to freeze."""
        raise UsageError(f"this model has no {name} to freeze")


def _is_frozen(layer: nn.Module) -> bool:
    return {parameter.requires_grad for parameter in layer.parameters()} == {False}


def model[T](name: str) -> Callable[[T], T]:
    """Register a Model under `name`."""
    return registrar(MODELS, name)
