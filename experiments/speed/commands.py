"""Whole commands in fresh processes: start-up, and how time and memory grow."""

import json
import subprocess
import sys
from collections.abc import Iterator

import numpy as np
import timm
import torch

import nmn
from nmn.writing import write_json

from .data import repeated
from .runs import first_questions, random_features
from .timing import Bench, Measurement

# A child starts with its parent's peak memory, so a small process stands between.
_WATCHER = """
import resource, subprocess, sys, time
started = time.perf_counter()
subprocess.run([sys.executable, "-m", "nmn", *sys.argv[1:]], stdout=subprocess.DEVNULL, check=True)
print(time.perf_counter() - started, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def run(name: str, items: int, *arguments: object) -> Measurement:
    """Run `nmn`, and note its seconds and peak memory."""
    command = [sys.executable, "-c", _WATCHER, *map(str, arguments)]
    took, kilobytes = map(float, subprocess.check_output(command, text=True).split())
    return Measurement(f"nmn {name}", items / took, note=f"{took:.2f} s, {kilobytes / 1024:,.0f} MB")


def benchmarks(bench: Bench) -> Iterator[Measurement]:
    """The rate is of questions or images where a command has any, and of commands otherwise."""
    folder, data, device = bench.folder, bench.programs(), ("--device", bench.device)
    yield run("--help", 1, "--help")
    yield run("list modules", 1, "list", "modules")
    yield run("layout", 1, "layout", "what color is the vase?")
    yield run(
        "train shapes, 100 steps",
        6400,
        "train",
        "shapes",
        "--out",
        folder / "shapes",
        "--set",
        "train.steps=100",
        *device,
    )
    yield run(
        "compare shapes, 20 steps", 1, "compare", "shapes", "--out", folder / "arms", "--set", "train.steps=20", *device
    )
    yield run("ask --html", 1, "ask", folder / "shapes", "--example", 0, "--html", folder / "page.html", *device)
    torch.save(timm.create_model("resnet101").state_dict(), folder / "resnet.pt")
    images = bench.generated("clevr", train_images=200, val_images=0) / "images"
    yield run(
        "features, ResNet-101",
        200,
        "features",
        images,
        "--out",
        folder / "store",
        "--weights",
        folder / "resnet.pt",
        *device,
    )

    nmn.train("clevr", folder / "exact", data=data, arm="gold", overrides={"train.steps": 0})
    for count in (70_000, 700_000):
        arguments = (
            "eval",
            folder / "exact",
            "--data",
            repeated(bench, count),
            "--predictions",
            folder / "answers.txt",
        )
        with bench.cold_cache():
            yield run(f"eval symbolic, {count:,}, cold", count, *arguments)
            yield run(f"eval symbolic, {count:,}, cached", count, *arguments)
            yield run(f"score, {count:,}, cached", count, "score", "clevr", *arguments[2:])
    small = {"task": {"name": "clevr", "features": str(random_features(bench, (1024, 14, 14)))}, "layouts": "gold"}
    training = first_questions(bench) / "questions/CLEVR_train_questions.json"
    training.symlink_to("CLEVR_val_questions.json")
    nmn.train(small, folder / "classic", data=first_questions(bench), overrides={"train.steps": 0})
    records = json.loads(training.read_bytes())["questions"]
    for rows in (500, 5000):  # ten times the questions, on a file of features ten times as large
        questions = [
            {**records[n % len(records)], "image_index": n // 10, "image_filename": ""} for n in range(10 * rows)
        ]
        write_json(folder / "spread.json", {"questions": questions})
        np.lib.format.open_memmap(folder / "zeros.npy", "w+", np.float32, (rows, 1024, 14, 14))
        files = ("--questions", folder / "spread.json", "--features", folder / "zeros.npy")
        yield run(
            f"eval classic, {rows * 1024 * 196 * 4e-9:.1f} GB of features",
            10 * rows,
            "eval",
            folder / "classic",
            *files,
            *device,
        )
