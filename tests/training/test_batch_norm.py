"""Batch normalisation in two gloo processes against one process."""

import json
from pathlib import Path

from safetensors.torch import load_file
from torch.testing import assert_close

import nmn
from tests.training.test_processes import torchrun

# In "uneven", a rank can skip the second layer, the third gets no gradient, and the fourth runs under no_grad.
PLUGIN = """
import nmn, torch
from torch import nn

@nmn.model("uneven")
class Uneven(nmn.Model):
    def build(self, vocabularies, sizes, seed):
        self.stem = nn.Sequential(nn.Conv2d(3, 4, 8, 8), nn.BatchNorm2d(4, momentum=None), nn.ReLU())
        self.optional = nn.BatchNorm2d(4)
        self.unused = nn.Sequential(nn.Conv2d(4, 2, 1), nn.BatchNorm2d(2))
        self.monitor = nn.BatchNorm2d(4)
        self.head = nn.Linear(4, len(vocabularies["answers"]))

    def forward(self, batch):
        worlds, rows = batch.worlds
        maps = self.stem(worlds.permute(0, 3, 1, 2) / 255)[rows]
        selected = torch.tensor([len(question) % 2 == 0 for question in batch.examples.questions])
        if selected.any():
            maps = maps.index_put((selected,), self.optional(maps[selected]))
        self.unused(maps)
        with torch.no_grad():
            self.monitor(maps)
        return nmn.Prediction.of(self.head(maps.amax((2, 3))))
"""
SCRIPT = """
import json, sys, nmn, safetensors.torch
from nmn import ranks

for name, recipe in json.loads(sys.argv[1]).items():
    weights = nmn.train(recipe, f"two/{name}", device="cpu").model.state_dict()
    safetensors.torch.save_file({k: v.contiguous() for k, v in weights.items()}, f"{name}-{ranks.rank()}.safetensors")
"""
FILM = {"name": "film", "embedding": 4, "hidden": 4, "channels": 4, "blocks": 1, "projection": 4, "classifier": 4}


def test_two_processes_normalize_as_one(clevr_folder):
    Path("uneven.py").write_text(PLUGIN)
    Path("script.py").write_text(SCRIPT)
    task = {"name": "clevr", "world": "pixels", "size": [32, 48]}
    settings = {"steps": 6, "checks": 1, "holdout": 0, "optimizer": "sgd", "learning_rate": 0.01, "weight_decay": 0.1}
    film = FILM | {"strides": [8]}
    cases = {
        "repeated_images": (film, {"batch_size": 15}),
        "one_row_share": (film, {"batch_size": 3}),
        "empty_share": (film, {"batch_size": 4, "per_world": 4}),
        "one_row_batch": (film, {"batch_size": 1}),
        "skipped_layers": ("uneven", {"batch_size": 3}),
    }
    shared = {"task": task, "data": str(clevr_folder), "plugins": ["uneven.py"]}
    recipes = {name: shared | {"model": model, "train": settings | own} for name, (model, own) in cases.items()}
    torchrun("script.py", json.dumps(recipes))
    for name, recipe in recipes.items():
        first, second = load_file(f"{name}-0.safetensors"), load_file(f"{name}-1.safetensors")
        expected = dict(nmn.train(recipe, f"one/{name}", device="cpu").model.state_dict())
        assert_close(first, expected, atol=1e-5, rtol=1e-4, msg=lambda text, name=name: f"{name}: {text}")
        assert_close(first, second, atol=0, rtol=0)
