"""A recipe's `analyses`: train it, and run each instrument on the result."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ..errors import UsageError, unknown_name
from ..evaluation.evaluate import evaluate
from ..files import PathLike
from ..options import check_options
from ..recipe_file import RecipeFile, RecipeSource
from ..report.tables import evaluation_tables
from ..training.train import train
from .faithful import faithfulness
from .findings import Findings, findings_folder
from .interchanges import interchange
from .probing import probe
from .reconstruction import tre

_INSTRUMENTS: dict[str, Any] = {own.__name__: own for own in (faithfulness, interchange, probe, tre)}


def study(
    recipe: RecipeSource,
    out: PathLike,
    *,
    data: PathLike | None = None,
    seed: int = 0,
    overrides: Mapping[str, Any] | None = None,
    plugins: Sequence[PathLike] = (),
    device: str | None = None,
) -> Findings:
    """Train into `out`/run, unless that has been done; score its split; and gather its analyses on one page."""
    planned = []
    for number, choice in enumerate(RecipeFile.load(recipe, overrides, data, plugins).arm().analyses):
        if choice.name not in _INSTRUMENTS:
            raise UsageError(f"analyses.{number}: {unknown_name('instrument', choice.name, _INSTRUMENTS)}")
        options, instrument = choice.options, _INSTRUMENTS[choice.name]
        split = options.pop("split", None)
        planned.append(
            (instrument, split, check_options(instrument, options, f"analyses.{number}", ["run", "examples"]))
        )
    if not planned:
        raise UsageError("the recipe lists no analyses; add some, as in 'analyses: [faithfulness]'")
    with findings_folder(Path(out)):
        run = train(
            recipe,
            Path(out, "run"),
            data=data,
            seed=seed,
            overrides=overrides,
            resume=True,
            plugins=plugins,
            device=device,
        )
    summary = evaluate(run, data).summary()
    found: list[Findings] = [
        instrument(run, run.read(split and str(split), data), **options) for instrument, split, options in planned
    ]
    results = {"evaluation": summary, "analyses": [{"name": own.name, **own.results} for own in found]}
    tables = [*evaluation_tables([summary]), *(table for own in found for table in own.tables)]
    return Findings("study", results, tables, [case for own in found for case in own.cases])
