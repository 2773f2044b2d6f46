"""Generating, reading and scoring data."""

import json
import random
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import nmn
from nmn.tasks.clevr.generator.families import Questioner
from nmn.tasks.clevr.generator.placing import make_scene
from nmn.tasks.clevr.questions import read_questions
from nmn.tasks.shapes import Shapes

from .timing import Bench, Measurement, alone, paired


def repeated(bench: Bench, count: int) -> Path:
    """A CLEVR folder whose val questions are the sample's, over and over."""
    source, folder = bench.programs(), bench.folder / f"repeated-{count}"
    if not folder.exists():
        (folder / "questions").mkdir(parents=True)
        (folder / "scenes").symlink_to(source / "scenes")
        name = "questions/CLEVR_val_questions.json"
        records = [json.dumps(record) for record in json.loads((source / name).read_bytes())["questions"][:2500]]
        with (folder / name).open("w") as file:
            file.write('{"questions": [')
            file.writelines("," * bool(n) + records[n % len(records)] for n in range(count))
            file.write("]}")
    return folder


def benchmarks(bench: Bench) -> Iterator[Measurement]:
    """All on one core."""
    yield alone(
        "generate clevr, 240x160, images",
        200,
        lambda: bench.generated("clevr", train_images=200, val_images=0),
        1,
        "with masks, scenes, questions and writing",
    )
    rng = np.random.default_rng(9)
    scenes = [make_scene(rng, 3 + n % 8, (160, 240)) for n in range(250)]
    yield alone(
        "generate clevr, questions",
        2500,
        lambda: [q.ask(s, 10) for q in [Questioner(random.Random(9))] for s in scenes],
    )
    yield alone("generate shapes", 13_568, lambda: Shapes(seed=9).read(None, "train"))
    shapes = bench.generated("shapes")
    yield alone("read shapes", 13_568, lambda: Shapes().read(shapes, "train"))
    for count in (2500, 150_000):
        folder = repeated(bench, count)
        path = folder / "questions/CLEVR_val_questions.json"

        def plain(path: Path = path) -> None:
            json.loads(path.read_bytes())

        def cold(path: Path = path) -> None:
            with bench.cold_cache():
                read_questions(path)

        yield paired(
            f"read {count:,} CLEVR questions, cold",
            count,
            cold,
            "json.loads alone",
            plain,
            1,
        )
    with bench.cold_cache():
        (bench.folder / "answers.txt").write_text("\n".join(read_questions(path).answers or []))
        yield alone(f"read {count:,} CLEVR questions, cached", count, lambda: read_questions(path))
        yield alone(
            f"score {count:,} CLEVR answers",
            count,
            lambda: nmn.score("clevr", bench.folder / "answers.txt", folder).summary(),
        )
