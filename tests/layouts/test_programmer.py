from dataclasses import replace

import numpy as np
import pytest
import torch

import nmn
from nmn import Batch, Layout
from nmn.syntax.column import LayoutColumn

UNTRAINED = {"train.steps": 0, "layouts.expressions": 2, "layouts.explore": 0}


@pytest.fixture
def run(downloads):
    return nmn.train("pathquestion", "run", data=downloads / "PathQuestion", overrides=UNTRAINED)


def listed(proposal, row=0):
    return [proposal.layouts[n] for n in proposal.choices[row] if n >= 0]


def test_it_is_offered_only_what_the_values_have_and_each_layout_is_one_program(run):
    batch = Batch(run.read("train").take([0]), run.device)
    found = run.model.strategy.search(batch, 100)
    hops = {str(z) for z in listed(found) if {node.module for _, node in z.walk()} == {"hop", "entity"}}
    start = 'entity["child 0"]'
    assert hops == {
        *(f"hop[{r}]({start})" for r in ("parents", "nationality", "born")),
        f"hop[nationality](hop[parents]({start}))",
    }
    assert len(set(listed(found))) == len(listed(found))
    assert float(found.log_prob.detach().exp().sum()) == pytest.approx(1, abs=1e-4)
    again = run.model.strategy.score(batch.examples.take([0] * len(found.layouts)), found.layouts.to_column())
    torch.testing.assert_close(again.log_prob[again.choices[:, 0]], found.log_prob)


def test_samples_follow_the_probabilities(run):
    torch.manual_seed(0)
    batch = Batch(run.read("train").take([0]), run.device)
    best, drawn = run.model.strategy.search(batch, 100), listed(run.model.strategy(batch, 2000))
    assert drawn.count(best.layouts[0]) / 2000 == pytest.approx(float(best.log_prob[0].detach().exp()), abs=0.03)


def test_a_layout_that_it_cannot_write_has_no_score(run):
    layouts = LayoutColumn.of([Layout.parse(f"hop[{r}](entity[child 0])") for r in ("uncle", "parents")])
    assert run.model.strategy.score(run.read("train").take([0, 0]), layouts).choices.tolist() == [[-1], [0]]


@pytest.mark.parametrize("objective", ["reinforce", "mapo"])
def test_questions_that_name_nothing_teach_nothing(run, objective):
    torch.manual_seed(0)
    examples = replace(run.read("train").take([0, 2, 1]), questions=["who", "what is the nation of child_0", "what"])
    for rows, learns in (([0, 2], False), ([0, 1, 2], True)):
        run.model.zero_grad()
        loss = nmn.registry.OBJECTIVES[objective]()(run, Batch(examples.take(rows), run.device), 0.0).total
        if loss.requires_grad:
            loss.backward()
        assert loss.isfinite()
        assert any(p.grad is not None and p.grad.any() for p in run.model.parameters()) or not learns


def test_mentions_are_used_and_a_guide_limits_the_columns():
    run = nmn.train("olympics", "run", overrides={"train.steps": 0, "task.train_examples": 8})
    examples = run.read("train").take([3])
    [value] = [node for _, node in examples.layouts[0].walk() if node.module == "value"]
    assert all(
        value in dict(z.walk()).values() for z in listed(run.model.strategy.search(Batch(examples, run.device), 30))
    )
    guide = tuple(node.literals[0] for _, node in examples.layouts[0].walk() if node.children)[::-1]
    guided = listed(run.model.strategy.search(Batch(examples, run.device, guides=[guide]), 3000))
    assert examples.layouts[0] in guided
    assert {node.literals[0] for z in guided for _, node in z.walk() if node.children and node.literals} <= set(guide)


@pytest.mark.learning
def test_it_clones_layouts_of_another_module_set(clevr_folder):
    layouts = {"name": "programmer", "teacher": "gold", "expressions": 25, "beam": 1}
    changes = {"layouts": layouts, "train.steps": 12, "train.checks": 3, "train.batch_size": 8, "train.holdout": 0}
    run = nmn.train("clevr-symbolic", "run", data=clevr_folder, overrides=changes)
    scored = run.model.strategy.imitate(Batch(run.read("val"), run.device))
    assert np.all(scored.choices >= 0)
    assert scored.first_layouts().equals(run.read("val").gold).all()
