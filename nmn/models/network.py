"""The module network: a layout strategy, a module set and the executor between them."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import Any

import numpy as np
from torch import nn

from ..errors import UsageError
from ..execution.batched import Execution
from ..execution.executor import Executor
from ..execution.graph_cache import GraphCache
from ..execution.library import Library, grammar_of
from ..execution.static import StaticExecution
from ..execution.trace import Patch
from ..execution.values import concat, select
from ..recipe import Recipe
from ..seeding import seeded
from ..syntax.column import LayoutColumn
from ..syntax.vocabulary import Vocabulary
from ..tasks.examples import Examples
from .model import Batch, Model, Prediction, Vocabularies, model
from .placeholders import Placeholders
from .prior import Prior, PriorOptions
from .strategy import INVALID, Proposal, Strategy, make_strategy


@model("network")
class Network(Model):
    """A neural module network, made of the recipe's `modules` and `layouts`, with a question `prior` if asked."""

    def __init__(self, recipe: Recipe, prior: PriorOptions | None = None) -> None:
        super().__init__()
        self._choice, self._prior_options = recipe.modules, prior
        self.executor = Executor(recipe.executor)
        self.grammar = grammar_of(recipe.modules)
        strategy = make_strategy(recipe.layouts, self.grammar)
        self.use(Placeholders(strategy) if recipe.layouts.placeholders else strategy)
        self.strategy.min_count = recipe.modules.min_count

    def use(self, strategy: Strategy) -> None:
        """Take layouts from `strategy` from now on."""
        self.strategy = strategy
        self.objective = strategy.objective
        self.reads_gold = strategy.reads_gold
        self.learns_from_gold = strategy.learns_from_gold
        self.answers_new_questions = strategy.answers_new_questions

    def prepare(self, examples: Examples) -> Examples:
        examples = self.translated(examples)
        self.strategy.prepare(examples)
        return examples

    def translated(self, examples: Examples) -> Examples:
        """The same examples, with gold layouts in the terms of these modules."""
        gold = examples.gold
        if not gold or all(gold.calls[token].module in self.grammar.numbers for token in gold.used()):
            return examples
        trees, places = gold.distinct()
        return replace(
            examples, layouts=LayoutColumn.of(tree and self.grammar.adopt(tree) for tree in trees).take(places)
        )

    def survey(self, train: Examples, questions: Vocabulary) -> Vocabularies:
        return self.strategy.survey(train, questions)

    def build(self, vocabularies: Vocabularies, sizes: Mapping[str, Any], seed: int) -> None:
        with seeded(seed, "strategy"):
            self.strategy.build(vocabularies)
        words = {
            name.removeprefix("words/"): found for name, found in vocabularies.items() if name.startswith("words/")
        }
        if self.strategy.text_size is None and self.grammar.reads_text.any():
            raise UsageError(
                "these modules read text vectors, which this strategy doesn't give; use generator or policy or, for"
                " fixed layouts, layouts: {name: generator, teacher: gold, follow: true}"
            )
        text = {} if self.strategy.text_size is None else {"text_size": self.strategy.text_size}
        with seeded(seed, "prior"):
            self.prior = Prior(self._prior_options, vocabularies) if self._prior_options else None
        root = {} if self.prior is None else {"answers": self.prior.root_size}
        self.library = Library(
            self._choice, self.grammar, words, seed, labels=vocabularies["answers"], **sizes, **text, **root
        )
        self.strategy.attach(self.library)
        for layer in self.strategy.modules():
            if isinstance(layer, GraphCache):
                layer.mode = self.executor.mode

    def load_pretrained(self) -> None:
        self.library.set.load_pretrained()
        self.strategy.load_pretrained()

    def answering(self, examples: Examples) -> AbstractContextManager[None]:
        return self.strategy.answering(examples)

    def part(self, name: str) -> nn.Module:
        return self.strategy if name == "strategy" else self.library

    def forward(self, batch: Batch) -> Prediction:
        proposal = self.strategy(batch)
        prediction = self.execute(batch, proposal)
        failed = np.flatnonzero(~prediction.answered[:, 0] & (proposal.choices[:, 0] != INVALID))
        if self.training or self.strategy.beam == 1 or not len(failed):
            return prediction
        part = Batch(batch.examples.take(failed), batch.device, traced=False)
        others = self.strategy.search(part, self.strategy.beam)
        answered = self.execute(part, others).answered
        picks = np.arange(len(batch.examples))
        picks[failed] = np.where(answered.any(1), len(picks) + np.arange(len(failed)), failed)
        firsts = others.layouts.to_column().take(others.choices[np.arange(len(failed)), answered.argmax(1)])
        layouts = LayoutColumn.join([proposal.first_layouts(), firsts]).take(picks)
        if proposal.text is not None:
            return self.execute(batch, replace(self.strategy.score(batch.examples, layouts), reasons=proposal.reasons))
        return self.execute(batch, Proposal.of(self.grammar, layouts, proposal.reasons))

    def execute(self, batch: Batch, proposal: Proposal, patches: Sequence[Patch] = ()) -> Prediction:
        """Run every layout of `proposal` on its example's world, all in one plan."""
        worlds, world_rows = batch.worlds
        valid = proposal.choices != INVALID
        layouts = proposal.layouts.take(proposal.choices[valid])
        world_of = world_rows[valid.nonzero()[0]]
        seen = self.library.set.stem(worlds)
        execution = self.executor.run(self.library, seen, layouts, world_of, proposal.text, patches, keep=batch.traced)
        answered = valid.copy()
        answered[valid] = ~execution.failed
        finished = np.flatnonzero(~execution.failed)
        penalty = select(execution.penalties(), finished)
        output = _outputs(execution, finished, self.library.set.head) if len(finished) else []
        if self.prior is not None and len(finished):
            output = self.prior(batch.examples.questions, answered.nonzero()[0], output)
        return Prediction(answered, output, penalty, proposal, execution if isinstance(execution, Execution) else None)


def _outputs(execution: Execution | StaticExecution, finished: np.ndarray, head: Callable[[Any, str], Any]) -> Any:
    """Apply the head once for each most general type of root."""
    layouts = execution.plan.layouts
    outputs = np.array([signature.output.lineage[0] for signature in layouts.grammar.signatures])
    names, type_of_module = np.unique(outputs, return_inverse=True)
    types = type_of_module.take(layouts.modules.take(layouts.starts.take(finished)))
    kinds = np.flatnonzero(np.bincount(types))
    parts = [head(execution.values(finished[types == kind]), str(names[kind])) for kind in kinds]
    if len(parts) == 1:
        return parts[0]
    return select(concat(*parts), np.argsort(np.argsort(types, kind="stable")))
