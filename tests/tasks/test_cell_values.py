"""Comparisons read cells as people write them, or name the cell that they can't read."""

from pathlib import Path

import pytest
import torch

import nmn
from nmn import UsageError

ARGMAX, ARGMIN = "select[name](argmax[value](rows))", "select[name](argmin[value](rows))"
SMALL = {"task.train_examples": 8, "task.test_examples": 4}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return nmn.train("olympics", tmp_path_factory.mktemp("cells") / "run", arm="gold", overrides=SMALL)


def write_table(cells, delimiter=","):
    rows = [("name", "value"), *zip("abcdef", cells, strict=False)]
    Path("table.csv").write_text("".join(f'{name}{delimiter}"{cell}"\n' for name, cell in rows))


def ask_table(run, layout):
    return str(nmn.ask(run, "which is it", table="table.csv", layout=layout).answer)


@pytest.mark.parametrize(
    "ascending",
    [
        ("12 km", "950 km", "1200 km"),
        ("1 year", "2 years", "10 Years"),
        ("-5 °C", "3 °C", "21.5 °C"),
        ("12 m²", "95 m²", "1,200 m²"),
        ("₹12", "₹950", "₹1,20,000"),
        ("USD 12", "950 USD", "USD 1,200.50"),
        ("R$ 12,50", "R$ 950", "R$ 1.200,00"),
        ("$950", "$12k", "$1.2m"),
        ("950", "1.2 million", "3bn"),
        ("950*", "1200", "12500 [a]"),
        ("950¹", "1200†", "1300 (est.)"),
        ("(300)", "120", "950"),
        ("$(1,300.50)", "($300)", "$12"),
        ("300-", "\N{EN DASH}2", "1"),
        ("2nd", "3rd", "11th"),
        ("2001-03-04", "2010-01-02 09:15", "2010-01-02 14:30"),
        ("2010-02-01T00:30:00+02:00", "2010-01-31T23:00:00Z", "2010-02-01T00:10:00Z"),
        ("04-Mar-98", "24-Aug-08", "02-Jan-10"),
        ("8/24/08 11:00 AM", "8/24/08 1:00 PM", "1/2/10"),
        ("Sunday, August 24, 2008", "1st September 2008", "Jan 2010"),
        ("9:05 am", "12:30 PM", "14:30"),
        ("0:59:59", "1:02:03.5", "10:00:00"),
    ],
    ids=lambda cells: cells[0],
)
def test_formatted_cells_are_ordered_by_value(ascending, run):
    write_table([ascending[1], ascending[2], "", ascending[0]])
    assert (ask_table(run, ARGMAX), ask_table(run, ARGMIN)) == ("b", "d")
    assert ask_table(run, "count(greater[value](rows, select[value](where[name](rows, value[d]))))") == "2"


def test_a_value_is_read_as_its_column_is(run):
    write_table(["950", "1.200", "12.500"], ";")
    assert ask_table(run, ARGMAX) == "c"
    assert ask_table(run, "count(greater[value](rows, value[1.000]))") == "2"
    write_table(["950 km", "1200 km", "12 km"])
    assert ask_table(run, "count(greater[value](rows, value[100]))") == "2"
    assert ask_table(run, "select[name](where[value](rows, value[950]))") == "a"
    with pytest.raises(UsageError, match="'100 m', which is ambiguous or has another unit"):
        ask_table(run, "count(greater[value](rows, value[100 m]))")


def test_thousands_points_beside_a_column_of_decimal_points_are_ambiguous(run):
    Path("table.csv").write_text("name,value,length\na,950,12.5\nb,12.000,3\n")
    with pytest.raises(UsageError, match=r"'12\.000' .* task\.decimal_mark"):
        ask_table(run, ARGMAX)


