"""The `nmn analyze` commands."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import nmn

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

RunFolder = Annotated[Path, Argument(metavar="RUN", help="A folder from 'nmn train'.")]
Out = Annotated[Path | None, Option(metavar="DIR", help="For the JSON and the page. Default: RUN/analysis.")]
SplitName = Annotated[str | None, Option(metavar="NAME", help="Default: the recipe's.")]
Count = Annotated[int, Option("--examples", metavar="N", help="A random sample of the split.")]
Sites = Annotated[list[str] | None, Option("--site", metavar="NAME[@POSITION]", help="A submodule; * matches.")]
File = Annotated[Path | None, Option(metavar="FILE")]
Images = Annotated[Path | None, Option(metavar="DIR")]
_NODE = "A module, a call, or an address such as 0.1."


def faithfulness(
    run: RunFolder,
    out: Out = None,
    data: Data = None,
    split: SplitName = None,
    count: Count = 1000,
    plugins: Plugins = None,
    device: Device = None,
    json: Json = False,
) -> None:
    """Set each step against the exact executor's, and blame wrong answers."""
    _on_split("faithfulness", run, out, data, split, plugins, device, json, count=count)


def interchange(
    run: RunFolder,
    out: Out = None,
    data: Data = None,
    split: SplitName = None,
    count: Count = 300,
    nodes: Annotated[list[str] | None, Option("--node", metavar="NAME", help=f"{_NODE} Default: each module.")] = None,
    sites: Sites = None,
    screen: Annotated[
        int | None, Option(metavar="N", help="Try N swaps an example; then all at the best site.")
    ] = None,
    plugins: Plugins = None,
    device: Device = None,
    json: Json = False,
) -> None:
    """Swap a value between examples, and compare with the exact executor."""
    options = {"count": count, "nodes": nodes or (), "sites": sites or (), "screen": screen}
    _on_split("interchange", run, out, data, split, plugins, device, json, **options)


def probe(
    run: RunFolder,
    node: Annotated[str, Option(metavar="NAME", help=f"Whose true value to read. {_NODE}")],
    out: Out = None,
    data: Data = None,
    split: SplitName = None,
    count: Count = 1000,
    sites: Sites = None,
    hidden: Annotated[int, Option(metavar="N", help="The probe's hidden units; 0 is linear.")] = 0,
    plugins: Plugins = None,
    device: Device = None,
    json: Json = False,
) -> None:
    """Read a step's true value from activations, beside a control task."""
    _on_split(
        "probe", run, out, data, split, plugins, device, json, count=count, node=node, sites=sites or (), hidden=hidden
    )


def tre(
    run: RunFolder,
    sites: Sites = None,
    out: Out = None,
    data: Data = None,
    split: SplitName = None,
    count: Count = 1000,
    plugins: Plugins = None,
    device: Device = None,
    json: Json = False,
) -> None:
    """Measure how compositional activations are."""
    _on_split("tre", run, out, data, split, plugins, device, json, count=count, sites=sites or ())


def inoculate(
    run: RunFolder,
    challenge: Annotated[str | None, Option(metavar="SPLIT", help="What the run fails on.")] = None,
    lessons: Annotated[str | None, Option(metavar="SPLIT", help="Default: half of the challenge.")] = None,
    questions: Annotated[Path | None, Option(metavar="FILE", help="The challenge, in place of a split.")] = None,
    scenes: File = None,
    images: Images = None,
    features: File = None,
    amounts: Annotated[str, Option(metavar="N,N")] = "5,20,100,500",
    steps: Annotated[int, Option(metavar="N", help="Of fine-tuning, for each amount.")] = 100,
    rate: Annotated[float, Option(metavar="X", help="Multiplies the run's learning rates.")] = 0.3,
    out: Out = None,
    data: Data = None,
    split: SplitName = None,
    plugins: Plugins = None,
    device: Device = None,
    json: Json = False,
) -> None:
    """Fine-tune on a few challenge examples, and track both accuracies."""
    if (challenge is None) == (questions is None) or not all(map(str.isdecimal, split_commas([amounts]))):
        raise UsageError("give either --challenge SPLIT or --questions FILE, and --amounts as in 5,20,100")

    def analysis() -> Any:
        opened = nmn.Run.open(run, plugins or (), device)
        files = {"questions": questions, "scenes": scenes, "images": images, "features": features}
        hard, taught = opened.read(challenge, challenge and data, **files), lessons and opened.read(lessons, data)
        options: Any = {"amounts": list(map(int, split_commas([amounts]))), "steps": steps, "rate": rate}
        return nmn.analysis.inoculate(
            opened, hard, lessons=taught or None, original=opened.read(split, data), **options
        )

    _report(analysis, out or run / "analysis", json, replace=out is not None)


def perturb(
    task: Annotated[str, Argument(metavar="clevr|olympics")],
    out: Annotated[Path, Option(metavar="DIR", help="For the new questions, the JSON and the page.")],
    questions: File = None,
    scenes: File = None,
    images: Images = None,
    features: File = None,
    data: Data = None,
    split: SplitName = None,
    run: Annotated[Path | None, Option("--run", metavar="RUN", help="Score this run on them.")] = None,
    seed: Annotated[int, Option(metavar="N")] = 0,
    settings: Settings = None,
    plugins: Plugins = None,
    device: Device = None,
    json: Json = False,
) -> None:
    """Write a contrast set by editing gold layouts."""
    options: Any = {"questions": questions, "scenes": scenes, "images": images, "features": features, "data": data}
    options |= {"split": split, "seed": seed, "options": task_options(settings), "plugins": plugins or ()}
    _report(
        lambda: nmn.analysis.perturb(task, out, run=run and nmn.Run.open(run, plugins or (), device), **options),
        out,
        json,
        replace=True,
    )


def study(
    recipe: RecipeName,
    out: Annotated[Path | None, Option(metavar="DIR", help="Default: runs/RECIPE-study.")] = None,
    data: Data = None,
    seed: Annotated[int, Option(metavar="N")] = 0,
    settings: Settings = None,
    plugins: Plugins = None,
    device: Device = None,
    json: Json = False,
) -> None:
    """Train a recipe, and run the analyses that it lists."""
    folder = out or Path("runs", f"{Path(recipe).stem}-study")
    options: Any = {"data": data, "seed": seed, "overrides": parse_settings(settings), "plugins": plugins or ()}
    _report(lambda: nmn.analysis.study(recipe, folder, device=device, **options), folder, json, replace=True)


COMMANDS = (faithfulness, interchange, probe, tre, inoculate, perturb, study)


def _on_split(
    name: str,
    run: Path,
    out: Out,
    data: Data,
    split: SplitName,
    plugins: Plugins,
    device: Device,
    json: bool,
    **options: Any,
) -> None:
    def analysis() -> Any:
        opened = nmn.Run.open(run, plugins or (), device)
        return getattr(nmn.analysis, name)(opened, opened.read(split, data), **options)

    _report(analysis, out or run / "analysis", json, replace=out is not None)


def _report(analysis: Callable[[], Any], out: Path, json: bool, replace: bool = False) -> None:
    from ..analysis.findings import MARKER
    from ..report.terminal import show
    from ..writing import check_free

    check_free(out, MARKER)
    with results_only():
        findings = analysis()
    paths = findings.write(out, replace)
    if json:
        return print_json(findings.results)
    show(findings.tables)
    print(f"\nWrote {paths[0]} and {paths[1]}")
