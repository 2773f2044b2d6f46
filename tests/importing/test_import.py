"""Checkpoints in the published layouts, each against a plain evaluation of its weights."""

import json
import os
import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.testing import assert_close

import nmn
from nmn import Batch, Layout, UsageError
from nmn.importing.clevr import _tbd_layers
from nmn.tasks.clevr import Clevr
from nmn.tasks.clevr.encoded_questions import SPECIAL_TOKENS, call_of
from nmn.tasks.clevr.functions import ANSWERS, FUNCTIONS
from nmn.tasks.task import Files

TOKENS = sorted(Layout(n, (w,) if w else ()).call for n, f in FUNCTIONS.items() for w in f.words or [None])
WIDTH = 6


def numbered(tokens):
    return {token: number for number, token in enumerate([*SPECIAL_TOKENS, *sorted(set(tokens))])}


def words_of(question):
    return question.replace(";", " ;").replace("?", "").split(" ")


def iep_engine(normalised):
    def block():
        return nn.ModuleDict({name: nn.Conv2d(WIDTH, WIDTH, 3, padding=1) for name in ("conv1", "conv2")})

    def norm():
        return [nn.BatchNorm2d(WIDTH, momentum=1)] * normalised

    parts = {
        "stem": nn.Sequential(
            nn.Conv2d(20, WIDTH, 3, padding=1), *norm(), nn.ReLU(), nn.Conv2d(WIDTH, WIDTH, 3, padding=1), nn.ReLU()
        ),
        "classifier": nn.Sequential(
            *(nn.Conv2d(WIDTH, WIDTH, 1), *norm(), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten()),
            *(nn.Linear(WIDTH * 49, 8), nn.ReLU(), nn.Linear(8, 32)),
        ),
    }
    for token in [*SPECIAL_TOKENS, *TOKENS]:
        binary = call_of(token).arity == 2
        parts[token] = (
            nn.ModuleDict({"proj": nn.Conv2d(2 * WIDTH, WIDTH, 1), "res_block": block()}) if binary else block()
        )
    engine = nn.ModuleDict(parts)
    engine.classifier(engine.stem(torch.randn(4, 20, 14, 14)))  # gives the normalisation its statistics
    return engine.eval()


def tbd_weights():
    shapes = {"stem.0": (WIDTH, 20, 3, 3), "stem.2": (WIDTH, WIDTH, 3, 3), "classifier.0": (WIDTH, WIDTH, 1, 1)}
    shapes |= {"classifier.4": (8, WIDTH * 49), "classifier.6": (28, 8)}
    for token in TOKENS:
        function = FUNCTIONS[call_of(token).module]
        for ours, theirs in _tbd_layers(function).items():
            odd = {"to_mask": (1, WIDTH + (function.kind == "same"), 1, 1), "projection": (WIDTH, 2 * WIDTH, 1, 1)}
            shapes[f"{token}.{theirs}"] = odd.get(ours, (WIDTH, WIDTH, 3, 3))
    weights = {f"{name}.weight": torch.randn(shape) for name, shape in shapes.items()}
    return weights | {f"{name}.bias": torch.zeros(shape[0]) for name, shape in shapes.items()}


def generator_of(vocabulary):
    words, calls = vocabulary["question_token_to_idx"], vocabulary["program_token_to_idx"]
    return nn.ModuleDict(
        {
            "encoder_embed": nn.Embedding(len(words), 16),
            "encoder_rnn": nn.LSTM(16, 48, 2, batch_first=True),
            "decoder_embed": nn.Embedding(len(calls), 16),
            "decoder_rnn": nn.LSTM(64, 48, 2, batch_first=True),
            "decoder_linear": nn.Linear(48, len(calls)),
        }
    )


def run_iep(engine, maps, node):
    inputs, own = [run_iep(engine, maps, child) for child in node.children] or [maps], engine[node.call]
    x, own = (own.proj(torch.cat(inputs, 1)).relu(), own.res_block) if len(inputs) == 2 else (inputs[0], own)
    return (x + own.conv2(own.conv1(x).relu())).relu()


@pytest.fixture
def examples(clevr_folder):
    return Clevr().read(clevr_folder, "val")


@pytest.fixture
def vocabulary(examples):
    words = [word for question in examples.questions for word in words_of(question)]
    return {
        f"{kind}_token_to_idx": numbered(own)
        for kind, own in {"question": words, "program": TOKENS, "answer": ANSWERS}.items()
    }


