"""Where computing happens, and at what precision."""

import ctypes
import functools
import os
import platform
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, Literal, get_args

import torch

from . import ranks
from .errors import UsageError, unknown_name
from .progress import note

Precision = Literal["auto", "fp32", "bf16", "fastest"]
_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4
_cudnn: Any = torch.backends.cudnn
_TF32_BACKENDS: tuple[Any, ...] = (_cudnn.conv, _cudnn.rnn, torch.backends.cuda.matmul)
_BASE_EVAL_BATCH_SIZE, _MAX_EVAL_BATCH_SIZE = 512, 2048
_BYTES_PER_BASE_BATCH = 15 << 30  # of GPU memory


def choose_device(name: str | None) -> torch.device:
    """The named device, or CUDA where there is one: under torchrun, this process's own GPU."""
    if name in (None, "auto"):
        name = "cuda" if torch.cuda.is_available() else "cpu"
    if name == "cuda" and ranks.count() > 1:
        name = f"cuda:{os.environ['LOCAL_RANK']}"
    try:
        device = torch.device(str(name))
    except RuntimeError:
        raise UsageError(unknown_name("device", str(name), ["auto", "cpu", "cuda", "cuda:N", "mps"])) from None
    if not _is_available(device):
        raise UsageError(f"device '{name}' is not available here; use --device cpu")
    if device.type == "cuda" and device.index is not None:
        torch.cuda.set_device(device)
    if device.type == "mps":
        _note_once("device 'mps' is accepted, but its results and speed are unmeasured")
    _keep_freed_memory()
    return device


def _is_available(device: torch.device) -> bool:
    if device.type == "cuda":
        return (device.index or 0) < torch.cuda.device_count()
    return device.type == "cpu" or (device.type == "mps" and torch.backends.mps.is_available())


_note_once = functools.cache(note)


@functools.cache
def _keep_freed_memory() -> None:
    """glibc gives large blocks back to the system, and a tenth of a step then goes on faulting them in again."""
    if platform.libc_ver()[0] == "glibc" and not any(name.startswith("MALLOC_") for name in os.environ):
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_MAX, 0)
        mallopt(_M_TRIM_THRESHOLD, 1 << 30)


def choose_eval_batch_size(device: torch.device) -> int:
    """The default `eval_batch_size`: 512, or up to 2,048 on a GPU with the memory for it."""
    if device.type != "cuda":
        return _BASE_EVAL_BATCH_SIZE
    multiple = torch.cuda.get_device_properties(device).total_memory // _BYTES_PER_BASE_BATCH
    return min(_BASE_EVAL_BATCH_SIZE * multiple, _MAX_EVAL_BATCH_SIZE) or _BASE_EVAL_BATCH_SIZE // 2


def resolve_precision(device: torch.device, precision: Precision) -> Literal["fp32", "bf16"]:
    """'fastest' is bf16 wherever that is native, and 'auto' is the same on CUDA only."""
    if precision not in get_args(Precision):
        raise UsageError(unknown_name("precision", precision, get_args(Precision)))
    if precision == "bf16":
        if device.type == "cpu" and not has_native_bf16(device):
            _note_once("this CPU has no native bf16, so precision bf16 is several times slower than fp32")
        return "bf16"
    prefers_bf16 = precision == "fastest" or (precision == "auto" and device.type == "cuda")
    return "bf16" if prefers_bf16 and has_native_bf16(device) else "fp32"


@contextmanager
def at_precision(device: torch.device, precision: Precision) -> Iterator[None]:
    """A context in which layers run at `precision`."""
    is_bf16 = resolve_precision(device, precision) == "bf16"
    with without_tf32(), torch.autocast(device.type, torch.bfloat16, enabled=is_bf16), ExitStack() as stack:
        if is_bf16 and device.type == "cpu" and not has_native_bf16(device):  # oneDNN's bf16 LSTM raises there
            stack.callback(setattr, torch.backends.mkldnn, "enabled", torch.backends.mkldnn.enabled)
            torch.backends.mkldnn.enabled = False  # type: ignore[assignment]
        yield


@contextmanager
def without_tf32() -> Iterator[None]:
    """By default, cuDNN rounds the inputs of float32 convolutions and RNNs to TF32."""
    previous_values = get_tf32_settings()
    for backend in _TF32_BACKENDS:
        backend.fp32_precision = "ieee"
    try:
        yield
    finally:
        for backend, value in zip(_TF32_BACKENDS, previous_values, strict=True):
            backend.fp32_precision = "none"  # inherit from the general setting, if that gives the previous value
            if backend.fp32_precision != value:
                backend.fp32_precision = value


def get_tf32_settings() -> tuple[str, ...]:
    """The `fp32_precision` of convolutions, RNNs and matrix products on CUDA."""
    return tuple(backend.fp32_precision for backend in _TF32_BACKENDS)


@functools.cache
def has_native_bf16(device: torch.device) -> bool:
    """Whether bf16 is faster than float32 there."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    capabilities = torch.cpu.get_capabilities() if device.type == "cpu" else {}
    return any(capabilities.get(name) for name in ("avx512_bf16", "amx_bf16"))


def working_dtype(device: torch.device) -> torch.dtype:
    """What layers compute in just now."""
    lowered = torch.amp.is_autocast_available(device.type) and torch.is_autocast_enabled(device.type)
    return torch.get_autocast_dtype(device.type) if lowered else torch.get_default_dtype()
