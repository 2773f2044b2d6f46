"""Full-size TbD, IEP and Vector-NMN on a GPU, against one question at a time. Both sides read one .h5 file."""

import copy
import itertools
import json
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import torch
import torch.nn.functional as F
from torch.utils.flop_counter import FlopCounterMode

from nmn import Batch, Examples, Run
from nmn.devices import Precision
from nmn.evaluation.evaluate import evaluate_examples
from nmn.execution.executor import Executor
from nmn.execution.graph_cache import GraphCache
from nmn.training.loop import Trainer

from .one_at_a_time import BATCH, SHAPE, OneAtATime
from .runs import first_questions, shuffled, start
from .timing import Bench, Job, Measurement, paired, seconds

IMAGE_COUNT, QUESTIONS_PER_IMAGE = 2048, 10
WARMUP_STEPS, TIMED_STEPS, CLONING_STEPS, REPEATS = 100, 100, 400, 3
POLICY_SAMPLES = 2
_BASELINE = "one at a time, TF32"


def benchmarks(bench: Bench) -> Iterator[Measurement]:
    """Our training step includes clipping and Adam; the baseline's is only forward and backward."""
    if bench.device.type != "cuda":
        return
    peak = measure_matrix_peak(bench.device)
    yield Measurement("bf16 matrix product", peak / 1e12, unit="TFLOP/s")
    for name in ("tbd", "iep", "vector"):
        run, examples = start_run(bench, name, layouts="gold", phases=[{}])
        yield from measure_evaluation(name, run, examples, peak)
        yield measure_training(name, run, examples, peak)
    yield measure_training("tbd", *start_run(bench, "tbd", executor="stacked"), peak)
    yield measure_policy(bench)


def write_dataset(bench: Bench) -> Path:
    """A CLEVR directory whose val split repeats the sample's programs on IMAGE_COUNT images of random features."""
    directory, name = bench.folder / "cuda", "questions/CLEVR_val_questions.json"
    if directory.exists():
        return directory
    (directory / name).parent.mkdir(parents=True)
    records = itertools.cycle(json.loads((first_questions(bench) / name).read_bytes())["questions"])
    questions = []
    for index, record in enumerate(itertools.islice(records, IMAGE_COUNT * QUESTIONS_PER_IMAGE)):
        image = index // QUESTIONS_PER_IMAGE
        identity = {"question_index": index, "image_index": image, "image_filename": f"CLEVR_val_{image:06}.png"}
        questions.append(record | identity)
    (directory / name).write_text(json.dumps({"questions": questions}))
    with h5py.File(directory / "val_features.h5", "w") as file:
        file["features"] = torch.randn(IMAGE_COUNT, *SHAPE, device=bench.device).relu_().cpu().numpy()
    return directory


def start_run(bench: Bench, name: str, **changes: Any) -> tuple[Run, Examples]:
    """An untrained run of the full-size recipe of a module set, and its examples."""
    data = write_dataset(bench)
    changes.setdefault("executor", "static")
    changes.update(train__batch_size=BATCH, train__holdout=0, task__features=str(data))
    run, examples = start(bench, f"clevr-{name}", data, **changes)
    run.folder.mkdir(exist_ok=True)
    return run, examples


def measure_evaluation(name: str, run: Run, examples: Examples, peak: float) -> Iterator[Measurement]:
    """Questions in the file's order. Each pass reads every image from the host."""
    run.network().executor = Executor("stacked")  # a pass is too short to capture a graph
    sample = examples.take(range(BATCH * (1 if name == "vector" else 4)))
    baseline = partial(OneAtATime(run).run, sample, False)
    flops = _count_flops(run, examples.take(range(512)), train=False)
    precisions: list[Precision] = ["bf16", "fp32"]
    for precision in precisions:
        job = partial(evaluate_examples, run, examples, precision)
        first_pass, _ = seconds(job), seconds(baseline)
        timed = paired(
            f"{name}, evaluation, {precision}, stacked",
            len(examples),
            job,
            _BASELINE,
            baseline,
            REPEATS,
            "",
            len(sample),
        )
        yield replace(timed, note=f"{flops * timed.rate / peak:.1%} of the bf16 peak; first pass {first_pass:.1f} s")
    run.network().executor = Executor(run.recipe.executor)


