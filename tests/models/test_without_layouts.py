import functools
from pathlib import Path

import h5py
import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close

import nmn
from nmn import Batch, Layout
from nmn.models.latent_trees import SLOWLY
from nmn.models.objects import waves
from tests.photographs import write_gqa

ON_GRIDS = ["film", "mac", "relations", "stacked-attention", "latent-trees"]
SMALL = [("shapes-baselines", arm) for arm in ON_GRIDS[:4]]
SMALL += [("shapes-latent", "latent-trees"), ("shapes-latent", "soft-layouts")]
SMALL += [("clevr-latent", "latent-trees"), ("clevr-latent", "state-machine")]


@pytest.mark.parametrize("name", [*ON_GRIDS, "state-machine", "soft-layouts"])
def test_each_takes_real_steps_at_its_published_size(name, clevr_folder):
    recipe = {"model": name, "modules": {"set": "n2nmn"}, "task": {"name": "clevr"}}
    if name == "relations":
        recipe["task"] |= {"world": "pixels", "size": [128, 128]}
    elif name != "state-machine":
        with h5py.File("train_features.h5", "w") as file:
            file["features"] = np.random.rand(12, *((2048, 6, 6) if name == "latent-trees" else (1024, 14, 14))).astype(
                "f"
            )
        recipe["task"]["features"] = "{split}_features.h5"
    recipe["train"] = {
        "steps": 2,
        "batch_size": 2,
        "holdout": 0,
        "checks": 1,
        "optimizer": "sgd",
        "learning_rate": 1e-4,
    }
    run = nmn.train(recipe, "run", data=clevr_folder)
    reached = [weight.grad is not None and bool(weight.grad.any()) for weight in run.model.parameters()]
    assert np.mean(reached) > 0.8


@pytest.mark.parametrize(("recipe", "arm"), SMALL)
def test_an_answer_does_not_depend_on_the_rest_of_its_batch(recipe, arm, shapes_folder, clevr_folder):
    data = shapes_folder if recipe.startswith("shapes") else clevr_folder
    nmn.train(recipe, "run", data=data, arm=arm, overrides={"train.steps": 3, "train.checks": 1})
    run = nmn.Run.open("run")
    examples = run.read().take(range(0, 40, 3))
    alone = [run.model(Batch(examples.take([row]), run.device)).output for row in range(len(examples))]
    assert_close(run.model(Batch(examples, run.device)).output, torch.cat(alone), atol=1e-4, rtol=1e-4)
    answer = nmn.ask(run, example=0)
    assert bool(answer.steps) == (arm in ("latent-trees", "soft-layouts"))
    assert answer.question in nmn.answer_page(answer)


def test_the_state_machine_reads_gqas_graphs():
    write_gqa(Path("data"))
    recipe = {"task": "gqa", "model": {"name": "state-machine", "hidden": 16, "steps": 2, "dropout": 0}}
    run = nmn.train(recipe | {"train": {"steps": 100, "learning_rate": 0.01, "holdout": 0}}, "run", data="data")
    assert nmn.evaluate(run, split="train").accuracy == 100


