"""CLEVR made afresh, in the official layout: scenes, images, object masks, and questions with programs."""

import random
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from filelock import FileLock
from PIL import Image

from ....cache import cache_folder, key_of
from ....errors import UsageError
from ....progress import note, progress_bar
from ....syntax.layout import Layout
from ....writing import replacing
from ..scenes import Scene
from .camera import camera_of
from .families import Questioner
from .placing import make_scene
from .render import render as render_scene

_SCENES_BALANCED_TOGETHER = 250


@dataclass(frozen=True)
class Settings:
    """Everything that decides a generated dataset."""

    images: Mapping[str, int]  # by split; one whose name ends in A or B is of that condition of CoGenT
    questions_per_image: int
    objects: tuple[int, int]
    size: tuple[int, int]
    seed: int


def generated_folder(settings: Settings, render: bool) -> Path:
    """A dataset in the cache, made on first use. A change to this package makes it again."""
    sources = [path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py"))]
    folder = cache_folder() / "clevr" / key_of(settings, render, sources)
    if not folder.is_dir():
        scratch = folder.with_suffix(".partial")
        try:
            folder.parent.mkdir(parents=True, exist_ok=True)
            with FileLock(folder.with_suffix(".lock")):
                if not folder.is_dir():
                    note(f"generating it, once, into {folder}")
                    write_dataset(scratch, settings, render)
                    scratch.rename(folder)
        except OSError as error:
            raise UsageError(f"can't write {folder}: {error.strerror}; set NMN_CACHE to another folder") from None
    return folder


def write_dataset(out: Path, settings: Settings, render: bool) -> dict[str, int]:
    """Write each split that has images, and give its number of questions."""
    sizes = {}
    for number, (split, count) in enumerate(settings.images.items()):
        scenes = []
        with progress_bar(f"placing {split}", count) as show:
            for index in range(count):
                rng = np.random.default_rng([settings.seed, number, index])
                objects, condition = (
                    int(rng.integers(*settings.objects, endpoint=True)),
                    split[-1] * split[-1].isupper(),
                )
                scene = make_scene(rng, objects, settings.size, condition)
                scenes.append(msgspec.structs.replace(scene, image_index=index))
                show(index + 1, "")
        if scenes:
            sizes[split] = _write_split(out, split, scenes, settings, render)
    return sizes


def render_given(scenes: Sequence[Scene], source: Path, out: Path, settings: Settings) -> dict[str, int]:
    """Render someone else's scenes, each from its own camera, and ask about them."""
    for number, scene in enumerate(scenes):
        if not scene.objects or any(thing.position is None or thing.position[2] <= 0 for thing in scene.objects):
            raise UsageError(f"{source}, scene {number}: it needs objects, each with 3d_coords above the ground")
        scene.image_index = number if scene.image_index < 0 else scene.image_index
    split = scenes[0].split if (scenes[0].split or "").isalnum() else "val"
    if len({scene.image_index for scene in scenes}) < len(scenes):
        raise UsageError(f"{source} has two scenes with one image_index; give each its own")
    return {str(split): _write_split(out, str(split), scenes, settings, render=True)}


def _write_split(out: Path, split: str, scenes: Sequence[Scene], settings: Settings, render: bool) -> int:
    questions: list[msgspec.Raw] = []
    with progress_bar(f"{'rendering' if render else 'asking about'} {split}", len(scenes)) as show:
        for number, scene in enumerate(scenes):
            scene.split, scene.image_filename = split, f"CLEVR_{split}_{scene.image_index:06}.png"
            if number % _SCENES_BALANCED_TOGETHER == 0:
                questioner = Questioner(random.Random(f"{settings.seed} {split} {number}"))
            about = {"split": split, "image_index": scene.image_index, "image_filename": scene.image_filename}
            for family, text, program, answer in questioner.ask(scene, settings.questions_per_image):
                record = {**about, "question_index": len(questions), "question_family_index": family, "question": text}
                questions.append(
                    msgspec.Raw(msgspec.json.encode(record | {"answer": answer, "program": program_steps(program)}))
                )
            if render and not (out / "masks" / split / scene.image_filename).exists():  # from before an interruption
                lamps = np.random.default_rng([settings.seed, scene.image_index, *split.encode()])
                pictures = render_scene(scene.objects, camera_of(scene), settings.size, lamps)
                for kind, pixels in zip(("images", "masks"), pictures, strict=True):
                    with replacing(out / kind / split / scene.image_filename) as scratch:
                        Image.fromarray(pixels).save(scratch, "PNG", compress_level=1)
            show(number + 1, "")
    info = {"split": split, "version": "generated by nmn", "seed": settings.seed}
    for kind, records in (("scenes", scenes), ("questions", questions)):
        with replacing(out / kind / f"CLEVR_{split}_{kind}.json") as scratch:
            scratch.write_bytes(msgspec.json.encode({"info": info, kind: records}))
    return len(questions)


def program_steps(program: Layout) -> list[dict[str, Any]]:
    """A program in the released spelling: each step after its inputs."""
    steps: list[dict[str, Any]] = []

    def add(node: Layout) -> int:
        inputs = [add(child) for child in node.children]
        steps.append({"function": node.module, "inputs": inputs, "value_inputs": node.literals})
        return len(steps) - 1

    add(program)
    return steps
