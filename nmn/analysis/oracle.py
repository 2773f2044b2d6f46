"""The exact executor of a task, on its true worlds: what each step of a layout ought to give."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch

from ..errors import LayoutError
from ..execution.module_set import Meaning, ModuleSet
from ..models.model import Batch, Prediction
from ..models.network import Network
from ..models.strategy import Proposal
from ..recipe import Recipe
from ..syntax.column import LayoutColumn
from ..syntax.layout import Layout
from ..syntax.vocabulary import Vocabulary
from ..tasks.examples import Examples
from ..tasks.task import Task

CPU = torch.device("cpu")


class Oracle:
    """`network` has the task's exact modules, and `examples` are the given ones with their true worlds."""

    def __init__(self, task: Task, examples: Examples) -> None:
        self.truth = task.truth(examples)
        self.examples = replace(examples, load_worlds=self.truth.load_worlds)
        self.network = Network(
            Recipe.model_validate({"task": "", "modules": {"set": self.truth.modules}, "layouts": "gold"})
        )
        self.network.build({"answers": Vocabulary()}, {}, 0)
        self.network.eval()

    def meanings(
        self, layouts: Sequence[Layout | None], modules: ModuleSet | None, rows: np.ndarray
    ) -> list[Meaning | None]:
        """The layout of each of those examples, in `modules`, in the exact ones; or None where that can't be said."""
        golds = self.examples.take(rows).layouts or [None] * len(layouts)
        return [z and self._meaning(z, gold, modules) for z, gold in zip(layouts, golds, strict=True)]

    def run(self, rows: Sequence[int] | np.ndarray, layouts: Sequence[Layout | None]) -> Prediction:
        """A layout on the world of each of those examples, with every step kept."""
        return execute(self.network, Batch(self.examples.take(rows), CPU), LayoutColumn.of(layouts))

    def _meaning(self, layout: Layout, gold: Layout | None, modules: ModuleSet | None) -> Meaning | None:
        grammar = self.network.grammar
        try:
            is_ours = all(node.module in grammar.numbers for _, node in layout.walk())
            found = (
                Meaning(layout, {a: a for a, _ in layout.walk()})
                if is_ours
                else modules and modules.meaning(layout, gold)
            )
            return found if found and grammar.check(found.layout) else None
        except LayoutError:
            return None


def proposal_of(network: Network, batch: Batch, layouts: LayoutColumn) -> Proposal:
    """These layouts, with the strategy's text vectors if the modules read any."""
    if network.grammar.reads_text.any():
        return network.strategy.score(batch.examples, layouts)
    return Proposal.of(network.grammar, layouts, dict.fromkeys(np.flatnonzero(layouts.sizes == 0).tolist(), ""))


def execute(network: Network, batch: Batch, layouts: LayoutColumn) -> Prediction:
    """Run a given layout for each example."""
    return network.execute(batch, proposal_of(network, batch, layouts))
