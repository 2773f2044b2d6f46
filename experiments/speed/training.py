"""Whole training steps, through `nmn.train`, and the share of them spent waiting for data."""

import json
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from unittest import mock

import numpy as np

import nmn
from nmn.files import read_lines
from nmn.vision import store_writing
from nmn.vision.extraction import Extraction

from .timing import Bench, Measurement


def benchmarks(bench: Bench) -> Iterator[Measurement]:
    """Each recipe on gold layouts, which any decoder clones. The full ones read a real-sized store, shuffled."""
    data, more = bench.generated("clevr", train_images=400, val_images=0, size=[64, 96]), bench.device.type != "cpu"
    for name, steps in {"shapes": 100, "clevr-symbolic": 20}.items():
        yield _timed(bench, name, data if name != "shapes" else None, steps, {})
    yield from _arms(bench, data)
    for name in ("tbd", "iep", "vector", "n2nmn"):
        yield _timed(bench, f"clevr-{name}-small", data, 20, {"phases": [{}]})
        store = _store(bench, data, (10, 15, 512) if name == "n2nmn" else (14, 14, 1024))
        changes: dict[str, object] = {"task.features": str(store), "task.extraction": None}
        changes["phases"] = [{"objective": "clone"} if name == "n2nmn" else {}]
        yield _timed(bench, f"clevr-{name}", data, 40 if more else 4 if name != "vector" else 2, changes)


def _arms(bench: Bench, clevr: Path) -> Iterator[Measurement]:
    """The other models and objectives, at their recipes' sizes."""
    tables, letters = {"task.train_examples": 1000}, {"task.train_images": 2000}
    for recipe, arms, steps, changes in (
        ("shapes-baselines", "film mac relations stacked-attention", 20, {"task.images_per_question": 8}),
        ("shapes-latent", "latent-trees soft-layouts", 10, {"task.images_per_question": 8}),
        ("clevr-latent", "state-machine", 20, {}),
        ("clevr-weak", "programs-90 iml-90 augmented-90 mapo-90 reinforce-90", 10, {}),
        ("clevr-span", "span", 10, {}),
        ("clevr-nsvqa", "gold", 4, {"modules.pretrained": False}),
        ("sqoop", "gold", 20, letters),
        ("olympics", "programmer reinforce", 10, tables),
        ("olympics", "enquirer neural-programmer", 40, tables),
    ):
        for arm in arms.split():
            yield _timed(bench, recipe, clevr if recipe.startswith("clevr") else None, steps, changes, arm)


def _timed(
    bench: Bench, recipe: str, data: Path | None, steps: int, changes: Mapping[str, object], arm: str | None = None
) -> Measurement:
    name = f"{recipe}, {arm}" if arm else recipe
    changes = {**changes, "train.steps": steps, "train.checks": 2, "train.holdout": 0}
    run = nmn.train(
        recipe, bench.folder / "runs" / name, data=data, arm=arm, overrides=changes, device=str(bench.device)
    )
    first, last = map(json.loads, read_lines(run.folder / "metrics.jsonl"))  # the first half warms up
    rate = (last["step"] - first["step"]) * run.recipe.train.batch_size / (last["seconds"] - first["seconds"])
    return Measurement(f"train {name}", rate, note=f"waiting for data {last['waiting_for_data']:.1%}")


def _store(bench: Bench, data: Path, shape: tuple[int, int, int]) -> Path:
    """Random features, as `nmn features` stores them."""
    folder, images = bench.folder / f"store-{shape[2]}", sorted(data.glob("images/train/*"))
    rng = np.random.default_rng(0)

    def extract(paths: Sequence[Path]) -> np.ndarray:
        return rng.random((len(paths), *shape), np.float32).astype(np.float16)

    with mock.patch.object(store_writing, "extractor", return_value=extract):
        return store_writing.write_store(images, folder, Extraction(), None).path
