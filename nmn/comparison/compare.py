"""Train and score every arm of a recipe, and write the report."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .. import __version__, ranks
from ..devices import choose_device
from ..errors import UsageError
from ..files import PathLike
from ..manifests import read_manifest_json
from ..progress import note
from ..recipe import Recipe
from ..recipe_file import RecipeFile, RecipeSource
from ..report.pages import comparison_page
from ..report.tables import comparison_tables
from ..report.terminal import as_text
from ..run import MANIFEST, make_model, read_manifest, read_run_json
from ..tasks.examples import Examples
from ..tasks.task import Task, read_part
from ..training.datasets import check_reported_split, make_training_task
from ..training.loop import make_objectives
from ..training.train import is_finished, train_or_reuse, upgrade_digests
from ..writing import write_json, write_text, writing_to
from .arms import CEILING, FLOOR, choose_arms, differences
from .disagreements import find_disagreements
from .figures import summarise
from .outcome import hash_scored_examples, outcome_of

FORMAT = 1
MARKER = "comparison.json"


@dataclass(frozen=True, repr=False)
class Comparison:
    """A comparison's figures, as results.json has them, and where it wrote them. Printing it gives the tables."""

    results: dict[str, Any]
    results_file: Path
    report_file: Path

    def __repr__(self) -> str:
        return as_text(comparison_tables(self.results))


def compare(
    recipe: RecipeSource,
    out: PathLike,
    *,
    data: PathLike | None = None,
    seeds: int = 1,
    arms: Sequence[str] | None = None,
    overrides: Mapping[str, Any] | None = None,
    plugins: Sequence[PathLike] = (),
    device: str | None = None,
) -> Comparison:
    """Train the recipe's arms, or those named, with seeds 0 to `seeds` - 1, between a ceiling and a floor.

    Finished runs in `out` are kept and reported, so a later call can add arms, seeds or a split.
    """
    if seeds < 1:
        raise UsageError(f"--seeds must be 1 or more, not {seeds}")
    if ranks.count() > 1:
        raise UsageError(
            "compare runs in one process. Train each arm under torchrun into DIR/ARM/seed-N, and it will use them"
        )
    choose_device(device)
    file, folder = RecipeFile.load(recipe, overrides, data, plugins), Path(out)
    recipes = choose_arms(file, arms)
    shared = recipes[FLOOR]
    with_start = next((arm for arm in recipes.values() if arm.start_from), shared)
    _read_split_digests(folder)  # rejects another program's file before the data is read
    task = make_training_task(with_start, folder, device)
    train, scored = (read_part(task.read, shared.data, split) for split in (shared.train_split, shared.split))
    if scored.answers is None:
        raise UsageError(f"{scored.name} has no answers to compare on; choose another split")
    check_reported_split(task, with_start, train, scored)
    skipped = _unsupported(task, recipes, train, scored, arms or ())
    recipes = {name: arm for name, arm in recipes.items() if name not in skipped}
    runs = {(name, seed): folder / name / f"seed-{seed}" for seed in range(seeds) for name in recipes}
    pending = [(name, seed) for (name, seed), run in runs.items() if not is_finished(run, recipes[name], train, seed)]
    reused_recipes: dict[Path, Recipe] = {}
    for name, own in _finished_runs(folder, ()).items():  # these are reported too, so they must be alike
        expected = recipes.get(name) or read_manifest(own[min(own)])[1]
        reused_recipes |= {path: expected for seed, path in own.items() if is_finished(path, expected, train, seed)}
    for name in dict.fromkeys(name for name, _ in pending):
        if "path" in recipes[name].layouts.options:  # so that a bad file of layouts shows before any training
            make_model(recipes[name]).prepare(scored)

    with writing_to(folder, MARKER, f"*/seed-*/{MANIFEST}"):
        results_file, report_file = _claim_output_files(folder, scored)
        for path, expected in reused_recipes.items():
            upgrade_digests(path, expected, train)
        for number, (name, seed) in enumerate(pending, 1):
            label = f"{name}, seed {seed} ({number}/{len(pending)})"
            run = train_or_reuse(recipes[name], task, train, runs[name, seed], seed, device, label)
            note(f"{label}: trained in {(run.summary or {})['seconds']:.0f} s")
        finished = _finished_runs(folder, [*file.arms, *recipes])
        digests = hash_scored_examples(scored)
        outcomes = {
            name: {seed: outcome_of(run, scored, digests, device) for seed, run in own.items()}
            for name, own in finished.items()
        }
        results = {"format": FORMAT, "nmn": __version__, "task": shared.task.name, "description": shared.description}
        results |= {"data": shared.data and shared.data.name, "train_examples": len(train), "skipped": skipped}
        results |= summarise(outcomes, scored, task.unit, task.counted(scored))
        stored = {name: read_manifest(own[min(own)])[1] for name, own in finished.items()}
        for name, settings in differences(stored).items():
            results["arms"][name]["settings"] = settings  # type: ignore[index]
        comparison = Comparison(results, results_file, report_file)
        write_json(comparison.results_file, results)
        write_text(
            comparison.report_file, comparison_page(results, find_disagreements(folder, outcomes, scored, device))
        )
    return comparison


