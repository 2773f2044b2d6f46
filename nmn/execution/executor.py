"""Choosing how each batch runs: by a plan of its own, or on a static schedule that was learned from earlier batches."""

from collections import deque
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..progress import note
from ..recipe import ExecutorMode
from ..syntax.packed import Packed
from .batched import Execution
from .capture import CaptureError
from .groups import GroupCallError, ModuleGroups, has_hooks
from .library import Library
from .module_state import ModuleCache, get_compute_mode
from .plan import Plan, make_plan
from .schedule import build_schedule
from .static import StaticExecution, StaticProgram, find_obstacle
from .trace import Patch
from .values import flatten_tensors

WARMUP_BATCH_COUNT = 24  # batches that run eagerly before the first capture
_SAMPLE_SIZE = 48  # recent batches that a schedule is built from
_FIRST_REVIEW_INTERVAL, _MAX_REVIEW_INTERVAL = 32, 1024  # batches; it doubles with each capture
_MAX_OVERFLOW_FRACTION = 0.03
_MIN_RELATIVE_NODE_COUNT = 0.6  # of the batches that the schedule was built for
_MAX_SCHEDULER_COUNT = 4  # for one state of the modules

type _Schedulers = dict[Hashable, _Scheduler]  # by precision, gradient mode and input shapes


def resolve_executor_mode(mode: ExecutorMode, device: torch.device) -> ExecutorMode:
    """'auto' is 'per-word' but on CUDA. There it is 'stacked', because 'static' has not been verified on a GPU."""
    if mode != "auto":
        return mode
    return "stacked" if device.type == "cuda" else "per-word"


class Executor:
    """Runs batches of layouts with one library.

    `mode` is 'per-word' (a call for each instance), 'stacked' (a call for each module class), 'static' (the same on a
    padded schedule, captured as a CUDA graph) or 'auto', which `resolve_executor_mode` chooses for the device.
    """

    def __init__(self, mode: ExecutorMode = "auto") -> None:
        self.mode = mode
        self._states = ModuleCache[tuple[ModuleGroups, _Schedulers]]()
        self._ungroupable_classes: set[type] = set()
        self._logged_messages: set[str] = set()
        self._is_capturable = True

    def run(
        self,
        library: Library,
        worlds: Any,
        layouts: Packed,
        world_of: np.ndarray,
        text: Tensor | None = None,
        patches: Sequence[Patch] = (),
        keep: bool = True,
    ) -> Execution | StaticExecution:
        """Run layout i on world `world_of[i]`. The arguments are Execution's; with `keep`, so is the result."""
        mode = resolve_executor_mode(self.mode, library.device)
        if mode == "per-word" or library.set.light:
            return Execution(library, worlds, layouts, world_of, text, patches, keep)
        groups, schedulers = self._states.get_or_create(
            library, None, lambda: (ModuleGroups(library, self._ungroupable_classes), {})
        )
        while True:
            try:
                if mode != "static" or not self._is_capturable or keep or patches or not len(layouts):
                    return Execution(library, worlds, layouts, world_of, text, patches, keep, groups)
                if (result := self._run_static(groups, schedulers, worlds, layouts, world_of, text)) is not None:
                    return result
                versions = _get_buffer_versions(library)
                execution = Execution(library, worlds, layouts, world_of, text, patches, keep, groups)
                if _get_buffer_versions(library) != versions:  # padding would modify them too
                    self._disable_capture("a module modifies its buffers")
                return execution
            except GroupCallError:
                schedulers.clear()  # the groups have changed

    def _run_static(
        self,
        groups: ModuleGroups,
        schedulers: _Schedulers,
        worlds: Any,
        layouts: Packed,
        world_of: np.ndarray,
        text: Tensor | None,
    ) -> StaticExecution | None:
        library = groups.library
        if text is not None and not len(text):  # no layout of this batch reads any, but the schedule may
            return None
        try:
            inputs = _describe_tensors([*flatten_tensors(worlds), *flatten_tensors(text)])
        except TypeError:
            self._log_once("the modules run eagerly, because their worlds are not held in tensors")
            return None
        key = (get_compute_mode(library.device), inputs, text is None)
        scheduler = schedulers[key] = schedulers.pop(key) if key in schedulers else _Scheduler(groups)
        if len(schedulers) > _MAX_SCHEDULER_COUNT:
            del schedulers[next(iter(schedulers))]  # the least recently used
        if (obstacle := scheduler.find_obstacle(layouts, text)) is not None:
            self._log_once(obstacle)
            return None
        plan = make_plan(library, layouts, world_of, group_of_instance=groups.group_of_instance)
        try:
            result = scheduler.run(plan, worlds, text)
        except CaptureError as error:
            self._disable_capture(f"capturing them failed: {error}")
            return None
        if scheduler.overflow_count:
            self._log_once("a batch that exceeds the capacity of the static schedule runs eagerly")
        return result

    def _disable_capture(self, reason: str) -> None:
        self._is_capturable = False
        note(f"the modules run eagerly, because {reason}")

    def _log_once(self, message: str) -> None:
        if message not in self._logged_messages:
            self._logged_messages.add(message)
            note(message)


