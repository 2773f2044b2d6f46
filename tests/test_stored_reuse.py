"""A comparison, an interrupted run and a feature store written by release 0.1 from `tests.color_dataset`."""

import json
from pathlib import Path

import pytest
from torch.testing import assert_close

import nmn
from nmn import UsageError
from nmn.training.loop import Trainer
from tests.color_dataset import build_recipe, edit_image
from tests.stored_runs import copy_stored_runs


@pytest.fixture(autouse=True)
def stored_copy(color_dataset):
    copy_stored_runs("colors")


def get_accuracy(results):
    return results["arms"]["mean-color"]["accuracy"]


def test_comparison_is_reused_without_training(monkeypatch):
    monkeypatch.setattr(Trainer, "fit", lambda *_: pytest.fail("a finished run was trained again"))
    stored = json.loads(Path("comparison/results.json").read_text())
    results = nmn.compare(build_recipe(), "comparison").results
    assert {name: arm["accuracy"] for name, arm in results["arms"].items()} == {
        name: arm["accuracy"] for name, arm in stored["arms"].items()
    }


def test_stored_scores_are_not_reported_for_an_edited_image():
    stored = json.loads(Path("comparison/results.json").read_text())
    edit_image("val")
    accuracy = get_accuracy(nmn.compare(build_recipe(), "comparison").results)
    assert accuracy == pytest.approx(nmn.evaluate("comparison/mean-color/seed-0").accuracy)
    assert accuracy < get_accuracy(stored)


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda: edit_image("train"), "training data is different"),
        (lambda: edit_image("val"), "different val data"),
        (lambda: Path("color_settings.py").write_text("SCALE = -255\n"), r"color_settings\.py has changed"),
    ],
    ids=["train", "val", "import"],
)
def test_first_reuse_completes_the_digests(edit, message):
    nmn.compare(build_recipe(), "comparison")
    edit()
    with pytest.raises(UsageError, match=message):
        nmn.compare(build_recipe(), "comparison")


def test_interrupted_run_resumes_on_the_stored_features(monkeypatch):
    step, steps = Trainer._step, []
    monkeypatch.setattr(Trainer, "_step", lambda self, *batch: (steps.append(self.state.step), step(self, *batch)))
    run = nmn.train(build_recipe(features="store"), "interrupted", resume=True)
    assert steps == [3, 4, 5]
    assert_close(run.model.state_dict(), nmn.Run.open("comparison/mean-color/seed-0").model.state_dict())
