"""Runs that release 0.1 wrote from `tests.own_data` keep their splits and their image decoding."""

import json
from pathlib import Path

import pytest

import nmn
from nmn import UsageError
from tests.own_data import (
    PHOTO_HEADER,
    build_recipe,
    write_days,
    write_drawings,
    write_photos,
    write_rows,
    write_tables,
)
from tests.stored_runs import copy_stored_runs

SPLIT_CASES = [
    ("one-day", "photos", write_days, 1),
    ("two-days", "photos", write_days, 2),
    ("one-table", "tables", write_tables, 1),
    ("six-tables", "tables", write_tables, 6),
]


@pytest.fixture(autouse=True)
def stored_copy(own_cache):
    copy_stored_runs("own-data")


def get_val_ids(name):
    """The ids that release 0.1 scored."""
    return json.loads(Path("val-ids.json").read_text())[name]


def get_max_pixel(run, **files):
    examples = nmn.Run.open(run).read("all", **files)
    return examples.load_worlds(examples.world_ids).max()


@pytest.mark.parametrize(("name", "task", "write_data", "size"), SPLIT_CASES)
def test_appending_moves_no_row_of_a_stored_run(name, task, write_data, size):
    write_data(size)
    row_count = len(nmn.Run.open(name).read("all"))
    write_data(size + 3)
    header, *rows = Path("data/questions.csv").read_text().splitlines()
    for length in [*range(row_count, row_count + 8), len(rows)]:
        write_rows("data/questions.csv", header, rows[:length])
        assert [id_ for id_ in nmn.Run.open(name).read().ids if int(id_) <= row_count] == get_val_ids(name)


@pytest.mark.parametrize(("name", "task", "write_data", "size"), SPLIT_CASES)
def test_a_stored_run_is_reused_and_fine_tuned_with_its_split(name, task, write_data, size):
    write_data(size)
    assert nmn.train(build_recipe(task), name, data="data/questions.csv", resume=True).read().ids == get_val_ids(name)
    nmn.train(build_recipe(task), "tuned", data="data/questions.csv", start_from=name)
    assert nmn.Run.open("tuned").read().ids == get_val_ids(name)


def test_a_stored_run_is_not_scored_on_its_training_rows():
    write_days(1)
    write_rows("data/test.csv", PHOTO_HEADER, write_photos("day1", range(5), 1))
    with pytest.raises(UsageError, match="leaks into the training data"):
        nmn.evaluate("one-day", questions="data/test.csv")


def test_a_stored_run_keeps_its_black_background():
    write_drawings()
    options = {"data": "data/questions.csv"}
    nmn.train(build_recipe(), "new", **options)
    nmn.train(build_recipe(), "drawings", resume=True, **options)
    nmn.train(build_recipe(), "tuned", start_from="drawings", **options)
    assert [get_max_pixel(run) for run in ("new", "drawings", "tuned")] == [255, 0, 0]
    image = Path("data/drawings/0.png")
    assert [nmn.Run.open(run).task.read_image(image).max() for run in ("new", "drawings")] == [255, 0]


def test_a_store_of_another_decoding_is_refused_only_where_the_pixels_differ():
    write_drawings()
    nmn.features("data/drawings", "new-store", backbone="pixels", size=(16, 16))
    assert get_max_pixel("drawings", features="drawings-store") == 0
    with pytest.raises(UsageError, match="decoding version 2"):
        get_max_pixel("drawings", features="new-store")
    with pytest.raises(UsageError, match="decoding version 1"):
        nmn.train(build_recipe(features="drawings-store"), "new", data="data/questions.csv")
    write_days(1)
    nmn.features("data/day1", "opaque-store", backbone="pixels", size=(16, 16))
    assert get_max_pixel("one-day", features="opaque-store") == 255
