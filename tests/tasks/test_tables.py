import math
from datetime import date
from pathlib import Path

import numpy as np
import pytest
import torch

import nmn
from nmn import Batch
from nmn.models.tables import neural_programmer
from nmn.models.tables.shared import grid_of, tables_of
from nmn.tasks.column_parsing import parse_columns
from nmn.tasks.mentions import linked
from nmn.tasks.name_sets import Names
from nmn.tasks.numbers import number_of
from nmn.tasks.tables.olympics import TYPES, Olympics
from nmn.tasks.tables.table import Table
from tests.downloads import write_lines

SMALL = {"task.train_examples": 400, "task.test_examples": 40}
GAMES = 'City,Year,Medals\nAthens,2004,"1,200"\nRome,1960,n/a\nOslo,1952,1200\nLima,,90\n'


@pytest.fixture(scope="module")
def gold(tmp_path_factory):
    return nmn.train("olympics", tmp_path_factory.mktemp("tables") / "run", arm="gold", overrides=SMALL)


@pytest.mark.parametrize(
    ("layout", "answer"),
    [
        ("select[year](where[city](rows, value[ROME]))", {"1960"}),
        ("select[city](where[medals](rows, value[1200]))", {"Athens", "Oslo"}),
        ("select[city](argmax[medals](rows))", {"Athens", "Oslo"}),
        ("select[city](argmin[medals](rows))", {"Lima"}),
        ("select[city](argmax[year](less[year](rows, select[year](where[city](rows, value[athens])))))", {"Rome"}),
        ("count(greater[year](rows, value[1955]))", {"2"}),
        ("above(count(rows), value[3])", {"yes"}),
        ("select[city](where[city](rows, value[bern]))", set()),
        ("select[year](where[city](rows, value[lima]))", set()),
        ("count(greater[medals](rows, select[medals](where[city](rows, value[rome]))))", None),
        ("select[mayor](rows)", None),
    ],
)
def test_modules(layout, answer, gold):
    Path("games.csv").write_text(GAMES)
    assert nmn.ask(gold, "anything", table="games.csv", layout=layout).answer == answer


def parse_numbers(columns):
    return [column.numbers for column in parse_columns(columns)]


def test_numbers_as_people_write_them():
    texts = ["1,200.5", "$ 3", "45%", "\N{MINUS SIGN}2", "1 200", "1e3"]
    assert list(map(number_of, texts)) == [1200.5, 3, 45, -2, 1200, 1000]
    assert all(map(math.isnan, map(number_of, ["", "n/a", "nan", "inf", "3 to 4", "1 2", "1,2", "."])))
    assert number_of("1999-12-31") < number_of("2000") < number_of("2000-01-01")
    assert parse_numbers([["1.200,5", "3,5"], ["1.000", "9"]]) == [[1200.5, 3.5], [1000, 9]]


@pytest.mark.parametrize("form", ["%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%Y/%m/%d", "%d %b %Y", "%B %d, %Y", "%d-%b-%Y"])
def test_dates_as_a_spreadsheet_saves_them(form):
    days = [date(2004, 8, 13), date(2004, 9, 1), date(2004, 1, 9)]
    prices = ["1,5", "2", "3"]
    assert parse_numbers([[own.strftime(form) for own in days], prices]) == parse_numbers(
        [list(map(str, days)), prices]
    )


@pytest.mark.parametrize("dates", [("1/9/2004", "9/1/2004"), ("13/1/2004", "1/13/2004"), ("8/13/25", "8/14/35")])
def test_unclear_dates_stay_text_and_are_named(dates, capsys):
    Path("a.csv").write_text("city,opened\nOslo,{}\nRome,{}\n".format(*dates))
    [table] = Olympics().read_table(Path("a.csv"))
    assert not table.numbers
    assert f"column 'opened', row 1: '{dates[0]}'" in capsys.readouterr().err


