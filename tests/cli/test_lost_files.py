"""No command or function replaces a file that nmn did not write."""

import shutil
from pathlib import Path

import pytest

import nmn
from nmn import UsageError
from tests.color_dataset import build_recipe
from tests.conftest import TINY, TINY_FLAGS

FOREIGN_JSON = ['{"tool": "other"}', '{"format": 1}', "[1]", "not JSON"]


def write_files(contents):
    for name, text in contents.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)


def read_files(directory):
    return {str(path): path.read_text() for path in Path(directory).rglob("[!.]*") if path.is_file()}


@pytest.mark.parametrize("manifest", FOREIGN_JSON)
def test_train_keeps_a_foreign_run(cli, manifest):
    contents = {"out/run.json": manifest, "out/metrics.jsonl": "theirs"}
    write_files(contents)
    for flag in ("", "--resume"):
        message = cli(f"train shapes --arm gold --out out {TINY_FLAGS} {flag}", status=2).err
        assert "not written by nmn" in message
        assert "--resume" not in message
    assert read_files("out") == contents


@pytest.mark.parametrize("manifest", FOREIGN_JSON[:3])
@pytest.mark.parametrize("name", ["comparison.json", "gold/seed-0/run.json", "theirs/seed-0/run.json"])
def test_compare_keeps_a_foreign_directory(cli, name, manifest):
    contents = {f"out/{name}": manifest, "out/results.json": "theirs"}
    write_files(contents)
    assert "not written by nmn" in cli(f"compare shapes --arms gold --out out {TINY_FLAGS}", status=2).err
    assert read_files("out") == contents


@pytest.mark.parametrize("name", ["results.json", "report.html", "gold/seed-0/scores-val.json"])
def test_compare_keeps_foreign_files_beside_runs(name):
    nmn.train("shapes", "out/gold/seed-0", arm="gold", overrides=TINY)
    write_files({f"out/{name}": "{}"})
    with pytest.raises(UsageError, match="was not written by"):
        nmn.compare("shapes", "out", arms=["gold"], overrides=TINY)
    assert Path("out", name).read_text() == "{}"


def test_partial_download_is_not_an_empty_directory():
    write_files({"out/download.partial": "theirs"})
    with pytest.raises(UsageError, match="already holds other files"):
        nmn.generate("shapes", "out", options={"images_per_question": 1})


def test_findings_keep_a_page_of_the_same_name():
    from nmn.analysis.findings import Findings

    Findings("first", {}, []).write("out")
    write_files({"out/second.html": "theirs"})
    assert Findings("second", {}, []).write("out", replace=True)[1].name == "second-2.html"
    assert Path("out/second.html").read_text() == "theirs"


@pytest.mark.parametrize("method", ["write_predictions", "write_records"])
@pytest.mark.parametrize(
    "name",
    ["data/val-01.bmp", "data/train-01.bmp", "data/notes.txt", "run/recipe.yaml", "mean_color.py", "color_settings.py"],
)
def test_result_keeps_the_dataset_and_the_run(color_dataset, method, name):
    result = nmn.evaluate(nmn.train(build_recipe(), "run"))
    write_files({"data/notes.txt": "added after training"})
    before = Path(name).read_bytes()
    with pytest.raises(UsageError, match="choose another name"):
        getattr(result, method)(name)
    assert Path(name).read_bytes() == before


def test_result_keeps_images_beside_a_table(color_dataset):
    result = nmn.evaluate(nmn.train(build_recipe(), "run", data="data/questions.csv"))
    shutil.copy("data/val-01.bmp", "data/without-suffix")
    for name in ("data/val-01.bmp", "data/without-suffix"):
        with pytest.raises(UsageError, match="is an image or other binary data"):
            result.write_predictions(name)


@pytest.mark.parametrize("option", ["eval {} --predictions", "eval {} --records", "ask {} --example 0 --html"])
def test_commands_keep_other_splits_of_the_given_data(cli, gold_run, shapes_folder, option):
    shutil.copytree(shapes_folder, "other")
    cli(f"{option.format(gold_run)} other/test.output --data other", status=2)
    assert Path("other/test.output").read_text() == (shapes_folder / "test.output").read_text()


def test_score_keeps_other_splits(gold_run, shapes_folder):
    shutil.copytree(shapes_folder, "other")
    nmn.evaluate(gold_run).write_predictions("answers.txt")
    with pytest.raises(UsageError, match="part of the dataset"):
        nmn.score("shapes", "answers.txt", "other").write_records("other/test.output")


def test_result_keeps_its_layout_file(gold_run):
    nmn.evaluate(gold_run).write_records("layouts.jsonl")
    with pytest.raises(UsageError, match="choose another name"):
        nmn.evaluate(gold_run, layouts="file:layouts.jsonl").write_predictions("layouts.jsonl")


@pytest.mark.parametrize("name", ["answers.csv", "answers.xlsx", "data/answers.csv", "run/answers.csv"])
def test_earlier_outputs_are_replaced(color_dataset, name):
    result = nmn.evaluate(nmn.train(build_recipe(), "run"))
    result.write_predictions(name)
    before = Path(name).read_bytes()
    result.answers = ["green"] * len(result.answers)
    result.write_predictions(name)
    assert Path(name).read_bytes() != before
