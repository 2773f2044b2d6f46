"""TbD at full size against one question at a time, as the published programs run it, with the same weights."""

import multiprocessing
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial

import numpy as np
import torch
import torch.nn.functional as F
from torch.utils.flop_counter import FlopCounterMode

from nmn import Batch, Examples, Packed, Run
from nmn.devices import Precision, at_precision, choose_eval_batch_size, has_native_bf16
from nmn.evaluation.evaluate import evaluate_examples
from nmn.execution.plan import make_plan
from nmn.models.loading import Loader
from nmn.training.supervised import Answers

from .one_at_a_time import BATCH, SHAPE, run_baseline
from .runs import on_features
from .timing import Bench, Job, Measurement, paired, seconds, shared_note


def benchmarks(bench: Bench) -> Iterator[Measurement]:
    """Reading the features from an .h5 file counts on both sides. A training step is forward and backward."""
    run, examples = on_features(bench, "clevr-tbd", SHAPE)
    scale = 1 if bench.device.type == "cpu" else 4
    in_order, mixed = np.arange(4 * BATCH * scale), np.random.default_rng(0).permutation(len(examples))[: BATCH * scale]
    precisions: list[Precision] = ["fp32", "bf16"] if has_native_bf16(bench.device) else ["fp32"]
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as other:

        def baseline(rows: np.ndarray, train: bool) -> np.ndarray:
            return other.submit(run_baseline, bench, rows, train).result()

        expected = baseline(in_order[:BATCH], False)
        for precision in precisions:
            with torch.no_grad(), at_precision(run.device, precision):
                logits = run.model(Batch(examples.take(in_order[:BATCH]), run.device)).output.float().cpu().numpy()
            limits = (
                f"of {_peak(bench.device, precision):,.0f} GFLOP/s; logits within {np.abs(logits - expected).max():.0e}"
            )
            for name, rows, job in (("evaluation", in_order, evaluate_examples), ("training", mixed, _train)):
                part = examples.take(rows[: BATCH if job is _train else choose_eval_batch_size(run.device)])
                with FlopCounterMode(display=False) as counter:
                    job(run, part, precision)
                shared = shared_note(
                    make_plan(run.network().library, Packed.of(run.network().grammar, part.gold or []), part.world_ids)
                )
                ours, theirs = partial(job, run, examples.take(rows), precision), partial(baseline, rows, job is _train)
                timed = paired(f"tbd, {name}, {precision}", len(rows), ours, "one at a time, fp32", theirs, repeats=7)
                achieved = counter.get_total_flops() / len(part) * timed.rate / 1e9
                yield replace(timed, note=f"{shared}; {achieved:,.0f} {limits}")


def _train(run: Run, examples: Examples, precision: Precision) -> None:
    for batch in Loader(examples.in_parts(BATCH), run.model.train(), run.device):
        run.model.zero_grad()
        with at_precision(run.device, precision):
            loss = Answers()(run, batch, 0.0)
        with at_precision(run.device, "fp32"):
            loss.total.backward()


def _peak(device: torch.device, precision: Precision) -> float:
    """GFLOP/s of a large convolution, which is the most that this machine was seen to do."""
    dtype = torch.bfloat16 if precision == "bf16" else torch.float32
    count = 64 if device.type == "cpu" else 2048
    maps = torch.randn(count, 256, 16, 16, device=device, dtype=dtype).contiguous(memory_format=torch.channels_last)
    job: Job = partial(F.conv2d, maps, torch.randn(256, 256, 3, 3, device=device, dtype=dtype))
    return 2 * count * 14 * 14 * 256 * 256 * 9 / min(seconds(job) for _ in range(5)) / 1e9
