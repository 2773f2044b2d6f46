"""Moving arrays to the device without making the host wait."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar

import numpy as np
import torch
from torch import Tensor

_SENT: ContextVar[dict[int, Tensor] | None] = ContextVar("sent", default=None)  # by the id of each array


def send(array: np.ndarray | Tensor, device: torch.device) -> Tensor:
    """`array` on the device. A copy to a GPU goes through pinned memory, so that it is only queued."""
    if device.type == "cpu":
        return torch.as_tensor(array, device=device)
    if (sent := (_SENT.get() or {}).get(id(array))) is not None:
        return sent
    tensor = torch.as_tensor(array)
    if device.type == "cuda" and tensor.device.type == "cpu":
        if torch.cuda.is_current_stream_capturing():
            raise RuntimeError("a CUDA graph cannot repeat a copy from the host")
        tensor = tensor.pin_memory()
    return tensor.to(device, non_blocking=True)


@contextmanager
def sent_together(arrays: Sequence[np.ndarray], device: torch.device) -> Iterator[None]:
    """Send many arrays of indices in one copy. Within the block, `send` finds each of them already there."""
    parts = send(np.concatenate(arrays), device).split([len(array) for array in arrays]) if arrays else ()
    token = _SENT.set(dict(zip(map(id, arrays), parts, strict=True)))
    try:
        yield
    finally:
        _SENT.reset(token)
