"""Break, Perturb, Build (Geva et al., 2022), over layouts: edit one, word it, and run it for its answer."""

import random
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import UsageError
from ..evaluation.evaluate import evaluate_examples
from ..files import PathLike
from ..options import construct
from ..plugins import load_plugins
from ..registry import TASKS
from ..run import Run, open_run
from ..syntax.vocabulary import Vocabulary
from ..tasks.edits import Edit
from ..tasks.examples import Examples
from ..tasks.task import Task, read_source
from .findings import Findings, findings_folder, percent, table_of
from .oracle import Oracle

_AT_ONCE = 2048  # examples
_CAPTION = (
    "Accuracy is on the new questions. Consistency is the percent of originals that are answered rightly together with"
    " all their new questions. Under constraints, a new question need only get an answer that its constraint allows."
)


def perturb(
    task: str,
    out: PathLike,
    *,
    data: PathLike | None = None,
    split: str | None = None,
    run: Run | PathLike | None = None,
    seed: int = 0,
    options: Mapping[str, Any] | None = None,
    plugins: Sequence[PathLike] = (),
    **files: PathLike | None,
) -> Findings:
    """Write into `out` a contrast set with one new question of each kind for each original, and score `run` on it.

    The originals are a split, or `questions` with their `scenes`. Where scenes are needed but not given, only edits
    that are well posed in any scene are made, and a constraint stands in for each answer.
    """
    load_plugins(plugins)
    if run is None:
        reader = construct(TASKS[task], options or {}, "task")
        examples = read_source(reader, None if data is None else Path(data), split or "val", **files)
    elif (run := open_run(run)).recipe.task.name != task or options:
        raise UsageError(f"{run.folder} is a run on {run.recipe.task.name}; name that task, and leave out --set")
    elif not (run.model.answers_new_questions or run.model.reads_gold):
        raise UsageError(f"{run.folder} looks its layouts up in a file, so it has none for new questions")
    else:
        reader, examples = run.task, run.read(split, data, **files)
    lacks_scenes = hasattr(reader, "read_scene") and files.get("questions") and not files.get("scenes")
    return _perturbed(reader, examples, Path(out), run, seed, derive=not lacks_scenes)


def _perturbed(task: Task, examples: Examples, out: Path, run: Run | None, seed: int, derive: bool) -> Findings:
    if examples.layouts is None:
        raise UsageError(f"{examples.name} has no gold layouts to perturb")
    rng, oracle = random.Random(seed), Oracle(task, examples) if derive else None
    kept = [own for start in range(0, len(examples), _AT_ONCE) for own in _edited(task, examples, start, oracle, rng)]
    if not kept:
        raise UsageError(f"no question of {examples.name} can be perturbed")
    rows, edits, questions, answers = map(list, zip(*kept, strict=True))
    details = [
        {"original": examples.ids[row], "constraint": str(edit.constraint)}
        for row, edit in zip(rows, edits, strict=True)
    ]
    columns: dict[str, Any] = {"ids": list(map(str, range(len(rows)))), "questions": questions, "details": details}
    columns |= {"answers": answers if derive else None, "layouts": [edit.layout for edit in edits]}
    contrast = replace(examples.take(rows), name="contrast", types=[edit.kind for edit in edits], **columns)
    if any(source.resolve().parent == out.resolve() for source in examples.files):
        raise UsageError(f"{out} holds the original questions; choose another --out")
    with findings_folder(out):
        path = task.write_contrast(out, contrast)
    groups: dict[str, list[int]] = defaultdict(list)
    for number, edit in enumerate(edits):
        groups[edit.kind].append(number)
        groups["any"].append(number)
    originals = np.array(rows)
    found: dict[str, dict[str, Any]] = {
        kind: {"questions": len(own), "originals_covered": 100 * len(set(originals[own])) / len(examples)}
        for kind, own in sorted(groups.items(), key=lambda group: (group[0] == "any", group[0]))
    }
    if run is not None:
        before, after = evaluate_examples(run, examples).scores, evaluate_examples(run, contrast)
        allowed = np.array([edit.constraint.allows(answer) for edit, answer in zip(edits, after.answers, strict=True)])
        for kind, own in groups.items():
            found[kind] |= _scored(before, after.scores, allowed, originals, own)
    results = {"file": str(path), "originals": len(examples), "run": run and str(run.folder), "by_perturbation": found}
    title = f"{len(rows):,} new questions from the {len(examples):,} of {examples.name}"
    return Findings("perturb", results, [table_of(title, "perturbation", found, _CAPTION if run else "")])


def _edited(
    task: Task, examples: Examples, start: int, oracle: Oracle | None, rng: random.Random
) -> list[tuple[int, Edit, str, Any]]:
    """The example, edit, question and answer of each new question."""
    tried, layouts = [], examples.layouts or ()
    for row in range(start, min(start + _AT_ONCE, len(examples))):
        layout, answer = layouts[row], examples.answers[row] if examples.answers else None
        edits = [edit for edit in (task.edits(layout, answer, rng) if layout else ()) if oracle or edit.is_safe]
        tried += [(row, edit) for edit in rng.sample(edits, len(edits)) if edit.layout != layout]
    answers: Any = [None] * len(tried)
    if oracle and tried:
        answers = oracle.run([row for row, _ in tried], [edit.layout for _, edit in tried]).table(Vocabulary())[:, 0]
    kept, taken = [], set[tuple[int, Any]]()
    for (row, edit), answer in zip(tried, answers, strict=True):
        is_posed = not oracle or (answer is not None and (isinstance(answer, str) or len(answer) == 1))
        if (
            is_posed
            and taken.isdisjoint(keys := [(row, edit.kind), (row, edit.layout)])
            and (text := task.word(edit.layout, rng))
        ):
            taken.update(keys)
            kept.append((row, edit, text, answer))
    return kept


def _scored(
    before: np.ndarray | None, after: np.ndarray | None, allowed: np.ndarray, originals: np.ndarray, own: list[int]
) -> dict[str, Any]:
    def consistency(right: np.ndarray | None) -> float | None:
        if before is None or right is None:
            return None
        whole = before == 1
        whole[originals[own][right[own] < 1]] = False
        return percent(whole[np.unique(originals[own])])

    return {
        "original_accuracy": None if before is None else percent(before[np.unique(originals[own])]),
        "accuracy": None if after is None else percent(after[own]),
        "consistency": consistency(after),
        "under_constraints": consistency(allowed),
    }
