import json
from pathlib import Path

import pytest

import nmn


@pytest.fixture
def pairs(gold_run):
    examples = nmn.Run.open(gold_run).read()
    return list(zip(examples.ids, examples.questions, map(str, examples.layouts), strict=True))


FORMS = {
    "lines.txt": lambda pairs: "\n".join(layout for _, _, layout in pairs),
    "table.tsv": lambda pairs: "\ufeff" + "\r\n".join(f"{q.upper()}?\t{layout}" for _, q, layout in pairs[::-1]),
    "ids.jsonl": lambda pairs: "\n".join(json.dumps({"id": id_, "layout": layout}) for id_, _, layout in pairs[::-1]),
    "sheet.csv": lambda pairs: "Title\n\nLayout;Note; Question\n" + "".join(f'"{x}";;{q}\n;;\n' for _, q, x in pairs),
    "commas.csv": lambda pairs: "id,layout\n" + "".join(f'{id_},"{layout}"\n' for id_, _, layout in pairs),
    "reply.txt": lambda pairs: "```text\n" + "".join(f"{layout}\n" for _, _, layout in pairs) + "```",
    "map.json": lambda pairs: json.dumps({question: layout for _, question, layout in pairs}),
    "list.json": lambda pairs: json.dumps({"layouts": [layout for _, _, layout in pairs]}),
}


@pytest.mark.parametrize("name", FORMS)
def test_forms(name, pairs, gold_run):
    Path(name).write_text(FORMS[name](pairs), encoding="utf-8")
    assert nmn.evaluate(gold_run, layouts=f"file:{name}").exact_match == 100


def test_records_of_an_evaluation_can_be_read_back(gold_run):
    nmn.evaluate(gold_run).write_records("records.jsonl")
    assert nmn.evaluate(gold_run, layouts="file:records.jsonl").exact_match == 100


def test_an_ill_typed_layout_is_counted_and_placed(pairs, gold_run):
    lines = [layout for _, _, layout in pairs]
    lines[2] = "attend[red]"
    Path("layouts.txt").write_text("\n".join(lines))
    result = nmn.evaluate(gold_run, layouts="file:layouts.txt")
    assert result.summary()["invalid_layouts"] == 1
    assert "layouts.txt, line 3" in result.reasons[2]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("measure[is](attend[red])", "has 1 lines for the 64 questions"),
        ("q\tmeasure[is](attend[red])\nq\tmeasure[is](attend[blue])", "line 2: line 1 gives this question another"),
        ('{"id": "val-0", "layout": "meas', "line 1: not valid JSON"),
        ("another question\tmeasure[is](attend[red])", "no valid layout for any question"),
    ],
)
def test_mistakes(text, message, gold_run):
    Path("layouts.txt").write_text(text)
    with pytest.raises(nmn.UsageError, match=message):
        nmn.evaluate(gold_run, layouts="file:layouts.txt")


def test_a_question_with_several_layouts_is_not_matched_under_another_id(gold_run):
    examples = nmn.Run.open(gold_run).read()
    repeated = [row for row, question in enumerate(examples.questions) if question == examples.questions[0]]
    records = [
        {"id": examples.ids[row], "question": examples.questions[0], "layout": f"measure[is](attend[{color}])"}
        for row, color in zip(repeated, ["red", "blue"], strict=False)
    ]
    Path("layouts.json").write_text(json.dumps(records))
    result = nmn.evaluate(gold_run, layouts="file:layouts.json")
    assert [str(result.layouts[row]) for row in repeated[:2]] == [record["layout"] for record in records]
    assert "different layouts under other ids" in result.reasons[repeated[2]]
