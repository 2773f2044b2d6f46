"""Pretrained networks, through timm."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ..devices import choose_device, without_tf32
from ..errors import UsageError, shorten
from ..legacy_checkpoints import is_legacy_checkpoint, load_legacy_checkpoint
from .extraction import ORIGINAL, Extraction, digest_of

# clevr-iep has 0.224 in place of ImageNet's last 0.225, and the published checkpoints were trained on that.
_CLEVR_IEP_STD = (0.229, 0.224, 0.224)


def feature_network(name: str, stages: list[int], pretrained: bool = True, weights: Path | None = None) -> Any:
    """A network that gives the maps of those stages, with its published weights or those of a file."""
    import timm

    if not timm.is_model(name):
        raise UsageError(f"unknown backbone '{name}'; use a name from timm.list_models(), such as {ORIGINAL}")
    try:
        with _convert_legacy_weights(weights) as path:
            source = {"pretrained_cfg_overlay": {"file": str(path)}} if path else {}
            return timm.create_model(name, pretrained, features_only=True, out_indices=stages, **source)  # type: ignore[arg-type]
    except IndexError, AssertionError:
        raise UsageError(f"{name} has no stage {stages[-1]}; a ResNet's go from 1 to 4") from None
    except Exception as error:  # the hub's client, torch and safetensors each have their own
        fix = "check that they are this network's" if weights else "download them, and name the file as 'weights'"
        reason = shorten(" ".join(str(error).split()))
        raise UsageError(f"can't load the weights {weights or f'of {name}'} ({reason}); {fix}") from None


@contextmanager
def _convert_legacy_weights(path: Path | None) -> Iterator[Path | None]:
    """Yield `path`, or a temporary copy in the current format if timm can't read its pre-1.6 one."""
    if path is None or not is_legacy_checkpoint(path):
        yield path
        return
    with tempfile.TemporaryDirectory() as directory:
        converted_path = Path(directory, "weights.pt")
        torch.save(load_legacy_checkpoint(path), converted_path)
        yield converted_path


class Backbone:
    """Turns RGB bytes [n, height, width, 3] into float16 features [n, rows, columns, channels]."""

    def __init__(self, extraction: Extraction, device: str | None) -> None:
        from timm.data import resolve_model_data_config

        name, weights = extraction.backbone, extraction.weights
        if weights and digest_of(weights) != extraction.weights_digest:
            raise UsageError(f"{weights} has changed since features were first made with it")
        network = feature_network(name, [extraction.stage], weights=weights)
        self.device = choose_device(device)
        self.network = network.eval().to(self.device, memory_format=torch.channels_last)
        self.channels_last = getattr(network, "output_fmt", "NCHW") == "NHWC"
        settings = resolve_model_data_config(network)
        self.mean = 255 * torch.tensor(settings["mean"], device=self.device)
        self.std = 255 * torch.tensor(_CLEVR_IEP_STD if name == ORIGINAL else settings["std"], device=self.device)

    @torch.inference_mode()
    @without_tf32()
    def __call__(self, images: np.ndarray) -> np.ndarray:
        pixels = (torch.from_numpy(images).to(self.device) - self.mean) / self.std
        try:
            [maps] = self.network(pixels.permute(0, 3, 1, 2))
        except AssertionError as error:
            raise UsageError(f"this backbone takes one size of image ({error}); set --size to it") from None
        features = (maps if self.channels_last else maps.permute(0, 2, 3, 1)).half()
        if not features.isfinite().all():
            raise UsageError("this backbone's features don't fit float16; choose another stage or other weights")
        return features.contiguous().cpu().numpy()
