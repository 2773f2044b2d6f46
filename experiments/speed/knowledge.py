"""Knowledge graphs and tables: loading, hops, and writing programs."""

import functools
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import nmn
from nmn.registry import MODULES
from nmn.tasks.graphs.triples import read_graph
from nmn.tasks.tables.olympics import Olympics
from nmn.tasks.tables.table import Table

from .commands import run
from .timing import Bench, Measurement, alone, paired

_HOPS = 10_000


def benchmarks(bench: Bench) -> Iterator[Measurement]:
    """Graphs have five triples for each entity, so a hop's result is as large in each."""
    small = _graph(bench, 5000)
    changes = {"train.steps": 60, "train.holdout": 0}
    trained = nmn.train(
        "graph", bench.folder / "graph-run", data=small.parent, overrides=changes, device=str(bench.device)
    )
    yield alone("programmer on a graph, beam 4", len(trained.read("all")), lambda: nmn.evaluate(trained, split="all"))
    for count in (5000, 5_000_000):
        path = _graph(bench, count)
        asking = ("ask", trained.folder, "what is the link 1 of thing number 7", "--graph", path)
        with bench.cold_cache():
            yield run(f"ask, {count:,} triples, cold", count, *asking)
            yield run(f"ask, {count:,} triples, cached", count, *asking)
            yield from _hops(path, count)
    yield alone("generate olympics", 4000, lambda: Olympics().read(None, "val"))
    for arm in ("gold", "programmer", "enquirer", "neural-programmer"):
        changes = {"task.train_examples": 200, "task.test_examples": 1000, "train.steps": 10, "train.holdout": 0}
        own = nmn.train(
            "olympics", bench.folder / f"olympics-{arm}", arm=arm, overrides=changes, device=str(bench.device)
        )
        yield alone(f"eval olympics, {arm}", 1000, functools.partial(nmn.evaluate, own), note="generation included")
    sheet = bench.folder / "sheet.csv"
    sheet.write_text("year,city,medals\n" + "".join(f"{n},city {n},{n % 97}\n" for n in range(100_000)))
    yield alone("read a table, rows", 100_000, lambda: Table.read(sheet))
    tables = nmn.Run.open(bench.folder / "olympics-programmer")
    yield alone(
        "ask about that table, rows", 100_000, lambda: nmn.ask(tables, "when was city 7", table=sheet), repeats=1
    )


def _graph(bench: Bench, count: int) -> Path:
    path = bench.folder / f"graph-{count}" / "kb.tsv"
    if not path.exists():
        path.parent.mkdir()
        rng, entities = np.random.default_rng(0), count // 5
        rows = zip(
            np.arange(count) % entities, rng.integers(8, size=count), rng.integers(entities, size=count), strict=True
        )
        with path.open("w") as file:
            file.writelines(f"thing number {a}\tlink {r}\tthing number {b}\n" for a, r, b in rows)
        with path.open() as file:
            triples = [next(file).rstrip().split("\t") for _ in range(2000)]
        lines = [f"what is the {relation} of {start},{end}\n" for start, relation, end in triples]
        path.with_name("questions.csv").write_text("question,answer\n" + "".join(lines))
    return path


def _hops(path: Path, count: int) -> Iterator[Measurement]:
    graph, hop = read_graph(path), MODULES["graph.hop"]()
    starts = list(np.random.default_rng(0).integers(len(graph), size=(_HOPS, 1)))
    singly = lambda: [hop([graph], ["link 1"], [start]) for start in starts]  # noqa: E731
    yield paired(
        f"hop, {count:,} triples", _HOPS, lambda: hop([graph], ["link 1"] * _HOPS, starts), "one at a time", singly, 3
    )
