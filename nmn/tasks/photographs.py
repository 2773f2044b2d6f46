"""What tasks on photographs share: finding each question's image, and its features."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import PositiveInt

from ..errors import UsageError, shorten
from ..vision.extraction import Extraction
from ..vision.folders import ImageFolder
from ..vision.images import read_image
from ..vision.source import ImageSource
from .examples import Examples
from .task import Files, Task


@dataclass(frozen=True)
class Listing:
    """Examples that have no worlds yet."""

    examples: Examples
    images: Sequence[str]  # the name of each world's image
    folder: Path | None  # below which they lie
    feature_split: str = ""  # what feature files call this split
    indices: np.ndarray | None = None  # of each image, for feature files that have no names

    def only(self, row: int) -> Listing:
        """One example, with its image."""
        one = self.examples.take([row])
        return replace(self, examples=replace(one, world_ids=one.world_ids * 0), images=[self.images[one.world_ids[0]]])

    @cached_property
    def image_folder(self) -> ImageFolder | None:
        """Where to look for the images."""
        return ImageFolder(self.folder) if self.folder else None

    def with_features(
        self, source: ImageSource, path: Path | None, device: str | None, by_split: bool = False
    ) -> Examples:
        """The examples, joined to the features at `path` or else to features of their images."""
        folder = self.image_folder
        if path is not None:
            features = source.open(path, self.feature_split or self.examples.name, by_split)
            rows = features.find(self.images, np.full(len(self.images), -1) if self.indices is None else self.indices)
            self.require(rows >= 0, f"has no row in {features.path}, which holds {features.count:,}")
            if folder:
                features.check_made_from(folder, self.images, rows)
        elif folder:
            paths = [folder.find(name) for name in self.images]
            self.require([found is not None for found in paths], f"is not in or below {folder.root}")
            features, rows = source.extracted([found for found in paths if found], device)
        else:
            raise UsageError("this run looks at images; add --images DIR or --features FILE")
        sample_digest = features.hash_sampled_rows(rows)
        examples = self.with_worlds(lambda numbers: features.load(rows[numbers]), sample_digest, features.path)
        return replace(examples, hash_worlds=lambda: features.hash_rows(rows))

    def with_worlds(self, load: Callable[[np.ndarray], Any], digest: str, source: Path | None) -> Examples:
        """The examples, able to `load` their worlds, which come from the file `source`, and to show their images."""

        def picture(world: int) -> np.ndarray | None:
            path = self.image_folder and self.image_folder.find(self.images[world])
            return read_image(path) if path else None

        files = [*self.examples.files, *filter(None, [source])]
        return replace(self.examples, load_worlds=load, load_picture=picture, worlds_digest=digest, files=files)

    def require(self, present: Sequence[bool] | np.ndarray, lack: str) -> None:
        """Name the first question whose image is not `present`."""
        if len(missing := np.flatnonzero(~np.array(present))):
            examples, row = self.examples, int(np.argmax(self.examples.world_ids == missing[0]))
            others = f" (and so for {len(missing) - 1:,} more images)" if len(missing) > 1 else ""
            raise UsageError(
                f"{examples.files[0]}, question {examples.ids[row]} ('{shorten(examples.questions[row], 60)}'):"
                f" image {shorten(self.images[missing.item(0)])} {lack}{others}"
            )


class PhotoTask(Task):
    """Write `list_split` and `list_files`. Features come from `features` if given, and else by `extraction`."""

    def __init__(
        self, features: Path | None = None, extraction: Extraction | None = None, answers: PositiveInt | None = 3000
    ) -> None:
        self.features, self.most_answers = features, answers
        self.images = ImageSource(None if features else extraction)

    def list_split(self, data: Path, split: str) -> Listing:
        """A split of the dataset at `data`."""
        raise NotImplementedError

    def list_files(self, files: Files) -> Listing:
        """The questions of a file."""
        raise NotImplementedError

    def read(self, data: Path | None, split: str) -> Examples:
        return self.with_worlds(self._listed(data, split), self.features)

    def read_one(self, data: Path | None, split: str, row: int) -> Examples:
        return self.with_worlds(self._listed(data, split).only(row), self.features)

    def read_with(self, data: Path | None, split: str, features: Path) -> Examples:
        return self.with_worlds(self._listed(data, split), features)

    def read_questions(self, data: Path | None, split: str) -> Examples:
        return self._listed(data, split).examples

    def read_files(self, files: Files) -> Examples:
        listing = self.list_files(files)
        return self.with_worlds(replace(listing, folder=files.images or listing.folder), files.features)

    def sizes(self, train: Examples) -> dict[str, Any]:
        return self.images.sizes()

    def expect(self, sizes: Mapping[str, Any]) -> None:
        self.images.expect(sizes)

    def read_image(self, path: Path) -> Any:
        """A batch of one world."""
        return self.images.of_image(path, self.device)

    def with_worlds(self, listing: Listing, path: Path | None) -> Examples:
        """Join the examples to the features at `path`, or to features of their images."""
        return listing.with_features(self.images, path, self.device)

    def _listed(self, data: Path | None, split: str) -> Listing:
        if data is None:
            raise UsageError("this task needs its data; name it with --data")
        if not data.exists():
            raise UsageError(f"{data} doesn't exist; check the path")
        return self.list_split(data, split)


def json_files(data: Path) -> dict[str, Path]:
    """The JSON files in `data` and the folders that downloads unzip to, by their names without .gz."""
    if not data.is_dir():
        raise UsageError(f"{data} is not a folder; point --data at the one that holds the question files")
    folders = [data, *(p for p in sorted(data.iterdir()) if p.is_dir() and not _holds_images(p))]
    found = [path for folder in folders for pattern in ("*.json", "*.json.gz") for path in folder.glob(pattern)]
    return {path.name.removesuffix(".gz"): path for path in reversed(found) if not path.name.startswith(".")}


def _holds_images(folder: Path) -> bool:
    """By its first entry, as listing 100,000 photographs takes a while."""
    with os.scandir(folder) as entries:
        return next((entry.name.endswith((".jpg", ".png")) for entry in entries), False)
