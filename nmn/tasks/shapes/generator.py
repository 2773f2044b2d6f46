"""SHAPES made afresh: the official forms of question, rules, look and split sizes."""

import itertools
from collections.abc import Sequence

import numpy as np

from .files import Part
from .language import CELL, COLORS, EMPTY, MOVES, SHAPES, SIDE, Query

QUESTIONS = {"train": 212, "val": 16, "test": 16}
_EMPTY_SHARE = 0.2
_RADII = (2.2, 3.4)  # pixels, before the outline
_OUTLINE = 0.5
_COLOR_NOISE = 0.2
_SUBPIXELS = 16


def split_queries(seed: int) -> dict[str, list[Query]]:
    """All 180 queries with one relation or none, and 64 with two, dealt into splits that share none."""
    rng = np.random.default_rng(seed)
    attributes = COLORS + SHAPES

    def with_relations(count: int) -> list[Query]:
        chains = itertools.product(MOVES, repeat=count)
        return list(itertools.starmap(Query, itertools.product(attributes, chains, attributes)))

    queries, longest = with_relations(0) + with_relations(1), with_relations(2)
    queries += [longest[i] for i in rng.permutation(len(longest))[: sum(QUESTIONS.values()) - len(queries)]]
    dealt = (queries[i] for i in rng.permutation(len(queries)))
    return {split: list(itertools.islice(dealt, count)) for split, count in QUESTIONS.items()}


def generate_part(split: str, seed: int, images_per_question: int) -> Part:
    """One split, with a fresh scene for each example."""
    rng = np.random.default_rng([seed, list(QUESTIONS).index(split)])
    queries = split_queries(seed)[split]
    size = (len(queries), images_per_question, SIDE, SIDE)
    empty = rng.random(size) < _EMPTY_SHARE
    colors = np.where(empty, EMPTY, rng.integers(len(COLORS), size=size))
    shapes = np.where(empty, EMPTY, rng.integers(len(SHAPES), size=size))
    truths = np.concatenate([query.holds(c, s) for query, c, s in zip(queries, colors, shapes, strict=True)])
    each = [query for query in queries for _ in range(images_per_question)]
    images = render(colors.reshape(-1, SIDE, SIDE), shapes.reshape(-1, SIDE, SIDE), rng)
    return Part(split, images, [query.question for query in each], each, np.where(truths, "yes", "no").tolist())


def render(colors: np.ndarray, shapes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Scenes [n, 3, 3] as RGB bytes [n, 30, 30, 3], with objects in two sizes and slightly varied colours."""
    coverage = sprites()[shapes, rng.integers(len(_RADII), size=shapes.shape)]  # [n, 3, 3, 10, 10]
    paint = np.eye(3)[colors] + rng.uniform(-_COLOR_NOISE, _COLOR_NOISE, (*colors.shape, 3))
    paint = (255 * paint.clip(0, 1) * (shapes != EMPTY)[..., None]).astype(np.float32)  # [n, 3, 3, 3]
    cells = (coverage[..., None] * paint[:, :, :, None, None]).round().astype(np.uint8)
    return cells.swapaxes(2, 3).reshape(-1, SIDE * CELL, SIDE * CELL, 3)


def sprites(radii: Sequence[float] = _RADII) -> np.ndarray:
    """[shapes, sizes, 10, 10]: how much of each pixel of a cell the object covers."""
    axis = (np.arange(CELL * _SUBPIXELS) + 0.5) / _SUBPIXELS - CELL / 2
    radius, down, across = np.meshgrid(radii, axis, np.abs(axis), indexing="ij")
    distances = {  # from the edge, negative inside
        "circle": np.hypot(down, across) - radius,
        "square": np.maximum(np.abs(down), across) - radius,
        "triangle": np.maximum(down - radius, (2 * across - down - radius) / np.sqrt(5)),
    }
    inside = np.stack([distances[shape] < _OUTLINE for shape in SHAPES])
    return inside.reshape(len(SHAPES), len(radii), CELL, _SUBPIXELS, CELL, _SUBPIXELS).mean((3, 5), dtype=np.float32)
