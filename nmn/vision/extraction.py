"""How features are made from images. A store records it, and a run takes no features that were made another way."""

import hashlib
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, model_validator

from ..errors import UsageError

ORIGINAL = "resnet101.tv_in1k"  # the ImageNet weights of 2015, which the CLEVR papers use
PIXELS = "pixels"  # no network: the resized image itself, as bytes
UNKNOWN = "unknown"  # of files that say nothing of their making
DECODING = 2  # the current version of the rules by which `read_image` converts a file to RGB

Side = Annotated[int, Field(ge=16, le=2048)]


class Extraction(BaseModel):
    """A timm backbone and stage, on images resized without cropping."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    backbone: str = ORIGINAL
    stage: Annotated[int, Field(ge=0)] = 3  # among timm's feature maps; a ResNet's stages are 1 to 4
    size: tuple[Side, Side] = (224, 224)  # height and width
    weights: Path | None = None  # in place of the published ones
    weights_digest: str | None = None
    # Version 1 is stored by omitting the key.
    decoding: Annotated[int, Field(ge=1, le=DECODING, exclude_if=lambda version: version == 1)] = DECODING

    @model_validator(mode="before")
    @classmethod
    def _complete(cls, given: dict) -> dict:
        if not isinstance(given, dict):
            return given
        given = {**given, "backbone": str(given.get("backbone", ORIGINAL)).removeprefix("timm/")}
        if given.get("weights") and not given.get("weights_digest"):
            given |= {"weights": Path(given["weights"]).resolve(), "weights_digest": digest_of(Path(given["weights"]))}
        return given

    @staticmethod
    def from_stored(stored: Mapping[str, Any]) -> Extraction:
        """The extraction that a run or a feature store recorded."""
        return Extraction(**{"decoding": 1, **stored})

    @staticmethod
    def assumed(shape: tuple[int, ...]) -> Extraction:
        """What a file that records nothing holds, by its [height, width, channels]: clevr-iep's features, or others."""
        stages: dict[tuple[int, ...], int] = {(14, 14, 1024): 3, (28, 28, 512): 2}
        return Extraction(stage=stages[shape]) if shape in stages else Extraction(backbone=UNKNOWN)

    def __str__(self) -> str:
        """Equal for extractions that give equal features from opaque 8-bit images, which `decoding` doesn't affect."""
        if self.backbone == UNKNOWN:
            return "an unknown network"
        stage = "" if self.backbone == PIXELS else f" stage {self.stage}"
        weights = f" with the weights {self.weights_digest}" if self.weights_digest else ""
        return f"{self.backbone}{stage}{weights} at {self.size[0]}x{self.size[1]}"


def digest_of(path: Path) -> str:
    """A fingerprint of a file of weights."""
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()[:16]
    except OSError as error:
        raise UsageError(f"can't read the weights {path}: {error.strerror}; check the path") from None
