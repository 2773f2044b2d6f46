"""Answering a split in batches."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from .. import processes, ranks
from ..devices import Precision, at_precision
from ..files import PathLike
from ..models.loading import Loader
from ..models.strategy import FixedStrategy, fixed_strategy
from ..progress import progress_bar
from ..run import Run, open_run
from ..syntax.column import LayoutColumn
from ..tasks.examples import Examples
from .result import Result


def evaluate(
    run: Run | PathLike,
    data: PathLike | None = None,
    split: str | None = None,
    *,
    questions: PathLike | None = None,
    scenes: PathLike | None = None,
    images: PathLike | None = None,
    features: PathLike | None = None,
    annotations: PathLike | None = None,
    graph: PathLike | None = None,
    layouts: str | None = None,
    precision: Precision = "fp32",
    plugins: Sequence[PathLike] = (),
    device: str | None = None,
) -> Result:
    """Answer and score a split of `data`, or the `questions` in a file.

    The data and split default to the run's own. `layouts` names a strategy to use in place of the run's.
    """
    run = open_run(run, plugins, device)
    started = time.perf_counter()
    files = {"questions": questions, "scenes": scenes, "images": images, "features": features}
    examples = run.read(split, data, annotations=annotations, graph=graph, **files)
    if layouts and layouts.startswith("file:"):
        layout_file = Path(layouts.removeprefix("file:").replace("{split}", examples.name)).absolute()
        examples = replace(examples, protected_paths=[*examples.protected_paths, layout_file])
    with using_layouts(run, layouts):
        result = evaluate_examples(run, examples, precision)
    result.seconds = time.perf_counter() - started
    return result


def evaluate_examples(run: Run, examples: Examples, precision: Precision = "fp32") -> Result:
    """Answer and score examples that have been read."""
    started = time.perf_counter()
    prepared = run.model.prepare(examples)
    with progress_bar(f"scoring {examples.name}", len(examples)) as show, at_precision(run.device, precision):
        result = answer_all(run, prepared, show)
    result.examples = examples
    result.seconds = time.perf_counter() - started
    return result


@torch.no_grad()
def answer_all(run: Run, examples: Examples, show: Callable[[int, str], None] | None = None) -> Result:
    """Answer prepared examples. The model sees no answers, and no gold layouts unless it is meant to."""
    started, model = time.perf_counter(), run.model.eval()
    own = examples
    if ranks.count() > 1:  # whole batches each, so that every example is computed as one process would
        size = run.recipe.eval_batch_size
        batches = np.array_split(np.arange(0, len(examples), size), ranks.count())[ranks.rank()]
        own = examples.take(np.arange(batches[0], min(batches[-1] + size, len(examples))) if len(batches) else [])
    answers: list[Any] = []
    layouts: list[LayoutColumn] = []
    reasons: dict[int, str] = {}
    labels = None  # unless the model chooses among them
    with model.answering(own):
        for batch in Loader(own.in_parts(run.recipe.eval_batch_size), model, run.device, run.recipe.workers):
            prediction = model(batch.blind(model.reads_gold))
            if proposal := prediction.proposal:
                layouts.append(proposal.first_layouts())
                reasons |= {len(answers) + row: reason for row, reason in proposal.reasons.items()}
            labels = run.vocabularies["answers"] if isinstance(prediction.output, torch.Tensor) else labels
            answers += prediction.table(run.vocabularies["answers"])[:, 0].tolist()
            if show:
                show(len(answers) * len(examples) // len(own), "")
    (answers, layouts, reasons), *others = processes.gathered((answers, layouts, reasons))
    for more_answers, more_layouts, more_reasons in others:
        reasons |= {len(answers) + row: reason for row, reason in more_reasons.items()}
        answers, layouts = answers + more_answers, layouts + more_layouts
    joined, seconds = LayoutColumn.join(layouts) if layouts else None, time.perf_counter() - started
    return Result(run.task, examples, answers, joined, examples.gold, reasons, seconds, str(run.folder), labels)


@contextmanager
def using_layouts(run: Run, layouts: str | FixedStrategy | None) -> Iterator[None]:
    """Have the run take its layouts from another strategy for a while."""
    if layouts is None:
        yield
        return
    network = run.network()
    own = network.strategy
    if isinstance(layouts, FixedStrategy):
        network.use(own.following(layouts))
    elif layouts != run.recipe.layouts.name:
        network.use(own.following(fixed_strategy(layouts, network.grammar)))
    try:
        yield
    finally:
        network.use(own)
