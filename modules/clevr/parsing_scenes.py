"""Teaching a scene parser: on crops of the training images, whose scenes are known, and of freshly rendered ones."""

import functools
from typing import Annotated, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from pydantic import Field, NonNegativeInt, PositiveInt

from nmn.errors import UsageError
from nmn.execution.transfer import send
from nmn.models.model import Batch
from nmn.run import Run
from nmn.seeding import step_seed
from nmn.tasks.clevr.functions import ATTRIBUTES
from nmn.tasks.clevr.generator.camera import camera_of, project
from nmn.tasks.clevr.generator.placing import make_scene
from nmn.tasks.clevr.generator.render import object_mask, render
from nmn.tasks.clevr.scenes import Scene
from nmn.training.objective import Loss, Objective, objective
from nmn.vision.scene_parser import STRIDE, SceneParser

_POINTS = 48  # at which each crop is read
_CROWDS = (7, 10)  # objects in a rendered scene: many, so that they hide each other
_REMEMBERED = 4096  # training images


class _Labels(NamedTuple):
    """What is true of each cell of an image's heat map."""

    heat: np.ndarray  # [rows, columns]
    owner: np.ndarray  # [rows, columns]: the object that is seen there
    chance: np.ndarray  # [rows, columns]: of being read; each object gets a like share, most of it near its mark
    values: np.ndarray  # [objects, attributes]
    centres: np.ndarray  # [objects, 2]: column and row, in pixels


@objective("scenes")
class ParseScenes(Objective):
    """Train the scene parser of the `objects` set, on `crops` of the batch's images and as many of `rendered` ones."""

    reads_questions = False

    def __init__(
        self,
        crops: PositiveInt = 8,
        side: Annotated[int, Field(ge=32, multiple_of=16)] = 128,
        rendered: NonNegativeInt = 1500,
    ) -> None:
        self.crops, self.side, self.rendered = crops, side, rendered
        self._labels: dict[int, _Labels] = {}
        self._render = functools.cache(_render)

    def __call__(self, run: Run, batch: Batch, progress: float) -> Loss:
        parser = next((part for part in run.model.modules() if isinstance(part, SceneParser)), None)
        if parser is None:
            raise UsageError("the objective 'scenes' needs modules: {set: objects}, and task.world: pixels")
        rng = np.random.default_rng(step_seed(batch.device))
        worlds = rng.choice(batch.examples.world_ids, self.crops)
        images = [
            (pixels, self._known(batch, world, pixels.shape[:2]))
            for world in worlds.tolist()
            for pixels in batch.examples.load_worlds(np.array([world]))
        ]
        size = images[0][0].shape[:2]
        images += [
            self._render(run.seed, n, size)
            for n in rng.integers(self.rendered or 1, size=self.crops * bool(self.rendered)).tolist()
        ]
        crops = [_crop(*image, min(self.side, *size), rng) for image in images]
        pixels, heat, cells, heights, values, centres = (
            send(np.stack(x), batch.device) for x in zip(*crops, strict=True)
        )

        logits, maps = parser.look(pixels)
        attributes, found = parser.read(maps, cells, heights)
        misses = F.binary_cross_entropy_with_logits(logits, heat, reduction="none") * (logits.sigmoid() - heat).square()
        groups = attributes.flatten(0, 1).split([len(own) for own in ATTRIBUTES.values()], 1)
        losses = {
            "heat_loss": misses.sum() / heat.sum().clamp(min=1) * 8,
            "attribute_loss": torch.stack(
                [
                    F.cross_entropy(*pair, label_smoothing=0.005)
                    for pair in zip(groups, values.flatten(0, 1).T, strict=True)
                ]
            ).sum(),
            "centre_loss": F.smooth_l1_loss(found, centres) / 4,
        }
        total = torch.stack(list(losses.values())).sum()
        return Loss(total * len(batch.examples), {name: loss.detach() for name, loss in losses.items()})

    def _known(self, batch: Batch, world: int, size: tuple[int, int]) -> _Labels:
        if world not in self._labels:
            scene = batch.examples.load_annotation(world)
            if not isinstance(scene, Scene) or not scene.objects or not all(thing.position for thing in scene.objects):
                raise UsageError("the objective 'scenes' needs each training image's scene, with 3d_coords")
            if len(self._labels) >= _REMEMBERED:
                self._labels.clear()
            self._labels[world] = _label(scene, size)
        return self._labels[world]