def test_a_table_as_a_spreadsheet_saves_it():
    Path("plain.csv").write_text(GAMES)
    saved = "\ufeffThe games, so far;;\r\n;;\r\nCITY;Year ;Medals\r\n"
    saved += "Athens;2004;1,200\r\nRome;1960;n/a\r\nOslo;1952;1200\r\nLima;;90\r\n;;"
    Path("saved.csv").write_text(saved, newline="")
    assert Table.read(Path("saved.csv")).columns == Table.read(Path("plain.csv")).columns


def test_generated_answers_are_the_executors_and_unseen_names_are_new(gold):
    for split in ("train", "unseen"):
        assert nmn.evaluate(gold, split=split).summary()["by_type"] == dict.fromkeys(TYPES, 100)
    cities = [{x for table in tables_of(gold.read(own)) for x in table.columns["city"]} for own in ("train", "unseen")]
    assert len(cities[0]) == 60
    assert len(cities[1] - cities[0]) > 40
    for table in tables_of(gold.read("val")):
        assert len(set(table.columns["year"])) == 10
        assert len({*zip(table.columns["country"], table.columns["gdp"], strict=True)}) == len(
            {*table.columns["country"]}
        )


def test_written_data_reads_back(gold):
    nmn.generate("olympics", "data", options={"train_examples": 8, "test_examples": 40})
    assert gold.read("val", "data").digest() == gold.read("val").digest()


def test_a_users_tables_and_the_rows_after_each_step(cli):
    Path("mine/sheets").mkdir(parents=True)
    Path("mine/sheets/games.csv").write_text(GAMES)
    asked = {"Athens": 2004, "Rome": 1960, "Oslo": 1952}
    rows = [f"sheets\\games.csv,In which year was {city}?,{year},train" for city, year in asked.items()]
    write_lines(Path("mine/questions.csv"), ["table,question,answer,split", *rows])
    cli("train tables --data mine --out run --set train.steps=30")
    shown = cli('ask run "In which year was Oslo?" --table mine/sheets/games.csv').out
    assert "answer:   1952" in shown
    assert "[3]" in shown
    assert "  3  Oslo | 1952 | 1200" in shown


def test_neural_programmers_soft_operations_equal_the_hard_ones_on_sure_rows():
    examples = Olympics(test_examples=6).read(None, "val")
    tables = tables_of(examples)
    grid = grid_of(tables, linked(examples), nmn.Vocabulary.of([]), torch.device("cpu"))
    rows = np.random.default_rng(0).random((6, 10)) < 0.4
    rows[:, 3] = True
    argmax, argmin, *_, first, last, previous, after = (
        neural_programmer._selections(torch.tensor(rows).float(), grid).round().unbind(1)
    )
    above, below = neural_programmer._selections(torch.eye(10)[[3] * 6], grid)[:, 2:4].round().unbind(1)
    numbers = grid.numbers.numpy()
    among = np.where(rows[..., None], numbers, np.nan)
    assert np.array_equal(argmax, among == np.fmax.reduce(among, 1, keepdims=True))
    assert np.array_equal(argmin, among == np.fmin.reduce(among, 1, keepdims=True))
    assert np.array_equal(above, numbers > numbers[:, 3:4])
    assert np.array_equal(below, numbers < numbers[:, 3:4])
    assert np.array_equal(first[..., 0], rows & (rows.cumsum(1) == 1))
    assert np.array_equal(last[..., 0], rows & (rows.cumsum(1) == rows.sum(1, keepdims=True)))
    assert np.array_equal(previous[:, :-1, 0], rows[:, 1:])
    assert np.array_equal(after[:, 1:, 0], rows[:, :-1])


@pytest.mark.parametrize("arm", ["step-by-step", "neural-programmer"])
@pytest.mark.learning
def test_neural_executors_learn(arm):
    run = nmn.train("olympics", "run", arm=arm, overrides=SMALL | {"train.steps": 200, "train.batch_size": 32})
    assert nmn.evaluate(run, split="train").accuracy > 20


