"""No command scores examples that were trained on, unless they are asked for by name."""

import shutil
from pathlib import Path

import pytest

import nmn
from nmn import UsageError
from nmn.recipe import Choice
from nmn.tasks.task import make_task
from tests.own_data import PHOTO_HEADER, TABLE_HEADER, build_recipe, write_photos, write_rows, write_table_questions


@pytest.fixture
def photo_rows():
    rows = write_photos("a", range(12))
    write_rows("data/train.csv", PHOTO_HEADER, rows[:8])
    write_rows("data/val.csv", PHOTO_HEADER, rows[8:])
    return rows


def assert_training_is_refused(recipe, data):
    for command in (nmn.train, nmn.compare):
        with pytest.raises(UsageError, match="leaks into train"):
            command(recipe, "refused", data=data)
    assert not Path("refused").exists()


@pytest.mark.parametrize(
    "repeated_row",
    ["a/3.png,What color is it?,blue", "A\\3.PNG,what  COLOR is it,blue", "copy.png,What color is it?,blue"],
)
def test_a_repeated_row_is_refused_by_every_command(repeated_row, photo_rows):
    run = nmn.train(build_recipe(), "run", data="data").folder
    shutil.copy("data/a/3.png", "data/copy.png")
    write_rows("data/val.csv", PHOTO_HEADER, [*photo_rows[8:], repeated_row])
    assert_training_is_refused(build_recipe(), "data")
    write_rows("predictions.csv", "id,prediction", [f"{id_},red" for id_ in range(1, 6)])
    for command in (
        lambda: nmn.evaluate(run),
        lambda: nmn.evaluate(run, questions="data/val.csv"),
        lambda: nmn.analysis.inoculate(run, nmn.Run.open(run).read("train")),
        lambda: nmn.score("photos", "predictions.csv", "data"),
    ):
        with pytest.raises(UsageError, match=r"1 of its 5 questions .* question 5"):
            command()


def test_a_run_knows_its_training_data_after_the_files_change(photo_rows):
    nmn.train(build_recipe(), "run", data="data")
    write_rows("data/train.csv", PHOTO_HEADER, photo_rows[4:8])
    write_rows("data/val.csv", PHOTO_HEADER, photo_rows[:4])
    Path("data").rename("moved")
    with pytest.raises(UsageError, match="leaks into the training data of run"):
        nmn.evaluate("run", "moved")
    with pytest.raises(UsageError, match=r"leaks into the training data of \S*run"):
        nmn.train(build_recipe(), "tuned", data="moved", start_from="run")


def test_training_data_can_be_scored_by_name_and_new_questions_may_share_an_image(photo_rows):
    rows = [f"{row},train" for row in photo_rows] + ["a/3.png,Is it blue?,yes,val"]
    write_rows("data/table.csv", f"{PHOTO_HEADER},split", rows)
    run = nmn.train(build_recipe(), "run", data="data/table.csv")
    assert [len(nmn.evaluate(run, split=split).answers) for split in ("train", "val", "all")] == [12, 1, 13]
    assert len(nmn.evaluate(run, questions="data/table.csv").answers) == 13


def test_images_drawn_from_a_few_templates_are_identified_by_path(photo_rows):
    for index in range(2, 12):
        shutil.copy(f"data/a/{index % 2}.png", f"data/a/{index}.png")
    assert len(nmn.evaluate(nmn.train(build_recipe(), "run", data="data")).answers) == 4
    write_rows("data/val.csv", PHOTO_HEADER, photo_rows[7:])
    assert_training_is_refused(build_recipe(), "data")


def test_tables_and_graphs():
    rows = write_table_questions("cities", 6)
    shutil.copy("data/cities.csv", "data/copy.csv")
    write_rows("data/train.csv", TABLE_HEADER, rows[:4])
    write_rows("data/val.csv", TABLE_HEADER, [row.replace("cities.csv", "copy.csv") for row in rows[3:]])
    assert_training_is_refused(build_recipe("tables"), "data")
    write_rows("data/kb.txt", "a|near|b", [])
    assert_training_is_refused(build_recipe("graph"), "data")


@pytest.mark.parametrize(
    ("task", "directory", "split", "train_pattern", "names"),
    [
        ("shapes", None, "val", "train.*", ("train", "val")),
        ("clevr", "CLEVR_v1.0", "val", "*/CLEVR_train_*.json", ("train", "val")),
        ("gqa", "GQA", "val", "*/train_*.json", ("train", "val")),
        ("vqa", "VQA", "val", "*train2014*.json", ("train", "val")),
        ("scan", "SCAN", "test", "*train*", ("train", "test")),
        ("geoquery", "GeoQuery", "test", "train.json", ("train", "test")),
        ("graph", "PathQuestion", "dev", "qa_train*", ("train", "dev")),
    ],
)
def test_a_benchmark_with_a_copied_split_is_refused(
    task, directory, split, train_pattern, names, downloads, shapes_folder
):
    shutil.copytree(downloads / directory if directory else shapes_folder, "data")
    for path in list(Path("data").glob(train_pattern)):
        shutil.copy(path, path.with_name(path.name.replace(*names)))
    options = {"extraction": {"backbone": "pixels", "size": [16, 16]}} if task == "vqa" else {}
    with pytest.raises(UsageError, match="leaks into train"):
        nmn.train(build_recipe(task, **options) | {"split": split}, "run", data="data")


@pytest.mark.parametrize(
    ("task", "directory", "train_split", "split"),
    [
        ({"name": "shapes"}, "shapes", "train", "val"),
        *[({"name": "clevr"}, "clevr", "train", split) for split in ("val", "closure", "humans-val")],
        ({"name": "vqa"}, "vqa", "train", "val"),
        ({"name": "gqa"}, "gqa-photos", "train", "val"),
        ({"name": "photos"}, "vqa-photos", "train", "val"),
        ({"name": "graph"}, "pathquestion", "train", "dev"),
        ({"name": "monli"}, "monli", "train", "test"),
        *[({"name": "scan", "division": name}, "scan", "train", "test") for name in ("simple", "around_right")],
        ({"name": "geoquery"}, "geoquery", "train+dev", "test"),
        *[({"name": "geoquery", "division": name}, "geoquery", "train", "dev") for name in ("template", "len")],
    ],
)
def test_published_splits_are_accepted(task, directory, train_split, split, real_data):
    from nmn.tasks.overlap import ExampleIndex, check_splits

    reader, data = make_task(Choice(**task)), real_data / directory
    train, scored = (reader.read_questions(data, name) for name in (train_split, split))
    check_splits(reader, data, train, scored)
    assert len(ExampleIndex.from_examples(reader, train).find_matches(reader, train)) == len(train)


def test_a_share_of_the_training_split_is_checked_after_reordering(photo_rows):
    nmn.train(build_recipe() | {"train_split": "train[0-50%]", "split": "train[50-100%]"}, "run", data="data")
    assert len(nmn.evaluate("run").answers) == 4
    write_rows("data/train.csv", PHOTO_HEADER, photo_rows[7::-1])
    with pytest.raises(UsageError, match="4 of its 4 questions were trained on"):
        nmn.evaluate("run")
