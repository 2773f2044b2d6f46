"""Beam search and the objectives that learn from answers, against enumeration on a grammar of 12 layouts."""

import itertools
import json
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import numpy as np
import pytest
import torch
from torch.testing import assert_close

import nmn
from nmn import Batch, Layout, Run
from nmn.recipe_file import RecipeFile
from nmn.syntax.column import LayoutColumn
from nmn.tasks.task import make_task
from nmn.training.loop import Trainer
from nmn.training.reinforce import Reinforce
from nmn.training.weak import AugmentedReinforce, IterativeLikelihood, Mapo, MarginalLikelihood, Trials
from tests.conftest import same_weights

Number = Annotated[list[int], nmn.Type("Number")]
Digit = Annotated[nmn.Word, nmn.OneOf(("1", "2", "3"))]
CPU = torch.device("cpu")
LEAVES = [f"digit[{n}]" for n in "123"]
EVERY = [Layout.parse(text) for text in [*LEAVES, *(f"add({a}, {b})" for a in LEAVES for b in LEAVES)]]
VALUES = np.array([1, 2, 3, *(a + b for a in (1, 2, 3) for b in (1, 2, 3))])
REWARDS = torch.from_numpy((VALUES == 3) + 0.5 * (VALUES == 4)).float()
STRATEGIES = ["policy", "tree", "aligner", "seq2seq", "ranker"]


@nmn.module_set("sums")
class Sums(nmn.ModuleSet):
    roots = (Number,)


@nmn.module("digit", set="sums")
class Leaf(nmn.Module):
    def forward(self, word: Digit) -> Number:
        return (word + 1).tolist()


@nmn.module("add", set="sums")
class Add(nmn.Module):
    def forward(self, a: Number, b: Number) -> Number:
        return [x + y for x, y in zip(a, b, strict=True)]


@nmn.task("three")
class Three(nmn.Task):
    def read(self, data, split):
        return nmn.Examples(split, ["0"] * 12, ["make three"] * 12, np.arange(12), list, [3] * 12, EVERY)

    def score(self, predicted, answers):
        return np.array([{3: 1, 4: 0.5}.get(value, 0) for value in predicted])


class EverySum(nmn.FixedStrategy):
    def write(self, examples):
        return [EVERY[0]] * len(examples)

    def candidates(self, examples):
        return [EVERY] * len(examples)


@pytest.fixture(autouse=True)
def every_sum(monkeypatch):
    monkeypatch.setitem(nmn.registry.STRATEGIES.loaded, "every-sum", EverySum)


def toy(strategy):
    """A run, a batch of one question, and the log-probability of every layout."""
    sizes = {"source": "every-sum", "candidates": 12} if strategy == "ranker" else {"max_size": 3}
    layouts = {"name": strategy, "hidden": 8, "embedding": 4} | sizes
    recipe = RecipeFile.load({"task": "three", "modules": {"set": "sums"}, "layouts": layouts}).arm()
    task = make_task(recipe.task)
    run, examples = Run.start(Path(), recipe, task, task.read(None, "train"), 0, CPU)
    for weight in run.model.parameters():  # so that the layouts are far from equally likely
        weight.data += 0.3 * torch.randn(weight.shape, generator=torch.Generator().manual_seed(1))
    scored = run.model.strategy.score(examples, LayoutColumn.of(EVERY))
    return run, Batch(examples.take([0]), CPU), scored.log_prob[scored.choices[:, 0]]


def assert_same_gradient(run, ours, exact):
    weights = list(run.model.parameters())
    gradients = [torch.autograd.grad(x, weights, retain_graph=True, materialize_grads=True) for x in (ours, exact)]
    assert max(gradient.abs().max() for gradient in gradients[1]) > 1e-3
    assert_close(*gradients, atol=2e-5, rtol=1e-3)


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_a_wide_beam_lists_every_layout_once_by_probability(strategy):
    run, batch, log_prob = toy(strategy)
    assert log_prob.exp().sum().item() == pytest.approx(1, abs=1e-5)
    found = run.model.strategy.search(batch, 20)
    assert (found.choices[0, 12:] == -1).all()
    assert [found.layouts[n] for n in found.choices[0, :12]] == [EVERY[n] for n in log_prob.argsort(descending=True)]
    assert_close(found.log_prob[found.choices[0, :12]], log_prob.sort(descending=True)[0])


