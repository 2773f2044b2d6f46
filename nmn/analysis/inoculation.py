"""Inoculation by fine-tuning (Liu et al., 2019)."""

import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import UsageError
from ..evaluation.evaluate import evaluate_examples
from ..files import PathLike
from ..report.pictures import lines_address
from ..run import Run, open_run
from ..tasks.examples import Examples
from ..tasks.overlap import ExampleIndex
from ..tasks.splits import Split
from ..training.loop import make_objectives
from ..training.train import train_or_reuse
from .findings import Findings, table_of

_CAPTION = (
    "Each amount starts from the same weights. If the gap closes and the original holds, the training data had a blind"
    " spot. If the gap stays, the model has a weakness. If the original falls, the challenge conflicts with it."
)


def inoculate(
    run: Run | PathLike,
    challenge: Examples,
    *,
    lessons: Examples | None = None,
    original: Examples | None = None,
    amounts: Sequence[int] = (5, 20, 100, 500),
    steps: int = 100,
    rate: float = 0.3,
) -> Findings:
    """Fine-tune on each of `amounts` of the `lessons`, and score both the `original` split and the `challenge`.

    Without lessons, the challenge's first half teaches and its second is scored. It goes on with the run's last phase
    that learns from questions, at `rate` times its learning rates. No lesson is scored.
    """
    run = open_run(run)
    original = run.read() if original is None else original
    if lessons is None:
        lessons, challenge = (Split(challenge.name, half).of(challenge) for half in ("0-50%", "50-100%"))
        lessons = lessons.take(sorted(set(range(len(lessons))) - _find_lessons(run, challenge, lessons)))
    if any(own.answers is None for own in (lessons, challenge, original)):
        raise UsageError("inoculation needs answers, in the original split and in the challenge")
    if min(amounts, default=0) < 1 or steps < 1 or not rate > 0:
        raise UsageError("the amounts, the steps and the rate must be above 0")
    if _find_lessons(run, lessons, challenge):
        raise UsageError(f"{lessons.name} and {challenge.name} share examples; teach from others")
    original = original.take(sorted(set(range(len(original))) - _find_lessons(run, lessons, original)))
    objectives = make_objectives(run.recipe.phases, run.model.objective)
    phases = [own for own, objective in zip(run.recipe.phases, objectives, strict=True) if objective.reads_questions]
    if not (phases and len(original)):
        raise UsageError("inoculation needs a phase that learns from questions, and an original beyond the lessons")
    last = phases[-1].model_copy(
        update={"rate": rate * phases[-1].rate, "examples": None, "without": [], "longest": None}
    )
    settings = run.recipe.train.model_copy(
        update={"steps": steps, "holdout": 0.0, "checks": 1, "gold_per_family": None}
    )
    recipe = run.recipe.model_copy(update={"start_from": run.folder, "phases": [last], "train": settings})
    order, found = np.random.default_rng(0).permutation(len(lessons)), dict[str, dict[str, Any]]()
    for amount in sorted({0, *(min(own, len(lessons)) for own in amounts)}):
        tuned, taught = run, lessons.take(np.sort(order[:amount]))
        with tempfile.TemporaryDirectory() as scratch:
            if amount:
                tuned = train_or_reuse(
                    recipe, run.task, taught, Path(scratch), run.seed, str(run.device), f"{amount} examples"
                )
        found[str(amount)] = {
            name: evaluate_examples(tuned, own).accuracy
            for name, own in (("original", original), ("challenge", challenge))
        }
    results = {"run": str(run.folder), "original": original.name, "challenge": challenge.name, "lessons": lessons.name}
    curves = {name: [own[name] for own in found.values()] for name in ("original", "challenge")}
    title = f"Accuracy on {original.name} and {challenge.name}, after {steps} steps on some of {lessons.name}"
    chart = lines_address(list(found), curves, "examples taught", "accuracy (%)")
    return Findings(
        "inoculation", results | {"by_amount": found}, [table_of(title, "examples", found, _CAPTION)], charts=[chart]
    )


def _find_lessons(run: Run, lessons: Examples, examples: Examples) -> set[int]:
    """Return the rows of `examples` that are in `lessons`, by id or by content."""
    identities = set(lessons.identities())
    rows = {row for row, identity in enumerate(examples.identities()) if identity in identities}
    return rows.union(ExampleIndex.from_examples(run.task, lessons).find_matches(run.task, examples))
