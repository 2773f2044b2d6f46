"""The task and the splits that `train` and `compare` work on."""

from pathlib import Path

from ..recipe import Recipe
from ..run import MANIFEST, RECIPE, read_manifest
from ..tasks.examples import Examples
from ..tasks.overlap import check_splits, read_if_available, reject_overlap
from ..tasks.splits import Split
from ..tasks.task import Task, make_task, read_part
from ..training_record import TrainingRecord, restore_task


def make_training_task(recipe: Recipe, output_directory: Path, device: str | None) -> Task:
    """Build the task. It reads data as the runs in `output_directory` did, or else as the run to fine-tune did."""
    task = make_task(recipe.task, device)
    for directory in (output_directory, *sorted(output_directory.glob("*/seed-*"))):
        if (directory / MANIFEST).exists() and (directory / RECIPE).exists():
            restore_task(task, directory, *read_manifest(directory), is_reused=True)
            return task
    if recipe.start_from:
        restore_task(task, recipe.start_from, *read_manifest(recipe.start_from))
    return task


def check_reported_split(task: Task, recipe: Recipe, train: Examples, scored: Examples | None = None) -> None:
    """Raise a UsageError if `recipe.split` overlaps `train`, or the training data of the run to fine-tune.

    `scored` is that split if it has been read. Training doesn't require it to exist.
    """
    split = Split.parse(recipe.split)
    if scored is None and (split.part or split.may_share(Split.parse(recipe.train_split))):
        scored = read_part(task.read_questions, recipe.data, recipe.split)
    elif scored is None and recipe.data is not None and recipe.split != recipe.train_split:
        scored = read_if_available(task, recipe.data, recipe.split)
    if scored is None:
        return
    check_splits(task, recipe.data, train, scored)
    if recipe.start_from and recipe.split != recipe.train_split and (record := TrainingRecord.read(recipe.start_from)):
        rows = list(record.example_index.find_matches(task, scored))
        reject_overlap(task, scored, rows, f"the training data of {recipe.start_from}")
