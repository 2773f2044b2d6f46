"""Run the benchmarks: python -m nmn.experiments.speed [GROUP ...] [--device NAME] [--clevr DIR] [--json FILE].

--markdown prints the table as docs/results.md has it.
"""

import importlib
import tempfile
from pathlib import Path
from typing import Annotated

import torch
import typer

from nmn.cli.shared import reporting_errors
from nmn.devices import choose_device
from nmn.errors import unknown_name
from nmn.progress import note
from nmn.report.tables import Table
from nmn.report.terminal import show
from nmn.writing import write_json

from .timing import Bench, Measurement

GROUPS = (
    "tbd",
    "cuda",
    "operations",
    "executor",
    "symbolic",
    "training",
    "strategies",
    "data",
    "photographs",
    "knowledge",
    "analyses",
    "commands",
)


def main(
    groups: Annotated[list[str] | None, typer.Argument()] = None,
    device: str | None = None,
    clevr: Path | None = None,
    json: Path | None = None,
    markdown: bool = False,
) -> None:
    """Time each group of benchmarks. Use an idle machine."""
    for group in set(groups or ()) - set(GROUPS):
        raise typer.BadParameter(unknown_name("group", group, GROUPS))
    chosen = choose_device(device)
    hardware = torch.cuda.get_device_name(chosen) if chosen.type == "cuda" else f"{torch.get_num_threads()} CPU threads"
    found: list[Measurement] = []
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(chosen, Path(scratch), clevr and clevr.resolve())
        for group in groups or GROUPS:
            for measurement in importlib.import_module(f".{group}", __package__).benchmarks(bench):
                result = f"{measurement.rate:,.1f} {measurement.unit}"
                note(f"{measurement.name}: {result}; ratio {_figure(measurement.ratio)}")
                found.append(measurement)
                if json:
                    results = list(map(vars, found))
                    write_json(json, {"torch": str(torch.__version__), "hardware": hardware, "results": results})
    title = f"torch {torch.__version__}, {hardware}"
    header = ["benchmark", "baseline", "note", "result", "baseline's", "ratio"]
    rows = [_format_row(measurement) for measurement in found]
    if markdown:
        print(title, "", *(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows]), sep="\n")
    else:
        show([Table(title, header, rows, labels=3)])


def _format_row(measurement: Measurement) -> list[str]:
    rate, baseline_rate, ratio = map(_figure, (measurement.rate, measurement.baseline_rate, measurement.ratio))
    labels = [measurement.name, measurement.baseline, measurement.note]
    return [*labels, f"{rate} {measurement.unit}", baseline_rate, ratio]


def _figure(value: float | None) -> str:
    return "-" if value is None else f"{value:,.{0 if value >= 100 else 1 if value >= 10 else 2}f}"


if __name__ == "__main__":
    with reporting_errors():
        typer.run(main)
