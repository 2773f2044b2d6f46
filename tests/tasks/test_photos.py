import csv
import json
import unicodedata
from pathlib import Path

import openpyxl
import pytest

import nmn
from nmn import UsageError
from nmn.tasks.photos import Photos
from nmn.vision.extraction import Extraction
from tests.photographs import COLORS, PIXELS, paint

CLEAN = """image,question,answer,split
café.png,Is the café open?,NA,train
b/1.png,"What is it, roughly?",none,train
c/1.png,Which agent is this?,007,train
c/1.png,How much is it?,1.50,val
"""


@pytest.fixture
def pictures():
    for name, color in zip(["café", "b/1", "c/1"], COLORS, strict=False):
        paint(Path(f"pictures/{name}.png"), color)


def read(text, name="data.csv", split="all"):
    Path(name).write_bytes(text if isinstance(text, bytes) else text.encode())
    examples = Photos(extraction=Extraction(backbone="pixels", size=(16, 16))).read(Path(name), split)
    colors = examples.load_worlds(examples.world_ids)[:, 0, 0].tolist()
    return list(zip(examples.ids, examples.questions, examples.answers, colors, strict=True))


def delimited(mark):
    return "\n".join(mark.join(row) for row in csv.reader(CLEAN.splitlines()))


@pytest.mark.parametrize(
    "text",
    [
        delimited(";"),
        delimited("\t"),
        "\N{BYTE ORDER MARK}" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("image,question,answer,split", '" Image", QUESTION ,Answer, Split,,'),
        CLEAN.replace("\n", "\n\n,,,\n"),
        'Our "question" set; image, by image\n\n' + CLEAN,
        "sep=;\n" + delimited(";"),
        unicodedata.normalize("NFD", CLEAN),
        CLEAN.replace("b/1.png", "B\\1.PNG").replace("c/1.png", "C:\\Users\\me\\c\\1.png").replace("café.png", "café"),
    ],
)
def test_a_file_as_people_save_it_reads_as_a_clean_one(text, pictures):
    clean = read(CLEAN)
    assert [row[2] for row in clean] == ["NA", "none", "007", "1.50"]
    assert read(text) == clean


def test_json_lines_keep_numbers_as_typed(pictures):
    lines = [json.dumps(row).replace('"1.50"', "1.50") for row in csv.DictReader(CLEAN.splitlines())]
    assert read("\n\n".join(lines), "data.jsonl") == read(CLEAN)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace('"', ""), "line 3 has 5 cells under 4 headings"),
        (CLEAN.replace('?",', "?,"), "line 3: a quotation mark"),
        (CLEAN.replace("007", ""), "line 4 has no answer"),
        (CLEAN.replace("1.50,val", "1.50,"), "line 5 has no split"),
        (CLEAN.replace("image,", "file,"), "no row of headings with image, question"),
        (CLEAN.replace("split", "Answer"), "two columns are headed 'answer'"),
        (CLEAN.replace("b/1", "1"), "could be"),
        (CLEAN.replace("b/1", "d/1"), "image d/1.png is not in or below"),
        (CLEAN.replace("split", "split,,").replace('"', ""), "line 3 has 5 cells"),
        (delimited("\t").replace("NA", '"NA').replace("007", '7"'), "line 2: a quotation mark"),
        (CLEAN.replace("b/1", "/home/me/d/1"), "is not in or below"),
        ("id,image,question\n4,café,What?\n,café,Who?", "line 3 has no id"),
        (CLEAN.encode("cp1252"), "not UTF-8"),
        (CLEAN.partition("\n")[0], "has no rows"),
    ],
)
def test_a_doubtful_file_is_refused_with_the_cause(text, message, pictures):
    with pytest.raises(UsageError, match=message):
        read(text, split="train")


def test_without_a_split_column_whole_images_are_set_aside_for_good():
    def val_images(count):
        rows = [f"{n}.png,{question},a" for n in range(count) for question in ("What?", "Who?")]
        Path("data.csv").write_text("\n".join(["image,question,answer", *rows]))
        train, val = (set(Photos().read_questions(Path(), split).details) for split in ("train", "val"))
        assert train and val and not train & val and len(train | val) == count
        return val

    assert len(val_images(2)) == 1
    assert 30 < len(val_images(200)) < 50
    assert val_images(100) < val_images(200)


def test_files_named_for_splits_and_images_named_alike():
    rows = "image,question,answer\n" + "".join(f"case{n}/photo.jpg,What?,a\n" for n in range(200))
    Path("train.csv").write_text(rows)
    assert 140 < len(Photos().read_questions(Path(), "train")) < 180
    Path("test.csv").write_text(rows)
    assert len(Photos().read_questions(Path(), "train")) == len(Photos().read_questions(Path("test.csv"), "val")) == 200
    Path("train.csv").write_text("image,question,split\n1.jpg,What?,train\n2.jpg,What?,val")
    assert len(Photos().read_questions(Path(), "train")) == 1


def test_users_text_stays_text(cli):
    answers = ["=1+1", "007", "<script>x</script>", "-5"]
    with Path("data.csv").open("w") as file:
        writer = csv.writer(file)
        writer.writerow(["image", "question", "answer", "layout"])
        for n in range(12):
            paint(Path(f"images/{n}.png"), COLORS[n % 4])
            writer.writerow([f"{n}.png", "@what is <b>it</b>?", answers[n % 4], "classify[what](attend[it])"])
    results = cli(f"compare photos --data data.csv --out out {PIXELS} --set train.steps=60 --json").json
    assert list(results["arms"]) == ["gold", "parse", "ranker", "generator", "question-only"]
    run = "out/gold/seed-0"
    assert cli(f"eval {run} --split all --predictions p.csv --json").json["accuracy"] == 100
    rows = list(csv.DictReader(Path("p.csv").read_text("utf-8-sig").splitlines()))
    assert [row["prediction"] for row in rows[:4]] == ["'=1+1", *answers[1:]]
    assert rows[0]["question"].startswith("'@")
    assert cli("score photos --data data.csv --split all --predictions p.csv --json").json["accuracy"] == 100
    cli(f"eval {run} --split all --predictions p.xlsx")
    cells = openpyxl.load_workbook("p.xlsx").active["D"][1:5]
    assert [(cell.value, cell.data_type) for cell in cells] == [(answer, "s") for answer in answers]
    page = nmn.answer_page(nmn.ask(run, example=2, split="all"))
    assert "<script>" not in page and "<b>it" not in page and "&lt;script&gt;" in page
    Path("new.csv").write_text("image,question\n1.png,What is it?")
    assert "needs" in cli(f"eval {run} --questions new.csv --predictions data.csv", status=2).err
    cli(f"eval {run} --questions new.csv --layouts parse --predictions p.jsonl")
    assert json.loads(Path("p.jsonl").read_text())["prediction"] in answers
