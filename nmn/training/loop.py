"""The training loop. Phases, objectives and models are all configuration."""

import itertools
import math
import time
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch

from .. import processes, ranks
from ..devices import at_precision, resolve_precision
from ..errors import UsageError
from ..evaluation.evaluate import answer_all
from ..interruption import deferred
from ..models.loading import Loader
from ..models.model import Batch
from ..options import construct
from ..progress import note, progress_bar
from ..recipe import Choice, Phase
from ..registry import OBJECTIVES
from ..run import METRICS, Run, read_manifest
from ..seeding import derive_seed, seed_step
from ..tasks.examples import Examples
from ..writing import to_json, write_text
from .batches import batch_rows, hold_out, phase_rows
from .checkpoint import CHECKPOINT, State, read_checkpoint, write_checkpoint
from .objective import Loss, Objective
from .optimizer import Optimizer
from .supervised import Answers, Clone


def make_objectives(phases: list[Phase], usual: str) -> list[Objective]:
    """The objective of each phase."""
    choices = [phase.objective or Choice(name=usual) for phase in phases]
    return [construct(OBJECTIVES[c.name], c.options, f"phases.{n}.objective") for n, c in enumerate(choices)]


class Trainer:
    """Trains a run to its last step, from its checkpoint if it has one, and keeps the best weights on held-out data."""

    def __init__(self, run: Run, train: Examples) -> None:
        self.run, self.settings = run, run.recipe.train
        self.objectives = make_objectives(run.recipe.phases, run.model.objective)
        self.frozen = [[run.model.part(name) for name in phase.freeze] for phase in run.recipe.phases]
        shares = np.cumsum([0, *(phase.share for phase in run.recipe.phases)])
        self.bounds = np.round(shares / shares[-1] * self.settings.steps).astype(int).tolist()
        self.fit_on, self.held_out = hold_out(train, self.settings, run.seed)
        self.pools = [
            phase_rows(self.fit_on, phase, run.seed, isinstance(objective, Clone) and run.model.learns_from_gold)
            for phase, objective in zip(run.recipe.phases, self.objectives, strict=True)
        ]
        self.optimizer = Optimizer(run.model, self.settings)
        self.state = State()
        self._trainable = [parameter for parameter in run.model.parameters() if parameter.requires_grad]
        self._figures: dict[str, list[Any]] = defaultdict(list)

    def fit(self, label: str) -> None:
        """Train, and save the finished run."""
        run, steps = self.run, self.settings.steps
        self._restore()
        checks = {math.ceil(steps * n / self.settings.checks) for n in range(1, self.settings.checks + 1)}
        clock, status = time.perf_counter() - self.state.seconds, ""
        gpus = [run.device] if run.device.type == "cuda" else []
        resumed = time.perf_counter()
        with progress_bar(label, steps, self.state.step) as show, torch.random.fork_rng(gpus), deferred() as stop:
            for loader in self.run_steps():
                self.state.seconds = time.perf_counter() - clock
                if self.state.step in checks:
                    status = self._check(waiting=loader.waited / (time.perf_counter() - resumed))
                    loader.waited, resumed = 0.0, time.perf_counter()
                show(self.state.step, status)
                if stop.is_set():
                    self._checkpoint()
                    note(f"{label}: stopped, with a checkpoint at step {self.state.step:,}")
                    raise KeyboardInterrupt
        self._finish()

    def run_steps(self) -> Iterator[Loader]:
        """Take the remaining steps, and yield the loader after each."""
        run = self.run
        local_rows, global_rows = itertools.tee(self._batches())
        shards = (self.fit_on.take(run.batch_norm.select_share(rows, self.fit_on.world_ids)) for rows in local_rows)
        resident = self.fit_on if run.device.type == "cuda" else None
        use_bf16 = resolve_precision(run.device, self.settings.precision) == "bf16"
        loader = Loader(shards, run.model, run.device, run.recipe.workers, resident, use_bf16)
        for batch, rows in zip(loader, global_rows, strict=True):
            self._step(batch, len(rows))
            yield loader

    def _batches(self) -> Iterator[np.ndarray]:
        """The rows of each remaining step."""
        done = self.state.step
        for pool, (start, end) in zip(self.pools, itertools.pairwise(self.bounds), strict=True):
            every = batch_rows(self.fit_on, pool, self.settings, self.run.seed)
            yield from itertools.islice(every, max(start, done), end) if done < end else ()

    def _step(self, batch: Batch, size: int) -> None:
        """Take a step on this process's share of a batch of `size` examples."""
        run, step = self.run, self.state.step
        phase = int(np.searchsorted(self.bounds, step, side="right")) - 1
        if not self._figures or step == self.bounds[phase]:
            self._enter(phase)
        # Seeding each step makes a resumed run draw what an unbroken one would.
        seed_step(run.device, derive_seed(run.seed, "step", step, *[ranks.rank()] * (ranks.count() > 1)))
        progress = (step - self.bounds[phase]) / (self.bounds[phase + 1] - self.bounds[phase])
        loss = Loss(torch.zeros((), device=run.device))
        if len(batch.examples):
            with at_precision(run.device, self.settings.precision):
                loss = self.objectives[phase](run, batch, progress)
        decay = min(1.0, (1 - progress) / self.settings.decay) if self.settings.decay else 1.0
        with at_precision(run.device, "fp32"):  # the backward pass has the types that the forward one chose
            total = run.batch_norm.finish_forward(loss.total)
            self.optimizer.step(total / size, run.recipe.phases[phase].rate * decay)
        if step == 0:
            processes.from_first(run.save)  # only now, so that a recipe that can't take a step leaves nothing behind
        for name, figure in {"loss": loss.total.detach() * (ranks.count() / size), **loss.figures}.items():
            self._figures[name].append(figure)
        self.state.step += 1

    def _enter(self, phase: int) -> None:
        self.run.model.train()
        for parameter in self._trainable:
            parameter.requires_grad_(True)
        for part in self.frozen[phase]:
            part.requires_grad_(False).eval()

    def _check(self, waiting: float) -> str:
        """Log, score the held-out examples and save a checkpoint. Gives a line for the progress bar."""
        run, state = self.run, self.state
        line: dict[str, Any] = {
            "step": state.step,
            "seconds": round(state.seconds, 3),
            "waiting_for_data": round(waiting, 4),
        }
        means = processes.gathered({name: float(sum(own) / len(own)) for name, own in self._figures.items()})
        line |= {name: float(np.mean([own[name] for own in means if name in own])) for name in means[0]}
        self._figures.clear()
        self._require_finite(line["loss"])
        status = f"loss {line['loss']:.3f}"
        if self.held_out is not None:
            with at_precision(run.device, self.settings.precision):
                line["held_out_accuracy"] = accuracy = answer_all(run, self.held_out).accuracy
            status += f", held out {accuracy:.1f}%"
            if state.best is None or accuracy >= state.best["held_out_accuracy"]:
                state.best = line
                state.best_weights = {name: tensor.clone() for name, tensor in run.model.state_dict().items()}
        state.log.append(line)
        self._checkpoint()
        return f"{status}, waiting for data {waiting:.0%}"

    def _require_finite(self, loss: float) -> None:
        if not math.isfinite(loss) or not all(weight.isfinite().all() for weight in self._trainable):
            raise UsageError(
                f"{self.run.folder}: the loss stopped being finite before step {self.state.step}, and the last"
                " checkpoint is kept; lower train.learning_rate, or try your modules with 'nmn check'"
            )

    def _checkpoint(self) -> None:
        if self._figures:  # of steps since the last check
            self._require_finite(float(sum(self._figures["loss"])))
        self.state.memories = processes.gathered([objective.state() for objective in self.objectives])
        processes.from_first(self._save_checkpoint)

    def _save_checkpoint(self) -> None:
        run, state = self.run, self.state
        write_checkpoint(run.folder, run.model.state_dict(), self.optimizer.inner.state_dict(), state)
        self._write_log()

    def _restore(self) -> None:
        if (saved := processes.from_first(lambda: read_checkpoint(self.run.folder))) is None:
            return
        weights, optimizer, self.state = saved
        if self.settings.precision == "auto":
            precision = processes.from_first(lambda: read_manifest(self.run.folder)[1].train.precision)
            self.settings = self.settings.model_copy(update={"precision": precision})
            self.run.recipe = self.run.recipe.model_copy(update={"train": self.settings})
        self.run.model.load_state_dict(weights)
        self.optimizer.inner.load_state_dict(optimizer)
        memories = self.state.memories[ranks.rank() % len(self.state.memories)]
        for objective, memory in zip(self.objectives, memories, strict=True):
            objective.restore(memory)

    def _write_log(self) -> None:
        write_text(self.run.folder / METRICS, "".join(to_json(line) + "\n" for line in self.state.log))

    def _finish(self) -> None:
        run, state = self.run, self.state
        # A search for layouts may find nothing to learn from in a short run; supervised objectives always should.
        is_supervised = all(isinstance(objective, Answers | Clone) for objective in self.objectives)
        if is_supervised and state.step and self._trainable and not self.optimizer.inner.state:
            raise UsageError(
                f"{run.folder}: no weight got a gradient in {state.step:,} steps, so nothing was trained; check that"
                " the objective's loss depends on the model's output, and try your modules with 'nmn check'"
            )
        for parameter in self._trainable:
            parameter.requires_grad_(True)
        if self.held_out is None:  # a checkpoint of release 0.1 may have chosen on too few examples
            state.best = state.best_weights = None
        if state.best_weights is not None:
            run.model.load_state_dict(state.best_weights)
        run.model.eval()
        if state.step == 0:
            processes.from_first(run.save)
        run.summary = {
            "steps": state.step,
            "seconds": state.seconds,
            "trained_on": len(self.fit_on),
            "held_out": len(self.held_out or []),
            "kept_step": state.best["step"] if state.best else state.step,
            "held_out_accuracy": state.best["held_out_accuracy"] if state.best else None,
        }
        processes.from_first(self._save_finished)

    def _save_finished(self) -> None:
        self._write_log()
        self.run.save()
        (self.run.folder / CHECKPOINT).unlink(missing_ok=True)
