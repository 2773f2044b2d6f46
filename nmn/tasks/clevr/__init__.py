"""The CLEVR task of Johnson et al. (2017), with CLEVR-Humans, CoGenT and CLOSURE."""

import functools
import random
import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field, NonNegativeInt, PositiveInt

from ...errors import UsageError, shorten
from ...progress import note
from ...syntax.layout import Layout
from ...syntax.vocabulary import distinct
from ...vision.extraction import PIXELS, Extraction
from ...vision.images import read_image as read_image
from ...vision.source import ImageSource
from ..answer_keys import get_answer_key
from ..edits import Edit
from ..examples import Examples
from ..photographs import Listing
from ..task import Files, Task, Truth, WorldKey, task
from . import contrast, worlds
from .folder import find_root, read_split
from .functions import ANSWERS, SYNONYMS
from .generator import Settings, generated_folder, render_given, write_dataset
from .generator.camera import boxes_of
from .questions import Questions, read_questions
from .scenes import Scenes, read_scene_records, to_tables

Size = tuple[Annotated[int, Field(ge=16, le=2048)], Annotated[int, Field(ge=16, le=2048)]]
_SPLIT = re.compile(r"(?<![a-z])(?:train|val|test)[AB]?")
_TRUTHS = {"true": "yes", "false": "no"}
Count = Annotated[int, Field(ge=1, le=10)]


