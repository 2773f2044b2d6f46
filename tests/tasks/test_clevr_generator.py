import itertools
import json
import random
from collections import Counter

import numpy as np
import pytest
from PIL import Image

import nmn
from nmn.tasks.clevr.generator import generated_folder
from nmn.tasks.clevr.generator.camera import camera_of, project
from nmn.tasks.clevr.generator.families import FAMILIES, Questioner
from nmn.tasks.clevr.generator.placing import make_scene
from nmn.tasks.clevr.generator.render import render
from nmn.tasks.clevr.scenes import DIRECTIONS, read_scene_records
from nmn.vision.images import read_image


@pytest.fixture(scope="module")
def scenes():
    rng = np.random.default_rng(0)
    return [make_scene(rng, 3 + number % 8, (160, 240)) for number in range(120)]


def test_scenes_keep_the_official_distances(scenes):
    for scene in scenes:
        for a, b in itertools.combinations(np.array([thing.position for thing in scene.objects]), 2):
            assert np.hypot(*(a - b)[:2]) - a[2] - b[2] >= 0.25
            assert min(abs((a - b) @ DIRECTIONS[side]) for side in ("left", "front")) >= 0.4


def test_all_families_are_used_evenly_with_balanced_answers(scenes):
    questioner = Questioner(random.Random(0))
    asked = [question for scene in scenes for question in questioner.ask(scene, 10)]
    families, answers = Counter(q[0] for q in asked), Counter(q[3] for q in asked)
    assert (len(asked), len(families), len(FAMILIES)) == (1200, 90, 90)
    assert max(families.values()) - min(families.values()) <= 3
    assert answers["yes"] == pytest.approx(answers["no"], rel=0.1)


def test_answers_programs_and_wording_agree(symbolic_run):
    run = nmn.Run.open(symbolic_run)
    folder = generated_folder(run.task.settings.__class__({"val": 150}, 10, (3, 10), (32, 48), 5), render=False)
    assert nmn.evaluate(run, folder).accuracy == 100
    assert nmn.evaluate(run, folder, layouts="parse").exact_match > 98


def test_masks_mark_each_object(clevr_folder):
    for scene in read_scene_records(clevr_folder / "scenes/CLEVR_val_scenes.json"):
        mask = np.array(Image.open(clevr_folder / "masks/val" / scene.image_filename))
        assert set(mask.ravel()) == set(range(len(scene.objects) + 1))


def test_given_scenes_are_rendered_again_alike(cli, clevr_folder):
    cli(f"generate clevr --out again --scenes {clevr_folder}/scenes/CLEVR_val_scenes.json --set 'size=[32, 48]'")
    name = "images/val/CLEVR_val_000002.png"
    assert np.array_equal(read_image(clevr_folder / name), np.array(Image.open(f"again/{name}")))


def test_renders_look_like_the_real_images(real_data):
    folder = real_data / "clevr-images"
    for scene in read_scene_records(folder / "scenes/CLEVR_val_scenes.json"):
        camera = camera_of(scene)
        seen = project(camera, np.array([thing.position for thing in scene.objects]), (320, 480))
        assert np.abs(seen - [thing.pixel_coords for thing in scene.objects]).max() < 1.5
        real = read_image(folder / "images/val" / scene.image_filename, (80, 120))
        assert np.abs(render(scene.objects, camera, (80, 120))[0] - real.astype(int)).mean() < 10


def test_files_have_the_released_keys(real_data, clevr_folder):
    for kind in ("questions", "scenes"):
        ours, theirs = (
            json.loads((root / kind / f"CLEVR_val_{kind}.json").read_text())[kind][0]
            for root in (clevr_folder, real_data / "clevr")
        )
        assert set(ours) - {"camera"} == set(theirs)
