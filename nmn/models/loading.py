"""Reading the next batch's worlds while this one is computed."""

import time
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np
import torch

from ..execution.values import flatten_tensors, map_tensors, to_device
from ..progress import note
from ..tasks.examples import Examples
from .model import Batch, Model
from .world_cache import WorldCache

_WORTH_A_THREAD = 1 << 22  # bytes in a batch; below it, handing over costs more than reading
_AHEAD_OF_A_GPU = 4


class _Request(NamedTuple):
    """A batch whose worlds are to be read."""

    examples: Examples
    world_ids: np.ndarray  # distinct and sorted
    rows: np.ndarray  # [examples]: indices into `world_ids`
    missing_ids: np.ndarray | None  # those that the cache lacks, or None if the batch does not use the cache


class Loader:
    """Batches of `parts`, in order. `waited` adds up the seconds that their user spent waiting for them.

    `workers` threads read ahead. By default there are none for small batches, and more for a GPU. If the parts are
    drawn repeatedly from `dataset`, its worlds stay on a GPU that has room for them; `use_bf16` is WorldCache's.
    """

    def __init__(
        self,
        parts: Iterable[Examples],
        model: Model,
        device: torch.device,
        workers: int | None = None,
        dataset: Examples | None = None,
        use_bf16: bool = False,
    ) -> None:
        self._ahead = (_AHEAD_OF_A_GPU if device.type == "cuda" else 1) if workers is None else workers
        self._least = _WORTH_A_THREAD if workers is None else 0
        self._parts, self._device, self._reads_worlds = iter(parts), device, model.reads_worlds
        self._dataset, self._use_bf16 = dataset, use_bf16
        self.cache: WorldCache | None = None
        self.waited = 0.0

    def __iter__(self) -> Iterator[Batch]:
        if not self._reads_worlds:
            yield from (Batch(part, self._device, traced=False) for part in self._parts)
            return
        queue: deque[tuple[_Request, Future[Any] | None]] = deque()
        with ThreadPoolExecutor(max(self._ahead, 1)) as threads:
            while True:
                started = time.perf_counter()
                if not queue and (part := next(self._parts, None)) is not None:
                    queue.append((self._make_request(part), None))
                if not queue:
                    return
                request, future = queue.popleft()
                worlds = self._read_worlds(request) if future is None else future.result()
                batch = self._build_batch(request, worlds)
                is_large = batch.loaded is not None and getattr(batch.loaded[0], "nbytes", 0) >= self._least
                while is_large and len(queue) < self._ahead and (part := next(self._parts, None)) is not None:
                    upcoming = self._make_request(part)
                    is_cached = upcoming.missing_ids is not None and not len(upcoming.missing_ids)
                    queue.append((upcoming, None if is_cached else threads.submit(self._read_worlds, upcoming)))
                self.waited += time.perf_counter() - started
                yield batch
                if self._dataset is not None and worlds is not None:
                    self.cache, self._dataset = self._create_cache(self._dataset, request, worlds), None

    def _make_request(self, part: Examples) -> _Request:
        world_ids, rows = np.unique(part.world_ids, return_inverse=True)
        return _Request(part, world_ids, rows, self.cache.reserve_missing(world_ids) if self.cache else None)

    def _read_worlds(self, request: _Request) -> Any:
        """The worlds that must come from the host; for a GPU, in pinned memory."""
        world_ids = request.world_ids if request.missing_ids is None else request.missing_ids
        if not len(world_ids):
            return None
        worlds = request.examples.load_worlds(world_ids)
        if self._device.type != "cuda":
            return worlds if self._dataset is None and self.cache is None else map_tensors(worlds, torch.as_tensor)
        with torch.cuda.device(self._device):
            return map_tensors(worlds, _pin_tensor)

    def _build_batch(self, request: _Request, worlds: Any) -> Batch:
        if not len(request.examples):
            return Batch(request.examples, self._device, traced=False)
        if request.missing_ids is not None:
            if self.cache and worlds is not None and not self.cache.accepts(worlds):
                note("worlds are read from the host for each batch, because they differ in shape")
                self.cache = None
            if self.cache is None:
                worlds = self._read_worlds(request._replace(missing_ids=None))
            else:
                if worlds is not None:
                    self.cache.store(request.missing_ids, worlds)
                worlds = self.cache.gather(request.world_ids)
        if self._device.type == "cuda":  # once, for all copies of the batch
            worlds = to_device(worlds, self._device)
        return Batch(request.examples, self._device, traced=False, loaded=(worlds, request.rows))

    def _create_cache(self, dataset: Examples, request: _Request, worlds: Any) -> WorldCache | None:
        """Decide after the first step, whose batch was `request` with `worlds`."""
        try:
            tensors = flatten_tensors(worlds)
        except TypeError:  # such as scenes and tables, which stay on the host
            return None
        if not WorldCache.fits_in_memory(dataset, worlds, self._use_bf16, self._device):
            note("worlds are read from the host for each batch, because they do not fit in the device's free memory")
            return None
        repeated = flatten_tensors(self._read_worlds(request))
        if not all(torch.equal(first, second) for first, second in zip(tensors, repeated, strict=True)):
            note("worlds are read from the host for each batch, because they differ from one read to the next")
            return None
        return WorldCache(dataset, worlds, self._use_bf16, self._device)


def _pin_tensor(array: np.ndarray | torch.Tensor) -> torch.Tensor:
    tensor = torch.as_tensor(array)
    return tensor.pin_memory() if tensor.device.type == "cpu" else tensor