@pytest.mark.parametrize("normalised", [False, True])
def test_an_iep_engine(normalised, examples, vocabulary, clevr_folder):
    engine, maps = iep_engine(normalised), torch.randn(4, 20, 14, 14)
    saved = {"execution_engine_state": engine.state_dict(), "program_generator_state": None, "vocab": vocabulary}
    torch.save(saved | {"train_losses": [np.float64(1)]}, "engine.pt", _use_new_zipfile_serialization=False)
    with h5py.File("val.h5", "w") as file:
        file["features"] = maps.numpy()
    nmn.import_checkpoint("iep", "engine.pt", "run")
    run = nmn.Run.open("run", device="cpu")
    read = run.task.read_files(Files(clevr_folder / "questions/CLEVR_val_questions.json", features=Path("val.h5")))
    stems = engine.stem(maps)
    roots = [run_iep(engine, stems[w, None], p) for w, p in zip(examples.world_ids, examples.layouts, strict=True)]
    assert_close(run.model(Batch(read, run.device)).output, engine.classifier(torch.cat(roots))[:, 4:])
    assert run.vocabularies["answers"].words[:3] == ["0", "1", "10"]


def test_a_program_generator_writes_what_it_did_before(examples, vocabulary, clevr_folder):
    torch.manual_seed(0)
    words, calls = vocabulary["question_token_to_idx"], vocabulary["program_token_to_idx"]
    model = generator_of(vocabulary)
    few = examples.take(np.argsort(examples.gold.sizes)[:4])

    def fit(question, program):
        asked = torch.tensor([1, *map(words.get, words_of(question)), 2])
        wanted = torch.tensor([1, *(calls[node.call] for _, node in program.walk()), 2])
        summary = model.encoder_rnn(model.encoder_embed(asked))[0][-1].expand(len(wanted) - 1, -1)
        states = model.decoder_rnn(torch.cat([summary, model.decoder_embed(wanted[:-1])], 1))[0]
        return F.cross_entropy(model.decoder_linear(states), wanted[1:], reduction="sum")

    optimizer = torch.optim.Adam(model.parameters(), 0.01)
    # below log 2, each token is the likeliest
    while (loss := sum(map(fit, few.questions, few.layouts, strict=True))) > 0.5:
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    torch.save({"program_generator_state": model.state_dict()}, "generator.pt")
    with pytest.raises(UsageError, match="add --vocabulary"):
        nmn.import_checkpoint("iep", "generator.pt", "run")
    Path("vocab.json").write_text(json.dumps(vocabulary))
    nmn.import_checkpoint("iep", "generator.pt", "run", vocabulary="vocab.json")
    assert nmn.layout(few.questions, "run") == list(few.layouts)
    assert nmn.evaluate("run", clevr_folder).summary()["invalid_layouts"] == 0


def test_tbd_gives_the_outside_baselines_logits(real_data, cli):
    tool = real_data.parent / "tools/tbd_baseline.py"
    if not tool.is_file():
        pytest.skip("there is no tools/tbd_baseline.py beside the real data")
    questions = real_data / "clevr/questions/CLEVR_val_questions.json"
    for job in (["make", ".", "--questions", questions, "--count", "90"], ["eval", "."]):
        subprocess.run(
            [sys.executable, tool, *job], check=True, capture_output=True, env=os.environ | {"OMP_NUM_THREADS": "1"}
        )
    baseline = json.loads(Path("baseline.json").read_text())
    torch.save({"epoch": 3, "state_dict": torch.load("tbd.pt")}, "notebook.pt")
    cli("import tbd notebook.pt --out run")
    cli("eval run --questions questions.json --features features.h5 --layouts gold --predictions answers.txt")
    assert Path("answers.txt").read_text().split() == baseline["answers"]
    run = nmn.Run.open("run", device="cpu")
    examples = run.task.read_files(Files(Path("questions.json"), features=Path("features.h5")))
    with torch.no_grad():
        assert_close(run.model(Batch(examples, run.device)).output, torch.tensor(baseline["logits"]), atol=1e-4, rtol=0)


class Payload:
    def __reduce__(self):
        return Path.touch, (Path("ran"),)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ({"x": Payload()}, "was not opened"),
        ({"stem.0.weight": torch.zeros(1)}, "no layer 'classifier.0'"),
        ([1], "holds a list"),
    ],
    ids=["code", "partial", "list"],
)
def test_other_files_are_refused_and_run_nothing(cli, content, message):
    torch.save(content, "odd.pt")
    assert message in cli("import tbd odd.pt --out run", status=2).err
    Path("odd.pt").write_bytes(Path("odd.pt").read_bytes()[:100])
    assert "odd.pt" in cli("import iep odd.pt --out run", status=2).err
    assert [path.name for path in Path().iterdir()] == ["odd.pt"]
