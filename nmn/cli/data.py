"""Commands that make data, and runs from other programs' checkpoints."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import nmn

from ..errors import UsageError
from .shared import Device, Json, Plugins, Settings, print_json, results_only, task_options


def generate(
    task: Annotated[str, Argument(help="A name from 'nmn list tasks'.")],
    out: Annotated[Path, Option(metavar="DIR", help="A new folder.")],
    seed: Annotated[int, Option(metavar="N")] = 0,
    scenes: Annotated[Path | None, Option(metavar="FILE", help="Render these scenes, not new ones.")] = None,
    settings: Settings = None,
    plugins: Plugins = None,
    json: Json = False,
) -> None:
    """Write a fresh dataset, in its task's official format."""
    options = task_options(settings)
    with results_only():
        sizes = nmn.generate(task, out, seed, options | ({"scenes": scenes} if scenes else {}), plugins or ())
    if json:
        return print_json({"out": str(out), "questions": sizes})
    print(f"Wrote {out}: " + ", ".join(f"{count:,} {split}" for split, count in sizes.items()) + " questions.")


def features(
    images: Annotated[Path, Argument(help="A folder of images, which may have subfolders.")],
    out: Annotated[Path, Option(metavar="STORE", help="A new folder, or an unfinished store to go on with.")],
    backbone: Annotated[str, Option(metavar="NAME", help="A network in timm.")] = "resnet101.tv_in1k",
    stage: Annotated[int, Option(metavar="N", help="Which of its feature maps; 1 to 4 in a ResNet.")] = 3,
    size: Annotated[str, Option(metavar="HEIGHTxWIDTH", help="What images are resized to.")] = "224x224",
    weights: Annotated[Path | None, Option(metavar="FILE", help="Local weights, in place of a download.")] = None,
    device: Device = None,
    json: Json = False,
) -> None:
    """Extract image features into a store."""
    sides = size.lower().split("x")
    if len(sides) > 2 or not all(map(str.isdecimal, sides)):
        raise UsageError(f"--size {size}: write it as 224 or 320x480")
    with results_only():
        options = {"backbone": backbone, "stage": stage, "size": (sides[0], sides[-1]), "weights": weights}
        store = nmn.features(images, out, device, **options)
    if json:
        return print_json({"out": str(out), "images": store.count, "shape": store.shape, **dict(store.extraction)})
    print(f"{out} holds {store.count:,} images as {'x'.join(map(str, store.shape))}, from {store.extraction}.")


def import_checkpoint(
    kind: Annotated[str, Argument(metavar="tbd|iep")],
    file: Annotated[Path, Argument(help="A checkpoint from tbd-nets or clevr-iep.")],
    out: Annotated[Path, Option(metavar="RUN", help="A new folder.")],
    generator: Annotated[Path | None, Option(metavar="FILE", help="A program generator's checkpoint.")] = None,
    vocabulary: Annotated[Path | None, Option(metavar="FILE", help="vocab.json.")] = None,
    json: Json = False,
) -> None:
    """Make a run from a published checkpoint."""
    run = nmn.import_checkpoint(kind, file, out, generator, vocabulary)
    if json:
        return print_json({"run": str(out), "modules": run.recipe.modules.set, "layouts": run.recipe.layouts.name})
    print(f"Wrote {out}: the {run.recipe.modules.set} modules, with {run.recipe.layouts.name} layouts.")
