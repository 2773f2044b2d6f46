"""Hu et al., "Explainable Neural Computation via Stack Neural Module Networks" (2018), on any registered modules.

At each step every module runs on a stack of values, and the results are averaged by a controller's weights. A module
that takes a word runs on each word of the question, weighted by the controller's attention; one that takes a text
vector gets the attention's mean embedding. A last step runs the modules that give answers.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from pydantic import PositiveInt
from torch import Tensor, nn

from ..errors import UsageError
from ..execution.library import Library, grammar_of
from ..execution.trace import Step
from ..execution.transfer import send
from ..execution.values import select
from ..recipe import Even, Recipe
from ..syntax.layout import Layout
from ..syntax.signature import Signature
from ..syntax.tokens import words_of
from ..syntax.types import Slot
from ..syntax.vocabulary import distinct
from .model import BARRED, Batch, Model, Prediction, Vocabularies, model
from .question_encoder import QuestionEncoder, pad_numbers


@model("soft-layouts")
class SoftLayouts(Model):
    """Stack-NMN: the recipe's modules under a soft layout on a differentiable stack, learned from answers alone."""

    def __init__(
        self,
        recipe: Recipe,
        steps: PositiveInt = 9,
        depth: PositiveInt = 8,
        embedding: PositiveInt = 300,
        hidden: Even = 512,
    ) -> None:
        super().__init__()
        self._choice, self.grammar = recipe.modules, grammar_of(recipe.modules)
        self.steps, self.depth, self._sizes = steps, depth, (embedding, hidden)
        signatures = self.grammar.signatures
        self._answering = np.array([self.grammar.answers_with(signature.output) for signature in signatures])
        passed = {
            kind.lineage[0]
            for s, last in zip(signatures, self._answering, strict=True)
            for kind in (*s.inputs, *[s.output] * (not last))
        }
        fits = all(
            s.output.holder is Tensor and s.literals in ((), (Slot.WORD,)) and not (s.words or s.can_fail)
            for s in signatures
        )
        if len(passed) != 1 or not fits:
            raise UsageError(
                "soft layouts need modules that pass one type of tensor, never fail, and take at most one open word"
                " each, as the sets classic and n2nmn do; modules.remove leaves others out"
            )
        if self._answering[self.grammar.arity == 0].all() or depth < self.grammar.max_arity:
            raise UsageError(
                f"soft layouts need a model.depth of at least {self.grammar.max_arity}, and a module that takes no"
                " input and gives no answer"
            )

    def build(self, vocabularies: Vocabularies, sizes: Mapping[str, Any], seed: int) -> None:
        (embedding, hidden), words, labels = self._sizes, vocabularies["questions"], vocabularies["answers"]
        everything = dict.fromkeys(self.grammar.numbers, words)
        self.library = Library(
            self._choice, self.grammar, everything, seed, labels=labels, text_size=embedding, **sizes
        )
        if self.library.one_per_word.any():
            raise UsageError("soft layouts can't run modules that have layers for each word")
        self.encoder = QuestionEncoder(words, embedding, hidden, layers=1)
        self.for_steps, self.control = nn.Linear(hidden, (self.steps + 1) * hidden), nn.Linear(2 * hidden, hidden)
        self.choose, self.attend = (
            nn.Linear(hidden, len(self._answering) + 1),
            nn.Linear(hidden, hidden),
        )  # the last does nothing

    def load_pretrained(self) -> None:
        self.library.set.load_pretrained()

    def part(self, name: str) -> nn.Module:
        return self.library if name == "modules" else super().part(name)

    def forward(self, batch: Batch) -> Prediction:
        questions, places = distinct(map(words_of, batch.examples.questions))
        encoded, (worlds, world_rows) = self.encoder(questions), batch.worlds
        numbers = pad_numbers(list(map(self.encoder.words.encode, questions)), 0)[places]
        run = _Runner(self.library, self.library.set.stem(worlds), world_rows, numbers)
        arity = send(np.append(self.grammar.arity, 0), batch.device)
        moves = [n for n, last in enumerate(self._answering) if not last]
        # stack[:, 0] is the top. `filled` is how likely each place is to hold a value.
        stack: Any = None
        trace: list[Any] = []
        filled = encoded.summary.new_zeros(len(places), self.depth + 1).float()
        filled[:, 0], context = 1, encoded.summary
        for step, query in enumerate(self.for_steps(encoded.summary).chunk(self.steps + 1, 1)):
            state = self.control(torch.cat([query, context], 1)).tanh()
            scores = (encoded.states * self.attend(state)[:, None]).sum(2).masked_fill(~encoded.mask, BARRED)
            attention = scores.softmax(1)
            context, text = ((attention[..., None] * own).sum(1) for own in (encoded.states, encoded.embeddings))
            (attention, text), is_last = select((attention, text), places), step == self.steps
            open_ = np.append(self._answering == is_last, not is_last and step > 0) & (
                np.append(self.grammar.arity, 0) <= step
            )
            logits = select(self.choose(state), places).float() + (filled[:, arity.clamp(max=self.depth)] + 1e-6).log()
            weights = logits.masked_fill(~send(open_, batch.device), BARRED).softmax(1)
            usable = [n for n in (np.flatnonzero(self._answering).tolist() if is_last else moves) if open_[n]]
            values = {n: run(n, stack, attention, text) for n in usable}
            if is_last:
                kinds = {n: self.grammar.signatures[n].output.lineage[0] for n in usable}
                output = sum(weights[:, n, None] * self.library.set.head(values[n], kinds[n]) for n in usable)
            else:
                stack, filled = self._pushed(stack, filled, values, weights)
            if batch.traced and len(places) == 1:
                trace.append((weights[0], questions[0][int(attention[0].argmax())], output if is_last else stack[:, 0]))
        assert isinstance(output, Tensor)
        return Prediction.of(output, steps=self._steps(trace, run.worlds) or None)

    def _pushed(
        self, stack: Tensor | None, filled: Tensor, values: dict[int, Tensor], weights: Tensor
    ) -> tuple[Tensor, Tensor]:
        """The mean of the stacks that the modules leave. Each takes its inputs off the top, and puts its value on."""
        sample = next(iter(values.values()))
        stack = sample.new_zeros(len(sample), self.depth, *sample.shape[1:]) if stack is None else stack
        spread = [-1, *[1] * (stack.ndim - 1)]
        below = torch.cat([stack, torch.zeros_like(stack)], 1)
        deeper = F.pad(filled, (0, self.depth))
        mean, mean_filled = stack * weights[:, -1].view(spread), filled * weights[:, -1:]
        for n, value in values.items():
            taken = int(self.grammar.arity[n])
            mean = mean + torch.cat([value[:, None], below[:, taken : taken + self.depth - 1]], 1) * weights[:, n].view(
                spread
            )
            mean_filled = (
                mean_filled + F.pad(deeper[:, taken + 1 : taken + self.depth], (2, 0), value=1) * weights[:, n, None]
            )
        return mean, mean_filled

    def _steps(self, trace: list[tuple[Tensor, str, Tensor]], world: Any) -> list[Step]:
        """A chain from the last step to the first: each one's likeliest module and word, and the top of the stack."""
        steps, below = [], ()
        for number, (weights, word, value) in enumerate(trace):
            chosen = int(weights.argmax())
            signature = self.grammar.signatures[chosen] if chosen < len(self._answering) else None
            kind = str((signature or self.grammar.signatures[int(self._answering.argmin())]).output)
            node = Layout(signature.name if signature else "nothing", (word, f"{weights.max():.0%}"), below)
            steps.append(
                Step((0,) * (len(trace) - 1 - number), node, kind, self.library.set.readable(value, kind, world))
            )
            below = (node,)  # type: ignore[assignment]
        return steps[::-1]


