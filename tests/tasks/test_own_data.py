"""Splits, predictions and answers of a user's own table."""

import random
from pathlib import Path

import pytest

import nmn
from nmn import UsageError
from nmn.tasks.graphs import GraphQuestions
from nmn.tasks.photos import Photos
from nmn.tasks.tables import Tables
from tests.own_data import (
    PHOTO_HEADER,
    TABLE_HEADER,
    build_recipe,
    write_days,
    write_photos,
    write_rows,
    write_table_questions,
    write_tables,
)

QUESTIONS = Path("data/questions.csv")


def read_val_ids(task):
    try:
        return set(map(int, task.read_questions(QUESTIONS, "val").ids))
    except UsageError as error:
        assert "none is assigned to val" in str(error)
        return set()


def reverse_rows(path):
    header, *rows = Path(path).read_text().splitlines()
    write_rows(path, header, rows[::-1])


@pytest.mark.parametrize(
    ("task", "write_data", "lengths"),
    [
        (Photos, lambda: write_days(5), [40, 41, 80, 125, 200]),
        (Photos, lambda: write_rows(QUESTIONS, PHOTO_HEADER, write_photos("a", range(5, 30))), range(2, 26)),
        (Tables, lambda: write_tables(10), [60, 61, 70, 101]),
    ],
    ids=["directories", "few rows", "tables"],
)
def test_appending_moves_no_row(task, write_data, lengths):
    write_data()
    header, *rows = QUESTIONS.read_text().splitlines()
    final_ids = read_val_ids(task())
    assert 0 < len(final_ids) < len(rows) / 2
    for length in lengths:
        write_rows(QUESTIONS, header, rows[:length])
        assert read_val_ids(task()) == {id_ for id_ in final_ids if id_ <= length}


def test_a_run_keeps_its_split_when_the_table_is_reordered():
    write_tables(10)
    nmn.train(build_recipe("tables"), "run", data=QUESTIONS)
    expected = sorted(nmn.Run.open("run").read().questions)
    reverse_rows(QUESTIONS)
    assert sorted(nmn.Run.open("run").read().questions) == expected


@pytest.mark.parametrize(
    "value", ["trian", "Trainn", "rain", "trn", "train set", "traning", "vla", "valdiation", "tets"]
)
def test_a_misspelled_split_is_refused(value):
    write_rows(
        QUESTIONS, f"{PHOTO_HEADER},split", ["1.png,What?,a,train", f"2.png,What?,a,{value}", "3.png,What?,a,val"]
    )
    with pytest.raises(UsageError, match=f"line 3: the split '{value.lower()}' looks like a misspelling"):
        Photos().read_questions(QUESTIONS, "train")


@pytest.mark.parametrize("value", ["test2", "valB", "test-hard", "eval", "holdout", "rest", "extra", "trainval"])
def test_other_split_names_are_accepted_and_reported(value, capsys):
    write_rows(QUESTIONS, f"{PHOTO_HEADER},split", ["1.png,What?,a,train", f"2.png,What?,a,{value}"])
    assert [Photos().read_questions(QUESTIONS, split).ids for split in ("train", value)] == [["1"], ["2"]]
    assert f"1 rows of '{value.lower()}'" in capsys.readouterr().err


@pytest.mark.parametrize(("row_count", "held_out_count"), [(12, 0), (499, 0), (500, 50)])
def test_a_checkpoint_is_chosen_only_on_enough_examples(row_count, held_out_count):
    write_rows("data/kb.txt", "a|near|b", [])
    write_rows(QUESTIONS, "question,answer,split", [f"what is {index},b,train" for index in range(row_count)])
    summary = nmn.train(build_recipe("graph"), "run", data="data", overrides={"train.checks": 2}).summary
    assert (summary["held_out"], summary["trained_on"]) == (held_out_count, row_count - held_out_count)
    assert (summary["held_out_accuracy"] is None) == (held_out_count == 0)
    assert summary["kept_step"] == 2


@pytest.mark.parametrize("name", ["predictions.csv", "predictions.jsonl"])
def test_photo_predictions_are_matched_by_image_and_question(name):
    write_days(1)
    examples = Photos().read_questions(QUESTIONS, "val")
    Photos().write_predictions(Path(name), examples, examples.answers)
    header, *rows = QUESTIONS.read_text().splitlines()
    random.Random(0).shuffle(rows)
    write_rows(QUESTIONS, header, rows)
    assert nmn.score("photos", name, QUESTIONS).accuracy == 100


def test_predictions_that_match_no_single_question_are_refused():
    write_rows(QUESTIONS, PHOTO_HEADER, ["1.png,What?,a", "2.png,What?,b"])
    for header, rows, message in [
        ("id,image,question,prediction", ["1,1.png,What?,a", "2,3.png,What?,b"], r"line 3: '3.png, What\?' is not in"),
        ("image,question,prediction", ["1.png,What?,a", "1.png,What?,b"], "duplicate"),
        ("image,question,prediction", ["1.png,What?,a"], "missing 1 of the 2"),
        ("id,image,question,prediction", ["1,2.png,What?,b", "2,,,a"], "line 3: ', ' is not in"),
        ("question,prediction", ["What?,a", "What?,b"], "matches 2 questions"),
    ]:
        write_rows("predictions.csv", header, rows)
        with pytest.raises(UsageError, match=message):
            nmn.score("photos", "predictions.csv", QUESTIONS, "all")


@pytest.mark.parametrize(("name", "task"), [("tables", Tables), ("graph", GraphQuestions)])
def test_set_predictions_in_a_table_are_matched_by_question(name, task):
    write_rows(QUESTIONS, TABLE_HEADER, write_table_questions("cities", 4))
    write_rows("data/kb.txt", "a|near|b", [])
    examples = task().read_questions(QUESTIONS, "all")
    task().write_predictions(Path("predictions.csv"), examples, [None, *examples.answers[1:]])
    reverse_rows(QUESTIONS)
    assert nmn.score(name, "predictions.csv", QUESTIONS, "all").scores.tolist() == [1, 1, 1, 0]


@pytest.mark.parametrize("task", [Photos, GraphQuestions, Tables])
def test_answers_are_compared_without_case_and_numbers_by_value(task):
    predicted, answers = (
        ["Red", "2", "1.50", "1,200", "007", "red", "2"],
        ["red", "2.0", "1.5", "1200", "7", "reds", "20"],
    )
    assert task().score(predicted, answers).tolist() == [1, 1, 1, 1, 0, 0, 0]
    assert task().best_scores({"Red", "2"}, ["red", "2.0", "blue"]).tolist() == [1, 1, 0]


def test_exact_answers_are_an_option():
    assert Photos(exact_answers=True).score(["Red", "2", "a"], ["red", "2.0", "a"]).tolist() == [0, 0, 1]


def test_a_val_file_beside_the_table_is_not_ignored():
    write_days(1)
    write_rows("data/val.csv", PHOTO_HEADER, write_photos("other", range(3)))
    with pytest.raises(UsageError, match=r"holds val\.csv, but val would be a part of questions\.csv"):
        Photos().read_questions(Path("data"), "val")
