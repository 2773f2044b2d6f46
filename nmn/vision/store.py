"""Opening a feature store."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import ValidationError

from ..errors import UsageError
from ..files import check_format, open_array, read_json, read_typed
from .extraction import Extraction
from .features import Features

FORMAT = 1
MANIFEST, NAMES, ARRAY = "store.json", "names.json", "features.npy"


def read_store_manifest(folder: Path) -> tuple[dict[str, Any], Extraction]:
    """What a store says of itself."""
    manifest = read_json(folder / MANIFEST)
    try:
        check_format(folder, manifest["format"], FORMAT)
        if not 0 <= manifest["done"] <= manifest["count"]:
            raise KeyError
        return manifest, Extraction.from_stored(manifest["extraction"])
    except KeyError, TypeError, ValidationError:
        raise UsageError(f"{folder / MANIFEST} was not written by nmn") from None


def open_store(folder: Path) -> Features:
    """Open a finished store."""
    manifest, extraction = read_store_manifest(folder)
    if manifest["done"] < manifest["count"]:
        done = f"{manifest['done']:,} of {manifest['count']:,} images"
        raise UsageError(f"{folder} has only {done}; run the same 'nmn features' command again to finish it")
    count, *shape = open_array(folder / ARRAY).shape
    sums, load = read_typed(folder / NAMES, dict[str, int], "image names"), partial(rows_of, folder / ARRAY)
    if len(sums) != count:
        raise UsageError(f"{folder / NAMES} has {len(sums):,} images, but {ARRAY} has {count:,}; make the store again")
    return Features(folder, count, tuple(shape), extraction, load, list(sums), list(sums.values()), [folder / ARRAY])


def rows_of(path: Path, rows: np.ndarray) -> np.ndarray:
    """Some rows of a .npy file, which doesn't stay mapped."""
    return np.asarray(open_array(path)[rows])
