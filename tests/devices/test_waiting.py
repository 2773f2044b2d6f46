"""What crosses between the host and the device in a training step. Meta tensors stand in for a GPU's.

They hold no data, so anything that would make the host wait for a GPU raises, and so does mixing devices.
"""

from pathlib import Path

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from nmn import Batch, Execution, Run
from nmn.recipe_file import RecipeFile
from nmn.tasks.task import make_task
from nmn.training.loop import make_objectives
from nmn.training.optimizer import Optimizer
from tests.photographs import write_gqa, write_vqa

META = torch.device("meta")


class Traffic(TorchDispatchMode):
    """Counts copies. One back to the host is given `reply`, of its shape."""

    def __init__(self, reply=None):
        super().__init__()
        self.reply, self.sent, self.blocking, self.returned = reply, 0, 0, 0

    def __torch_dispatch__(self, function, types, arguments=(), options=None):
        options = options or {}
        if function is torch.ops.aten._to_copy.default and options.get("device") not in (None, arguments[0].device):
            if arguments[0].is_meta:
                self.returned += 1
                return self.reply(arguments[0].shape)
            self.sent += 1
            self.blocking += not options.get("non_blocking")
        return function(*arguments, **options)


def on_meta(recipe, data, arm=None, **overrides):
    chosen = RecipeFile.load(recipe, overrides, data).arm(arm)
    task = make_task(chosen.task)
    run, examples = Run.start(Path(), chosen, task, task.read(chosen.data, "train"), 0, META)
    return run, Batch(examples.take(range(min(24, len(examples)))), META, traced=False)


def take_step(run, batch, traffic):
    objective = make_objectives(run.recipe.phases, run.model.objective)[-1]
    optimizer = Optimizer(run.model.train(), run.recipe.train.model_copy(update={"optimizer": "sgd"}))
    with traffic:
        optimizer.step(objective(run, batch, 0.0).total)
    assert any(weight.grad is not None for weight in run.model.parameters())
    return traffic


@pytest.mark.parametrize("name", ["classic", "iep", "n2nmn", "tbd", "vector"])
def test_a_step_on_given_layouts_never_waits(name, clevr_folder, shapes_folder):
    run, batch = (
        on_meta("shapes", shapes_folder, "gold") if name == "classic" else on_meta(f"clevr-{name}-small", clevr_folder)
    )
    traffic = take_step(run, batch, Traffic())
    assert (traffic.returned, traffic.blocking) == (0, 0)

    proposal, (worlds, rows) = run.model.strategy(batch), batch.worlds
    layouts, seen = proposal.layouts.take(proposal.choices[:, 0]), run.model.library.set.stem(worlds)
    with Traffic() as traffic:
        Execution(run.model.library, seen, layouts, rows, proposal.text)
    assert traffic.sent == 1


@pytest.mark.parametrize("layouts", ["aligner", "generator", "seq2seq"])
def test_cloning_never_waits(layouts, clevr_folder):
    traffic = take_step(*on_meta("clevr-tbd-small", clevr_folder, layouts=layouts), Traffic())
    assert (traffic.returned, traffic.blocking) == (0, 0)


def test_a_policy_copies_its_layouts_back_once(shapes_folder):
    run, batch = on_meta("shapes", shapes_folder, "policy")
    grammar = run.model.grammar

    def sampled(shape):
        table = np.full(shape, -1)
        table[:, :2] = [[grammar.numbers[m], grammar.symbols.add(w)] for m, w in [("measure", "is"), ("attend", "red")]]
        return torch.from_numpy(table)

    traffic = take_step(run, batch, Traffic(sampled))
    assert (traffic.returned, traffic.blocking) == (1, 0)


@pytest.mark.parametrize("recipe", ["vqa-nmn", "vqa-dnmn", "gqa-neural"])
def test_a_step_on_photographs_never_waits(recipe):
    if recipe.startswith("vqa"):
        pytest.importorskip("spacy")
    (write_vqa if recipe.startswith("vqa") else write_gqa)(Path("data"))
    changes = {"task.extraction": {"backbone": "pixels", "size": [16, 16]}}
    changes |= {"task.world": "images"} if recipe == "gqa-neural" else {"layouts": "parse"}
    traffic = take_step(*on_meta(recipe, Path("data"), **changes), Traffic())
    assert (traffic.returned, traffic.blocking) == (0, 0)


def test_teaching_the_scene_parser_never_waits(clevr_folder):
    changes = {"modules.pretrained": False, "phases.1.objective": {"name": "scenes", "rendered": 1, "crops": 1}}
    traffic = take_step(*on_meta("clevr-nsvqa", clevr_folder, **changes), Traffic())
    assert (traffic.returned, traffic.blocking) == (0, 0)
