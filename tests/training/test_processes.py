"""Two gloo processes under torchrun against one process."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from safetensors.torch import load_file
from torch.testing import assert_close

import nmn

# One layout for each question, with different modules; the third has none, so some steps leave a process without work.
STRATEGY = """
import nmn

@nmn.strategy("patchy")
def patchy(question):
    words = nmn.tokenize(question)
    region = f"attend[{words[2]}]"
    return [f"measure[is]({region})", f"classify[a](re-attend[b]({region}))", None][len(words) % 3]
"""
SCRIPT = """
import json, sys, nmn, safetensors.torch
from nmn import ranks

run = nmn.train("shapes", "two", **json.loads(sys.argv[1]))
safetensors.torch.save_file(run.model.state_dict(), f"rank-{ranks.rank()}.safetensors")
"""


def torchrun(*arguments):
    command = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--standalone",
        "--local-addr",
        "127.0.0.1",
        "--nproc-per-node",
        "2",
    ]
    environment = os.environ | {"OMP_NUM_THREADS": "1", "CUDA_VISIBLE_DEVICES": ""}
    finished = subprocess.run([*command, *arguments], capture_output=True, text=True, env=environment, timeout=200)
    assert finished.returncode == 0, finished.stderr[-3000:]
    return finished.stdout


@pytest.fixture
def options(shapes_folder):
    Path("patchy.py").write_text(STRATEGY)
    changes = {
        "train.steps": 30,
        "train.checks": 2,
        "train.batch_size": 4,
        "train.per_question": 2,
        "eval_batch_size": 13,
    }
    changes |= {"train.optimizer": "sgd", "train.weight_decay": 0.01}
    return {
        "data": str(shapes_folder),
        "arm": "patchy",
        "plugins": ["patchy.py"],
        "overrides": changes,
        "device": "cpu",
    }


def test_two_processes_train_and_score_as_one(options, cli):
    Path("script.py").write_text(SCRIPT)
    torchrun("script.py", json.dumps(options))
    one = nmn.train("shapes", "one", **options)
    first, second = load_file("rank-0.safetensors"), load_file("rank-1.safetensors")
    assert_close(first, second, atol=0, rtol=0)
    assert_close(first, load_file("two/weights.safetensors"), atol=0, rtol=0)
    assert_close(first, dict(one.model.state_dict()), atol=1e-6, rtol=1e-4)

    command = "eval two --plugin patchy.py --device cpu --json --records"
    together, alone = json.loads(torchrun("-m", "nmn", *command.split(), "two.jsonl")), cli(f"{command} one.jsonl").json
    assert together["invalid_layouts"] > 0
    assert together | {"questions_per_second": 0} == alone | {"questions_per_second": 0}
    assert Path("two.jsonl").read_text() == Path("one.jsonl").read_text()
