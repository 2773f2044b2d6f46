"""Every reader, on damaged files: it works, or gives one line that says where."""

import gzip
import json
import os
import random
import re
import shutil
from pathlib import Path

import pytest
from PIL import Image

import nmn
from nmn import Layout, UsageError
from nmn.files import read_bytes
from nmn.recipe_file import RecipeFile
from nmn.tasks.task import make_task
from nmn.vision.images import read_image
from nmn.vision.store import open_store
from tests.downloads import write_lines

ODD = [None, True, -1, 1.5, "", "x", [], [None], [[1]], {}, {"a": 1}, 10**30]


def mistyped(value, rng):
    """With one value, at some depth, of another type or missing."""
    if not (isinstance(value, list | dict) and value) or rng.random() < 0.15:
        return rng.choice(ODD)
    key = rng.choice(list(value) if isinstance(value, dict) else range(len(value)))
    if rng.random() < 0.15:
        del value[key]
    else:
        value[key] = mistyped(value[key], rng)
    return value


def damaged(content, others, rng):
    yield from (
        b"",
        b"\n",
        b"[" * 5000,
        content[: rng.randrange(len(content))],
        content[:-2],
        content[len(content) // 2 :],
    )
    yield from rng.sample(others, min(3, len(others)))
    for _ in range(4):
        at = rng.randrange(len(content))
        yield content[:at] + rng.choice([b"\xff", b"\0", b'"', b"\t", b"\n", b",", b"(", b"|", b""]) + content[at + 1 :]
    for _ in range(12 * (content[:1] in b"[{")):
        first, newline, rest = content.partition(b"\n") if re.search(rb"\n[{[]", content) else (content, b"", b"")
        yield json.dumps(mistyped(json.loads(first), rng)).encode() + newline + rest


def reading(task, split, **options):
    def read(folder):
        examples = make_task(nmn.recipe.Choice(name=task, **options)).read(folder, split)
        examples.distinct_worlds()

    return read


def scoring(task, split, data):
    return lambda folder: nmn.score(task, folder / "answers.json", data, split).summary()


@pytest.fixture
def sources(downloads, shapes_folder, gold_run, clevr_folder):
    """By name: a function that makes the folder, the files in it to damage, and the reader."""

    def copy(source):
        return lambda folder: shutil.copytree(source, folder)

    def write(name, lines):
        return lambda folder: write_lines(folder / name, lines)

    def layouts(folder):
        nmn.evaluate(gold_run, layouts=f"file:{next(folder.iterdir())}")

    run, pixels = nmn.Run.open(gold_run), {"extraction": {"backbone": "pixels", "size": [16, 16]}}
    listed = [{"id": id_, "layout": "measure[is](attend[red])"} for id_ in run.read().ids]
    gqa = [{"questionId": f"0{image}{n}", "prediction": "red"} for image in range(8) for n in range(2)]
    sizes = {"train_examples": 3, "test_examples": 2}
    return {
        "shapes": (copy(shapes_folder), "val.*", reading("shapes", "val")),
        "clevr": (copy(clevr_folder), "*/*val*.json", reading("clevr", "val")),
        "vqa": (copy(downloads / "VQA"), "*val2014*.json", reading("vqa", "val", **pixels)),
        "gqa": (copy(downloads / "GQA"), "*/val*.json", reading("gqa", "val", world="graphs")),
        "gqa features": (copy(downloads / "GQA"), "objects/*", reading("gqa", "val", world="objects")),
        "photos": (copy(downloads / "photos"), "[q0]*", reading("photos", "all", **pixels)),
        "scan": (copy(downloads / "SCAN"), "*test*", reading("scan", "test")),
        "graph": (copy(downloads / "PathQuestion"), "*", reading("graph", "dev")),
        "geoquery": (copy(downloads / "GeoQuery"), "[dg]e[vo][.b]*", reading("geoquery", "dev")),
        "monli": (copy(downloads / "MoNLI"), "*", reading("monli", "train")),
        "tables": (lambda folder: nmn.generate("olympics", folder, options=sizes), "val.*", reading("tables", "val")),
        "table": (write("a.csv", ["a,b", "1,x"]), "*", lambda folder: nmn.tasks.tables.Table.read(folder / "a.csv")),
        "run": (copy(gold_run), "[rvw]*", nmn.Run.open),
        "store": (
            lambda folder: nmn.features(clevr_folder / "images/val", folder, **pixels["extraction"]),
            "*.*[ny]",
            open_store,
        ),
        "recipe": (
            write("a.yaml", ["extends: shapes", "train: {steps: 3}"]),
            "*",
            lambda f: RecipeFile.load(f / "a.yaml").arm(),
        ),
        "layouts": (write("a.jsonl", listed), "*", layouts),
        "vqa answers": (
            write("answers.json", [(downloads / "anyones.json").read_text()]),
            "*",
            scoring("vqa", "val", downloads / "VQA"),
        ),
        "gqa answers": (write("answers.json", [gqa]), "*", scoring("gqa", "val", downloads / "GQA")),
        "set answers": (write("answers.json", [["a"]] * 3), "*", scoring("geoquery", "dev", downloads / "GeoQuery")),
        "checkpoint": (
            lambda folder: (
                folder.mkdir() or [shutil.copy(downloads / x, folder) for x in ("vocab.json", "program_generator.pt")]
            ),
            "*",
            lambda folder: shutil.rmtree(
                nmn.import_checkpoint(
                    "iep", folder / "program_generator.pt", "run", vocabulary=folder / "vocab.json"
                ).folder
            ),
        ),
    }


NAMES = "shapes,clevr,vqa,gqa,gqa features,photos,scan,graph,geoquery,monli,tables,table,run,store,recipe,layouts"
NAMES += ",vqa answers,gqa answers,set answers,checkpoint"


@pytest.mark.parametrize("name", NAMES.split(","))
def test_damaged_files(name, sources, own_cache):
    (make, pattern, read), folder = sources[name], Path("given").resolve()
    make(folder)
    read(folder)
    files = [path for path in sorted(folder.glob(pattern)) if not path.name.startswith(".")]
    originals, rng = [path.read_bytes() for path in files], random.Random(int(os.environ.get("NMN_FUZZ_SEED", 0)))
    for path, original in zip(files, originals, strict=True):
        for content in damaged(original, [*originals, b"\x89PNG\r\n"], rng):
            path.write_bytes(content)
            try:
                read(folder)
            except UsageError as error:
                assert all(re.search(r"given|\.\w{2,6}\b", line) for line in str(error).split("\n")), (path, error)
                assert "\n" not in str(error) or path.suffix == ".yaml", (path, error)  # a line for each mistake
        path.write_bytes(original)


def test_damaged_layouts():
    rng, text = random.Random(0), 'measure[is](combine[and, "a, b"](attend[red], re-attend[above](attend[circle])))'
    for content in (own for _ in range(50) for own in damaged(text.encode(), [b"()"], rng)):
        try:
            layout = Layout.parse(content.decode(errors="replace"))
            assert Layout.parse(str(layout)) == layout
        except UsageError as error:
            assert re.search("at character|limit", str(error))
            assert "\n" not in str(error)


def test_input_past_a_limit_is_refused_before_it_is_read():
    Path("bomb.json.gz").write_bytes(gzip.compress(bytes(1 << 24)) * 4000)  # 64 GB
    with pytest.raises(UsageError, match="unzips to more than the limit"):
        read_bytes(Path("bomb.json.gz"))
    Image.new("1", (14_000, 14_000)).save("huge.png")
    with pytest.raises(UsageError, match="limit of 89,000,000 pixels"):
        read_image(Path("huge.png"))
    with pytest.raises(UsageError, match="limit of 100"):
        Layout.parse("a(" * 101 + "a" + ")" * 101)
    with pytest.raises(UsageError, match="limit of 1,000 characters"):
        nmn.layout("why " * 251)
