"""Reading another program's checkpoint without running code from it, and sorting out its layers."""

import pickle
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..errors import UsageError
from ..legacy_checkpoints import is_legacy_checkpoint, load_legacy_checkpoint

Weights = dict[str, Tensor]
_NORM_EPSILON = 1e-5


def load_checkpoint(path: Path) -> Mapping[str, Any]:
    """A checkpoint's tensors and plain values, on the CPU."""
    scalar: Any = np.float64().__reduce__()[0]  # logs of losses may hold NumPy numbers
    numbers = [scalar, (scalar, "numpy.core.multiarray.scalar"), np.dtype, *(type(np.dtype(code)) for code in "fdil")]
    try:
        if is_legacy_checkpoint(path):
            found = load_legacy_checkpoint(path)
        else:
            with torch.serialization.safe_globals(numbers):
                found = torch.load(path, map_location="cpu", weights_only=True)
    except FileNotFoundError:
        raise UsageError(f"can't read {path}: there is no such file; check the path") from None
    except pickle.UnpicklingError as error:
        named = re.search(r"GLOBAL (\S+)", str(error))
        cause = f"it asks to run {named[1]}" if named else "it is no PyTorch checkpoint, or is damaged"
        raise UsageError(f"{path} was not opened: {cause}. Only tensors and plain values are read") from None
    except Exception as error:  # a damaged pickle fails in many ways
        raise UsageError(f"{path} is cut short or is no PyTorch checkpoint ({type(error).__name__})") from None
    if not isinstance(found, Mapping):
        raise UsageError(f"{path} holds a {type(found).__name__}, not a checkpoint's named parts")
    return found


class Layers:
    """A checkpoint's layers, to be taken one by one. Batch normalisation is folded into the layer before it."""

    def __init__(self, state: Mapping[str, Any], path: Path) -> None:
        self.path = path
        self.left: dict[str, Weights] = {}
        for key, tensor in state.items():
            if not isinstance(tensor, Tensor):
                raise UsageError(f"{path}: '{key}' is no tensor; is this a checkpoint of the other kind?")
            layer, _, part = key.removeprefix("module.").rpartition(".")
            self.left.setdefault(layer, {})[part] = tensor.float()
        for name in [name for name, layer in self.left.items() if "running_var" in layer]:
            owner, _, own = name.rpartition(".")
            before = f"{owner}.{int(own) - 1 if own.isdigit() else own.replace('bn', 'conv')}"
            self.left[before] = _folded(self.take(before), self.take(name))

    def take(self, name: str) -> Weights:
        """One layer's weight and bias."""
        if name not in self.left:
            raise UsageError(f"{self.path} has no layer '{name}'; is it the kind of checkpoint that you named?")
        return self.left.pop(name)

    def take_numbered(self, owner: str) -> list[Weights]:
        """The layers 'owner.N' in order, whatever numbers ReLUs and dropout have left them."""
        numbers = sorted(int(found[1]) for name in self.left if (found := re.fullmatch(rf"{owner}\.(\d+)", name)))
        return [self.take(f"{owner}.{number}") for number in numbers or [0]]

    def finish(self, idle: tuple[str, ...] = ()) -> None:
        """Refuse layers that were not taken, but for those of the `idle` tokens."""
        unused = [name for name in self.left if name.partition(".")[0] not in idle]
        if unused:
            raise UsageError(f"{self.path} has layers that these modules lack: {', '.join(unused[:5])}")


def _folded(layer: Weights, norm: Weights) -> Weights:
    scale = norm.get("weight", 1.0) * (norm["running_var"] + _NORM_EPSILON).rsqrt()
    bias = (layer.get("bias", 0.0) - norm["running_mean"]) * scale + norm.get("bias", 0.0)
    return {"weight": layer["weight"] * scale.view(-1, *[1] * (layer["weight"].ndim - 1)), "bias": bias}
