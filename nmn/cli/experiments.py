"""Commands that train and score."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import nmn

from .. import ranks
from ..errors import UsageError
from .shared import (
    Data,
    Device,
    Json,
    Plugins,
    RecipeName,
    Settings,
    parse_settings,
    print_json,
    results_only,
    split_commas,
    task_options,
)


def compare(
    recipe: RecipeName,
    out: Annotated[Path | None, Option(metavar="DIR", help="For runs and report. Default: runs/RECIPE.")] = None,
    data: Data = None,
    seeds: Annotated[int, Option(metavar="N", help="Train each arm with this many seeds.")] = 1,
    arms: Annotated[list[str] | None, Option(metavar="A,B", help="Arms, strategies or file:PATH.")] = None,
    settings: Settings = None,
    plugins: Plugins = None,
    device: Device = None,
    json: Json = False,
) -> None:
    """Train and score a recipe's arms, side by side."""
    from ..report.tables import comparison_tables
    from ..report.terminal import show

    with results_only():
        comparison = nmn.compare(
            recipe,
            out or Path("runs", Path(recipe).stem),
            data=data,
            seeds=seeds,
            arms=split_commas(arms) if arms else None,
            overrides=parse_settings(settings),
            plugins=plugins or (),
            device=device,
        )
    if json:
        return print_json(comparison.results)
    show(comparison_tables(comparison.results))
    print(f"\nWrote {comparison.results_file} and {comparison.report_file}")


def train(
    recipe: RecipeName,
    out: Annotated[Path | None, Option(metavar="RUN", help="A new folder. Default: runs/RECIPE-seed-N.")] = None,
    data: Data = None,
    seed: Annotated[int, Option(metavar="N")] = 0,
    arm: Annotated[str | None, Option(metavar="NAME", help="An arm or strategy in place of the default.")] = None,
    settings: Settings = None,
    start_from: Annotated[Path | None, Option("--from", metavar="RUN", help="Fine-tune this run.")] = None,
    resume: Annotated[bool, Option("--resume", help="Go on from the run's last checkpoint.")] = False,
    plugins: Plugins = None,
    device: Device = None,
    json: Json = False,
) -> None:
    """Train a recipe."""
    with results_only():
        run = nmn.train(
            recipe,
            out or Path("runs", f"{Path(recipe).stem}-seed-{seed}"),
            data=data,
            seed=seed,
            arm=arm,
            overrides=parse_settings(settings),
            start_from=start_from,
            resume=resume,
            plugins=plugins or (),
            device=device,
        )
    summary = run.summary or {}
    if json:
        return print_json({"run": str(run.folder), **summary})
    print(f"Trained {run.folder}: {summary['steps']:,} steps in {summary['seconds']:,.0f} s.")
    if summary["held_out_accuracy"] is not None:
        held_out = f"{summary['held_out_accuracy']:.1f}% on {summary['held_out']:,} held-out training examples"
        print(f"Kept step {summary['kept_step']:,}, with {held_out}.")


def evaluate(
    runs: Annotated[list[Path], Argument(metavar="RUN...", help="Folders from 'nmn train'.")],
    data: Data = None,
    split: Annotated[list[str] | None, Option(metavar="A,B", help="Default: the recipe's.")] = None,
    questions: Annotated[Path | None, Option(metavar="FILE", help="A question file, in place of a split.")] = None,
    scenes: Annotated[Path | None, Option(metavar="FILE", help="Its scenes.")] = None,
    images: Annotated[Path | None, Option(metavar="DIR", help="Its images.")] = None,
    features: Annotated[Path | None, Option(metavar="FILE", help="Its features, or a split's.")] = None,
    annotations: Annotated[Path | None, Option(metavar="FILE", help="Its answers, if kept apart.")] = None,
    graph: Annotated[Path | None, Option(metavar="FILE", help="Its knowledge graph.")] = None,
    layouts: Annotated[str | None, Option(metavar="NAME", help="Another strategy, or file:PATH.")] = None,
    precision: Annotated[str, Option(metavar="fp32|bf16")] = "fp32",
    predictions: Annotated[Path | None, Option(metavar="FILE", help="Write the benchmark's submission.")] = None,
    records: Annotated[Path | None, Option(metavar="FILE", help="Write a JSON line for each question.")] = None,
    plugins: Plugins = None,
    device: Device = None,
    json: Json = False,
) -> None:
    """Answer and score a split, or a file of questions."""
    from ..outputs import check_outputs

    splits: list[str | None] = [*split_commas(split or [])] or [None]
    if len(runs) * len(splits) > 1 and (predictions or records):
        raise UsageError("--predictions and --records take one run and one split")
    layout_file = Path(layouts.partition(":")[2]) if layouts and ":" in layouts else None
    inputs = [path for path in (questions, scenes, images, features, annotations, graph, layout_file) if path]
    options: dict[str, Any] = {"questions": questions, "scenes": scenes, "images": images, "features": features}
    options |= {"annotations": annotations, "graph": graph, "layouts": layouts, "precision": precision}
    results = []
    with results_only():
        for directory in runs:
            run = nmn.Run.open(directory, plugins or (), device)
            check_outputs([predictions, records], inputs, run.list_protected_paths(splits[0], data))
            results += [nmn.evaluate(run, data, name, **options) for name in splits]
    if not ranks.rank():  # both are checked before either is written
        check_outputs([predictions, records], results[0].examples.files, results[0].examples.protected_paths)
    if predictions and not ranks.rank():
        results[0].write_predictions(predictions)
    if records and not ranks.rank():
        results[0].write_records(records)
    _report([result.summary() for result in results], json)


def score(
    task: Annotated[str, Argument(help="A name from 'nmn list tasks'.")],
    predictions: Annotated[Path, Option(metavar="FILE", help="A submission in the benchmark's format.")],
    data: Data = None,
    split: Annotated[str, Option(metavar="NAME")] = "val",
    settings: Settings = None,
    plugins: Plugins = None,
    json: Json = False,
) -> None:
    """Score anyone's submission file."""
    from ..progress import note

    with results_only():
        result = nmn.score(task, predictions, data, split, plugins or (), task_options(settings))
    if result.scores is None:
        note(f"{split} has no answers to score against; {predictions} answers each of its questions once")
    _report([result.summary()], json)


def _report(summaries: list[dict[str, Any]], json: bool) -> None:
    from ..report.tables import evaluation_tables
    from ..report.terminal import show

    if json:
        return print_json(summaries[0] if len(summaries) == 1 else {"results": summaries})
    show(evaluation_tables(summaries))
