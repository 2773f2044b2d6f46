"""Each step of a network's layouts beside the exact executor's."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from torch import Tensor

from ..execution.trace import Chosen, Step
from ..execution.values import select
from ..models.model import Batch, Prediction
from ..run import Run
from ..syntax.layout import Address, Layout
from ..tasks.examples import Examples
from .oracle import Oracle
from .samples import made_ready

_AT_ONCE = 64  # examples, with every step's value kept


@dataclass
class Compared:
    """One step. An attention has a score for each thing, and is judged once its module's threshold is known."""

    address: Address
    node: Layout
    right: bool | None = None
    scores: np.ndarray | None = None
    members: np.ndarray | None = None  # the things that it should attend
    overlap: float | None = None


@dataclass
class Traced:
    """One example."""

    layout: Layout | None
    answer: Any
    exact_answer: Any  # of the same layout
    exact_steps: dict[Address, Step]
    steps: list[Compared]  # children first
    unjudged: list[Address] = field(default_factory=list)  # where there is a truth, but the value can't be read

    def is_blind_below(self, step: Compared) -> bool:
        """Whether one of a step's inputs could not be judged."""
        return any(address[:-1] == step.address for address in self.unjudged if address)


def trace_all(run: Run, examples: Examples, oracle: Oracle) -> Iterator[Traced]:
    """Run the network, and the oracle on the network's own layouts."""
    network, labels = run.network().eval(), run.vocabularies["answers"]
    prepared = made_ready(run, examples)
    for start in range(0, len(examples), _AT_ONCE):
        rows = np.arange(start, min(start + _AT_ONCE, len(examples)))
        batch = Batch(prepared.take(rows), run.device).blind(network.reads_gold)
        ours = network(batch)
        layouts = list(ours.proposal.first_layouts())
        meanings = oracle.meanings(layouts, network.library.set, rows)
        exact = oracle.run(rows, [own and own.layout for own in meanings])
        answers, exact_answers = ours.table(labels)[:, 0], exact.table(labels)[:, 0]
        our_index, exact_index = (np.cumsum([own is not None for own in each]) - 1 for each in (layouts, meanings))
        for n, meaning in enumerate(meanings):
            traced = Traced(layouts[n], answers[n], exact_answers[n], {}, [])
            if meaning and exact.execution:
                world = batch.worlds[1][n : n + 1]
                traced.exact_steps = {
                    step.address: step
                    for step in exact.execution.readable_trace(exact_index[n], select(exact.execution.worlds, world))
                }
                boxes = oracle.truth.boxes(int(examples.world_ids[rows[n]]))
                for step in sorted(ours.execution.trace(our_index[n]), key=lambda own: (*own.address, np.inf)):
                    truth = traced.exact_steps.get(meaning.places.get(step.address, (-1,)))
                    if truth and truth.value is not None:
                        compared = _compared(run, ours, world, step, truth, boxes, traced)
                        traced.steps += compared
                        traced.unjudged += [] if compared else [step.address]
            yield traced


def _compared(
    run: Run, ours: Prediction, world: np.ndarray, step: Step, truth: Step, boxes: np.ndarray | None, traced: Traced
) -> list[Compared]:
    """Nothing, for a value such as a feature map, which can't be set against the truth."""
    assert ours.execution is not None
    library, found = ours.execution.library, Compared(step.address, step.node)
    kind = library.grammar.signature(step.node.module).output
    if not step.address:
        found.right = traced.answer is not None and bool(run.task.score([traced.answer], [traced.exact_answer])[0] == 1)
        return [found]
    if step.value is None:
        return []  # the first wrong step is below it, or else the root stands for it
    value = library.set.readable(step.value, step.type, select(ours.execution.worlds, world))
    if boxes is not None and (scores := _scores(value, boxes)) is not None:
        found.scores, found.members = scores, np.isin(np.arange(len(boxes)), truth.value[0])
    elif library.grammar.answers_with(kind) and run.network().prior is None:
        said = library.set.head(step.value, kind.lineage[0])
        said = run.vocabularies["answers"].words[int(said.argmax())] if isinstance(said, Tensor) else said[0]
        found.right = str(said) == str(truth.value[0])
    elif isinstance(value, list):
        found.right = value == truth.value
    else:
        return []
    return [found]


def _scores(value: Any, boxes: np.ndarray) -> np.ndarray | None:
    """How far each thing is attended: the most in the middle half of its box."""
    centres, reach = (boxes[:, :2] + boxes[:, 2:]) / 2, (boxes[:, 2:] - boxes[:, :2]) / 4
    if isinstance(value, Chosen):
        scores = np.zeros(len(boxes))
        if value.boxes is None:
            things = np.array(list(map(int, value.names or range(len(value.weights)))), dtype=np.int64)
        else:
            things = np.square((value.boxes[:, None, :2] + value.boxes[:, None, 2:]) / 2 - centres).sum(2).argmin(1)
        np.maximum.at(scores, things[things < len(boxes)], value.weights[things < len(boxes)])
        return scores
    if not (isinstance(value, Tensor) and value.ndim == 4 and value.shape[1] == 1):
        return None
    cells = value[0, 0].float().cpu().numpy()
    sides = np.array(cells.shape[::-1])
    first, last = ((own * sides).astype(int).clip(0, sides - 1) for own in (centres - reach, centres + reach))
    return np.array(
        [
            cells[top : bottom + 1, left : right + 1].max()
            for (left, top), (right, bottom) in zip(first, last, strict=True)
        ]
    )