@task("clevr")
class Clevr(Task):
    """Questions about rendered objects, asked of scenes, pixels or features: the download, or generated data."""

    synonyms = SYNONYMS
    has_stand_in = True
    companions = ("scenes", "images", "features", "annotations")

    def __init__(
        self,
        world: Literal["scenes", "pixels", "features"] = "scenes",
        features: Path | None = None,
        extraction: Extraction | None = None,
        size: Size = (160, 240),
        train_images: NonNegativeInt = 1000,
        val_images: NonNegativeInt = 250,
        questions_per_image: PositiveInt = 10,
        objects: tuple[Count, Count] = (3, 10),
        seed: NonNegativeInt = 0,
        scenes: Path | None = None,
        or_scenes: bool = False,
        cogent: bool = False,
    ) -> None:
        if objects[0] > objects[1]:
            raise UsageError(f"objects is the fewest and then the most in a scene, not {list(objects)}")
        self.world = "features" if features or extraction else world
        self.features, self.given_scenes = features, scenes
        self.takes_scenes = self.world == "scenes" or or_scenes
        self.images = ImageSource(Extraction(backbone=PIXELS, size=size) if self.world == "pixels" else extraction)
        splits = {"trainA": train_images, "valA": val_images, "valB": val_images}
        self.settings = Settings(
            splits if cogent else {"train": train_images, "val": val_images}, questions_per_image, objects, size, seed
        )
        self._generated: Path | None = None

    def read(self, data: Path | None, split: str) -> Examples:
        return self._read(data, split)

    def read_one(self, data: Path | None, split: str, row: int) -> Examples:
        return self._read(data, split, row=row)

    def read_with(self, data: Path | None, split: str, features: Path) -> Examples:
        if self.world == "scenes":
            return super().read_with(data, split, features)
        return self._read(data, split, features)

    def _read(self, data: Path | None, split: str, features: Path | None = None, row: int | None = None) -> Examples:
        if data is None and (features or self.features):
            raise UsageError("features belong to a dataset's images; name that dataset with --data DIR")
        root = self._root(data)
        questions = read_split(root, split)
        pictured = questions.image_split or split
        scenes = root / "scenes" / f"CLEVR_{pictured}_scenes.json"
        files = Files(questions.path, scenes, root / "images", features or self.features)
        return self._examples(split, questions if row is None else questions.only(row), pictured, files, not features)

    def read_questions(self, data: Path | None, split: str) -> Examples:
        return _without_worlds(split, read_split(self._root(data), split))

    def read_files(self, files: Files) -> Examples:
        if files.questions.suffix in (".h5", ".hdf5"):
            from .encoded_questions import read_encoded_questions

            questions = read_encoded_questions(files.questions, files.annotations)
        elif files.annotations:
            raise UsageError("CLEVR's answers are in its question file; leave out --annotations")
        else:
            questions = read_questions(files.questions)
        # Every split numbers its images from 0, so an index alone picks no image.
        named = (_SPLIT.search(path.name) for path in (files.questions, files.images, files.features) if path)
        split = questions.image_split or next((found[0] for found in named if found), "")
        on_scenes = self.world == "scenes" or (self.takes_scenes and not (files.images or files.features))
        if not split and not on_scenes and not (files.features and files.features.is_file()):
            raise UsageError(
                f"{files.questions} doesn't say which split it asks about; put train, val or test in its name"
            )
        return self._examples(files.questions.stem, questions, split, files, by_split=False)

    def get_world_keys(self, examples: Examples, world_ids: np.ndarray) -> list[WorldKey]:
        images = map(examples.name_world, world_ids.tolist())
        return [
            WorldKey(image["image_filename"] or f"CLEVR_{image['split']}_{image['image_index']:06}.png")
            for image in images
        ]

    def sizes(self, train: Examples) -> dict[str, Any]:
        return {} if self.world == "scenes" else self.images.sizes()

    def expect(self, sizes: Mapping[str, Any]) -> None:
        if self.world != "scenes":
            self.images.expect(sizes)

    def world_files(self) -> list[str]:
        return ["image"] * (self.world != "scenes") + ["scene"] * self.takes_scenes

    def read_image(self, path: Path) -> Any:
        """A batch of one world."""
        return self.images.of_image(path, self.device)

    def read_scene(self, path: Path) -> Any:
        """A batch of one world."""
        scenes = read_scene_records(path)
        if len(scenes) > 1:
            raise UsageError(f"{path} holds {len(scenes):,} scenes; give a file with one, or use --example N")
        return to_tables(scenes)

    def describe(self, world: Any) -> list[str]:
        return world.describe() if isinstance(world, Scenes) else []

    def truth(self, examples: Examples) -> Truth:
        def boxes(image: int) -> np.ndarray | None:
            picture = examples.load_picture(image)
            return boxes_of(examples.load_annotation(image), None if picture is None else picture.shape[:2])

        def scenes(images: np.ndarray) -> Scenes:
            return everything.take(np.searchsorted(every, images))

        every = np.unique(examples.world_ids)
        if examples.load_annotation(every[0]) is None:
            raise UsageError(f"this needs the true scenes of {examples.name}; add --scenes FILE")
        everything = to_tables([examples.load_annotation(image) for image in every.tolist()])
        return Truth("symbolic", scenes, functools.cache(boxes), ("Objects", "Object"))

    def read_predictions(self, path: Path, examples: Examples) -> list[Any]:
        """Case doesn't matter, 2.0 is 2, and true and false are yes and no, as in the generator's files."""
        lines, places = distinct(super().read_predictions(path, examples))
        spellings = {get_answer_key(answer): answer for answer in ANSWERS} | _TRUTHS
        answers = [line and spellings.get(get_answer_key(line), line.lower()) for line in lines]
        known = {None, *ANSWERS, *(examples.answers or ())}
        if len(odd := np.flatnonzero(np.array([answer not in known for answer in answers])[places])):
            first = shorten(lines[places[odd[0]]] or "", 60)
            found = f"{path}: {len(odd):,} lines hold no answer of CLEVR's, such as line {odd[0] + 1}, '{first}'"
            if 2 * len(odd) > len(places):
                raise UsageError(f"{found}; write one answer a line, and nothing else")
            note(f"{found}; they count as wrong")
        return [answers[place] for place in places.tolist()]

    def edits(self, layout: Layout, answer: Any, rng: random.Random) -> Iterable[Edit]:
        return contrast.edits_of(layout, answer, rng)

    def word(self, layout: Layout, rng: random.Random) -> str | None:
        return contrast.worded(layout, rng)

    def write_contrast(self, out: Path, new: Examples) -> Path:
        contrast.write_questions(out / "questions.json", new)
        return out / "questions.json"

    def generate(self, out: Path, seed: int) -> dict[str, int]:
        settings = replace(self.settings, seed=seed)
        if self.given_scenes:
            return render_given(read_scene_records(self.given_scenes), self.given_scenes, out, settings)
        return write_dataset(out, settings, render=True)

    def _root(self, data: Path | None) -> Path:
        if data is not None:
            return find_root(data)
        if self._generated is None:
            note("no --data was given, so this is generated data and not the CLEVR download")
            self._generated = generated_folder(self.settings, render=self.world != "scenes")
        return self._generated

    def _examples(self, name: str, questions: Questions, split: str, files: Files, by_split: bool) -> Examples:
        folder = files.images and next(filter(Path.is_dir, [files.images / split]), files.images)
        names = worlds.image_names(questions, split)
        listing = Listing(_without_worlds(name, questions), names, folder, split, questions.image_indices)
        if not (
            self.world == "scenes" or (self.takes_scenes and files.scenes and not (files.images or files.features))
        ):
            examples = listing.with_features(self.images, files.features, self.device, by_split)
            if files.scenes and files.scenes.is_file():
                examples = replace(examples, annotation_files=[files.scenes])
        elif files.scenes is None:
            return replace(listing.examples, load_worlds=_no_scenes)
        else:
            scenes = worlds.scenes_for(questions, listing, files.scenes)
            examples = listing.with_worlds(scenes.take, scenes.digest(), files.scenes)
        if not (path := files.scenes):
            return examples
        records = functools.cache(lambda: worlds.scene_records_for(questions, listing, path))
        return replace(examples, load_annotation=lambda image: records()[image])


def _no_scenes(images: np.ndarray) -> Scenes:
    raise UsageError("this run reads scenes; add --scenes FILE")


def _without_worlds(name: str, questions: Questions) -> Examples:
    columns = (questions.answers, questions.programs, questions.groups())
    return Examples(
        name,
        questions.ids,
        questions.texts,
        questions.image_of,
        lambda _: None,
        *columns,
        files=questions.files,
        synonyms=SYNONYMS,
        families=questions.families,
        name_world=lambda image: {
            "split": questions.image_split,
            "image_index": int(questions.image_indices[image]),
            "image_filename": questions.image_names[image],
        },
    )
