import shutil

import numpy as np
import pytest

import nmn
from nmn.tasks.shapes import Shapes
from nmn.tasks.shapes.language import COLORS, EMPTY, Query


def colors_of(images):
    cells = images.reshape(-1, 3, 10, 3, 10, 3).sum((2, 4))
    return np.where(cells.max(-1) > 0, cells.argmax(-1), EMPTY)


def check_answers_against_pixels(examples):
    """Questions about colours alone can be answered from the pixels, which checks the channels' order too."""
    checked = 0
    for layout, world, answer in zip(examples.layouts, examples.world_ids, examples.answers, strict=True):
        subject, *relations, reference = (node.literals[0] for _, node in list(layout.walk())[2:])
        if subject in COLORS and reference in COLORS:
            colors = colors_of(examples.load_worlds(np.array([world])))
            assert Query(subject, tuple(relations), reference).holds(colors, colors)[0] == (answer == "yes")
            checked += 1
    assert checked > 100


def test_the_official_files_follow_our_rules(real_data):
    train, val = (Shapes().read(real_data / "shapes", split) for split in ("train", "val"))
    assert (len(train), len(val)) == (1552, 1024)
    check_answers_against_pixels(val)


def test_generated_files_equal_generated_examples_and_follow_the_rules(shapes_folder):
    task = Shapes(images_per_question=4)
    assert task.read(shapes_folder, "train").digest() == task.read(None, "train").digest()
    check_answers_against_pixels(task.read(shapes_folder, "train"))


def test_generated_splits_share_no_question():
    splits = [set(Shapes(images_per_question=1).read(None, name).questions) for name in ("train", "val", "test")]
    assert [len(split) for split in splits] == [212, 16, 16]
    assert len(set.union(*splits)) == 244


@pytest.fixture
def folder(shapes_folder, tmp_path):
    return shutil.copytree(shapes_folder, tmp_path / "data")


def test_questions_come_from_queries_where_their_file_is_missing(folder):
    before = Shapes().read(folder, "val")
    (folder / "val.query_str.txt").unlink()
    assert Shapes().read(folder, "val").questions == before.questions


def test_overlapping_training_parts_count_once(folder):
    for path in list(folder.glob("train.*")):
        shutil.copy(path, folder / path.name.replace("train", "train.small"))
        path.rename(folder / path.name.replace("train", "train.large"))
    assert len(Shapes().read(folder, "train")) == 212 * 4


@pytest.mark.parametrize("name", ["val.input.npy", "val.query", "val.query_str.txt", "val.output"])
@pytest.mark.parametrize("share", [0, 0.5])
def test_a_truncated_file_is_named(folder, name, share):
    content = (folder / name).read_bytes()
    (folder / name).write_bytes(content[: int(share * len(content))])
    with pytest.raises(nmn.UsageError, match=name):
        Shapes().read(folder, "val")


@pytest.mark.learning
def test_gold_layouts_learn_the_real_data(real_data):
    run = nmn.train("shapes", "run", data=real_data / "shapes", arm="gold", overrides={"train.steps": 700})
    assert nmn.evaluate(run).accuracy >= 99.5
