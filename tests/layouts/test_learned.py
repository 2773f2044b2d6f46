"""The decoder and REINFORCE, against enumeration on a tiny grammar."""

from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from torch.testing import assert_close

import nmn
from nmn import Batch, Packed, Proposal, Run
from nmn.evaluation.evaluate import evaluate_examples
from nmn.layouts.learned.choices import Chooser
from nmn.recipe_file import RecipeFile
from nmn.tasks.task import make_task
from nmn.training.reinforce import Reinforce
from tests.trees import all_layouts

QUESTION = "red circle"
WORDS = {"combine": ["and"], "measure": ["is"], "re-attend": ["above"]}
CPU = torch.device("cpu")


def tiny_run(point, max_size=4):
    options = {"name": "policy", "max_size": max_size, "point": point, "words": WORDS, "hidden": 8, "embedding": 4}
    source = {"task": {"name": "shapes", "images_per_question": 3}, "layouts": options}
    recipe = RecipeFile.load(source | {"modules": {"remove": ["classify"]}}).arm()
    task = make_task(recipe.task)
    examples = replace(task.read(None, "val").take(range(3)), questions=[QUESTION] * 3, answers=["yes", "no", "yes"])
    return Run.start(Path(), recipe, task, examples, 0, CPU)[0], Batch(examples, CPU)


def enumerate_layouts(run):
    """Every layout that the policy can write, with its log-probability."""
    grammar, strategy = run.model.grammar, run.model.strategy

    def allowed(node):
        return node.literals[0] in WORDS.get(node.module, QUESTION.split())

    every = all_layouts(grammar, [*QUESTION.split(), "and", "is", "above"], strategy.max_size)
    trees = [tree for tree in every if all(allowed(node) for _, node in tree.walk())]
    log_prob = strategy.decoder([QUESTION.split()] * len(trees), Chooser(), Packed.of(grammar, trees)).log_prob
    possible = log_prob > -50
    return [tree for tree, kept in zip(trees, possible, strict=True) if kept], log_prob[possible]


@pytest.mark.parametrize("point", ["never", "anywhere", "left-to-right"])
@pytest.mark.parametrize("max_size", [2, 4, 5])
def test_probabilities_sum_to_one(point, max_size):
    trees, log_prob = enumerate_layouts(tiny_run(point, max_size)[0])
    assert len(trees) > 1
    assert log_prob.exp().sum().item() == pytest.approx(1, abs=1e-5)


@pytest.mark.parametrize("point", ["anywhere", "left-to-right"])
def test_samples_follow_those_probabilities(point):
    run, batch = tiny_run(point)
    trees, log_prob = enumerate_layouts(run)
    expected = dict(zip(trees, log_prob.tolist(), strict=True))
    torch.manual_seed(0)
    proposal = run.model.strategy(batch, samples=8000)
    drawn = list(proposal.layouts.to_column())
    assert proposal.log_prob.tolist() == pytest.approx([expected[tree] for tree in drawn], abs=1e-4)
    counts = Counter(drawn)
    assert [counts[tree] / 8000 for tree in trees] == pytest.approx(log_prob.exp().tolist(), abs=0.02)


@pytest.mark.parametrize("reward", ["likelihood", "score"])
def test_expected_reinforce_gradient_is_exact(reward, monkeypatch):
    run, batch = tiny_run("anywhere")
    for parameter in run.model.library.parameters():  # so that layouts differ in their answers
        parameter.data += torch.randn(parameter.shape, generator=torch.Generator().manual_seed(3))
    trees, log_prob = enumerate_layouts(run)
    packed, chances, count = Packed.of(run.model.grammar, trees), log_prob.exp(), len(trees)
    temperature, cost = 0.3, 0.1

    logits = run.model.execute(batch, Proposal(packed, np.tile(np.arange(count), (3, 1)))).output.view(3, count, 2)
    truth = torch.tensor([1, 0, 1])[:, None].expand(3, count)
    fit = logits.log_softmax(2).gather(2, truth[..., None])[..., 0].sum(0)
    earned = fit.detach() if reward == "likelihood" else (logits.argmax(2) == truth).float().sum(0)
    assert len(earned.unique()) > 1
    gain = earned - cost * torch.from_numpy(packed.sizes) - temperature * log_prob
    exact = -(chances * gain).sum() - (chances.detach() * fit).sum()

    objective = Reinforce(2, reward, "mean", temperature, temperature, cost)
    expected = 0
    for pair in np.ndindex(count, count):
        drawn = Proposal(packed.take(np.array(pair)), np.tile([0, 1], (3, 1)), log_prob=log_prob[list(pair)])
        monkeypatch.setattr(run.model.strategy, "forward", lambda *_, drawn=drawn: drawn)
        expected = expected + chances[list(pair)].prod().detach() * objective(run, batch, 0.0).total

    weights = list(run.model.parameters())
    ours, theirs = (
        torch.autograd.grad(x, weights, retain_graph=True, materialize_grads=True) for x in (expected, exact)
    )
    assert_close(ours, theirs, atol=1e-4, rtol=1e-3)


def test_a_policy_never_sees_gold_layouts(shapes_folder, tmp_path):
    (tmp_path / "bare").mkdir()
    for path in shapes_folder.iterdir():
        if path.suffix != ".query":
            (tmp_path / "bare" / path.name).write_bytes(path.read_bytes())
    folders = {"with": shapes_folder, "without": tmp_path / "bare"}
    for name, data in folders.items():
        nmn.train("shapes", name, data=data, arm="policy", overrides={"train.steps": 5})
    assert Path("with/weights.safetensors").read_bytes() == Path("without/weights.safetensors").read_bytes()


@pytest.mark.learning
def test_a_policy_can_clone_first_and_then_search(shapes_folder):
    phases = [{"objective": "clone", "share": 9}, {"objective": {"name": "reinforce", "entropy": 0}, "rate": 0.1}]
    changes = {"layouts.teacher": "gold", "phases": phases, "train.steps": 100, "train.strategy_learning_rate": 0.02}
    run = nmn.train("shapes", "run", data=shapes_folder, arm="policy", overrides=changes | {"train.holdout": 0})
    assert nmn.evaluate(run).exact_match == 100
    reworded, plain = nmn.layout(["Is there any red shape above the circle?", "is red shape above circle"], run)
    assert reworded == plain


@pytest.mark.parametrize("recipe", ["shapes", "clevr-n2nmn-small"])
def test_a_repeated_question_is_decoded_once_whatever_the_batches(recipe, shapes_folder, clevr_folder):
    changes = {"train.steps": 0, "eval_batch_size": 7, "layouts.follow": False}
    run = nmn.train(recipe, "run", data=shapes_folder if recipe == "shapes" else clevr_folder, overrides=changes)
    examples = run.read().take([*range(20), *range(8, 30, 2)])
    expected = run.model(Batch(examples, run.device).blind())
    decoded = []
    run.model.strategy.decoder.register_forward_pre_hook(lambda _, arguments: decoded.extend(arguments[0]))
    result = evaluate_examples(run, examples)
    assert len(decoded) == len(set(examples.questions))
    assert list(result.layouts) == list(expected.proposal.first_layouts())
    assert result.answers == expected.answers(run.vocabularies["answers"])
