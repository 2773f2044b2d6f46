import json
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from torch.testing import assert_close

import nmn
from nmn import Batch, Run
from nmn.devices import at_precision, resolve_precision
from nmn.models.world_cache import WorldCache
from tests.photographs import write_gqa, write_vqa

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA device")
RECIPES = ["shapes", "clevr-symbolic", *(f"clevr-{name}-small" for name in ("iep", "n2nmn", "tbd", "vector"))]


@pytest.mark.parametrize("precision", ["fp32", "bf16"])
@pytest.mark.parametrize("recipe", RECIPES)
def test_a_run_learns_on_cuda_and_answers_as_on_the_cpu(recipe, precision, clevr_folder, shapes_folder):
    changes = {"train.steps": 40, "train.checks": 4, "train.precision": precision, "phases": [{}]}
    data = shapes_folder if recipe == "shapes" else clevr_folder
    run = nmn.train(recipe, "run", data=data, overrides=changes)
    assert run.device.type == "cuda"
    log = [json.loads(line)["loss"] for line in nmn.files.read_lines(run.folder / "metrics.jsonl")]
    assert log[-1] < log[0]
    outputs = []
    for opened in (Run.open("run", device="cpu"), Run.open("run", device="cuda")):
        with (
            torch.no_grad(),
            nmn.evaluation.evaluate.using_layouts(opened, "gold"),
            at_precision(opened.device, "fp32"),
        ):
            output = opened.model(Batch(opened.model.prepare(opened.read()), opened.device)).output
        outputs.append(output if isinstance(output, list) else output.cpu())
    if recipe == "clevr-symbolic":
        assert outputs[0] == outputs[1]
    else:
        assert_close(*outputs, atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize("recipe", ["vqa-nmn", "vqa-dnmn", "vqa-n2nmn", "gqa-neural", "clevr-weak", "clevr-nsvqa"])
def test_other_recipes_train_on_cuda_and_open_on_the_cpu(recipe, clevr_folder):
    changes, data = {"train.steps": 20, "train.checks": 2, "train.batch_size": 16}, Path("data")
    if recipe.startswith("clevr"):
        data = clevr_folder
        changes |= {"modules.pretrained": False} if recipe == "clevr-nsvqa" else {}
    else:
        (write_vqa if recipe.startswith("vqa") else write_gqa)(data)
        changes |= {"task.extraction": {"backbone": "pixels", "size": [16, 16]}}
        changes |= {"task.world": "images"} if recipe == "gqa-neural" else {}
    if recipe.startswith("vqa"):
        pytest.importorskip("spacy")
    nmn.train(recipe, "run", data=data, overrides=changes)
    first, second = (nmn.evaluate("run", split="train", device=device).answers for device in ("cpu", "cuda"))
    assert sum(a == b for a, b in zip(first, second, strict=True)) >= 0.9 * len(first)


def test_a_policy_trains_and_resumes_on_cuda(shapes_folder):
    options = {"data": shapes_folder, "arm": "policy", "overrides": {"train.steps": 20}}
    first = nmn.evaluate(nmn.train("shapes", "run", **options))
    assert first.answers == nmn.evaluate(nmn.train("shapes", "run", resume=True, **options)).answers


def test_training_is_bf16_with_resident_worlds_and_static_replays_graphs(clevr_folder, monkeypatch):
    replays, caches = [], []
    replay, gather = torch.cuda.CUDAGraph.replay, WorldCache.gather
    monkeypatch.setattr(torch.cuda.CUDAGraph, "replay", lambda graph: replays.append(replay(graph)))
    monkeypatch.setattr(WorldCache, "gather", lambda cache, ids: caches.append(cache) or gather(cache, ids))
    losses = {}
    for executor in ("per-word", "auto", "static"):
        changes = {"train.steps": 60, "train.checks": 2, "phases": [{}], "executor": executor}
        run = nmn.train("clevr-tbd-small", executor, data=clevr_folder, overrides=changes)
        losses[executor] = json.loads((run.folder / "metrics.jsonl").read_text().splitlines()[-1])["loss"]
        assert (len(replays) > 30) == (executor == "static")
    assert len(caches) > 100
    assert resolve_precision(run.device, run.recipe.train.precision) == "bf16"
    assert [losses["auto"], losses["static"]] == pytest.approx([losses["per-word"]] * 2, rel=0.2)


@pytest.mark.parametrize(
    "setting", ["torch.backends.fp32_precision = 'tf32'", "torch.set_float32_matmul_precision('high')"]
)
def test_fp32_is_not_tf32_whichever_api_the_user_set(setting):
    script = f"""
import torch
from nmn.devices import at_precision
{setting}
x, weight = torch.randn(8, 256, 16, 16, device="cuda"), torch.randn(256, 256, 1, 1, device="cuda")
expected = torch.conv2d(x.double(), weight.double())
with at_precision(x.device, "fp32"):
    for actual in (torch.conv2d(x, weight), torch.einsum("nchw,oc->nohw", x, weight[:, :, 0, 0])):
        assert (actual - expected).norm() < 1e-5 * expected.norm()
"""
    finished = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert finished.returncode == 0, finished.stderr
