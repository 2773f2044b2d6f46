"""A user's own dataset: a table of images, questions and answers."""

import hashlib
import os
from collections.abc import Collection, Hashable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ..checksums import FileStatus, get_checksums
from ..errors import UsageError
from ..files import read_bytes
from ..spreadsheets import Rows
from ..vision.feature_files import open_features
from ..vision.features import sample_rows
from ..vision.folders import ImageFolder
from ..vision.images import depends_on_decoding
from .answer_keys import get_answer_key
from .auto_split import AutoSplit, normalize_image_name
from .examples import Examples
from .photographs import Listing, PhotoTask
from .prediction_tables import read_prediction_table, write_prediction_table
from .question_files import DEFAULT_VAL_SHARE, ValShare, examples_of, read_questions, read_split_of
from .task import Files, WorldKey, task


@task("photos")
class Photos(PhotoTask):
    """Your own questions: a CSV or JSON Lines file of image, question and answer, beside the images."""

    companions = ("images", "features")

    def __init__(self, val_share: ValShare = DEFAULT_VAL_SHARE, exact_answers: bool = False, **options: Any) -> None:
        super().__init__(**options)
        self.auto_split: AutoSplit = AutoSplit("image", val_share, self._matches_digest)
        self.exact_answers = exact_answers

    def list_split(self, data: Path, split: str) -> Listing:
        path, rows = read_split_of(data, split, self.auto_split)
        return _listing(split, path, rows, path.parent)

    def list_files(self, files: Files) -> Listing:
        path = files.questions
        return _listing(path.stem, path, read_questions(path, "image"), files.images or path.parent)

    def with_worlds(self, listing: Listing, path: Path | None) -> Examples:
        examples = super().with_worlds(listing, path)
        if path is not None:
            self._check_store_decoding(listing, path)
        return examples

    def get_world_keys(self, examples: Examples, world_ids: np.ndarray) -> list[WorldKey]:
        """An image is identified by its bytes, or by its path if the file is absent."""
        references = [examples.name_world(index) for index in world_ids.tolist()]
        directory = ImageFolder(references[0]["directory"].resolve())
        files = _stat_images(directory, [reference["image"] for reference in references])
        hashes = iter(get_checksums([file for file in files if file], directory.root, _hash_file))
        prefix = f"{directory.root}{os.sep}"
        return [
            WorldKey(f"{next(hashes)}:", os.path.normpath(file[0]).removeprefix(prefix))
            if file
            else WorldKey(prefix + normalize_image_name(reference["image"]))
            for file, reference in zip(files, references, strict=True)
        ]

    def score(self, predicted: Sequence[Any], answers: Sequence[Any]) -> np.ndarray:
        return super().score(self._get_answer_keys(predicted), self._get_answer_keys(answers))

    def best_scores(self, labels: Collection[str], answers: Sequence[Any]) -> np.ndarray:
        label_keys = set(self._get_answer_keys(labels))
        return np.array([key in label_keys for key in self._get_answer_keys(answers)], dtype=float)

    def write_predictions(self, path: Path, examples: Examples, predicted: Sequence[Any]) -> None:
        cells = ["" if answer is None else str(answer) for answer in predicted]
        scores = None if examples.answers is None else self.score(cells, examples.answers).tolist()
        write_prediction_table(path, examples, {"image": examples.details or []}, cells, scores)

    def read_predictions(self, path: Path, examples: Examples) -> list[Any]:
        return [cell or None for cell in read_prediction_table(path, examples, {"image": examples.details or []})]

    def _get_answer_keys(self, answers: Collection[Any]) -> list[Hashable]:
        return list(answers) if self.exact_answers else [get_answer_key(str(answer)) for answer in answers]

    def _check_store_decoding(self, listing: Listing, path: Path) -> None:
        """Raise a UsageError if the store at `path` decoded an image to other pixels than this run does."""
        features, directory = open_features(path, listing.examples.name), listing.image_folder
        if not features.checksums or features.extraction.decoding == self.images.decoding or directory is None:
            return
        files = [file for file in _stat_images(directory, listing.images) if file]
        for file, differs in zip(files, get_checksums(files, directory.root, depends_on_decoding), strict=True):
            if differs:
                raise UsageError(
                    f"{features.path} was made with image decoding version {features.extraction.decoding}, but this"
                    f" run uses version {self.images.decoding}, and {file[0]} is transparent or has more than 8 bits;"
                    f" use the images, or make a new store with nmn.features(..., decoding={self.images.decoding})"
                )

    def _matches_digest(self, path: Path, rows: Rows, digest: str) -> bool:
        """Release 0.1 hashed the features of a sample of the images, so only those are extracted."""
        listing = _listing("train", path, rows, path.parent)
        indices = sample_rows(np.arange(len(listing.images)))
        sample = replace(listing, images=[listing.images[index] for index in indices.tolist()])
        with suppress(UsageError):  # the images are absent
            worlds_digest = self.with_worlds(sample, self.features).worlds_digest
            return replace(listing.examples, worlds_digest=worlds_digest).matches_digest(digest)
        return False


def _stat_images(directory: ImageFolder, names: Sequence[str]) -> list[FileStatus | None]:
    """None for a name that matches no file or several, which is an error only where the image is needed."""
    files: list[FileStatus | None] = []
    for name in names:
        try:
            files.append(directory.stat_image(name))
        except UsageError:
            files.append(None)
    return files


def _hash_file(path: Path) -> int:
    """64 bits, because among 100,000 images two CRC-32s are likely to collide."""
    return int.from_bytes(hashlib.sha256(read_bytes(path)).digest()[:8])


def _listing(name: str, path: Path, rows: Rows, directory: Path) -> Listing:
    examples, images = examples_of(name, path, rows, "image")
    examples = replace(
        examples,
        details=[row["image"] for row in rows.values()],
        name_world=lambda index: {"image": images[index], "directory": directory},
    )
    return Listing(examples, images, directory)
