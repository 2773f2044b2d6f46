"""The SHAPES task of Andreas et al. (2016)."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import Field, NonNegativeInt

from ...errors import UsageError, unknown_name
from ...vision.images import BLACK, image_files, read_image
from ..examples import Examples
from ..task import Files, Task, Truth, task
from . import files as official
from .generator import QUESTIONS, generate_part
from .language import CELL
from .seeing import BOXES


@task("shapes")
class Shapes(Task):
    """Yes/no questions about coloured shapes on a 3x3 grid: the official files, or generated when there is no data."""

    unit = "question"
    has_stand_in = True

    def __init__(
        self, images_per_question: Annotated[int, Field(ge=1, le=1024)] = 64, seed: NonNegativeInt = 0
    ) -> None:
        self.images_per_question = images_per_question
        self.seed = seed

    def read(self, data: Path | None, split: str) -> Examples:
        if data is not None:
            return official.read_split(data, split)
        if split not in QUESTIONS:
            raise UsageError(f"generated SHAPES: {unknown_name('split', split, QUESTIONS)}")
        return official.to_examples(split, [generate_part(split, self.seed, self.images_per_question)])

    def read_files(self, files: Files) -> Examples:
        if files.features is not None and files.images is None:
            source, images = files.features, official.read_images(files.features)
        elif files.images is not None and files.features is None:
            source, paths = files.images, image_files(files.images)
            if not paths:
                raise UsageError(f"{source} holds no images; check the path")
            images = np.concatenate([self.read_image(path) for path in paths])
        else:
            raise UsageError(f"give the images as either --images DIR or --features NAME{official.IMAGES}")
        name = files.questions.name.removesuffix(official.QUESTIONS).removesuffix(official.QUERIES)
        queries = files.questions.with_name(name + official.QUERIES)
        part = official.read_part(name, images, source, files.questions, queries, files.annotations)
        return official.to_examples(name, [part])

    def sizes(self, train: Examples) -> dict[str, Any]:
        return {**super().sizes(train), "cell": CELL}

    def read_image(self, path: Path) -> np.ndarray:
        """A batch of one world."""
        return read_image(path, official.IMAGE_SHAPE[:2], background=BLACK)[None]  # as in the dataset

    def truth(self, examples: Examples) -> Truth:
        return Truth("shapes-symbolic", examples.load_worlds, lambda _: BOXES, ("Cells",), values_travel=True)

    def write_predictions(self, path: Path, examples: Examples, predicted: Sequence[Any]) -> None:
        super().write_predictions(path, examples, official.spell_answers(list(predicted)))

    def read_predictions(self, path: Path, examples: Examples) -> list[Any]:
        return official.parse_answers(path, super().read_predictions(path, examples))

    def generate(self, out: Path, seed: int) -> dict[str, int]:
        sizes = {}
        for split in QUESTIONS:
            part = generate_part(split, seed, self.images_per_question)
            official.write_part(out, part)
            sizes[split] = len(part.questions)
        return sizes
