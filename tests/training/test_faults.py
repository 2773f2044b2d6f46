"""Being killed, interrupted or out of space; and being run in another way."""

import errno
import itertools
import json
import multiprocessing
import os
import signal
from pathlib import Path

import pytest
import safetensors.torch
import torch

import nmn
from nmn import Run, UsageError
from nmn.training.loop import Trainer
from tests.conftest import TINY, same_weights

SEARCH = {
    "task.train_examples": 24,
    "task.test_examples": 4,
    "train.steps": 5,
    "layouts.expressions": 3,
    "layouts.beam": 1,
    "train.checks": 2,
    "train.batch_size": 4,
}
IMAGES = {"train_images": 2, "val_images": 1, "size": [16, 24]}


class Killed(BaseException):
    pass


def contents(folder):
    """What a command wrote, but for timings."""
    timed = ("run.json", "metrics.jsonl", "results.json", "report.html", "scores-val.json", "checkpoint.pt")
    files = [path for path in sorted(Path(folder).rglob("[!.]*")) if path.is_file()]
    return {path.relative_to(folder): path.name in timed or path.read_bytes() for path in files}


JOBS = {
    "train": lambda out, _: nmn.train("olympics", out, overrides=SEARCH, resume=True),
    "compare": lambda out, _: nmn.compare(
        "shapes", out, arms=["gold"], overrides=TINY | {"train.steps": 2, "train.checks": 1}
    ),
    "generate": lambda out, _: nmn.generate("clevr", out, options=IMAGES),
    "features": lambda out, clevr: nmn.features(clevr / "images", out, backbone="pixels", size=(16, 16)),
}


@pytest.mark.parametrize("name", JOBS)
def test_a_kill_in_the_middle_of_any_write_changes_nothing(name, clevr_folder, monkeypatch):
    monkeypatch.setattr("nmn.vision.store_writing._SECONDS_BETWEEN_SAVES", -1)
    monkeypatch.setattr("nmn.vision.store_writing._BATCH", 5)
    monkeypatch.setattr("nmn.comparison.compare.comparison_page", lambda *_: "")
    JOBS[name]("unbroken", clevr_folder)
    replace = Path.replace
    for fatal in itertools.count():
        writes = itertools.count()

        def die(scratch, target, fatal=fatal, writes=writes):
            if next(writes) == fatal:
                raise Killed
            return replace(scratch, target)

        with monkeypatch.context() as patch:
            patch.setattr(Path, "replace", die)
            patch.setattr(Path, "unlink", lambda *_, **__: None)  # a killed process tidies nothing
            try:
                JOBS[name](f"broken-{fatal}", clevr_folder)
                break
            except Killed:
                pass
        JOBS[name](f"broken-{fatal}", clevr_folder)
        found = {path: own for path, own in contents(f"broken-{fatal}").items() if path.name != "checkpoint.pt"}
        assert found == contents("unbroken"), fatal
    assert fatal > 3


def test_half_a_generated_dataset_is_neither_read_nor_mixed_with_another(monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr("nmn.tasks.shapes.generate_part", lambda *_: 1 / 0)
        nmn.generate("shapes", "data")
    with pytest.raises(UsageError, match="partly generated"):
        nmn.train("shapes", "run", data="data")
    with pytest.raises(UsageError, match="another dataset"):
        nmn.generate("shapes", "data", seed=1)


def before_step(patch, number, action):
    step = Trainer._step

    def then(self, *batch):
        if self.state.step == number:
            action(self)
        step(self, *batch)

    patch.setattr(Trainer, "_step", then)


@pytest.fixture
def as_in_a_terminal():
    """A shell's background jobs start with SIGINT ignored, which training respects."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_ctrl_c_saves(number, cli, monkeypatch, as_in_a_terminal):
    line = "train olympics " + " ".join(f"--set {key}={value}" for key, value in SEARCH.items())
    cli(f"{line} --out unbroken")
    with monkeypatch.context() as patch:
        before_step(patch, 3, lambda _: os.kill(os.getpid(), number))
        assert "checkpoint at step 4" in cli(f"{line} --out run", status=130).err
    cli(f"{line} --out run --resume")
    assert same_weights(Run.open("run").model, Run.open("unbroken").model)


def full_disk(*_):
    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


@pytest.mark.parametrize("fault", ["No space left", "stopped being finite"])
def test_a_fault_stops_with_the_last_checkpoint_intact(fault, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(UsageError, match=fault):
        if "space" in fault:
            before_step(patch, 4, lambda _: patch.setattr(os, "fsync", full_disk))
        else:
            before_step(
                patch, 4, lambda trainer: [p.data.fill_(torch.nan) for p in trainer.run.model.library.parameters()]
            )
        nmn.train("shapes", "run", overrides=TINY)
    resumed = nmn.train("shapes", "run", overrides=TINY, resume=True)
    assert same_weights(resumed.model, nmn.train("shapes", "unbroken", overrides=TINY).model)


def train_with(workers, out):
    torch.set_num_threads(1)
    nmn.train("shapes", out, arm="policy", overrides=TINY | {"workers": workers}, device="cpu")


@pytest.mark.filterwarnings("ignore:.*multi-threaded.*fork")
@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_workers_and_start_methods_change_nothing(method):
    child = multiprocessing.get_context(method).Process(target=train_with, args=(2, "child"))
    child.start()
    child.join(200)
    train_with(0, "here")
    ours, theirs = (safetensors.torch.load_file(f"{name}/weights.safetensors") for name in ("here", "child"))
    assert all(map(torch.equal, ours.values(), theirs.values(), strict=True))


def test_training_reads_no_split_but_its_own(monkeypatch):
    read, asked = nmn.tasks.shapes.Shapes.read, set()
    monkeypatch.setattr(
        nmn.tasks.shapes.Shapes, "read", lambda self, data, split: asked.add(split) or read(self, data, split)
    )
    nmn.train("shapes", "run", overrides=TINY | {"split": "test", "train.holdout": 0.2})
    assert asked == {"train"}
    assert json.loads(Path("run/run.json").read_text())["summary"]["held_out"] > 0