def test_a_total_with_thousands_points_is_not_a_row(run):
    Path("table.csv").write_text("name;value\na;950\nb;1.200\nTotal;2.150\n")
    assert ask_table(run, ARGMAX) == "b"


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (("950", "lots", "12"), "row 2: 'lots' is not a number"),
        (("950", "<5", "12"), "row 2: '<5' is not a number"),
        (("950", "10-20", "12"), "row 2: '10-20' is not a number"),
        (("950 m", "1.2 km", "12 m"), "row 2: '1.2 km' has the unit 'km'"),
        (("$950", "€12", "$1"), "row 2: '€12' has the unit '€'"),
        (("950", "1.200", "12.500"), r"row 2: '1.200' .* task.decimal_mark"),
        (("01/02/2024", "02/01/2024"), r"row 1: '01/02/2024' .* task.date_order"),
        (("2008-08-24", "39684"), "row 2: '39684' has no unit"),
        (("24 August", "3 September"), "row 1: '24 August' is not a number"),
        (("Oslo", "Rome"), "row 1: 'Oslo' is not a number"),
    ],
)
def test_a_comparison_names_the_cell_that_it_cannot_read(cells, message, run):
    write_table(cells)
    for layout in (ARGMAX, "count(less[value](rows, value[100]))"):
        with pytest.raises(UsageError, match=message):
            ask_table(run, layout)


def test_only_the_compared_rows_must_be_readable_and_missing_values_are_reported(run, capsys):
    write_table(["950", "lots", "n/a"])
    assert ask_table(run, "count(greater[value](where[name](rows, value[a]), value[1]))") == "1"
    assert "treat 'n/a' as an empty cell" in capsys.readouterr().err


def test_task_options_resolve_ambiguous_cells_and_evaluation_counts_a_failure():
    Path("table.csv").write_text("name,value,day\na,950,02/01/2024\nb,1.200,01/02/2024\n")
    layouts = [ARGMAX, "select[name](argmax[day](rows))"]
    lines = [f"table.csv,which {index},b,{layout},train" for index, layout in enumerate(layouts)]
    Path("questions.csv").write_text("\n".join(["table,question,answer,layout,split", *lines]))
    summaries = []
    for name, options in {"default": {}, "set": {"task.decimal_mark": ",", "task.date_order": "dmy"}}.items():
        trained = nmn.train("tables", name, data="questions.csv", arm="gold", overrides=options | {"train.steps": 0})
        summaries.append(nmn.evaluate(trained, split="train").summary())
    assert [(summary["accuracy"], summary["failed_layouts"]) for summary in summaries] == [(0, 2), (100, 0)]


def test_graph_superlatives_read_the_same_values():
    def ask_graph(values):
        triples = [f"shop|sells|{name}\n{name}|price|{value}\n" for name, value in zip("xyz", values, strict=True)]
        Path("kb.txt").write_text("".join(triples))
        run = Path(__file__).parents[1] / "stored/format-1/graph"
        return nmn.ask(run, "which", graph="kb.txt", layout="argmax[price](hop[sells](entity[shop]))").answer

    assert ask_graph(["₹950", "₹1200*", "₹12"]) == {"y"}
    with pytest.raises(UsageError, match="'lots', which is not a number"):
        ask_graph(["950", "lots", "12"])


def test_neural_programmer_fails_on_a_cell_that_it_cannot_compare(monkeypatch):
    run = nmn.train("olympics", "run", arm="neural-programmer", overrides=SMALL | {"train.steps": 0})
    choose = run.model._choice

    def choose_argmax_of_value(logits, allowed):
        preferred = run.model.operation_names.index("argmax") if logits.ndim == 2 else 1
        return choose(torch.zeros_like(logits).index_fill(-1, torch.tensor(preferred), 1), allowed)

    monkeypatch.setattr(run.model, "_choice", choose_argmax_of_value)
    write_table(["950", "1200*", "12"])
    assert nmn.ask(run, "which is it", table="table.csv").answer == {"1200*"}
    write_table(["950", "lots", "12"])
    with pytest.raises(UsageError, match="'lots' is not a number"):
        nmn.ask(run, "which is it", table="table.csv")
