"""Untrained runs on made-up features, for timing."""

import json
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from nmn import Examples, Run
from nmn.recipe_file import RecipeFile, RecipeSource
from nmn.tasks.clevr import Clevr
from nmn.tasks.task import make_task

from .timing import Bench


def random_features(bench: Bench, shape: tuple[int, int, int]) -> Path:
    """A folder with val_features.h5, in clevr-iep's layout, for the first 256 val images. `shape` is channels first."""
    folder = bench.folder / "x".join(map(str, shape))
    if not folder.exists():
        folder.mkdir()
        rng = np.random.default_rng(0)
        with h5py.File(folder / "val_features.h5", "w") as file:
            file["features"] = rng.standard_normal((256, *shape), dtype=np.float32).clip(0)
    return folder


def first_questions(bench: Bench) -> Path:
    """A CLEVR folder with only those val questions that `random_features` serves."""
    folder, name = bench.folder / "first", "questions/CLEVR_val_questions.json"
    if not folder.exists():
        records = json.loads(Clevr().read_questions(bench.programs(), "val").files[0].read_bytes())["questions"]
        (folder / name).parent.mkdir(parents=True)
        (folder / name).write_text(json.dumps({"questions": [q for q in records if q["image_index"] < 256]}))
    return folder


def start(
    bench: Bench, recipe: RecipeSource, data: Path | None, arm: str | None = None, **changes: Any
) -> tuple[Run, Examples]:
    """An untrained run, and its val split prepared for it. In `changes`, __ stands for a dot."""
    overrides = {key.replace("__", "."): value for key, value in changes.items()}
    chosen = RecipeFile.load(recipe, overrides, data).arm(arm)
    task = make_task(chosen.task)
    return Run.start(bench.folder / "unsaved", chosen, task, task.read(chosen.data, "val"), 0, bench.device)


def on_features(
    bench: Bench, recipe: RecipeSource, shape: tuple[int, int, int], **changes: Any
) -> tuple[Run, Examples]:
    """The same, on CLEVR's programs and random features."""
    features = str(random_features(bench, shape))
    return start(bench, recipe, first_questions(bench), task__features=features, task__extraction=None, **changes)


def shuffled(examples: Examples, count: int) -> Examples:
    """Some of the examples, in a random order."""
    return examples.take(np.random.default_rng(0).permutation(len(examples))[:count])
