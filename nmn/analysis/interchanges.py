"""Interchange interventions (Geiger et al., 2020).

Run an example with one value taken from another example. It succeeds if the network then answers as the algorithm does
under the same swap.
"""

from collections.abc import Callable, Sequence, Set
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..devices import without_tf32
from ..errors import UsageError
from ..files import PathLike
from ..progress import progress_bar
from ..run import Run, open_run
from ..tasks.examples import Examples
from .activations import Part, parts_of, record, site_in, site_names
from .cliques import large_cliques, log10_expected
from .findings import Findings, percent, table_of
from .oracle import Oracle
from .samples import sample
from .sites import Site
from .variables import Variables

# A model that chooses one word may stand beside an algorithm that gives sets.
_SAME = np.frompyfunc(lambda ours, theirs: ours == theirs or (isinstance(theirs, Set) and {ours} == theirs), 2, 1)
_MOST_EXAMPLES = 5000  # all pairs of them are held
_CAPTION = (
    "Success is in percent, over the pairs on which the algorithm has an answer, and over those where the swap changes"
    " it. A clique is a set of examples whose swaps all succeed both ways, with one that changes an answer. Chance is"
    " the base 10 logarithm of how many cliques as large as the first a random graph as dense would have."
)


@torch.no_grad()
@without_tf32()
def interchange(
    run: Run | PathLike,
    examples: Examples | None = None,
    *,
    nodes: Sequence[str] = (),
    sites: Sequence[str] = (),
    count: int = 300,
    screen: int | None = None,
) -> Findings:
    """Swap values between all pairs of `count` examples, at each of `nodes`: by default, at each module.

    With `sites`, the algorithm's one node is set against those submodules, of any model. With `screen`, each example
    tries only so many sources at each site, and then all pairs are run at the best site.
    """
    if count > _MOST_EXAMPLES or (screen is not None and screen < 1):
        raise UsageError(f"interchange takes at most {_MOST_EXAMPLES:,} examples, and a screen of 1 or more")
    run = open_run(run)
    examples = run.read() if examples is None else examples
    travels = Oracle(run.task, examples).truth.values_travel
    examples = sample(run, examples, count, whole_worlds=not travels)
    if sites and len(nodes) != 1:
        raise UsageError("name, with one --node, the step of the algorithm that the sites may stand for")
    if not sites:
        run.network()
    variables, found = Variables(run, examples, own=not sites), {}
    for node in nodes or variables.modules():
        rows, ours, exact = variables.at(node)
        groups = np.zeros(len(rows), dtype=np.int64) if travels else examples.world_ids[rows]
        sources, before = _sources(groups), variables.exact_answers[rows]
        if sources.shape[1] == 1 and not nodes:
            continue
        expected = exact.swapped(sources)
        if sites:
            found = _at_sites(run, ours.examples, site_names(run, sites), screen, sources, expected, before)
        else:
            found[node] = _figures(ours.swapped(sources), expected, before, sources)
    if not any(own["pairs"] for own in found.values()):
        raise UsageError(
            f"no two of these examples share {'' if travels else 'a world and '}a node with a known meaning"
        )
    results = {"run": str(run.folder), "split": examples.name, "examples": len(examples), "by_site": found}
    title = f"Interchanges among {len(examples):,} examples of {examples.name}" + ", within each world" * (not travels)
    return Findings("interchange", results, [table_of(title, "site" if sites else "node", found, _CAPTION)])


@torch.no_grad()
def interchange_at(site: Site, answer: Callable[[], Any], algorithm: Callable[[int, int], Any]) -> dict[str, Any]:
    """The same figures for any torch model. `answer()` runs it on one batch, and gives a label for each row.

    `algorithm(base, source)` is the label of row `base` when its variable has the value that it has in row `source`.
    """
    with site.recording() as values:
        count = len(answer())
    if len(values) != 1 or len(values[0]) != count:
        raise UsageError(f"submodule '{site.name}' must be called once, and give a row for each example")
    sources, expected = _sources(np.zeros(count)), np.empty((count, count), dtype=object)
    for base, source in np.ndindex(count, count):
        expected[base, source] = algorithm(base, source)
    actual = _swapped(site, lambda: torch.as_tensor(answer()).tolist(), values[0], sources)
    return _figures(actual, expected, expected.diagonal(), sources)


