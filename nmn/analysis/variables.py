"""One node of each example's layout, in the network and in the exact executor."""

import itertools
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch

from ..errors import UsageError, unknown_name
from ..evaluation.evaluate import answer_all
from ..execution.trace import Patch
from ..execution.values import select, tensors_in
from ..models.model import Batch
from ..models.network import Network
from ..models.strategy import INVALID, places_of
from ..run import Run
from ..syntax.column import LayoutColumn
from ..syntax.layout import Address, Layout
from ..syntax.vocabulary import Vocabulary
from ..tasks.examples import Examples
from .activations import by_address, node_values
from .oracle import Oracle, proposal_of
from .samples import made_ready

_NUMBERS_AT_ONCE, _MOST_PAIRS = 1 << 23, 1 << 15  # in one execution


@dataclass(frozen=True)
class Nodes:
    """A network with a layout for each example, and an address in each layout."""

    network: Network
    labels: Vocabulary
    examples: Examples
    layouts: LayoutColumn
    addresses: list[Address]

    def values(self) -> Any:
        """A row for each example."""
        return node_values(self.network, self.examples, self.layouts, self.addresses)

    @torch.no_grad()
    def swapped(self, sources: np.ndarray) -> np.ndarray:
        """Each example's answers when its node takes the values of its `sources` [examples, swaps]; -1 is no swap.

        The stem, and all that isn't above the node, run once for each example.
        """
        network, values, found = self.network, self.values(), []
        first = Batch(self.examples.take([0]), network.library.device)
        numbers = sum(own.numel() for own in tensors_in(network.library.set.stem(first.worlds[0])))
        step = max(1, min(_NUMBERS_AT_ONCE // max(numbers, 1), _MOST_PAIRS) // sources.shape[1])
        for start in range(0, len(sources), step):
            rows = np.arange(start, min(start + step, len(sources)))
            batch = Batch(self.examples.take(rows), first.device, traced=False)
            proposal, wanted = proposal_of(network, batch, self.layouts.take(rows)), sources[rows] >= 0
            numbered = places_of(wanted)
            patches = [
                Patch(numbered[own][wanted[own]], address, select(values, sources[rows][own][wanted[own]]))
                for address, own in by_address(self.addresses[start : start + step]).items()
            ]
            proposal = replace(proposal, choices=np.where(wanted, proposal.choices, INVALID))
            found.append(network.execute(batch, proposal, patches).table(self.labels))
        return np.concatenate(found)


class Variables:
    """The nodes that examples have, for those that the exact executor can answer.

    With `own`, layouts are the run's, and it must answer too. Otherwise they are the gold ones.
    """

    def __init__(self, run: Run, examples: Examples, own: bool) -> None:
        self.run, self.examples, self.oracle = run, examples, Oracle(run.task, examples)
        rows, modules = np.arange(len(examples)), None
        usable, layouts = np.ones(len(rows), dtype=bool), examples.gold
        if own and isinstance(run.model, Network):
            result = answer_all(run, made_ready(run, examples))
            usable, layouts, modules = (
                np.array([x is not None for x in result.answers]),
                result.layouts,
                run.model.library.set,
            )
        if layouts is None:
            raise UsageError(f"{examples.name} has no gold layouts, so there is no algorithm to compare with")
        self.layouts, self._trees = layouts, list(layouts)
        self._meanings = self.oracle.meanings(self._trees, modules, rows)
        exact = self.oracle.run(rows, [meaning and meaning.layout for meaning in self._meanings])
        self.exact_answers = exact.table(Vocabulary())[:, 0]
        self._usable = np.flatnonzero(usable & exact.answered[:, 0]).tolist()

    def modules(self) -> list[str]:
        """Those that have a counterpart somewhere below a root."""
        places = ((self._trees[row], self._meanings[row]) for row in self._usable)
        return sorted({node.module for z, m in places if z and m for a, node in z.walk() if a and a in m.places})

    def at(self, node: str, root: bool = False) -> tuple[np.ndarray, Nodes, Nodes]:
        """The examples that have that node; it in the run's network; and it in the exact executor."""
        found = []
        for row in self._usable:
            tree, meaning = self._trees[row], self._meanings[row]
            if tree and meaning and (address := find_node(tree, node, root)) in meaning.places:
                found.append((row, address, meaning.layout, meaning.places[address or ()]))
        if not found:
            raise UsageError(f"{unknown_name('node', node, self.modules())}; or give an address, such as 0.1")
        grammar = self.oracle.network.grammar
        kinds = [grammar.signature(dict(exact.walk())[place].module).output for _, _, exact, place in found]
        rows, addresses, layouts, places = zip(
            *(x for x, kind in zip(found, kinds, strict=True) if kind == kinds[0]), strict=True
        )
        kept, labels, network = np.array(rows), self.run.vocabularies["answers"], self.run.model
        ours = Nodes(network, labels, self.examples.take(kept), self.layouts.take(kept), list(addresses))  # type: ignore[arg-type]
        return (
            kept,
            ours,
            Nodes(self.oracle.network, labels, self.oracle.examples.take(kept), LayoutColumn.of(layouts), list(places)),
        )


def find_node(layout: Layout, node: str, root: bool) -> Address | None:
    """The first node with that module or call, perhaps the `root`; or the one at that address, written as 0.1."""
    for address, own in itertools.islice(layout.walk(), not root, None):
        if node in (own.module, own.call, ".".join(map(str, address))):
            return address
    return None
