import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import nmn
from nmn import Run, UsageError
from nmn.recipe import Train
from nmn.tasks.shapes import Shapes
from nmn.training.batches import batch_rows, hold_out
from nmn.training.loop import Trainer
from nmn.writing import writing_to
from tests.conftest import TINY, same_weights


@pytest.mark.parametrize("arm", ["gold", "generator", "policy"])
def test_a_resumed_run_equals_an_unbroken_one(arm, monkeypatch):
    unbroken = nmn.train("shapes", "unbroken", arm=arm, overrides=TINY)
    step = Trainer._step

    def die_late(self, *batch):
        if self.state.step == 4:
            raise MemoryError
        step(self, *batch)

    with monkeypatch.context() as patch, pytest.raises(MemoryError):
        patch.setattr(Trainer, "_step", die_late)
        nmn.train("shapes", "broken", arm=arm, overrides=TINY)
    with pytest.raises(UsageError, match="--resume"):
        Run.open("broken")
    assert same_weights(nmn.train("shapes", "broken", arm=arm, overrides=TINY, resume=True).model, unbroken.model)


def test_a_moved_run_answers_without_its_data(shapes_folder):
    shutil.copytree(shapes_folder, "data")
    run = nmn.train("shapes", "run", data="data", overrides={"train.steps": 3})
    before = nmn.evaluate(run).answers
    shutil.rmtree("data")
    Path("run").rename("moved")
    assert nmn.evaluate("moved", shapes_folder).answers == before


def test_nothing_is_overwritten():
    nmn.train("shapes", "run", overrides=TINY)
    weights = Path("run/weights.safetensors").read_bytes()
    with pytest.raises(UsageError, match="already holds a run"):
        nmn.train("shapes", "run", overrides=TINY)
    with pytest.raises(UsageError, match="seed is 0, not 1"):
        nmn.train("shapes", "run", overrides=TINY, seed=1, resume=True)
    with pytest.raises(UsageError, match="already holds other files"):
        nmn.train("shapes", ".", overrides=TINY)
    assert Path("run/weights.safetensors").read_bytes() == weights


def test_two_commands_cannot_write_one_folder():
    with writing_to(Path("run"), "run.json"), pytest.raises(UsageError, match="another command is writing"):
        nmn.train("shapes", "run", overrides=TINY)


def test_a_later_format_and_damaged_weights_are_refused(gold_run):
    shutil.copytree(gold_run, "run")
    Path("run/weights.safetensors").write_bytes(b"short")
    with pytest.raises(UsageError, match="cut short"):
        Run.open("run")
    Path("run/run.json").write_text(json.dumps({"format": 99}))
    with pytest.raises(UsageError, match="later release"):
        Run.open("run")


def test_held_out_examples_share_no_world_and_an_epoch_covers_the_rest():
    settings = Train(batch_size=16, per_question=4)
    kept, held = hold_out(Shapes(images_per_question=40).read(None, "val"), settings, 0)
    assert len(held) == 64
    assert not set(kept.world_ids) & set(held.world_ids)
    batches, seen = batch_rows(kept, np.arange(len(kept)), settings, 0), []
    while len(seen) < len(kept):
        seen += next(batches).tolist()
    assert np.array_equal(np.sort(seen), np.arange(len(kept)))