def _sources(groups: np.ndarray) -> np.ndarray:
    """[examples, swaps]: the members of each example's group, padded with -1."""
    same = groups[:, None] == groups
    sources = np.full((len(groups), same.sum(1).max()), -1)
    sources[np.arange(sources.shape[1]) < same.sum(1, keepdims=True)] = same.nonzero()[1]
    return sources


def _swapped(site: Site, answer: Callable[[], Any], values: Tensor, sources: np.ndarray) -> np.ndarray:
    found = np.empty(sources.shape, dtype=object)
    with site.reusing(answer):
        for swap, own in enumerate(sources.T):
            with site.replacing(values[own]):
                found[:, swap] = answer()
    return found


def _at_sites(
    run: Run,
    examples: Examples,
    names: list[str],
    screen: int | None,
    sources: np.ndarray,
    expected: np.ndarray,
    before: np.ndarray,
) -> dict[str, dict[str, Any]]:
    parts: list[Part] = parts_of(run, examples)
    values = record(run, parts, names)

    def tried(name: str, columns: np.ndarray) -> dict[str, Any]:
        own, actual = np.take_along_axis(sources, columns, 1), np.empty(columns.shape, dtype=object)
        for part in parts:
            actual[part.rows] = _swapped(site_in(run, name, part.batch), part.answer, values[name], own[part.rows])
        is_whole = columns.shape == sources.shape
        return _figures(actual, np.take_along_axis(expected, columns, 1), before, own, cliques=is_whole)

    # A screen spends its few swaps on pairs whose answer should change.
    every = np.argsort(np.random.default_rng(0).random(sources.shape) - _changes(expected, before, sources), axis=1)
    found = {}
    with progress_bar("swapping", len(names)) as show:
        for number, name in enumerate(names):
            found[name] = tried(name, every[:, :screen])
            show(number + 1, name)
    if screen and screen < sources.shape[1]:
        best = max(found, key=lambda name: found[name]["success_where_changed"] or 0)
        found = {f"{best}, all pairs": tried(best, every)} | found
    return found


def _changes(expected: np.ndarray, before: np.ndarray, sources: np.ndarray) -> np.ndarray:
    return (sources >= 0) & np.not_equal(expected, None) & (expected != before[:, None])


def _figures(
    actual: np.ndarray, expected: np.ndarray, before: np.ndarray, sources: np.ndarray, cliques: bool = True
) -> dict[str, Any]:
    count = len(sources)
    tested = (sources >= 0) & (sources != np.arange(count)[:, None]) & np.not_equal(expected, None)
    succeeded, changes = tested & _SAME(actual, expected).astype(bool), _changes(expected, before, sources)
    figures: dict[str, Any] = {"examples": count, "pairs": int(tested.sum()), "success": percent(succeeded[tested])}
    figures |= {"changing_pairs": int(changes.sum()), "success_where_changed": percent(succeeded[changes])}
    if not cliques:
        return figures
    edges, changing = np.zeros((2, count, count), dtype=bool)
    for graph, flags in ((edges, succeeded), (changing, changes)):
        graph[flags.nonzero()[0], sources[flags]] = True
    edges &= edges.T
    sizes = list(map(len, large_cliques(edges, changing | changing.T)))
    groups = np.unique(np.where(sources < 0, count, sources).min(1), return_counts=True)[1]
    density = edges.sum() / max(int((groups * (groups - 1)).sum()), 1)
    return figures | {"cliques": sizes, "chance": log10_expected(groups.tolist(), sizes[0], density) if sizes else None}
