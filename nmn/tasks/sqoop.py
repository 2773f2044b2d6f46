"""SQOOP (Bahdanau et al., "Systematic Generalization: What Is Required and Can It Be Learned?", 2019).

"A left of B" is asked of five characters. Training pairs each with a few others, and tests ask about the rest.
"""

import functools
import itertools
import string
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from PIL import Image, ImageDraw, ImageFont
from pydantic import Field, NonNegativeInt, PositiveInt

from ..cache import key_of
from ..errors import UsageError, unknown_name
from ..syntax.layout import Layout
from ..vision.images import BLACK, read_image
from .examples import Examples
from .task import Task, task

RELATIONS = ("left_of", "right_of", "above", "below")
_CHARACTERS = string.ascii_lowercase + string.digits
_SIDE, _GLYPH, _OBJECTS = 64, 10, 5
_APART = 5  # pixels between any two centres, on both axes
_SPLITS = ("train", "val", "test")


@task("sqoop")
class Sqoop(Task):
    """Spatial questions about pairs of characters, of which training shows few. It is generated."""

    def __init__(
        self,
        characters: Annotated[int, Field(ge=5, le=len(_CHARACTERS))] = len(_CHARACTERS),
        partners: PositiveInt = 1,
        train_images: PositiveInt = 100_000,
        test_images: PositiveInt = 4000,
        seed: NonNegativeInt = 0,
    ) -> None:
        if partners > characters - 3:
            raise UsageError(
                f"task.partners must leave pairs to test on; with {characters} characters, at most {characters - 3}"
            )
        self.characters, self.partners, self.seed = characters, partners, seed
        self.counts = {"train": train_images, "val": test_images, "test": test_images}

    def pairs(self) -> dict[str, np.ndarray]:
        """[pairs, 2] for each split. No two share a pair."""
        rng, count = np.random.default_rng(self.seed), self.characters
        table = np.array([[(x, y) for y in rng.permutation(count) if y != x] for x in range(count)])
        rest = rng.permutation(table[:, self.partners :].reshape(-1, 2))
        return {"train": table[:, : self.partners].reshape(-1, 2), "val": rest[::2], "test": rest[1::2]}

    def read(self, data: Path | None, split: str) -> Examples:
        """A quarter of a test split's examples are new images of seen pairs. They don't count towards its accuracy."""
        if data is not None:
            raise UsageError("SQOOP is generated; leave out --data")
        if split not in _SPLITS:
            raise UsageError(unknown_name("split", split, _SPLITS))
        rng, pairs, count = (
            np.random.default_rng([self.seed, 1 + _SPLITS.index(split)]),
            self.pairs(),
            self.counts[split],
        )
        seen = np.arange(count) % 8 >= 6 if split != "train" else np.ones(count, dtype=bool)
        asked = np.where(seen[:, None], rng.choice(pairs["train"], count), rng.choice(pairs[split], count))
        relations, truths = rng.integers(len(RELATIONS), size=count), np.arange(count) % 2 == 0
        characters, corners = _scenes(asked, relations, truths, self.characters, rng)

        def load(numbers: np.ndarray) -> np.ndarray:
            return _draw(characters[numbers], corners[numbers])

        words = [
            (_CHARACTERS[x], RELATIONS[r], _CHARACTERS[y]) for (x, y), r in zip(asked.tolist(), relations, strict=True)
        ]
        return Examples(
            split,
            list(map(str, range(count))),
            [f"{x.upper()} {relation.replace('_', ' ')} {y.upper()}" for x, relation, y in words],
            np.arange(count),
            load,
            np.where(truths, "yes", "no").tolist(),
            [Layout("relate", (r,), (Layout("find", (x,)), Layout("find", (y,)))) for x, r, y in words],
            np.where(seen, "seen pairs", "unseen pairs").tolist(),
            key_of(vars(self) | {"device": None}),
            load_picture=lambda number: load(np.array([number]))[0],
        )

    def counted(self, examples: Examples) -> np.ndarray:
        unseen = np.flatnonzero(np.array(examples.types) == "unseen pairs")
        return unseen if len(unseen) else np.arange(len(examples))

    def read_image(self, path: Path) -> Any:
        """A batch of one world."""
        return read_image(path, (_SIDE, _SIDE), background=BLACK)[None]  # as in the dataset


def _scenes(
    pairs: np.ndarray, relations: np.ndarray, truths: np.ndarray, alphabet: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Characters [n, 5], with the pair first, and their top left corners [n, 5, 2] as column and row.

    In a "no", the others are neither of the pair, and each of the pair stands in the relation with one of them.
    """
    corners, waiting = np.zeros((len(pairs), _OBJECTS, 2), dtype=np.int64), np.arange(len(pairs))
    first, second = np.array([*itertools.combinations(range(_OBJECTS), 2)]).T
    while len(waiting):
        # Sorted draws with the gaps added give every placement that is far enough apart on an axis the same chance.
        draws = np.sort(rng.integers(_SIDE - _GLYPH + 1 - _APART * (_OBJECTS - 1), size=(len(waiting), 2, _OBJECTS)))
        tried = rng.permuted(draws + _APART * np.arange(_OBJECTS), axis=2).transpose(0, 2, 1)
        clear = (np.abs(tried[:, first] - tried[:, second]).max(2) >= _GLYPH).all(1)
        along = tried[np.arange(len(waiting)), :, relations[waiting] // 2] * (1 - 2 * (relations[waiting, None] % 2))
        x, y, others = along[:, 0], along[:, 1], along[:, 2:]
        fits = np.where(truths[waiting], x < y, (x > y) & (x < others.max(1)) & (others.min(1) < y))
        corners[waiting], waiting = tried, waiting[~(clear & fits)]
    others = rng.integers(np.where(truths, alphabet, alphabet - 2)[:, None], size=(len(pairs), _OBJECTS - 2))
    for own in np.sort(pairs).T:
        others += (others >= own[:, None]) & ~truths[:, None]
    return np.concatenate([pairs, others], 1), corners


@functools.cache
def _glyphs() -> np.ndarray:
    """[characters, 10, 10]."""
    font, glyphs = ImageFont.load_default(12 * 4), []
    for character in _CHARACTERS.upper():
        image = Image.new("L", (4 * _GLYPH,) * 2)
        ImageDraw.Draw(image).text((2 * _GLYPH, 3.75 * _GLYPH), character, 255, font, anchor="ms", stroke_width=1)
        glyphs.append(np.array(image.reduce(4)))
    return np.stack(glyphs)


def _draw(characters: np.ndarray, corners: np.ndarray) -> np.ndarray:
    """Green on black, [n, 64, 64, 3]."""
    images, steps = np.zeros((len(characters), _SIDE, _SIDE, 3), np.uint8), np.arange(_GLYPH)
    columns, rows = corners[..., 0, None, None] + steps, corners[..., 1, None, None] + steps[:, None]
    images[np.arange(len(images))[:, None, None, None], rows, columns, 1] = _glyphs()[characters]
    return images