def _render(seed: int, number: int, size: tuple[int, int]) -> tuple[np.ndarray, _Labels]:
    rng = np.random.default_rng([seed, number, *b"parser"])
    scene = make_scene(rng, int(rng.integers(*_CROWDS, endpoint=True)), size)
    return render(scene.objects, camera_of(scene), size, rng)[0], _label(scene, size)


def _label(scene: Scene, size: tuple[int, int]) -> _Labels:
    """Scenes come without masks, so those are traced from the camera that fits them."""
    camera, grid = camera_of(scene), (size[0] // STRIDE, size[1] // STRIDE)
    fine = object_mask(scene.objects, camera, (2 * grid[0], 2 * grid[1])).reshape(grid[0], 2, grid[1], 2)
    shares = np.stack([(fine == n + 1).mean((1, 3)) for n in range(len(scene.objects))])  # [objects, rows, columns]
    areas, places = shares.sum((1, 2))[:, None, None] + 1e-9, np.indices(grid)[:, None]
    marks = (places * shares).sum((2, 3), keepdims=True) / areas
    distances = ((places - marks) ** 2).sum(0)
    bumps = np.exp(-(distances - distances.min((1, 2), keepdims=True)) / (2 * (0.8 + areas**0.5 / 12) ** 2)) * (
        areas > 0.2
    )
    chances = bumps * (shares + 0.05) + 0.02 * (shares == 1)
    chances /= chances.sum((1, 2), keepdims=True) + 1e-9
    values = [[own.index(getattr(thing, name)) for name, own in ATTRIBUTES.items()] for thing in scene.objects]
    centres = project(camera, np.array([thing.position for thing in scene.objects]), size)[:, :2]
    heat, chance = (maps.max(0).astype(np.float32) for maps in (bumps, chances))
    return _Labels(heat, chances.argmax(0).astype(np.uint8), chance, np.array(values), centres.astype(np.float32))


def _crop(pixels: np.ndarray, labels: _Labels, side: int, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
    """A square around some object, perhaps mirrored and brightened, with points at which to read it."""
    cells, grid = side // STRIDE, np.array(labels.heat.shape)
    around = rng.choice(labels.centres)[::-1] / STRIDE + rng.uniform(-0.4, 0.4, 2) * cells
    top, left = (around - cells / 2).round().clip(0, grid - cells).astype(int)
    heat, owner, chance = (own[top : top + cells, left : left + cells] for own in labels[:3])
    square = pixels[STRIDE * top : STRIDE * (top + cells), STRIDE * left : STRIDE * (left + cells)]
    weights = chance.ravel().astype(float) + 1e-12
    row, column = np.divmod(rng.choice(len(weights), _POINTS, p=weights / weights.sum()), cells)
    things = owner[row, column]
    centres = labels.centres[things] - np.array([STRIDE * left, STRIDE * top], np.float32)
    if rng.random() < 0.5:
        square, heat, column = square[:, ::-1], heat[:, ::-1], cells - 1 - column
        centres[:, 0] = STRIDE * cells - centres[:, 0]
    gains = (rng.uniform(0.88, 1.12) * rng.uniform(0.98, 1.02, 3)).astype(np.float32)
    heights = ((top + row + 0.5) / grid[0]).astype(np.float32)
    return square * gains, heat, np.stack([column, row], 1), heights, labels.values[things], centres