@pytest.mark.parametrize("point", ["anywhere", "left-to-right"])
def test_a_narrow_beam_keeps_its_state_straight(point):
    changes = {"train.steps": 0, "layouts.point": point, "layouts.layers": 1, "task.images_per_question": 1}
    run = nmn.train("shapes", "run", arm="policy", overrides=changes)
    examples = run.read()
    found = run.model.strategy.search(Batch(examples, CPU), 5)
    again = run.model.strategy.score(
        examples.take(np.arange(len(examples)).repeat(5)), found.layouts.to_column().take(found.choices.ravel())
    )
    assert_close(found.log_prob[found.choices.ravel()], again.log_prob[again.choices[:, 0]])


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_marginal_likelihood(strategy):
    run, batch, log_prob = toy(strategy)
    assert_same_gradient(run, MarginalLikelihood(beam=12)(run, batch, 0).total, -(log_prob.exp() @ REWARDS).log())


@pytest.mark.parametrize("prefer", ["shortest", "likeliest"])
def test_iterative_likelihood_keeps_the_best_layout_that_it_has_met(prefer):
    run, batch, log_prob = toy("aligner")
    best = log_prob[2] if prefer == "shortest" else log_prob[REWARDS == 1].max()
    objective = IterativeLikelihood(prefer, beam=12)
    assert_same_gradient(run, objective(run, batch, 0).total, -best)
    objective.beam = 0
    assert_same_gradient(run, objective(run, batch, 0).total, -best)


def test_augmented_reinforce():
    run, batch, log_prob = toy("aligner")
    assert_same_gradient(run, AugmentedReinforce(alpha=0, beam=12)(run, batch, 0).total, -log_prob.exp() @ REWARDS)
    shares = 0.7 * log_prob.exp().detach() + 0.3 * (torch.arange(12) == 2)
    exact = -(shares * (REWARDS - shares @ REWARDS)) @ log_prob
    assert_same_gradient(run, AugmentedReinforce(alpha=0.3, prefer="shortest", beam=12)(run, batch, 0).total, exact)


def expected_loss(make_objective, run, batch, log_prob, samples, monkeypatch):
    """The mean over everything that could be drawn."""
    total, strategy = 0, run.model.strategy
    for drawn in map(list, itertools.product(range(12), repeat=samples)):
        scored = strategy.score(batch.examples.take([0] * samples), LayoutColumn.of(EVERY[n] for n in drawn))
        monkeypatch.setattr(strategy, "forward", lambda *_, own=scored: replace(own, choices=own.choices.T))
        total = total + log_prob[drawn].sum().exp().detach() * make_objective()(run, batch, 0).total
    return total


def test_reinforce(monkeypatch):
    run, batch, log_prob = toy("aligner")
    loss = expected_loss(lambda: Reinforce(samples=2, entropy=0), run, batch, log_prob, 2, monkeypatch)
    assert_same_gradient(run, loss, -log_prob.exp() @ REWARDS)


@pytest.mark.parametrize("floor", [0, 0.9])
def test_mapo(floor, monkeypatch):
    run, batch, log_prob = toy("aligner")
    inside = torch.isin(torch.arange(12), torch.tensor([2, 5]))

    def with_buffer():
        objective = Mapo(floor=floor, samples=2, beam=0, negligible=0)
        objective.restore({("make three", 0): [str(EVERY[2]), str(EVERY[5])]})
        return objective

    mass = log_prob.exp()[inside].sum().detach()
    assert mass < 0.9
    share = mass.clamp(min=floor)  # with no floor, this is the gradient of the expected reward itself
    chances = torch.where(inside, share / mass, (1 - share) / (1 - mass)) * log_prob.exp()
    exact = -chances @ (REWARDS - chances.detach() @ REWARDS if floor else REWARDS)
    assert_same_gradient(run, expected_loss(with_buffer, run, batch, log_prob, 2, monkeypatch), exact)


def test_mapo_leaves_an_all_but_impossible_sample_alone():
    none, reward = np.zeros((1, 3), dtype=bool), np.array([[1.0, 0, 0]])
    trials = Trials(reward, np.ones((1, 3)), none, reward > 0, np.array([[0, 0.5, 0.5]]))
    weights = Mapo().weights(trials, np.array([[-1.0, -1, -30]]))
    assert np.sign(weights).tolist() == [[1, -1, 0]]


SHORT = {"train.steps": 10, "train.checks": 5, "train.batch_size": 32, "layouts.max_size": 26}


