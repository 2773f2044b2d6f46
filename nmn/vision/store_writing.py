"""Writing a feature store: one float16 array, channels last, with the images' names and how it was made."""

import json
import math
import os
import shutil
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from pydantic import ValidationError

from ..cache import stamp_of
from ..checksums import compute_checksum
from ..errors import UsageError
from ..files import PathLike
from ..progress import note, progress_bar
from ..writing import write_json, write_text, writing_to
from .extraction import PIXELS, UNKNOWN, Extraction
from .features import Features
from .images import image_files, read_image
from .store import ARRAY, FORMAT, MANIFEST, NAMES, open_store, read_store_manifest

_BATCH = 32
_SECONDS_BETWEEN_SAVES = 5


def features(images: PathLike, out: PathLike, device: str | None = None, **extraction: Any) -> Features:
    """Extract the features of all images in and below a folder into the store `out`, or finish doing so.

    The keywords are `backbone` (a timm name), `stage`, `size` (height, width) and `weights` (a local file).
    """
    try:
        chosen = Extraction(**extraction)
    except ValidationError as error:
        problem = error.errors()[0]
        raise UsageError(f"{problem['loc'][0]}: {problem['msg'].lower()}, not {problem['input']!r}") from None
    paths = image_files(Path(images), below=True)
    if not paths:
        raise UsageError(f"{images} holds no images; check the path")
    return write_store(paths, Path(out), chosen, device)


def extractor(extraction: Extraction, device: str | None) -> Callable[[Sequence[Path]], np.ndarray]:
    """A function from image files to their rows."""
    if extraction.backbone == UNKNOWN:
        raise UsageError("this run's features came from an unknown network, so give such features, and not images")
    network: Callable[[np.ndarray], np.ndarray] = np.asarray
    if extraction.backbone != PIXELS:
        from .backbone import Backbone

        network = Backbone(extraction, device)

    def read_pixels(path: Path) -> np.ndarray:
        return read_image(path, extraction.size, Image.Resampling.BICUBIC, decoding=extraction.decoding)

    def extract(paths: Sequence[Path]) -> np.ndarray:
        with ThreadPoolExecutor(min(os.cpu_count() or 1, 16)) as pool:
            images = list(pool.map(read_pixels, paths))
        return network(np.stack(images))

    return extract


def write_store(
    paths: Sequence[Path], folder: Path, extraction: Extraction, device: str | None, disposable: bool = False
) -> Features:
    """Make or finish a store. One of other images or features is an error, unless it is a `disposable` cache."""
    stamp = stamp_of(paths)

    def progress() -> dict[str, Any] | None:
        if not (folder / MANIFEST).exists():
            return None
        manifest, made = read_store_manifest(folder)
        if str(made) == str(extraction) and manifest["images"] == stamp:
            return manifest if (folder / ARRAY).exists() else None
        if not disposable:
            what = "other or changed images" if str(made) == str(extraction) else str(made)
            raise UsageError(f"{folder} holds features from {what}; choose another --out")
        return None

    if (manifest := progress()) is None or manifest["done"] < len(paths):
        extract = extractor(extraction, device)
        sample = extract(paths[:1])
        with writing_to(folder, MANIFEST, wait=disposable):
            fresh = {"format": FORMAT, "extraction": extraction.model_dump(mode="json"), "images": stamp, "done": 0}
            _fill(folder, progress() or fresh, paths, sample, extract)
    return open_store(folder)


def _fill(
    folder: Path, manifest: Mapping[str, Any], paths: Sequence[Path], sample: np.ndarray, extract: Callable[..., Any]
) -> None:
    done, shape = manifest["done"], (len(paths), *sample.shape[1:])
    needed, free = (len(paths) - done) * sample.nbytes, shutil.disk_usage(folder).free
    each = f"{len(paths):,} images as {'x'.join(map(str, shape[1:]))} {sample.dtype}"
    note(f"{folder}: {each}, {_bytes(math.prod(shape) * sample.itemsize)}" + f"; {done:,} are done" * bool(done))
    if needed > free:
        raise UsageError(f"{folder} needs {_bytes(needed)} more, but its disk has {_bytes(free)} free")

    def save(done: int) -> None:
        write_json(folder / MANIFEST, {**manifest, "count": len(paths), "done": done})

    try:
        if not done:
            save(0)
            write_text(
                folder / NAMES,
                json.dumps(dict(zip(_names(paths), map(compute_checksum, paths), strict=True))),
            )
            np.lib.format.open_memmap(folder / ARRAY, "w+", sample.dtype, shape)
        # Plain writes, because a full disk kills a process that writes through a memory map.
        with (folder / ARRAY).open("r+b") as file, progress_bar("extracting", len(paths), done) as show:
            file.seek(-needed, os.SEEK_END)
            saved = time.monotonic()
            while done < len(paths):
                rows = extract(paths[done : done + _BATCH])
                file.write(rows.data)
                done += len(rows)
                show(done, "")
                if done == len(paths) or time.monotonic() - saved > _SECONDS_BETWEEN_SAVES:
                    file.flush()
                    os.fsync(file.fileno())
                    save(done)
                    saved = time.monotonic()
    except OSError as error:
        raise UsageError(f"can't write {folder}: {error.strerror}; the same command goes on from here") from None


def _names(paths: Sequence[Path]) -> list[str]:
    """File names, with their folders if any two would otherwise be alike."""
    if len({path.name for path in paths}) == len(paths):
        return [path.name for path in paths]
    root = os.path.commonpath(list(map(os.path.abspath, paths)))
    return [Path(os.path.relpath(path, root)).as_posix() for path in paths]


def _bytes(count: int) -> str:
    return f"{count / 1e9:,.1f} GB" if count >= 1e9 else f"{count / 1e6:,.1f} MB"
