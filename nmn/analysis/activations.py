"""A run's values at its sites and nodes, with a row for each example."""

import fnmatch
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..errors import UsageError, unknown_name
from ..execution.values import concat, select
from ..models.model import Batch
from ..models.network import Network
from ..run import Run
from ..syntax.column import LayoutColumn
from ..syntax.layout import Address
from ..syntax.tokens import tokenize
from ..tasks.examples import Examples
from .oracle import execute
from .samples import made_ready
from .sites import Site

_AT_ONCE = 64  # examples


class Part(NamedTuple):
    """Some `rows` of the examples as a batch, and a function that answers them."""

    rows: np.ndarray
    batch: Batch
    answer: Callable[[], np.ndarray]


def parts_of(run: Run, examples: Examples) -> list[Part]:
    """Batches in which no question or world is shared, so that each layer has a row for each example, in order."""
    model, rounds, seen = run.model.eval(), defaultdict(list), Counter[Any]()
    for row in np.argsort([len(question) for question in examples.questions], kind="stable").tolist():
        seen[words := tokenize(examples.questions[row])] += 1
        rounds[seen[words]].append(row)
    prepared = made_ready(run, examples)

    def part(rows: np.ndarray) -> Part:
        own = prepared.take(rows)
        apart = replace(own, world_ids=np.arange(len(own)), load_worlds=lambda n: own.load_worlds(own.world_ids[n]))
        batch = Batch(apart, run.device, traced=False).blind(model.reads_gold)
        return Part(rows, batch, lambda: model(batch).table(run.vocabularies["answers"])[:, 0])

    return [part(np.array(own[n : n + _AT_ONCE])) for own in rounds.values() for n in range(0, len(own), _AT_ONCE)]


def site_names(run: Run, patterns: Sequence[str]) -> list[str]:
    """Sites are written SUBMODULE or SUBMODULE@POSITION, where *, ? and [0-9] match as in file names."""
    submodules, found = [name for name, _ in run.model.named_modules() if name], []
    for pattern in patterns:
        name, at, position = pattern.partition("@")
        names = [name] if name in submodules else fnmatch.filter(submodules, name)
        names = [own for own in names if own.count(".") == name.count(".")] or [Site(run.model, name).name]
        positions = [position] if not at or position.isdecimal() else fnmatch.filter(run.model.position_names, position)
        if not positions:
            raise UsageError(
                f"site {pattern}: {unknown_name('position', position, run.model.position_names)}, or a number"
            )
        found += [own + at + place for own in names for place in positions]
    for name in (name for name in found if name.startswith("library.calls")):
        raise UsageError(f"site {name} is within a module, whose rows are calls and not examples; name it with --node")
    return list(dict.fromkeys(found))


def site_in(run: Run, name: str, batch: Batch) -> Site:
    """The site of that name, in one batch."""
    submodule, _, position = name.partition("@")
    if position.isdecimal():
        return Site(run.model, submodule, np.full(len(batch.examples), int(position)))
    return Site(run.model, submodule, run.model.positions(batch)[position] if position else None)


@torch.no_grad()
def record(run: Run, parts: Sequence[Part], names: Sequence[str]) -> dict[str, Tensor]:
    """[examples, ...] for each site."""
    found: dict[str, list[Tensor]] = {name: [] for name in names}
    for part in parts:
        with ExitStack() as hooks:
            values = {name: hooks.enter_context(site_in(run, name, part.batch).recording()) for name in names}
            part.answer()
        for name, own in values.items():
            if len(own) != 1 or own[0].shape[:1] != part.rows.shape:
                raise UsageError(f"site {name} doesn't give one row for each example, once; name another, or a --node")
            if found[name] and own[0].shape[1:] != found[name][0].shape[1:]:
                raise UsageError(
                    f"site {name} differs in size from question to question; add a position, as in {name}@0"
                )
            found[name] += own
    order = np.argsort(np.concatenate([part.rows for part in parts]))
    return {name: select(torch.cat(own), order) for name, own in found.items()}


@torch.no_grad()
def node_values(network: Network, examples: Examples, layouts: LayoutColumn, addresses: Sequence[Address]) -> Any:
    """The value at each example's address. No layout may fail."""
    values, order = [], []
    for start in range(0, len(examples), _AT_ONCE):
        rows = np.arange(start, min(start + _AT_ONCE, len(examples)))
        execution = execute(network, Batch(examples.take(rows), network.library.device), layouts.take(rows)).execution
        assert execution is not None
        for address, own in by_address(addresses[start : start + _AT_ONCE]).items():
            values.append(execution.values(own, address))
            order.append(rows[own])
    return select(concat(*values), np.argsort(np.concatenate(order)))


def by_address(addresses: Sequence[Address]) -> dict[Address, np.ndarray]:
    """The rows that have each address."""
    rows = defaultdict(list)
    for row, address in enumerate(addresses):
        rows[address].append(row)
    return {address: np.array(own) for address, own in rows.items()}
