"""Training a recipe into a folder, without ever replacing another run."""

import functools
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from .. import processes
from ..devices import choose_device
from ..errors import UsageError
from ..files import PathLike
from ..progress import note
from ..provenance import source_digests
from ..recipe import Recipe
from ..recipe_file import RecipeFile, RecipeSource
from ..run import MANIFEST, RECIPE, WEIGHTS, Run, read_manifest, read_run_json
from ..tasks.examples import Examples
from ..tasks.task import Task, read_part
from ..writing import check_free, write_json, writing_to
from .batches import withhold_gold
from .datasets import check_reported_split, make_training_task
from .loop import Trainer


def train(
    recipe: RecipeSource,
    out: PathLike,
    *,
    data: PathLike | None = None,
    seed: int = 0,
    arm: str | None = None,
    overrides: Mapping[str, Any] | None = None,
    start_from: PathLike | None = None,
    resume: bool = False,
    plugins: Sequence[PathLike] = (),
    device: str | None = None,
) -> Run:
    """Train a recipe (a built-in name, a YAML file or a mapping), or one `arm` of it, into the folder `out`.

    `overrides` maps dotted keys to values, as in {"train.steps": 100}. With `resume`, an interrupted run of the same
    recipe, data and seed goes on from its checkpoint. With `start_from`, that run is fine-tuned.
    """
    if seed < 0:
        raise UsageError(f"the seed must be 0 or more, not {seed}")
    overrides = {**(overrides or {}), **({"start_from": str(start_from)} if start_from else {})}
    chosen = RecipeFile.load(recipe, overrides, data, plugins).arm(arm)
    folder = Path(out)
    if not resume and processes.from_first(lambda: _contains_run(folder)):
        raise UsageError(f"{folder} already holds a run; choose another --out, or continue it with --resume")
    task = make_training_task(chosen, folder, str(choose_device(device)))
    examples = read_part(task.read, chosen.data, chosen.train_split)
    check_reported_split(task, chosen, examples)
    try:
        return train_or_reuse(chosen, task, examples, folder, seed, device, "training")
    except KeyboardInterrupt:
        note("the same command with --resume goes on")
        raise


def train_or_reuse(
    recipe: Recipe, task: Task, examples: Examples, folder: Path, seed: int, device: str | None, label: str
) -> Run:
    """Open the run in `folder` if it has finished, and otherwise train it."""

    def finished() -> bool:
        return processes.from_first(lambda: is_finished(folder, recipe, examples, seed))

    if finished():
        processes.from_first(lambda: upgrade_digests(folder, recipe, examples))
        return Run.open(folder, device=device)
    narrow = functools.partial(withhold_gold, settings=recipe.train, seed=seed)
    trainer = Trainer(*Run.start(folder, recipe, task, examples, seed, choose_device(device), narrow))
    with ExitStack() as held:
        processes.from_first(lambda: held.enter_context(writing_to(folder, MANIFEST)))
        if finished():  # another command got there first
            return Run.open(folder, device=device)
        processes.from_first(lambda: upgrade_digests(folder, recipe, examples))
        trainer.fit(label)
    return trainer.run


def is_finished(folder: Path, recipe: Recipe, examples: Examples, seed: int) -> bool:
    """Whether `folder` holds this run, finished. A run of another recipe, seed or data is an error."""
    if not _contains_run(folder) or not any((folder / name).exists() for name in (RECIPE, WEIGHTS)):
        return False
    manifest, stored = read_manifest(folder)
    settings = recipe.changes_from(stored) | {"seed": (manifest["seed"], seed)}
    shown = {key: ["unset" if x is None else x for x in pair] for key, pair in settings.items() if pair[0] != pair[1]}
    changes = [f"{key} is {before}, not {now}" for key, (before, now) in shown.items()]
    if not examples.matches_digest(manifest["data_digest"]):
        changes.append("its training data is different")
    sources = manifest["source_digests"]
    changes += [f"{name} has changed" for name, now in source_digests(recipe).items() if sources.get(name, now) != now]
    if changes:
        raise UsageError(f"{folder} holds another run ({'; '.join(changes[:4])}); move it, or choose another --out")
    return manifest["summary"] is not None


def upgrade_digests(directory: Path, recipe: Recipe, examples: Examples) -> None:
    """Complete the digests of a run that `is_finished` accepted, so that every later change is detected.

    Release 0.1 stored a digest of a sample of the images, and none of the files that plugins import.
    """
    if not _contains_run(directory):
        return
    manifest = read_run_json(directory)
    sources = manifest["source_digests"] | source_digests(recipe)
    upgraded = manifest | {"data_digest": examples.digest(), "source_digests": sources}
    if upgraded != manifest:
        with suppress(UsageError):  # a read-only run stays usable
            write_json(directory / MANIFEST, upgraded)


def _contains_run(directory: Path) -> bool:
    """Return whether `directory` contains a run. One that contains other files is a UsageError."""
    check_free(directory, MANIFEST)
    return (directory / MANIFEST).exists() and bool(read_run_json(directory))
