"""Probes with control tasks (Hewitt and Liang, 2019). They show that information is there, and not that it is used."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..devices import without_tf32
from ..errors import UsageError
from ..execution.values import select, tensors_in
from ..files import PathLike
from ..models.model import Batch
from ..run import Run, open_run
from ..seeding import seeded
from ..syntax.vocabulary import distinct
from ..tasks.examples import Examples
from .activations import parts_of, record, site_names
from .findings import Findings, percent, table_of
from .fitting import minimise
from .oracle import CPU
from .samples import sample
from .variables import Nodes, Variables

_TEST_SHARE, _STEPS, _FEWEST = 0.3, 200, 10
_CAPTION = (
    "Percent, on the 30% of the examples that the probe wasn't fitted to. The control gives each distinct subtree one"
    " random label, with the real labels' frequencies. Selectivity is accuracy less control. Only the labels that"
    " it has met can be right."
)


@without_tf32()
def probe(
    run: Run | PathLike,
    examples: Examples | None = None,
    *,
    node: str,
    sites: Sequence[str] = (),
    hidden: int = 0,
    count: int = 1000,
) -> Findings:
    """Try to read what the exact executor has at `node` from each of `sites`, or from the network's own value there."""
    run = open_run(run)
    if not sites:
        run.network()
    examples = sample(run, examples, count)
    variables = Variables(run, examples, own=not sites)
    (_, ours, exact), truth = variables.at(node, root=True), variables.oracle.truth
    subtrees = [dict(z.walk())[address] for z, address in zip(exact.layouts, exact.addresses, strict=True) if z]
    if str(exact.network.grammar.signature(subtrees[0].module).output) in truth.sets and not truth.values_travel:
        raise UsageError(f"{node} gives objects, whose numbers mean nothing in another scene; probe for an answer")
    vectors = record(run, parts_of(run, ours.examples), site_names(run, sites)) if sites else {node: _vectors(ours)}
    labels = _labels(exact, subtrees[0].module)
    found = {name: probe_vectors(own, labels, subtrees, hidden) for name, own in vectors.items()}
    results = {
        "run": str(run.folder),
        "split": examples.name,
        "examples": len(subtrees),
        "node": node,
        "by_site": found,
    }
    title = f"Probes for {node}, on {len(subtrees):,} examples of {examples.name}"
    return Findings("probe", results, [table_of(title, "site", found, _CAPTION)])


def probe_vectors(
    vectors: Tensor, labels: Sequence[Hashable], types: Sequence[Hashable], hidden: int = 0
) -> dict[str, Any]:
    """A linear probe, or one with `hidden` units, from `vectors` [examples, ...] to `labels`.

    In the control task, examples of one of the `types` share a random label.
    """
    if not _FEWEST <= len(vectors) == len(labels) == len(types) or hidden < 0:
        raise UsageError(f"a probe needs at least {_FEWEST} examples, each with a vector, a label and a type")
    rng, real, (kinds, kind_of) = np.random.default_rng(0), distinct(labels)[1], distinct(types)
    control, is_test = rng.choice(real, len(kinds))[kind_of], rng.permutation(len(real)) < _TEST_SHARE * len(real)
    inputs = vectors.detach().reshape(len(vectors), -1).float().cpu()
    fitted = inputs[torch.from_numpy(~is_test)]
    inputs = (inputs - fitted.mean(0)) / fitted.std(0).clamp(min=1e-4)
    accuracy, controlled = (_accuracy(inputs, own, is_test, hidden) for own in (real, control))
    commonest = percent(real[is_test] == np.bincount(real[~is_test]).argmax())
    return {
        "accuracy": accuracy,
        "control": controlled,
        "selectivity": accuracy - controlled,
        "commonest_label": commonest,
        "labels_met": percent(np.isin(real[is_test], real[~is_test])),
    }


def _accuracy(inputs: Tensor, labels: np.ndarray, is_test: np.ndarray, hidden: int) -> float:
    width, classes = inputs.shape[1], int(labels.max()) + 1
    with seeded("probe"):
        layers = (
            [nn.Linear(width, hidden), nn.Tanh(), nn.Linear(hidden, classes)] if hidden else [nn.Linear(width, classes)]
        )
    network, fitted, wanted = nn.Sequential(*layers), inputs[~is_test], torch.from_numpy(labels[~is_test])
    optimizer = torch.optim.Adam(network.parameters(), min(0.05, 0.3 * width**-0.5), weight_decay=1e-3)
    minimise(optimizer, lambda: F.cross_entropy(network(fitted), wanted), _STEPS)
    return 100 * float((network(inputs[is_test]).argmax(1).numpy() == labels[is_test]).mean())


def _vectors(nodes: Nodes) -> Tensor:
    if not (tensors := tensors_in(nodes.values())):
        raise UsageError("that node's values are not tensors, so there is nothing to probe")
    return tensors[0]


def _labels(exact: Nodes, module: str) -> list[str]:
    values, kind = exact.values(), str(exact.network.grammar.signature(module).output)
    worlds, rows = Batch(exact.examples, CPU).worlds
    readable = exact.network.library.set.readable
    return [
        str(readable(select(values, np.array([n])), kind, select(worlds, rows[n : n + 1]))[0]) for n in range(len(rows))
    ]