@pytest.mark.parametrize("arm", ["enquirer", "neural-programmer"])
def test_neural_executors_take_tables_of_any_size(arm):
    run = nmn.train("olympics", "run", arm=arm, overrides=SMALL | {"train.steps": 3})
    Path("games.csv").write_text(GAMES)
    small, examples = Table.read(Path("games.csv")), run.read("val").take([0, 1])
    large = tables_of(examples)[0]
    mixed = nmn.Examples(
        "mixed", ["0", "1"], examples.questions, np.arange(2), lambda n: [[small, large][i] for i in n]
    )
    together, alone = (run.model.read(Batch(own, run.device)).cells[0, :4, :3] for own in (mixed, mixed.take([0])))
    torch.testing.assert_close(together, alone)
    assert len(nmn.ask(run, "when was the last game", table="games.csv").steps) >= 4


@pytest.mark.parametrize(
    "text",
    [
        "city,medals\nSão Paulo,3\nOslo,1\nTotal,4\n\nfrom the IOC,\n",
        "Report:,Games\nThe games,\ncity,medals\nSão Paulo,3\nOslo,1\nSource: IOC,\n",
        "city,medals\n,(count)\nSão Paulo,3\nOslo,1\n",
        'city;"medals\n"\nSão Paulo;3\nOslo;1\n',
    ],
)
def test_titles_totals_and_footnotes_are_no_rows(text):
    Path("a.csv").write_text(text)
    table = Table.read(Path("a.csv"))
    assert table.columns == {"city": ["São Paulo", "Oslo"], "medals": ["3", "1"]}
    assert [own.named.name for own in table.link("was it sao paulo, with 2,5?").mentions] == ["são paulo", "2,5"]


def test_a_blank_corner_and_codes():
    Path("a.csv").write_text(",code\nBond,007\nSeven,7\n")
    table = Table.read(Path("a.csv"))
    assert (table.literals, table.matching("code", "7.0"), table.matching("code", "007")) == (
        ("column 1", "code"),
        [1],
        [0],
    )
    assert Olympics().score(["1,200", "007"], [Names.parse("[1200.0]"), Names.parse("['7']")]).tolist() == [1, 0]


@pytest.mark.parametrize(
    "heading", ["name,Time:,score", "Date:,today\nname,time,score", "Made by,me\n\nname,time,score"]
)
def test_no_row_is_taken_for_the_headings(heading):
    Path("t.csv").write_text(f"{heading}\nann,1,5\nbob,2,6\ncat,3,7")
    assert Table.read(Path("t.csv")).columns["name"] == ["ann", "bob", "cat"]


@pytest.mark.parametrize("heading", ["name,score", "name,score,"])
def test_a_missing_heading_is_named(heading):
    Path("t.csv").write_text(f"{heading}\nann,1,5\nbob,2,6\ncat,3,7")
    with pytest.raises(nmn.UsageError, match="head each column in line 1"):
        Table.read(Path("t.csv"))


def test_total_may_be_a_name():
    Path("t.csv").write_text("firm,sales\nShell,380\nBP,240\nTotal,260")
    assert Table.read(Path("t.csv")).height == 3


@pytest.mark.parametrize(
    "rows",
    [
        "Total,10\na,1\nb,2\nc,3\nd,4",
        "a,1\nb,2\nTotal,3\nc,3\nd,4\nTotal,7\nGrand total,10",
        "a,1\nSubtotal,1\nb,2\nc,3\nd,4",
    ],
)
def test_totals_above_and_between_the_rows_are_no_rows(rows):
    Path("t.csv").write_text(f"firm,sales\n{rows}")
    assert Table.read(Path("t.csv")).columns["firm"] == ["a", "b", "c", "d"]


def test_a_first_row_of_values_is_not_a_row_of_units():
    Path("t.csv").write_text("firm,length\n,950 km\nb,12\nc,13")
    assert Table.read(Path("t.csv")).height == 3
    Path("t.csv").write_text("firm,weight\n,(1000 t)\nb,12\nc,13")
    assert Table.read(Path("t.csv")).height == 2
