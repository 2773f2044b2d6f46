"""What is believed of a scene's objects: exactly, from its file, or from a scene parser's sightings."""

import itertools
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from nmn.execution.transfer import send
from nmn.tasks.clevr.functions import ATTRIBUTES, RELATIONS, VALUES
from nmn.tasks.clevr.generator import camera as lens
from nmn.tasks.clevr.generator.placing import LEAST_OFFSET, RADII
from nmn.tasks.clevr.scenes import DIRECTIONS, Scenes
from nmn.vision.scene_parser import Sightings

_DOUBT = 1e-4  # that is left in anything seen
_EVEN_ODDS, _SHARPNESS = -0.7, 5.0  # from a peak's heat to the logit that an object is there
_ONE_OBJECT = 0.5  # sightings closer than this on the ground; objects are at least 0.95 apart
_BLUR = 0.08  # how far off a position usually is
_CAMERAS = lens.BASE + lens.JITTER * np.array([*itertools.product((-0.8, -0.4, 0, 0.4, 0.8), repeat=3)])


class Beliefs(NamedTuple):
    """Probabilities. Those of values and relations take the objects to be there."""

    present: Tensor  # [scenes, objects]
    values: Tensor  # [scenes, objects, values]: adding up to 1 for each attribute
    related: Tensor  # [scenes, relations, objects, objects]: that the second lies in that direction from the first
    boxes: Tensor | None = None  # [scenes, objects, 4], where they were seen


def by_attribute(logits: Tensor) -> Tensor:
    """[..., values]: a softmax over each attribute's."""
    shares = torch.cat([own.softmax(-1) for own in logits.split([len(own) for own in ATTRIBUTES.values()], -1)], -1)
    return shares.clamp(_DOUBT, 1 - _DOUBT)


def known(scenes: Scenes, device: torch.device) -> Beliefs:
    """Certainties."""
    values, related = scenes.values[scenes.rows], scenes.related[scenes.rows].transpose(0, 2, 1)
    tables = [
        values[..., 0] >= 0,
        (values[..., None] == np.arange(len(VALUES))).any(2),
        related[..., None] >> np.arange(values.shape[1]) & 1,
    ]
    present, values, related = (send(table.astype(np.float32), device) for table in tables)
    return Beliefs(present, values, related)


def seen(sightings: Sightings, size: tuple[int, int]) -> Beliefs:
    """From the peaks in images of that height and width, strongest first."""
    values = by_attribute(sightings.attributes)
    radii = RADII["small"] + (RADII["large"] - RADII["small"]) * values[..., VALUES.index("large")].detach()
    ground, depths = _on_the_ground(sightings.centres.detach(), radii, size)
    usual = len(_CAMERAS) // 2
    repeats = (torch.cdist(ground[:, usual], ground[:, usual]) < _ONE_OBJECT).tril(-1).any(2)
    present = (_SHARPNESS * (sightings.heat - _EVEN_ODDS)).sigmoid().clamp(max=1 - _DOUBT) * ~repeats
    reach = 1.25 * lens.FOCAL * size[1] * (radii / depths[:, usual])[..., None]
    corners = torch.cat([sightings.centres - reach, sightings.centres + reach], 2).detach()
    boxes = corners / send(np.array(size[::-1] * 2, np.float32), corners.device)
    return Beliefs(present, values, _relations(ground, present.detach()), boxes)


def _on_the_ground(centres: Tensor, radii: Tensor, size: tuple[int, int]) -> tuple[Tensor, Tensor]:
    """[images, cameras, objects, 2] and the depths: where each ray is as high as its object's centre."""
    cameras = send(_CAMERAS.astype(np.float32), centres.device)[:, None]
    axes = send(np.array([lens.axes(camera) for camera in _CAMERAS], np.float32), centres.device)
    scale = lens.FOCAL * size[1]
    local = torch.stack(
        [centres[..., 0] - size[1] / 2, size[0] / 2 - centres[..., 1], torch.full_like(radii, scale)], 2
    )
    rays = local[:, None] / scale @ axes
    depths = (radii[:, None] - cameras[..., 2]) / rays[..., 2].clamp(max=-1e-2)
    return (cameras + depths[..., None] * rays)[..., :2], depths


def _relations(ground: Tensor, present: Tensor) -> Tensor:
    """The camera moves from image to image. Each place for it counts as far as it keeps CLEVR's rule that any two
    objects are clearly apart along both axes."""
    directions = send(np.array([DIRECTIONS[name][:2] for name in RELATIONS], np.float32), ground.device)
    along = (ground @ directions.T).transpose(2, 3)  # [images, cameras, relations, objects]
    offsets = along[..., None, :] - along[..., None]
    others = 1 - torch.eye(present.shape[1], device=present.device)
    pairs = (present[:, :, None] * present[:, None] * others)[:, None, None]
    apart = (F.logsigmoid((offsets[:, :, ::2].abs() - LEAST_OFFSET) / _BLUR * 2) * pairs).sum((2, 3, 4)) / 2
    related = ((offsets / _BLUR).sigmoid() * apart.softmax(1)[..., None, None, None]).sum(1)
    return related.clamp(_DOUBT, 1 - _DOUBT) * others
