"""The batched executor against the reference one."""

import copy
from dataclasses import dataclass

import numpy as np
import pytest
import torch
from hypothesis import given, settings, strategies as st
from torch.testing import assert_close

from nmn import Execution, Layout, Packed, Patch, run_reference
from nmn.recipe import Modules, Train
from nmn.training.optimizer import Optimizer
from tests.stress_set import HEIGHT, TEXT_SIZE, WIDTH, WORDS, make_library, random_worlds
from tests.trees import layouts

WORLDS = random_worlds(4)
STRESS = make_library()
CLASSIC = make_library(Modules(set="classic"), world_shape=[HEIGHT, WIDTH, 4], answers=3)


@dataclass
class Case:
    layouts: list
    world_of: list
    text_rows: list  # for each layout, a row for each node
    patch: tuple | None  # a layout and an address


@st.composite
def cases(draw, library=STRESS, words=(*WORDS, "unseen")):
    pool = draw(st.lists(layouts(library.grammar, words), min_size=1, max_size=4))
    chosen = draw(st.lists(st.sampled_from(pool), min_size=1, max_size=8))
    world_of = [draw(st.integers(0, len(WORLDS) - 1)) for _ in chosen]
    text_rows = [[draw(st.integers(0, 1)) for _ in range(layout.size)] for layout in chosen]
    sites = [(index, address) for index, layout in enumerate(chosen) for address, _ in layout.walk() if address]
    return Case(chosen, world_of, text_rows, draw(st.none() | st.sampled_from(sites)))


def leaves():
    generator = torch.Generator().manual_seed(1)
    shapes = [(2, TEXT_SIZE), (1, 1, HEIGHT, WIDTH)]
    return [torch.rand(shape, dtype=torch.double, generator=generator).requires_grad_() for shape in shapes]


def stem(library):
    return library.set.stem(WORLDS.permute(0, 2, 3, 1) if "attend" in library.grammar.numbers else WORLDS)


def batched(library, case, text, patch):
    packed = Packed.of(library.grammar, case.layouts)
    reads = packed.modules == library.grammar.numbers.get("read")
    packed = packed.with_text_rows(np.where(reads, np.concatenate(case.text_rows), -1))
    patches = [Patch([case.patch[0]], case.patch[1], patch)] if case.patch else []
    execution = Execution(library, stem(library), packed, np.array(case.world_of), text, patches)
    penalties = execution.penalties()
    return [
        (step.value, 0.0 if penalties is None else penalties[index], steps)
        for index in range(len(packed))
        for steps in [execution.trace(index)]
        for step in steps[:1]
    ]


def reference(library, case, text, patch):
    worlds, results = stem(library), []
    for index, (layout, world, rows) in enumerate(zip(case.layouts, case.world_of, case.text_rows, strict=True)):
        vectors = {address: text[row : row + 1] for (address, _), row in zip(layout.walk(), rows, strict=True)}
        patches = {case.patch[1]: patch} if case.patch and case.patch[0] == index else {}
        result = run_reference(library, worlds[world : world + 1], layout, vectors, patches)
        results.append((result.value, result.penalty, result.trace))
    return results


def loss_of(results):
    terms = [(n * value.sin().sum() if value is not None else 0) + own for n, (value, own, _) in enumerate(results, 1)]
    return sum(terms, torch.zeros((), dtype=torch.double))


def gradients(loss, sources):
    if not loss.requires_grad:
        return [torch.zeros_like(source) for source in sources]
    return torch.autograd.grad(loss, sources, allow_unused=True, materialize_grads=True)


@pytest.mark.parametrize("library", [STRESS, CLASSIC], ids=["stress", "classic"])
@settings(max_examples=150)
@given(data=st.data())
def test_values_penalties_and_gradients(library, data):
    case, inputs = data.draw(cases(library)), leaves()
    ours, theirs = batched(library, case, *inputs), reference(library, case, *inputs)
    tolerance = {"rtol": 1e-4, "atol": 1e-6} if library is CLASSIC else {}  # measure works in float32
    for (_, penalty, steps), (_, expected_penalty, expected) in zip(ours, theirs, strict=True):
        assert [(s.address, s.node, s.type) for s in steps] == [(s.address, s.node, s.type) for s in expected]
        assert_close([step.value for step in steps], [step.value for step in expected], **tolerance)
        assert_close(torch.as_tensor(penalty).double(), torch.as_tensor(expected_penalty).double())
    sources = [*library.parameters(), *inputs]
    assert_close(gradients(loss_of(ours), sources), gradients(loss_of(theirs), sources), **tolerance)


@settings(max_examples=25)
@given(st.lists(cases(), min_size=4, max_size=4), st.sampled_from(["adam", "adadelta", "sgd"]))
def test_several_optimiser_steps(steps, kind):
    trained = []
    for executor in (batched, reference):
        library = copy.deepcopy(STRESS)
        optimizer = Optimizer(library, Train(optimizer=kind, learning_rate=0.01, weight_decay=0.1))
        for case in steps:
            optimizer.step(loss_of(executor(library, case, *leaves())))
        trained.append(library.state_dict())
    assert_close(*trained, rtol=1e-6, atol=1e-6)


@pytest.mark.parametrize("executor", [batched, reference])
def test_an_absent_word_stays_where_it_is(executor):
    library = copy.deepcopy(STRESS)
    optimizer = Optimizer(library, Train(weight_decay=0.1))
    table = library.calls["find[]"].table.weight

    def step(word):
        before = table.detach().clone()
        case = Case([Layout.parse(f"answer(find[{word}])")], [0], [[0, 0]], None)
        optimizer.step(loss_of(executor(library, case, *leaves())))
        return (table != before).any(1).tolist()

    assert step("a") == [False, True, False, False]
    assert step("b") == step("b") == [False, False, True, False]


@settings(max_examples=40)
@given(st.lists(layouts(CLASSIC.grammar, WORDS), min_size=2, max_size=6), st.data())
def test_extending_equals_running_at_once(trees, data):
    cut, worlds = data.draw(st.integers(1, len(trees) - 1)), stem(CLASSIC)
    world_of = np.arange(len(trees)) % 2
    whole = Execution(CLASSIC, worlds, Packed.of(CLASSIC.grammar, trees), world_of)
    grown = Execution(CLASSIC, worlds, Packed.of(CLASSIC.grammar, trees[:cut]), world_of[:cut])
    grown.extend(Packed.of(CLASSIC.grammar, trees[cut:]), world_of[cut:])
    every = np.arange(len(trees))
    assert_close(grown.values(every), whole.values(every), rtol=1e-4, atol=1e-6)