def _unsupported(
    task: Task, recipes: Mapping[str, Recipe], train: Examples, scored: Examples, named: Sequence[str]
) -> dict[str, str]:
    """Check every arm's options. Gives the arms that this data can't serve, with the reason."""
    skipped = {}
    for name, recipe in recipes.items():
        model = make_model(recipe)
        make_objectives(recipe.phases, model.objective)
        for needed, examples in ((model.reads_gold, scored), (model.learns_from_gold and not recipe.start_from, train)):
            if needed and examples.layouts is None:
                skipped[name] = f"{examples.name} has no gold layouts"
        if name == FLOOR and not all(map(task.targets, train.answers or [])):
            skipped[name] = "the answers are not words that it could choose from"
        if name in skipped and name in named:
            raise UsageError(f"arm {name} can't run, as {skipped[name]}; leave it out of --arms")
    return skipped


def _read_split_digests(directory: Path) -> dict[str, str]:
    """Return the digest of each split that the comparison in `directory` reports on."""
    if not (directory / MARKER).exists():
        return {}
    digests = read_manifest_json(directory / MARKER, FORMAT, "splits")["splits"]
    if not isinstance(digests, dict):
        raise UsageError(f"{directory / MARKER} was not written by nmn, or is damaged; choose another --out")
    return digests


def _claim_output_files(directory: Path, scored: Examples) -> tuple[Path, Path]:
    """Record that `directory` reports on `scored`, and return the paths of its results and its report.

    The first split has plain file names, and others get a suffix.
    """
    digests, split = _read_split_digests(directory), scored.name
    suffix = "" if split == next(iter(digests), split) else f"-{split}"
    paths = directory / f"results{suffix}.json", directory / f"report{suffix}.html"
    if split not in digests:
        for path in filter(Path.exists, paths):
            raise UsageError(f"{path} was not written by this comparison; move it, or choose another --out")
    elif not scored.matches_digest(digests[split]):
        raise UsageError(f"{directory} holds results on different {split} data; choose another --out")
    write_json(directory / MARKER, {"format": FORMAT, "splits": digests | {split: scored.digest()}})
    return paths


def _finished_runs(folder: Path, order: Sequence[str]) -> dict[str, dict[int, Path]]:
    """Every finished run under `folder` by arm and seed: the ceiling, then arms in `order`, others, and the floor."""
    found: dict[str, dict[int, Path]] = {name: {} for name in (CEILING, *order) if name != FLOOR}
    for manifest in sorted(folder.glob(f"*/seed-*/{MANIFEST}")):
        run = manifest.parent
        if (seed := re.fullmatch(r"seed-(\d+)", run.name)) and read_run_json(run)["summary"] is not None:
            found.setdefault(run.parent.name, {})[int(seed[1])] = run
    found[FLOOR] = found.pop(FLOOR, {})
    return {name: dict(sorted(runs.items())) for name, runs in found.items() if runs}
