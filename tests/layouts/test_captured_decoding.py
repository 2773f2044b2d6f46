"""Padded, captured decoders against eager ones. The capture is a CUDA graph where there is a device."""

import copy
from pathlib import Path

import pytest
import torch
from torch.testing import assert_close

from nmn import Batch, Run
from nmn.devices import without_tf32
from nmn.recipe_file import RecipeFile
from nmn.tasks.task import make_task
from tests.execution.graph_emulation import emulate_graphs_without_cuda  # noqa: F401
from tests.execution.module_sets import DEVICE


@pytest.fixture(params=["generator", "tree", "seq2seq"])
def strategies_and_batches(request, shapes_folder):
    changes = {"layouts": {"name": request.param, "max_size": 9, "hidden": 16}, "executor": "static"}
    recipe = RecipeFile.load("shapes", changes, shapes_folder).arm("generator")
    task = make_task(recipe.task)
    run, examples = Run.start(Path(), recipe, task, task.read(recipe.data, "train"), 0, DEVICE)
    captured = run.model.strategy.train()
    eager = copy.deepcopy(captured)
    eager.decoder.graphs.mode = "per-word"
    with without_tf32():
        yield captured, eager, [Batch(examples.take(range(start, 600, 101)), DEVICE) for start in range(0, 64, 8)]
    graphs = [graphs for *_, graphs in captured.decoder.graphs._graphs._entries]
    assert all(entry.is_capturable for entry in graphs)
    assert any(entry.functions for entry in graphs)


def compute_gradients(strategy, proposal):
    loss = proposal.log_prob.sum() + 0.1 * proposal.entropy.sum()
    return torch.autograd.grad(loss, list(strategy.parameters()), materialize_grads=True)


def test_imitation_equals_eager_decoding(strategies_and_batches):
    captured, eager, batches = strategies_and_batches
    for batch in batches:
        actual, expected = captured.imitate(batch), eager.imitate(batch)
        assert_close(actual.log_prob, expected.log_prob, rtol=1e-4, atol=1e-4)
        assert_close(compute_gradients(captured, actual), compute_gradients(eager, expected), rtol=1e-3, atol=1e-3)


def test_samples_have_the_probabilities_that_eager_decoding_gives_them(strategies_and_batches):
    captured, eager, [batch, *_] = strategies_and_batches
    samples = set()
    for _ in range(8):
        proposal = captured(batch, 2)
        expected = eager.score(batch.examples, proposal.first_layouts())
        actual_log_prob = proposal.log_prob[proposal.choices[:, 0]]
        assert_close(actual_log_prob, expected.log_prob[expected.choices[:, 0]], rtol=1e-4, atol=1e-4)
        compute_gradients(captured, proposal)
        samples.add(tuple(proposal.first_layouts()))
    assert len(samples) == 8


@torch.no_grad()
def test_beam_search_equals_eager_decoding(strategies_and_batches):
    captured, eager, batches = strategies_and_batches
    for batch in batches:
        assert_close(captured.search(batch, 3).log_prob, eager.search(batch, 3).log_prob, rtol=1e-4, atol=1e-4)