def measure_training(name: str, run: Run, examples: Examples, peak: float) -> Measurement:
    """Steps of `nmn train` on shuffled batches, after those that capture the graph and fill the world cache."""
    sample = shuffled(examples, BATCH)
    baseline = partial(OneAtATime(run).run, sample, True)
    flops = _count_flops(run, sample, train=True)
    steps = Trainer(run, examples).run_steps()
    warmup, _ = seconds(partial(_take_steps, steps, WARMUP_STEPS)), seconds(baseline)
    job = partial(_take_steps, steps, TIMED_STEPS)
    timed = paired(
        f"{name}, training, bf16, {run.recipe.executor}",
        TIMED_STEPS * BATCH,
        job,
        _BASELINE,
        baseline,
        REPEATS,
        "",
        BATCH,
    )
    share = flops * timed.rate / peak
    return replace(timed, note=f"{share:.1%} of the bf16 peak; first {WARMUP_STEPS} steps {warmup:.1f} s")


def measure_policy(bench: Bench) -> Measurement:
    """REINFORCE with TbD's modules, after cloning. The baseline samples from the same decoder, in a batch."""
    reinforce = {"name": "reinforce", "samples": POLICY_SAMPLES, "modules": "mean", "entropy": 0.005}
    step_count = WARMUP_STEPS + REPEATS * TIMED_STEPS
    run, examples = start_run(
        bench,
        "tbd",
        layouts={"name": "policy", "teacher": "gold", "embedding": 48, "hidden": 128},
        phases=[
            {"objective": "clone", "share": CLONING_STEPS},
            {"objective": reinforce, "share": step_count, "rate": 0.05},
        ],
        train__steps=CLONING_STEPS + step_count,
        train__strategy_learning_rate=0.005,
    )
    steps = Trainer(run, examples).run_steps()
    _take_steps(steps, CLONING_STEPS + WARMUP_STEPS)
    baseline = _build_policy_baseline(run, shuffled(examples, BATCH))
    baseline()
    job, note = partial(_take_steps, steps, TIMED_STEPS), f"{POLICY_SAMPLES} sampled layouts per question"
    return paired(
        "tbd, policy training, bf16, static", TIMED_STEPS * BATCH, job, _BASELINE, baseline, REPEATS, note, BATCH
    )


def measure_matrix_peak(device: torch.device, size: int = 8192) -> float:
    """FLOP/s of a large bf16 matrix product on random data."""
    matrix = torch.randn(size, size, device=device, dtype=torch.bfloat16)
    return 10 * 2 * size**3 / min(seconds(lambda: [matrix @ matrix for _ in range(10)]) for _ in range(3))


def _take_steps(steps: Iterator[object], count: int) -> None:
    for _ in range(count):
        next(steps)


def _build_policy_baseline(run: Run, examples: Examples) -> Job:
    modules, strategy = OneAtATime(run), copy.deepcopy(run.network().strategy)
    for layer in strategy.modules():
        if isinstance(layer, GraphCache):
            layer.mode = "per-word"
    labels = torch.from_numpy(run.vocabularies["answers"].encode(examples.answers or []).repeat(POLICY_SAMPLES))

    def take_step() -> None:
        proposal = strategy(Batch(examples, run.device), POLICY_SAMPLES)
        column = proposal.layouts.to_column()
        logits = modules.compute_logits(examples.world_ids, [[column[n] for n in row] for row in proposal.choices])
        losses = F.cross_entropy(logits, labels.to(run.device), reduction="none")
        log_prob = proposal.log_prob_of(proposal.choices, losses.new_zeros(1)).flatten()
        (losses + losses.detach() * log_prob).mean().backward()

    return take_step


def _count_flops(run: Run, examples: Examples, train: bool) -> float:
    """FLOPs per question of the distinct nodes, without padding. They are counted on meta tensors."""
    network = copy.deepcopy(run.network()).to("meta")
    network.executor = Executor("per-word")
    with FlopCounterMode(display=False) as counter, torch.set_grad_enabled(train):
        output = network(Batch(examples, torch.device("meta"), traced=False)).output
        if train:
            output.sum().backward()
    return counter.get_total_flops() / len(examples)