def test_the_latent_chart_equals_its_definition_and_a_sum_over_all_trees(shapes_folder):
    model = nmn.train("shapes-latent", "run", data=shapes_folder, overrides={"train.steps": 0}).model
    words, objects = torch.randn(1, 5, model.hidden), torch.randn(1, 4, model.hidden)
    places, spans = torch.rand(1, 4, 4), model.compose(words)
    model.where.weight.data.normal_(0, 0.05)
    chart = model.denote(spans, objects, places, torch.ones(1, 4), torch.zeros(1, 4))

    @functools.cache
    def span(i, j):
        """Its vector, its denotation and the probability of each split, a span and a split at a time."""
        if j - i == 1:
            scores = objects[0] @ model.ground(words[0, i]) / model.hidden**0.5
            return words[0, i], (scores + model.ground_bias).sigmoid(), None
        options = []
        for k in range(i + 1, j):
            sides = torch.stack([model.as_left(span(i, k)[0]), model.as_right(span(k, j)[0])])
            mixed = (SLOWLY * sides[:, -1]).softmax(0) @ sides[:, :-1]
            options.append(model.norms[0](mixed + F.gelu(model.inner(mixed))))
        chances = (SLOWLY * model.split_score(torch.stack(options)))[:, 0].softmax(0)
        vector = model.norms[1](chances @ torch.stack(options))
        left = chances @ torch.stack([span(i, k)[1] for k in range(i + 1, j)])
        right = chances @ torch.stack([span(k, j)[1] for k in range(i + 1, j)])
        guide = model.guide(vector)
        each = model.of_object(objects[0] + guide + torch.stack([left, right], 1) @ model.marks)
        wanted = chances @ torch.stack([model.where(words[0, i:k]).sum(0) for k in range(i + 1, j)])
        apart = waves(model.offset, 4 * (places[0, None] - places[0, :, None]))  # from each object to each
        related = (right[:, None] * (apart @ wanted / 32**0.5 - 2).sigmoid()).amax(0)
        visual = (each @ model.of_anchor(guide + right @ objects[0]) / model.hidden**0.5 + model.ground_bias).sigmoid()
        proposals = torch.stack([left, right, left.minimum(right), left.maximum(right), visual, related])
        return vector, (SLOWLY * model.choose(vector)).softmax(0) @ proposals, chances

    for i in range(5):
        for j in range(i + 1, 6):
            assert_close((spans.vectors[j - i - 1][0, i], chart[j - i - 1][0, i]), span(i, j)[:2], atol=1e-4, rtol=1e-4)

    def trees(i, j):
        """Each tree's probability, with the mean of its words' denotations, halved at each level."""
        if j - i == 1:
            return [(1, span(i, j)[1])]
        parts = ((k, a, b) for k in range(i + 1, j) for a in trees(i, k) for b in trees(k, j))
        return [(span(i, j)[2][k - i - 1] * p * q, (x + y) / 2) for k, (p, x), (q, y) in parts]

    # With the two skip modules alone the chart is linear, and so exactly the expectation over the 14 trees.
    with torch.no_grad():
        model.choose.weight.zero_()
        model.choose.bias.copy_(torch.tensor([0, 0, -1e4, -1e4, -1e4, -1e4]))
    assert len(trees(0, 5)) == 14
    root = model.denote(spans, objects, places, torch.ones(1, 4), torch.zeros(1, 4))[-1][0, 0]
    assert_close(root, sum(chance * value for chance, value in trees(0, 5)))


def test_a_soft_layout_with_sure_choices_equals_the_hard_one(shapes_folder):
    run = nmn.train("shapes-latent", "run", data=shapes_folder, arm="soft-layouts", overrides={"train.steps": 0})
    model, examples = run.model, run.read()
    examples = examples.take([next(n for n, q in enumerate(examples.questions) if len(set(nmn.tokenize(q))) > 4)])
    a, b, c, d, *_ = words = nmn.tokenize(examples.questions[0])
    calls = [("attend", a), ("attend", b), ("re-attend", c), ("nothing", a), ("combine", d), ("measure", b)]
    names = [*model.grammar.numbers, "nothing"]
    modules = iter(1e3 * F.one_hot(torch.tensor([names.index(name)]), len(names)).float() for name, _ in calls)
    places = iter(1e3 * torch.eye(model.attend.out_features)[None, words.index(word)] for _, word in calls)
    model.choose.register_forward_hook(lambda *_: next(modules))
    model.attend.register_forward_hook(lambda *_: next(places))
    model.encoder.register_forward_hook(
        lambda _, __, own: own._replace(states=torch.eye(own.states.shape[2])[None, : len(words)])
    )
    batch = Batch(examples, run.device, traced=False)
    layout = Layout.parse(f"measure[{b}](combine[{d}](attend[{a}], re-attend[{c}](attend[{b}])))")
    hard = nmn.run_reference(model.library, model.library.set.stem(batch.worlds[0]), layout)
    assert_close(model(batch).output, hard.value)


def test_latent_trees_reads_every_word_or_refuses_the_question(shapes_folder):
    run = nmn.train("shapes-latent", "run", data=shapes_folder, arm="latent-trees", overrides={"train.steps": 0})
    assert run.model._clauses("red " * 40 + "circle")[1][-1] == "circle"
    with pytest.raises(nmn.UsageError, match="clause of 101 words"):
        nmn.ask(run, "red " * 101, example=0)
