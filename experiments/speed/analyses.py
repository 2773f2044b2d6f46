"""The instruments, on SHAPES and CLEVR."""

from collections.abc import Iterator

import nmn
from nmn import analysis

from .commands import run
from .timing import Bench, Measurement, alone


def benchmarks(bench: Bench) -> Iterator[Measurement]:
    """Rates are of examples, or of pairs for interchanges."""
    changes, device = {"train.steps": 100}, str(bench.device)
    shapes = nmn.train("shapes", bench.folder / "analysed", arm="gold", overrides=changes, device=device)
    film = nmn.train("shapes-baselines", bench.folder / "film", overrides={"train.steps": 5}, device=device)
    for count in (100, 1000):
        yield alone(f"faithfulness, {count:,}", count, lambda: analysis.faithfulness(shapes, count=count), 1)  # noqa: B023
        pairs = ("analyze", "interchange", shapes.folder, "--node", "0.1", "--examples", count, "--device", device)
        yield run(f"analyze interchange, all pairs of {count:,}", count**2, *pairs)
    yield alone(
        "interchange at a submodule",
        100**2,
        lambda: analysis.interchange(film, nodes=["0.1"], sites=["bodies.1"], count=100),
        1,
    )
    yield alone("probe", 1000, lambda: analysis.probe(film, node="0.1", sites=["bodies.1"]), 1)
    yield alone("tre", 1000, lambda: analysis.tre(film, sites=["bodies.1"]), 1)
    yield alone("inoculate, steps", 100, lambda: analysis.inoculate(shapes, shapes.read("test"), amounts=[64]), 1)
    yield alone(
        "perturb clevr", 2500, lambda: analysis.perturb("clevr", bench.folder / "contrast", data=bench.programs()), 1
    )
    yield alone("perturb olympics", 4000, lambda: analysis.perturb("olympics", bench.folder / "games"), 1)
