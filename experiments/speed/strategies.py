"""Making layouts: many questions at once against one at a time, and repeated ones against distinct ones."""

import importlib.util
from collections.abc import Iterator

import nmn
from nmn import Run

from .runs import start
from .timing import Bench, Measurement, alone, paired


def benchmarks(bench: Bench) -> Iterator[Measurement]:
    """Decoders are trained a little first, so that their layouts have real lengths."""
    data, device = bench.programs(), str(bench.device)
    questions = list(start(bench, "clevr", data, "gold")[1].questions[:2500])
    for layouts in (
        {"name": "generator"},
        {"name": "seq2seq", "embedding": 48, "hidden": 128},
        {"name": "tree"},
        {"name": "aligner"},
        {"name": "span", "beam": 1},
    ):
        changes = {"layouts": layouts, "train.steps": 150, "train.holdout": 0}
        run = nmn.train(
            "clevr-symbolic", bench.folder / str(layouts["name"]), data=data, overrides=changes, device=device
        )
        yield from _decoding(run, questions)
    if importlib.util.find_spec("spacy"):
        nmn.layout("is the model loaded")
        with bench.cold_cache():
            yield alone("parse, cold", len(questions), lambda: nmn.layout(questions), repeats=1)
            yield alone("parse, cached on disk", len(questions), lambda: nmn.layout(questions))
            yield alone(
                "parse, cached, each question ten times", 10 * len(questions), lambda: nmn.layout(questions * 10)
            )


def _decoding(run: Run, questions: list[str]) -> Iterator[Measurement]:
    name, few = run.recipe.layouts.name, questions[:100]
    singly = lambda: [nmn.layout(question, run) for question in few]  # noqa: E731
    yield paired(f"{name}, 100", len(few), lambda: nmn.layout(few, run), "one at a time", singly, repeats=1)
    yield alone(f"{name}, {len(questions):,}", len(questions), lambda: nmn.layout(questions, run))
    yield alone(f"{name}, each question ten times", 10 * len(questions), lambda: nmn.layout(questions * 10, run))