def test_withheld_programs_change_no_weight_and_a_resumed_search_remembers(clevr_folder, monkeypatch):
    whole = nmn.train("clevr-weak", "whole", data=clevr_folder, arm="programs-90", overrides=SHORT)
    log = json.loads(Path("whole/metrics.jsonl").read_text().splitlines()[-1])
    assert {"entropy", "distinct_layouts", "spurious", "solved"} <= set(log)

    kept = nmn.training.batches.withhold_gold(whole.read("train"), whole.recipe.train, 0).gold.sizes > 0
    name = "questions/CLEVR_train_questions.json"
    records = json.loads((clevr_folder / name).read_text())["questions"]
    families = [record["question_family_index"] for record in itertools.compress(records, kept)]
    assert len(families) == len(set(families)) < len(records)
    for record in itertools.compress(records, ~kept):
        del record["program"]
    Path("bare/questions").mkdir(parents=True)
    Path("bare/scenes").symlink_to(clevr_folder / "scenes")
    Path("bare", name).write_text(json.dumps({"questions": records}))

    step = Trainer._step
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(Trainer, "_step", lambda self, *batch: 1 / (7 - self.state.step) and step(self, *batch))
        nmn.train("clevr-weak", "run", data="bare", arm="programs-90", overrides=SHORT)
    resumed = nmn.train("clevr-weak", "run", data="bare", arm="programs-90", overrides=SHORT, resume=True)
    assert same_weights(resumed.model, whole.model)


@pytest.mark.parametrize("objective", ["mml", "iml", "augmented", "mapo"])
@pytest.mark.parametrize("recipe", ["shapes", "clevr-n2nmn-small"])
def test_modules_that_learn_and_read_text_are_trained_too(recipe, objective, shapes_folder, clevr_folder):
    changes = {"phases": [{"objective": {"name": objective, "beam": 2}}], "layouts.follow": False}
    changes |= {"train.batch_size": 16, "train.holdout": 0, "layouts.max_size": 12}
    data = shapes_folder if recipe == "shapes" else clevr_folder
    before, after = (nmn.train(recipe, str(n), data=data, overrides=changes | {"train.steps": n}).model for n in (0, 3))
    assert not same_weights(before.library, after.library)
    assert not same_weights(before.strategy, after.strategy)


@pytest.mark.parametrize("layouts", ["aligner", "generator"])
@pytest.mark.learning
def test_fine_tuning_learns_new_words_from_answers(layouts, cli):
    def write(split, words):
        things = [{"size": "large", "material": "metal", "shape": "cube", "3d_coords": [n, n, 1]} for n in range(5)]
        scenes, records = [], []
        for image, reds in enumerate([0, 1, 4, 5] * 3):
            objects = [thing | {"color": "red" if n < reds else "blue"} for n, thing in enumerate(things)]
            scenes.append({"image_index": image, "objects": objects})
            for word, color, answer in zip(words, ("red", "blue"), (reds, 5 - reds), strict=True):
                steps = [("scene", [], []), ("filter_color", [0], [color]), ("count", [1], [])]
                program = [{"function": f, "inputs": i, "value_inputs": v} for f, i, v in steps]
                record = {
                    "image_index": image,
                    "split": "train",
                    "question": f"How many {word} things?",
                    "answer": answer,
                }
                records.append(record | ({"program": program} if split == "train" else {}))
        for name, found in (
            (f"questions/{split}.json", {"questions": records}),
            ("scenes/CLEVR_train_scenes.json", {"scenes": scenes}),
        ):
            Path("data", name).parent.mkdir(parents=True, exist_ok=True)
            Path("data", name).write_text(json.dumps(found))

    write("train", ["red", "blue"])
    write("humans-train", ["crimson", "navy"])
    short = "--data data --set train.holdout=0 --set train.learning_rate=0.005 --set train.steps"
    cli(f"train clevr-symbolic --out old --set layouts={layouts} --set layouts.max_size=4 {short}=40")
    before = cli("eval old --split humans-train --json").json["accuracy"]
    cli(f"train clevr-humans --from old --out same {short}=0")
    assert cli("eval same --split humans-train --json").json["accuracy"] == before <= 50
    cli(f"train clevr-humans --from old --out new {short}=60")
    assert cli("eval new --split humans-train --json").json["accuracy"] == 100
    assert "--from RUN" in cli("train clevr-humans --out other", status=2).err
    assert "leave it as it was" in cli(f"train clevr-humans --from old --set layouts.hidden=4 {short}=0", 2).err
