"""What one run scored on one split. It is kept in the run's folder, so that a finished arm costs nothing again."""

import json
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

from ..cache import key_of
from ..errors import UsageError
from ..evaluation.evaluate import evaluate_examples
from ..files import read_json, read_lines
from ..provenance import source_digests
from ..run import METRICS, Run, read_manifest
from ..syntax.vocabulary import distinct
from ..tasks.examples import Examples
from ..writing import to_json, write_text


@dataclass(frozen=True)
class Outcome:
    """A run's figures, and its answer to each example."""

    sources: dict[str, str]  # fingerprints of what was scored
    figures: dict[str, Any]
    scores: list[float]
    answers: list[Any]
    layouts: list[str | None]  # the distinct ones
    layout_of: list[int]  # by example; empty for a model without layouts
    curve: list[dict[str, Any]]


def hash_scored_examples(examples: Examples) -> dict[str, str]:
    """Return digests of what the figures depend on: the examples, and the columns that only scoring reads."""
    columns = [None if column is None else list(column) for column in (examples.ids, examples.types, examples.details)]
    return {"examples": examples.digest(), "metadata": key_of(to_json(columns))}


def outcome_of(folder: Path, examples: Examples, digests: dict[str, str], device: str | None) -> Outcome:
    """Score the finished run in `folder` on `examples`, which have the `digests`, unless that has been done."""
    manifest, recipe = read_manifest(folder)
    path = folder / f"scores-{examples.name}.json"
    sources = {**digests, **source_digests(recipe, examples.name)}
    if not path.exists() or (stored := _read_outcome(path))["sources"] != sources:
        run = Run.open(folder, device=device)
        result = evaluate_examples(run, examples)
        layouts, layout_of = distinct(result.layouts or ())
        training = {"train_seconds": manifest["summary"]["seconds"], "kept_step": manifest["summary"]["kept_step"]}
        outcome = Outcome(
            sources,
            {**result.summary(), **training, "parameters": sum(p.numel() for p in run.model.parameters())},
            [] if result.scores is None else result.scores.tolist(),
            result.answers,
            [None if layout is None else str(layout) for layout in layouts],
            layout_of.tolist(),
            [json.loads(line) for line in read_lines(folder / METRICS)],
        )
        write_text(path, to_json(vars(outcome)))
        stored = read_json(path)
    return Outcome(**stored)


def _read_outcome(path: Path) -> dict[str, Any]:
    stored = read_json(path)
    if not isinstance(stored, dict) or stored.keys() != {field.name for field in fields(Outcome)}:
        raise UsageError(f"{path} was not written by 'nmn compare', which needs that name; move it")
    return stored
