"""Check that recipes still learn: python -m nmn.experiments.reproduce [RECIPE ...] [--data DIR] [--out DIR]."""

from pathlib import Path
from typing import Annotated, NamedTuple

import typer

import nmn
from nmn.cli.shared import reporting_errors
from nmn.errors import unknown_name
from nmn.report.tables import Table
from nmn.report.terminal import show


class Check(NamedTuple):
    """An arm must score at `least` this on its recipe's split. `folder` is within --data, unless it is generated."""

    recipe: str
    arm: str | None
    least: float
    folder: str | None = None
    split: str | None = None


CHECKS = [
    *(Check("shapes", arm, 99, "shapes") for arm in ("gold", "parse", "generator", "policy")),
    *(Check("shapes-latent", arm, 95) for arm in ("latent-trees", "soft-layouts")),
    Check("clevr-symbolic", None, 99, "clevr"),
    Check("clevr-span", "span", 96, "clevr", "closure"),
    Check("clevr-weak", "programs-90", 95, "clevr"),
    Check("clevr-tbd-small", None, 65),
    Check("clevr-latent", "latent-trees", 65),
    Check("scan", "span", 99.5, "scan"),
    *(Check(recipe, "gold", 98) for recipe in ("sqoop", "sqoop-small")),
    Check("pathquestion", None, 98, "pathquestion"),
    Check("geoquery", "span", 80, "geoquery"),
    Check("olympics", "programmer", 99),
    Check("olympics", "enquirer", 84),
    Check("olympics", "step-by-step", 96),
    Check("monli", None, 90, "monli"),
]


def main(
    recipes: Annotated[list[str] | None, typer.Argument()] = None,
    data: Path | None = None,
    out: Path = Path("runs/reproduce"),
) -> None:
    """Train and score each. Finished runs are kept, and a check whose data is missing is skipped."""
    for name in set(recipes or ()) - {check.recipe for check in CHECKS}:
        raise typer.BadParameter(unknown_name("recipe", name, {check.recipe for check in CHECKS}))
    rows = []
    for recipe, arm, least, folder, split in (check for check in CHECKS if not recipes or check.recipe in recipes):
        source, name = data / folder if data and folder else None, f"{recipe}/{arm or 'default'}"
        if folder and not (source and source.is_dir()):
            rows.append([name, f"skipped: no {folder}/", "-", f"{least:g}"])
            continue
        run = nmn.train(recipe, out / name, data=source, arm=arm, resume=True)
        accuracy = nmn.evaluate(run, split=split).accuracy or 0
        rows.append([name, "ok" if accuracy >= least else "SHORT", f"{accuracy:.2f}", f"{least:g}"])
    show([Table("", ["run", "result", "accuracy", "least"], rows, labels=2)])
    raise typer.Exit(any(row[1] == "SHORT" for row in rows))


if __name__ == "__main__":
    with reporting_errors():
        typer.run(main)