class _Runner:
    """Calls modules by their signatures, without a plan."""

    def __init__(self, library: Library, worlds: Any, world_rows: np.ndarray, words: np.ndarray) -> None:
        self.library, self.worlds, self._world_rows, self._words = library, worlds, world_rows, words
        self._seen: dict[int, Any] = {}
        self._leaves: dict[int, Tensor] = {}  # the values, for each word, of modules that read nothing else

    def __call__(self, module: int, stack: Tensor | None, attention: Tensor, text: Tensor) -> Tensor:
        signature: Signature = self.library.grammar.signatures[module]
        count, each = len(text), self._words.shape[1] if signature.literals else 1
        values = self._leaves.get(module)
        if values is None:
            built, rows = self.library.instance(module), np.arange(count).repeat(each)
            if signature.reads_world and module not in self._seen:
                self._seen[module] = select(built.prepare(self.worlds), self._world_rows[rows])
            inputs = [
                select(stack[:, place], rows) for place in reversed(range(len(signature.inputs))) if stack is not None
            ]
            words = [self._words.ravel()] if signature.literals else []
            arguments = (self._seen.get(module), words, select(text, rows), inputs)
            values = self.library.invoke(module, built, len(rows), *arguments)[0].unflatten(0, (count, each))
            if not (signature.inputs or signature.reads_text):
                self._leaves[module] = values
        return (
            (values * attention.view(count, each, *[1] * (values.ndim - 2))).sum(1)
            if signature.literals
            else values[:, 0]
        )
