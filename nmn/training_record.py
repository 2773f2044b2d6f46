"""What a run stores about its training data, so that it is never scored on that data or with a changed split."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import safetensors.numpy

from .errors import UsageError
from .progress import note
from .recipe import Recipe
from .tasks.auto_split import UnrecordedRun
from .tasks.examples import Examples
from .tasks.overlap import ExampleIndex, read_if_available, reject_overlap
from .tasks.question_files import DEFAULT_VAL_SHARE, split_name
from .tasks.task import Task
from .vision.extraction import Extraction
from .vision.source import ImageSource
from .writing import write_durably

TRAINING_RECORD = "training-data.safetensors"


class TrainingRecord(NamedTuple):
    """Hashes of the training examples, and the side that an AutoSplit gave each row."""

    example_index: ExampleIndex
    assignments: dict[int, bool]

    @staticmethod
    def from_examples(task: Task, recipe: Recipe, train: Examples) -> TrainingRecord | None:
        """Return the record of a new run, including the run that it fine-tunes. Generated data needs none."""
        if recipe.data is None:
            return None
        index = ExampleIndex.from_examples(task, train)
        if recipe.start_from and (earlier := TrainingRecord.read(recipe.start_from)):
            index = index.merge(earlier.example_index)
        return TrainingRecord(index, task.auto_split.get_assignments() if task.auto_split else {})

    @staticmethod
    def read(directory: Path) -> TrainingRecord | None:
        """Return the record of the run in `directory`, if it has one."""
        path = directory / TRAINING_RECORD
        if not path.exists():
            return None
        try:
            arrays = safetensors.numpy.load_file(path)
            assignments = dict(zip(arrays["row_keys"].tolist(), arrays["is_val"].tolist(), strict=True))
            return TrainingRecord(ExampleIndex(arrays["worlds"], arrays["examples"]), assignments)
        except (OSError, KeyError, ValueError, safetensors.SafetensorError) as error:
            raise UsageError(f"{path} is truncated or damaged ({error}); copy the run again") from None

    def write(self, directory: Path) -> None:
        """Write the record into a run's directory."""
        arrays = self.example_index._asdict()
        arrays["row_keys"] = np.array(list(self.assignments), dtype=np.uint64)
        arrays["is_val"] = np.array(list(self.assignments.values()), dtype=bool)
        write_durably(directory / TRAINING_RECORD, safetensors.numpy.save(arrays))


def restore_task(
    task: Task, directory: Path, manifest: Mapping[str, Any], recipe: Recipe, is_reused: bool = False
) -> None:
    """Make `task` decode images and divide tables as it did for the run in `directory`.

    `manifest` and `recipe` are that run's. If it `is_reused` or resumed, its table can't have grown.
    """
    if isinstance(source := getattr(task, "images", None), ImageSource) and "extraction" in manifest["sizes"]:
        source.decoding = Extraction.from_stored(manifest["sizes"]["extraction"]).decoding
    auto_split = task.auto_split
    if auto_split is None or recipe.task.options.get("val_share", DEFAULT_VAL_SHARE) != auto_split.val_share:
        return
    if record := TrainingRecord.read(directory):
        auto_split.stored_assignments = record.assignments
    elif recipe.data is not None:
        summary = manifest["summary"] or {}
        train_count = None if is_reused else summary.get("trained_on", 0) + summary.get("held_out", 0)
        auto_split.unrecorded_run = UnrecordedRun(recipe.data, train_count, manifest["data_digest"])


def check_not_trained_on(task: Task, recipe: Recipe, directory: Path, scored: Examples, is_file: bool) -> None:
    """Raise a UsageError if the run in `directory` was trained on examples of `scored`.

    Training examples may be asked for explicitly: by a name such as 'train' or 'all', or, if `scored` `is_file` and
    not a split, by giving the dataset's whole table.
    """
    if scored.answers is None or scored.name == recipe.train_split:
        return
    if task.includes_training_data(scored.name) and (is_file or scored.name != recipe.split):
        return
    if record := TrainingRecord.read(directory):
        index = record.example_index
    elif task.auto_split and recipe.data and (train := read_if_available(task, recipe.data, recipe.train_split)):
        index = ExampleIndex.from_examples(task, train)  # release 0.1 stored no record
    else:
        return
    matches = index.find_matches(task, scored)
    if matches and is_file and split_name(scored.name) not in ("val", "test"):
        is_own_table = recipe.data is not None and recipe.data.resolve() in map(Path.resolve, scored.files)
        if is_own_table or len(set(matches.values())) == len(index.examples):
            note(f"{scored.name} includes the training data: {len(matches):,} of its {len(scored):,} questions")
            return
    reject_overlap(task, scored, list(matches), f"the training data of {directory}")
