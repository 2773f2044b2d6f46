"""Where a task's pixels or features come from, and the rule that all of a run's are made alike."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ..cache import cache_folder, key_of
from ..checksums import compute_checksum
from ..errors import UsageError
from .extraction import UNKNOWN, Extraction
from .feature_files import open_features
from .features import Features
from .store_writing import extractor, write_store


class ImageSource:
    """Opens features, or extracts them into the cache. The first that it meets, or a run's own, set the rule."""

    def __init__(self, extraction: Extraction | None) -> None:
        self.extraction = extraction
        self.decoding = (extraction or Extraction()).decoding  # a run's own, even if its features come from a store
        self.shape: tuple[int, ...] | None = None

    def sizes(self) -> dict[str, Any]:
        """What a run stores of its features."""
        return {"world_shape": list(self.shape or ()), "extraction": self._chosen().model_dump(mode="json")}

    def expect(self, sizes: Mapping[str, Any]) -> None:
        """Take only features like those that a run stored `sizes` of."""
        self.extraction, self.shape = Extraction.from_stored(sizes["extraction"]), tuple(sizes["world_shape"])
        self.decoding = self.extraction.decoding

    def open(self, path: Path, split: str, by_split: bool) -> Features:
        """Features that a user made. With `by_split`, the path must serve every split."""
        features = open_features(path, split)
        if by_split and features.names is None and features.path == path:
            raise UsageError(
                f"{path} numbers the images of one split, but this path serves them all; write {{split}} for the"
                " split's name in it, or give the folder of train_features.h5 and val_features.h5"
            )
        return self._accept(features)

    def extracted(self, images: Sequence[Path], device: str | None) -> tuple[Features, np.ndarray]:
        """The features of image files, and each one's row. They are kept in the cache until the files change."""
        extraction, paths = self._chosen(), sorted(set(images))
        if len(paths) == 1:  # not worth a store
            row = self.of_image(paths[0], device)
            names, checksums = [paths[0].name], [compute_checksum(paths[0])]
            features = Features(paths[0], 1, row.shape[1:], extraction, row.__getitem__, names, checksums)
        else:
            key = key_of(paths[0].resolve(), [path.parts[-2:] for path in paths], str(extraction), extraction.decoding)
            features = write_store(paths, cache_folder() / "features" / key, extraction, device, disposable=True)
        # The images identify the rows, so that the digest survives extracting them again on another device.
        image_checksums = np.array(features.checksums)
        features = replace(features, get_row_checksums=lambda indices: image_checksums[indices].tolist())
        rows = {path: row for row, path in enumerate(paths)}
        return self._accept(features), np.array([rows[path] for path in images])

    def of_image(self, path: Path, device: str | None) -> np.ndarray:
        """One image's features, as a batch."""
        return extractor(self._chosen(), device)([path])

    def _chosen(self) -> Extraction:
        return (self.extraction or Extraction()).model_copy(update={"decoding": self.decoding})

    def _accept(self, features: Features) -> Features:
        if self.shape is None and features.extraction.backbone == UNKNOWN:  # given in place of the recipe's own
            self.extraction = None
        wanted, shape = self.extraction or features.extraction, self.shape or features.shape
        if (str(features.extraction), features.shape) != (str(wanted), shape):
            raise UsageError(
                f"{features.path} holds features from {features.extraction}, of shape {list(features.shape)}, but this"
                f" run's are from {wanted}{f', of shape {list(shape)}' * bool(self.shape)};"
                " give features made that way, or the images"
            )
        self.extraction, self.shape = wanted, shape
        return features