class _Scheduler:
    """The static program for one state of the modules. It is rebuilt when the batches no longer suit it."""

    def __init__(self, groups: ModuleGroups) -> None:
        library = groups.library
        self._groups = groups
        self._obstacles: dict[int, str] = {}  # by module
        for instance, module in zip(library.instances, library.module_of_instance.tolist(), strict=True):
            obstacle = find_obstacle(library.grammar.signatures[module], instance.stochastic)
            if obstacle is not None or has_hooks(instance):
                self._obstacles[module] = obstacle or "has hooks"
        self._recent_plans: deque[Plan] = deque(maxlen=_SAMPLE_SIZE)
        self._overflowed_plans: deque[Plan] = deque(maxlen=_SAMPLE_SIZE // 2)
        self._program: StaticProgram | None = None
        self._review_interval = _FIRST_REVIEW_INTERVAL // 2
        self._expected_node_count = 0.0
        self._batch_count = self.overflow_count = 0  # since the last review

    def find_obstacle(self, layouts: Packed, text: Tensor | None) -> str | None:
        """A message on why this batch cannot run on a static schedule, if it cannot."""
        grammar = layouts.grammar
        for module in np.unique(layouts.modules).tolist():
            signature = grammar.signatures[module]
            obstacle = self._obstacles.get(module)
            if signature.reads_text and (text is None or layouts.text_rows[layouts.modules == module].min() < 0):
                obstacle = "has no text vector"
            if obstacle is not None:
                return f"batches that use module '{signature.name}' run eagerly, because it {obstacle}"
        return None

    def run(self, plan: Plan, worlds: Any, text: Tensor | None) -> StaticExecution | None:
        """The batch's results, or None if it must run eagerly. Raises CaptureError if no batch can be replayed."""
        self._recent_plans.append(plan)
        self._batch_count += 1
        if self._program is not None and self._program.captured.is_busy:
            return None
        if self._review_program():
            self._capture_program(plan, worlds, text)
        if self._program is None:
            return None
        steps = self._program.schedule.assign_nodes(plan)
        if steps is None:
            self._overflowed_plans.append(plan)
            self.overflow_count += 1
            return None
        return self._program.run(plan, steps, worlds, text)

    def _review_program(self) -> bool:
        """Whether to capture a new program now."""
        if self._program is None:
            return self._batch_count > WARMUP_BATCH_COUNT
        if self._batch_count < self._review_interval:
            return False
        is_too_small = self.overflow_count > max(1, _MAX_OVERFLOW_FRACTION * self._batch_count)
        is_too_large = self._get_mean_node_count() < _MIN_RELATIVE_NODE_COUNT * self._expected_node_count
        if is_too_large:
            self._overflowed_plans.clear()
        self._batch_count = self.overflow_count = 0
        return is_too_small or is_too_large

    def _capture_program(self, plan: Plan, worlds: Any, text: Tensor | None) -> None:
        self._program = None  # frees its memory first
        self._review_interval = min(2 * self._review_interval, _MAX_REVIEW_INTERVAL)
        self._expected_node_count, self._batch_count = self._get_mean_node_count(), 0
        plans = {id(plan): plan for plan in (*self._recent_plans, *self._overflowed_plans)}
        self._program = StaticProgram(self._groups, build_schedule(list(plans.values())), plan, worlds, text)

    def _get_mean_node_count(self) -> float:
        return float(np.mean([len(plan.groups) for plan in self._recent_plans]))


def _get_buffer_versions(library: Library) -> list[int]:
    buffers = [buffer for instance in library.instances for buffer in instance.buffers()]
    return [buffer._version for buffer in buffers if not buffer.is_inference()]


def _describe_tensors(tensors: Sequence[Any]) -> Hashable:
    if not all(isinstance(tensor, Tensor) for tensor in tensors):
        raise TypeError("expected tensors, got an array")
    return tuple((tensor.shape[1:], tensor.dtype, tensor.requires_grad) for tensor in tensors)
