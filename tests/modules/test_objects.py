import itertools
from pathlib import Path

import numpy as np
import pytest
import torch
from torch.testing import assert_close

import nmn
from nmn import Batch, Layout
from nmn.modules.clevr.beliefs import Beliefs, known, seen
from nmn.tasks.clevr.generator.camera import camera_of, project
from nmn.tasks.clevr.scenes import read_scene_records, to_tables
from nmn.vision.scene_parser import Sightings

ON_SCENES = {"task": "clevr", "modules": {"set": "objects"}, "layouts": "gold", "train": {"steps": 0}}


@pytest.fixture(scope="module")
def object_run(tmp_path_factory, clevr_folder):
    return nmn.train(ON_SCENES, tmp_path_factory.mktemp("objects") / "run", data=clevr_folder)


def test_on_true_scenes_it_equals_the_symbolic_set_in_every_step_and_failure(object_run, symbolic_run):
    exact, examples = nmn.Run.open(symbolic_run), object_run.read("train")
    examples = nmn.Examples(**vars(examples) | {"world_ids": examples.world_ids // 2 * 2})  # half are asked of another
    ours, theirs = (run.model(Batch(examples, run.device)) for run in (object_run, exact))
    assert 0.3 < theirs.answered.mean() < 0.9
    assert (ours.answered == theirs.answered).all()
    assert ours.output == theirs.output
    for row in range(len(examples)):
        for soft, hard in zip(ours.execution.trace(row), theirs.execution.trace(row), strict=True):
            assert (soft.value is None) == (hard.value is None)
            if hard.value is not None and hard.type == "Objects":
                members = soft.value[0] * ours.execution.worlds.present[examples.world_ids[row] // 2]
                assert members.tolist() == [hard.value[0] >> n & 1 for n in range(len(members))]


def test_every_real_program_gives_its_answer(real_data, object_run):
    for split in ("val", "and_mat_spa", "compare_mat_spa", "embed_spa_mat", "or_mat_spa"):
        assert nmn.evaluate(object_run, real_data / "clevr", split).accuracy == 100


def test_counts_and_choices_equal_sums_over_possible_scenes(object_run):
    present, values = torch.rand(1, 4), torch.rand(1, 4, 15)
    world, chances = Beliefs(present, values, torch.zeros(1, 4, 4, 4)), (present * values[..., 0])[0]
    counts, alone = torch.zeros(5), torch.zeros(4)
    for members in map(torch.tensor, itertools.product([False, True], repeat=4)):
        counts[members.sum()] += (chance := torch.where(members, chances, 1 - chances).prod())
        alone += members * chance * (members.sum() == 1)

    def value(text):
        return nmn.run_reference(object_run.model.library, world, Layout.parse(text)).value[0]

    large = "filter_size[large](scene)"
    assert_close(value(f"count({large})")[-5:], counts)
    assert_close(value(f"unique({large})"), alone / alone.sum())
    assert_close(value(f"less_than(count({large}), count({large}))")[16], counts.outer(counts).triu(1).sum())


@pytest.mark.learning
def test_concepts_are_learned_from_answers():
    changes = {"modules.learn_concepts": True, "task.train_images": 150, "task.val_images": 30, "task.objects": [3, 6]}
    changes |= {"train.steps": 150, "train.learning_rate": 0.1, "train.batch_size": 128, "train.checks": 1}
    run = nmn.train(ON_SCENES, "run", overrides=changes)
    assert nmn.evaluate(run).accuracy > 98


def test_true_centres_give_the_true_relations(real_data):
    wrong = pairs = 0
    for scene in read_scene_records(real_data / "clevr/scenes/CLEVR_val_scenes.json"):
        truth = known(to_tables([scene]), torch.device("cpu"))
        centres = project(camera_of(scene), np.array([thing.position for thing in scene.objects]), (192, 288))[:, :2]
        found = seen(Sightings(9 * truth.present, 20 * truth.values, torch.tensor(centres[None]).float()), (192, 288))
        wrong, pairs = wrong + (found.related.round() != truth.related).sum(), pairs + truth.related.numel()
    assert wrong / pairs < 0.001


@pytest.mark.learning
def test_the_parser_learns_to_see_and_ask_draws_what_it_chose(cli, monkeypatch):
    cli("generate clevr --out data --set train_images=3 --set val_images=0 --set size=[64,96] --set objects=[3,3]")
    Path("tiny.yaml").write_text("""
extends: clevr-nsvqa
task: {size: [64, 96]}
modules: {backbone: test_resnet, pretrained: false}
layouts: gold
phases: [{objective: {name: scenes, rendered: 0, crops: 6, side: 64}}]
train: {steps: 250, checks: 1, learning_rate: 0.005, precision: fp32}
""")
    cli("train tiny.yaml --data data --out run")
    Path("data/scenes/CLEVR_train_scenes.json").unlink()  # it sees only pixels
    assert cli("eval run --split train --json").json["accuracy"] > 90
    command = "ask run 'How many things are there?' --image data/images/train/CLEVR_train_000000.png --html page.html"
    answer = cli(f"{command} --json").json
    assert answer["answer"] == "3"
    assert len(answer["steps"][1]["boxes"]) >= 3
    assert Path("page.html").read_text().count("data:image/png") == 2
