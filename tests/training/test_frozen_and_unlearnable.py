"""Networks that must stay in eval mode, and outputs that an objective cannot learn from."""

from typing import Annotated

import pytest
import torch
from torch import Tensor, nn

import nmn
from nmn import Attention, Image, Label, UsageError, Word
from nmn.registry import MODELS, STRATEGIES
from tests.conftest import TINY

Box = Annotated[Tensor, nmn.Type("Box")]


def build_frozen_network():
    return nn.Sequential(nn.Linear(1, 1), nn.BatchNorm1d(1), nn.Dropout()).requires_grad_(False).eval()


@nmn.module("re-attend", set="frozen")
class FrozenReAttend(nmn.Module):
    modes = set()  # noqa: RUF012

    def __init__(self):
        super().__init__()
        self.network, self.dropout = build_frozen_network(), nn.Dropout(0.1)

    def forward(self, word: Word, x: Attention) -> Attention:
        self.modes.add((self.dropout.training, any(layer.training for layer in self.network.modules())))
        return self.dropout(self.network(x.reshape(-1, 1)).view(x.shape).sigmoid())


class FrozenFeatures(nmn.Model):
    def build(self, vocabularies, sizes, seed):
        self.network = build_frozen_network()
        # Pretrained models load in eval mode, also when they are to be fine-tuned.
        self.head = nn.Sequential(nn.Dropout(), nn.Linear(1, len(vocabularies["answers"]))).eval()
        self.modes = set()

    def forward(self, batch):
        self.modes.add((self.head[0].training, any(layer.training for layer in self.network.modules())))
        return nmn.Prediction.of(self.head(self.network(torch.ones(len(batch.examples), 1, device=batch.device))))


@nmn.module_set("boxes")
class Boxes(nmn.ModuleSet):
    roots = (Box, Label)

    def head(self, values, kind):
        return [tuple(box) for box in values.tolist()] if kind == "Box" else values


@nmn.module("locate", set="boxes")
class Locate(nmn.Module):
    def __init__(self):
        super().__init__()
        self.linear = nn.Linear(3, 4)

    def forward(self, image: Image) -> Box:
        return self.linear(image.float().mean((1, 2)))


@nmn.module("threshold", set="boxes")
class Threshold(nmn.Module):
    def forward(self, box: Box) -> Label:
        return (box[:, :2] > 0).float()


def write_constant(question, layout: str = "locate"):
    return layout


@pytest.fixture(autouse=True)
def register_model_and_strategy(monkeypatch):
    monkeypatch.setitem(MODELS.loaded, "frozen-features", FrozenFeatures)
    monkeypatch.setitem(STRATEGIES.loaded, "constant", write_constant)


def test_frozen_network_in_a_module_stays_in_eval_mode():
    nmn.evaluate(nmn.train("shapes", "run", arm="gold", overrides=TINY | {"modules.add": ["frozen.re-attend"]}))
    assert FrozenReAttend.modes == {(True, False), (False, False)}


def test_frozen_network_in_a_model_stays_in_eval_mode_and_a_trainable_one_does_not():
    run = nmn.train("shapes", "run", arm="gold", overrides=TINY | {"model": "frozen-features"})
    nmn.evaluate(run)
    assert run.model.modes == {(True, False), (False, False)}


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"layouts": "constant"}, "answers are a list, not logits"),
        ({"layouts": {"name": "generator", "teacher": "constant"}}, "answers are a list, not logits"),
        *(
            (
                {"layouts": "policy", "modules.remove": ["threshold"], "phases": [{"objective": objective}]},
                "answers are a list, not logits",
            )
            for objective in ("reinforce", "mml")
        ),
        ({"layouts": {"name": "constant", "layout": "threshold(locate)"}}, "no weight got a gradient in 6 steps"),
    ],
    ids=["answers", "clone", "reinforce", "mml", "no gradient"],
)
def test_training_that_cannot_change_the_modules_is_an_error(changes, message):
    with pytest.raises(UsageError, match=message):
        nmn.train({"task": "shapes", "modules": {"set": "boxes"}}, "run", overrides=TINY | changes)
    with pytest.raises(UsageError):
        nmn.Run.open("run")
