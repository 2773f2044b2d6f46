"""Joining questions to their scenes. One that has none is an error."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ...errors import UsageError
from ..photographs import Listing
from .questions import Questions
from .scenes import Scene, Scenes, read_scene_records, read_scenes


def image_names(questions: Questions, split: str) -> list[str]:
    """Each image's file name, made from its index where the questions give none."""
    pairs = zip(questions.image_names, questions.image_indices.tolist(), strict=True)
    return [name or f"CLEVR_{split}_{index:06}.png" for name, index in pairs]


def scenes_for(questions: Questions, listing: Listing, path: Path) -> Scenes:
    """A scene for each image."""
    scenes, names, indices = read_scenes(path)
    return scenes.take(_scene_rows(questions, listing, path, names, indices))


def scene_records_for(questions: Questions, listing: Listing, path: Path) -> list[Scene]:
    """The same scenes as the file has them, with their objects' positions."""
    scenes = read_scene_records(path)
    rows = _scene_rows(questions, listing, path, [s.image_filename for s in scenes], [s.image_index for s in scenes])
    return [scenes[row] for row in rows.tolist()]


def _scene_rows(questions: Questions, listing: Listing, path: Path, names: list[str], indices: list[int]) -> np.ndarray:
    """By name where both files have names, since indices repeat between splits."""
    by_name = all(names) and all(questions.image_names)
    keys: Sequence[object] = names if by_name else indices
    wanted = questions.image_names if by_name else questions.image_indices.tolist()
    rows = {key: row for row, key in enumerate(keys)}
    if len(rows) < len(keys):
        twice = next(key for row, key in enumerate(keys) if rows[key] != row)
        raise UsageError(f"{path} has two scenes for image {twice}; give each its own image_filename and image_index")
    found = np.array([rows.get(key, -1) for key in wanted])
    listing.require(found >= 0, f"has no scene in {path}")
    return found
