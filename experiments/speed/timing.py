"""Timing a job beside its baseline, in the same process and in alternation."""

import gc
import os
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import torch

import nmn
from nmn.cache import cache_folder, key_of
from nmn.execution.plan import Plan

Job = Callable[[], object]


@dataclass(frozen=True)
class Measurement:
    """Items a second unless `unit` says otherwise, as medians. `ratio` is the median over the pairs of runs."""

    name: str
    rate: float
    baseline: str = ""
    baseline_rate: float | None = None
    ratio: float | None = None
    note: str = ""
    unit: str = "a second"


def seconds(job: Job) -> float:
    """How long `job` takes, with the GPU's work finished."""
    gc.collect()
    started = time.perf_counter()
    job()
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    return time.perf_counter() - started


@dataclass(frozen=True)
class Bench:
    """What every benchmark gets: the device, a scratch folder that lasts for the whole run, and real data if any."""

    device: torch.device
    folder: Path
    clevr: Path | None  # a CLEVR download, whose programs are used in place of generated ones

    def generated(self, task: str, **options: object) -> Path:
        """A dataset with a seed that no recipe uses, made once."""
        out = self.folder / f"{task}-{key_of(options)}"
        if not out.exists():
            nmn.generate(task, out, seed=9, options=options)
        return out

    @contextmanager
    def cold_cache(self) -> Iterator[None]:
        """An empty cache, but for spaCy's model."""
        before, empty = cache_folder(), Path(tempfile.mkdtemp(dir=self.folder))
        for model in before.glob("en_core_web_sm-*"):
            (empty / model.name).symlink_to(model)
        os.environ["NMN_CACHE"] = str(empty)
        try:
            yield
        finally:
            os.environ["NMN_CACHE"] = str(before)

    def programs(self) -> Path:
        """A CLEVR folder with questions and scenes."""
        return self.clevr or self.generated("clevr", train_images=250, val_images=250, size=[32, 48])


def alone(name: str, items: int, job: Job, repeats: int = 3, note: str = "") -> Measurement:
    """Time a job that has no baseline."""
    return Measurement(name, items / statistics.median(seconds(job) for _ in range(repeats)), note=note)


def shared_note(plan: Plan) -> str:
    """How much of a batch the planner found to be repeats."""
    return f"{1 - len(plan.first_row) / len(plan.node_of_row):.0%} of nodes shared"


def paired(
    name: str,
    items: int,
    job: Job,
    baseline: str,
    rival: Job,
    repeats: int = 5,
    note: str = "",
    rival_items: int | None = None,
) -> Measurement:
    """Time `job` and `rival` in turn. Each processes `items` items, unless `rival_items` is given."""
    pairs = [(items / seconds(job), (rival_items or items) / seconds(rival)) for _ in range(repeats)]
    rate, baseline_rate = map(statistics.median, zip(*pairs, strict=True))
    return Measurement(name, rate, baseline, baseline_rate, statistics.median(a / b for a, b in pairs), note)
