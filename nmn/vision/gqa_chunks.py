"""GQA's feature files, which come in chunks with an index."""

from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from ..errors import UsageError
from ..files import read_typed
from .hdf5 import open_hdf5
from .regions import Regions


class _Entry(msgspec.Struct, gc=False):
    idx: int = -1
    index: int = -1  # in a merged file
    file: int | None = None
    width: float = 0
    height: float = 0
    objectsNum: int = 0


def find_index(path: Path) -> Path | None:
    """The index of GQA's features, if `path` is one, a file beside one, or their folder."""
    if path.name.startswith("gqa_") and path.suffix == ".json":
        return path
    if not path.is_dir():
        index = path.with_name(f"{path.stem}_merged_info.json")
        return index if index.is_file() else None
    found = [*path.glob("gqa_*s_info.json"), *path.glob("gqa_spatial_info.json")] or [*path.glob("gqa_*_info.json")]
    if len(found) > 1:
        raise UsageError(f"{path} holds two kinds of features; name one, as {found[0]} or {found[1]}")
    return next(iter(found), None)


class Chunks:
    """gqa_objects_N.h5 or gqa_spatial_N.h5, or the one file that they were merged into."""

    def __init__(self, index: Path) -> None:
        entries = read_typed(index, dict[str, _Entry], "GQA's image ids with their rows")
        if not entries:
            raise UsageError(f"{index} lists no images")
        self.names, self._entries, self._index = list(entries), list(entries.values()), index
        present = next((entry for entry in self._entries if self._file(entry).exists()), self._entries[0])
        with open_hdf5(self._file(present), "features") as file:
            shape, self._dtype = file["features"].shape[1:], file["features"].dtype
        if len(shape) not in (2, 3):
            raise UsageError(f"{self._file(present)} has rows of shape {list(shape)}, which are no objects and no grid")
        self._stored = shape
        self.shape = shape if len(shape) == 2 else (*shape[1:], shape[0])

    def list_files(self) -> list[Path]:
        """Return the index and the chunks that exist."""
        entry_by_chunk = {entry.file: entry for entry in self._entries}
        return [self._index, *filter(Path.exists, map(self._file, entry_by_chunk.values()))]

    def load(self, rows: np.ndarray) -> Any:
        """Regions, or grids [rows, height, width, channels]."""
        entries, are_objects = [self._entries[row] for row in rows.tolist()], len(self.shape) == 2
        features = np.empty((len(rows), *self._stored), self._dtype)
        boxes = np.zeros((len(rows), self.shape[0], 4), np.float32)
        paths = [self._file(entry) for entry in entries]
        for path in dict.fromkeys(paths):
            with open_hdf5(path, "features", *["bboxes"] * are_objects) as file:
                dataset = file["features"]
                for place in (place for place, own in enumerate(paths) if own == path):
                    entry = entries[place]
                    if not 0 <= (row := max(entry.idx, entry.index)) < len(dataset):
                        raise UsageError(f"{path} has no row {row}, which {self._index} lists; fetch both again")
                    dataset.read_direct(features, row, place)
                    if are_objects:
                        boxes[place] = file["bboxes"][row] / np.maximum([entry.width, entry.height] * 2, 1)
        if not are_objects:
            return features.transpose(0, 2, 3, 1)
        return Regions(features, boxes, np.arange(self.shape[0]) < np.array([[e.objectsNum] for e in entries]))

    def _file(self, entry: _Entry) -> Path:
        stem = self._index.name.removesuffix("_info.json")
        if stem.endswith("_merged"):
            return self._index.with_name(f"{stem.removesuffix('_merged')}.h5")
        return self._index.with_name(f"{stem}_{entry.file}.h5")
