"""Reading features where they lie: our stores, clevr-iep's .h5, tbd-nets' and n2nmn's .npy files, and GQA's."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

from ..checksums import get_checksums, stat_file
from ..errors import UsageError
from ..files import open_array
from .extraction import UNKNOWN, Extraction
from .features import Features
from .gqa_chunks import Chunks, find_index
from .hdf5 import open_hdf5
from .store import ARRAY, MANIFEST, open_store, rows_of

_MAX_ASPECT_RATIO = 4  # of an image; features have far more channels than rows


def open_features(path: Path, split: str) -> Features:
    """Open a store, a file, or a folder of either kind of foreign file. `{split}` in the path is filled in."""
    path = Path(str(path).replace("{split}", split))
    if (path / MANIFEST).is_file() or (path.name == ARRAY and path.with_name(MANIFEST).is_file()):
        return open_store(path if path.is_dir() else path.parent)
    if index := find_index(path):
        chunks = Chunks(index)
        extraction, files = Extraction(backbone=UNKNOWN), chunks.list_files()
        return Features(index, len(chunks.names), chunks.shape, extraction, chunks.load, chunks.names, data_files=files)
    if path.is_dir():
        inside = [path / name for name in (f"{split}_features.h5", f"{split}_features.npy", split)]
        found = next(filter(Path.exists, inside), None)
        return open_features(found, split) if found else _open_folder(path, split)
    if path.suffix == ".npy":
        return _foreign(path, open_array(path).shape, lambda rows: rows_of(path, rows))
    with open_hdf5(path, "features") as file:
        shape, dtype = file["features"].shape, file["features"].dtype
        offset = file["features"].id.get_offset()  # None unless the dataset is one uncompressed block

    def load(rows: np.ndarray) -> np.ndarray:
        if offset is not None:  # h5py's global lock would serialise the loader's threads
            return np.asarray(np.memmap(path, dtype, "r", offset, shape)[rows])
        found = np.empty((len(rows), *shape[1:]), dtype)
        with open_hdf5(path, "features") as file:
            dataset = file["features"]
            for place, row in enumerate(rows.tolist()):
                dataset.read_direct(found, row, place)
        return found

    return _foreign(path, shape, load)


def _open_folder(folder: Path, split: str) -> Features:
    files = sorted(folder.glob("[!.]*.npy"))
    if not files:
        raise UsageError(f"{folder} is no feature store, and has neither {split}_features.h5 nor a .npy for each image")
    shape = open_array(files[0]).shape

    def load_one(path: Path) -> np.ndarray:
        row = open_array(path)
        if row.shape != shape or row.size != np.prod(shape[-3:]):
            raise UsageError(f"{path} has the shape {list(row.shape)}, not one image's {[1, *shape[-3:]]}")
        return row.reshape(shape[-3:])

    def load_rows(rows: np.ndarray) -> np.ndarray:
        return np.stack([load_one(files[row]) for row in rows])

    def get_row_checksums(rows: np.ndarray) -> list[int]:
        return get_checksums([stat_file(files[row]) for row in rows.tolist()], folder)

    features = _foreign(folder, (len(files), *shape[-3:]), load_rows, [path.name for path in files])
    return replace(features, get_row_checksums=get_row_checksums)


def _foreign(
    path: Path, shape: tuple[int, ...], read: Callable[[np.ndarray], np.ndarray], names: list[str] | None = None
) -> Features:
    if len(shape) != 4:
        raise UsageError(f"{path} holds an array of shape {list(shape)}, not [images, channels, height, width]")
    order = (0, 2, 3, 1) if _is_channels_first(*shape[1:]) else (0, 1, 2, 3)
    own = tuple(shape[axis] for axis in order[1:])
    extraction = Extraction.assumed(own)
    return Features(path, shape[0], own, extraction, lambda rows: read(rows).transpose(order), names, data_files=[path])


def _is_channels_first(first: int, middle: int, last: int) -> bool:
    """The channel axis is the odd one of a square grid, or else that of size 3, or else the longer outer one."""
    if (middle == last) != (middle == first):
        return middle == last
    if (first == 3) != (last == 3) and max(first, last) <= _MAX_ASPECT_RATIO * middle:
        return first == 3
    return first > last
