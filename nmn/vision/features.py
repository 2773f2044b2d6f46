"""Features on disk, whatever their format, and finding the row of an image."""

import hashlib
import math
import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ..cache import key_of
from ..checksums import get_cached_digest, get_checksums
from ..errors import UsageError
from ..progress import progress_bar
from .extraction import Extraction
from .folders import ImageFolder
from .regions import Regions

_SAMPLED_ROWS = 8
_HASHED_VALUES_PER_READ = 1 << 24


@dataclass(frozen=True)
class Features:
    """Rows of features on disk. No file stays open or mapped between reads, so memory doesn't grow with it."""

    path: Path
    count: int
    shape: tuple[int, ...]  # [height, width, channels], or [objects, channels]
    extraction: Extraction
    load: Callable[[np.ndarray], Any]  # from rows to [rows, *shape], or to Regions
    names: Sequence[str] | None = None  # of each row's image; without them, the row is the image's index
    checksums: Sequence[int] = ()  # of each row's image file, where they are known
    data_files: Sequence[Path] = ()  # the files that `load` reads
    get_row_checksums: Callable[[np.ndarray], list[int]] | None = None  # if one file determines each row

    def check_made_from(self, directory: ImageFolder, names: Sequence[str], rows: np.ndarray) -> None:
        """Raise a UsageError if an image in `directory` differs from the one that its row was extracted from."""
        if not self.checksums:
            return
        files, expected_checksums = [], []
        for name, row in zip(names, rows.tolist(), strict=True):
            if file := directory.stat_image(name):
                files.append(file)
                expected_checksums.append(self.checksums[row])
        checksums = get_checksums(files, directory.root)
        for (path, _), checksum, expected in zip(files, checksums, expected_checksums, strict=True):
            if checksum != expected:
                raise UsageError(f"{self.path} was made from another image than {path}; give this data's own features")

    def find(self, names: Sequence[str], indices: np.ndarray) -> np.ndarray:
        """The row of each image, or -1. A name may have more or fewer folders than the row's, or another suffix."""
        if self.names is None:
            return np.where(indices < self.count, indices, -1)
        whole: dict[str, int] = {}
        ends: dict[str, int] = {}
        for row, name in enumerate(self.names):
            for depth, ending in _endings(name):
                rows = ends if depth else whole
                rows[ending] = -1 if ending in rows else row  # an ending that several rows have picks none

        def row_of(name: str) -> int:
            tried = (whole.get(ending, None if depth else ends.get(ending)) for depth, ending in _endings(name))
            return next((row for row in tried if row is not None), -1)

        return np.array(list(map(row_of, names)))

    def hash_sampled_rows(self, rows: np.ndarray) -> str:
        """Return a digest of a few of `rows`, which is what runs and comparisons of release 0.1 stored."""
        return hashlib.sha256(self.load(sample_rows(rows)).tobytes()).hexdigest()

    def hash_rows(self, rows: np.ndarray) -> str:
        """Return a digest of all `rows`. They are read again only after one of `data_files` changes."""
        if self.get_row_checksums:
            return key_of(str(self.extraction), self.get_row_checksums(rows))
        return get_cached_digest(self.data_files, key_of(rows.tolist()), lambda: self._read_and_hash(rows))

    def _read_and_hash(self, rows: np.ndarray) -> str:
        digest, batch_size = hashlib.sha256(), max(1, _HASHED_VALUES_PER_READ // math.prod(self.shape))
        with progress_bar(f"hashing {self.path.name}", len(rows)) as show:
            for start in range(0, len(rows), batch_size):
                batch = self.load(rows[start : start + batch_size])
                arrays = [batch.features, batch.boxes, batch.present] if isinstance(batch, Regions) else [batch]
                for array in arrays:
                    digest.update(array.ravel(order="K").data)  # memory order, so that a transposed view is not copied
                show(min(start + batch_size, len(rows)), "")
        return digest.hexdigest()


def sample_rows(rows: np.ndarray) -> np.ndarray:
    """Return the evenly spaced rows that `hash_sampled_rows` reads."""
    return rows[np.linspace(0, len(rows) - 1, _SAMPLED_ROWS).astype(int)]


def _endings(name: str) -> list[tuple[int, str]]:
    """Each end of a path, with the number of folders cut off; first with the suffix, and then without."""
    parts = unicodedata.normalize("NFC", name).replace("\\", "/").removeprefix("./").split("/")
    ends = [(depth, "/".join(parts[depth:])) for depth in range(len(parts))]
    return ends + [(depth, end.rpartition(".")[0]) for depth, end in ends if "." in parts[-1]]
