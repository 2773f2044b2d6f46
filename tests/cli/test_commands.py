import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import nmn
from tests.conftest import TINY_FLAGS, forget_plugins

GOLD = "measure[is](combine[and](attend[red], re-attend[above](attend[circle])))"


def test_eval_writes_a_submission_that_scores_the_same(cli, gold_run, shapes_folder):
    summary = cli(f"eval {gold_run} --predictions p.txt --records r.jsonl --json").json
    assert {"accuracy", "questions", "by_type", "invalid_layouts", "questions_per_second"} <= set(summary)
    scored = cli(f"score shapes --data {shapes_folder} --predictions p.txt --json").json
    assert (scored["accuracy"], scored["by_type"]) == (summary["accuracy"], summary["by_type"])
    records = [json.loads(line) for line in Path("r.jsonl").read_text().splitlines()]
    assert 100 * np.mean([record["score"] for record in records]) == summary["accuracy"]


def test_eval_of_loose_files_and_of_several_splits(cli, gold_run, shapes_folder):
    val = shapes_folder / "val"
    loose = f"--questions {val}.query_str.txt --features {val}.input.npy --annotations {val}.output"
    on_val, on_test = cli(f"eval {gold_run} --split val,test --json").json["results"]
    assert cli(f"eval {gold_run} {loose} --json").json["accuracy"] == on_val["accuracy"]
    assert f"{on_test['accuracy']:.2f}" in cli(f"eval {gold_run} --split val --split test").out
    assert cli(f"eval {gold_run} --precision bf16 --layouts parse --json").json["exact_match"] == 100


def test_ask_gives_the_same_from_an_example_and_from_its_picture(cli, gold_run):
    own = cli(f"ask {gold_run} --example 5 --json").json
    Image.fromarray(nmn.ask(gold_run, example=5).picture).resize((300, 300), Image.Resampling.NEAREST).save("big.png")
    again = cli(f"ask {gold_run} '{own['question']}' --image big.png --html page.html --json").json
    assert again["steps"] == own["steps"]
    assert Path("page.html").read_text().count("<img") == len(own["steps"]) - 1


@pytest.mark.parametrize("arm", ["gold", "generator", "policy", "question-only"])
def test_unknown_words_are_reported_and_stay_text(cli, arm):
    choice = "--set model=question-only" if arm == "question-only" else f"--arm {arm}"
    cli(f"train shapes --out run {choice} {TINY_FLAGS}")
    finished = cli("ask run 'is a <b>mauve</b> [red]blob near a circle' --example 0 --html page.html")
    assert "too rarely in training, or never" in finished.out
    assert "<b>mauve" not in Path("page.html").read_text()


def test_an_output_is_written_through_a_link(cli, gold_run):
    Path("link.txt").symlink_to("target.txt")
    cli(f"eval {gold_run} --predictions link.txt")
    assert Path("link.txt").is_symlink()
    assert len(Path("target.txt").read_text().split()) == 64


def test_layout(cli):
    assert cli("layout 'Is there a red shape above a circle?'").out == GOLD + "\n"
    Path("questions.txt").write_text("\ufeffis a red shape above a circle\r\nis it\r\n", encoding="utf-8")
    assert cli("layout --file questions.txt --json").json["layouts"] == [GOLD, "measure[is](attend[thing])"]


def test_list(cli):
    assert "combine[word](Attention, Attention) -> Attention" in cli("list modules").out
    assert "shapes" in [row["name"] for row in cli("list recipes --json").json["recipes"]]


def test_a_run_asks_for_its_plugin_and_does_not_run_it(cli):
    plugin = "import nmn\nprint('loaded')\n@nmn.strategy('mine')\ndef mine(q):\n    return 'measure[is](attend[red])'"
    Path("my plugin.py").write_text(plugin)
    assert cli(f"train shapes --out run --arm mine --plugin 'my plugin.py' {TINY_FLAGS} --json").json["steps"] == 6
    forget_plugins()
    refused = cli("eval run", status=2)
    assert "--plugin '" in refused.err
    assert "loaded" not in refused.err + refused.out
    assert cli("eval run --plugin 'my plugin.py' --json").json["invalid_layouts"] == 0


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("train shaeps", "did you mean 'shapes'"),
        ("train shapes --set train.stpes=3", "did you mean 'steps'"),
        ("train shapes --set steps", "write KEY=VALUE"),
        ("train shapes --set modules.add=[differ]", "unknown module 'differ'"),
        ("train shapes --data absent", "is not a folder"),
        ("train shapes --device tpu", "unknown device"),
        ("compare shapes --arms gold,polcy", "did you mean 'policy'"),
        ("compare shapes --seeds 0", "1 or more"),
        ("eval absent", "is not a run"),
        ("eval RUN --split vla", "did you mean 'val'"),
        ("eval RUN --layouts policy", "only in a run that trained it"),
        ("eval RUN --precision fp8", "unknown precision"),
        ("eval RUN --records RUN/run.json", "a file that this command needs"),
        ("eval RUN --predictions DATA/val.output", "a file that this command needs"),
        ("ask RUN --example 0 --html DATA/val.query", "a file that this command needs"),
        ("generate shapes --out new --set seed=1", "--seed N"),
        ("ask RUN '  ' --example 0", "the question is empty"),
        ("ask RUN red", "with --image FILE or --example N"),
        ("ask RUN red --image absent.png", "can't read the image"),
        ("ask RUN --example 9999", "examples 0 to 63"),
        ("ask RUN --example 0 --layout 'measure[is](classify[a](attend[b]))'", "argument 1 of measure must be"),
        ("layout ''", "the question is empty"),
        ("layout --file absent.txt", "can't read absent.txt"),
        ("list things", "unknown kind"),
        ("check absent.py", "no such Python file"),
        ("generate shapes --out DATA", "already holds other files"),
    ],
)
def test_a_mistake_exits_2_with_one_line_and_writes_nothing(cli, gold_run, shapes_folder, line, message):
    finished = cli(line.replace("RUN", str(gold_run)).replace("DATA", str(shapes_folder)), status=2)
    assert message in finished.err
    assert finished.err.count("\n") == 1
    assert not finished.out
    assert not list(Path().iterdir())


def test_scoring_and_help_do_not_load_torch(gold_run, shapes_folder):
    for arguments in (
        ["--help"],
        ["score", "shapes", "--data", shapes_folder, "--predictions", shapes_folder / "val.output"],
    ):
        command = [sys.executable, "-X", "importtime", "-m", "nmn", *arguments]
        assert "torch" not in subprocess.run(command, capture_output=True, text=True, check=True).stderr


SLIPS = """
import nmn

@nmn.module("flip")
class Flip(nmn.Module):
    def forward(self, a: nmn.Attention) -> nmn.Attention:
        return -a

nmn.strategy("flipped")(lambda question: "measure[is](flip(attend[red]))")
nmn.strategy("listed")(lambda question: ["attend[red]"])
nmn.strategy("broken")(lambda question: 1 / 0)
"""


def test_slips_in_a_plugin_are_named(cli):
    Path("mine.py").write_text(SLIPS)
    train = f"train shapes --out run --plugin mine.py {TINY_FLAGS} --arm"
    assert "list it under modules.add" in cli(f"{train} flipped", 2).err
    assert "text or an nmn.Layout, not ['attend[red]']" in cli(f"{train} listed", 2).err
    with pytest.raises(ZeroDivisionError, match="The question was 'is it red'"):
        nmn.layout("is it red", strategy="broken")
    with pytest.raises(nmn.UsageError, match="plugins is a list"):
        nmn.train("shapes", "run", plugins="mine.py")


def test_a_plugin_that_was_edited_after_training_is_named(cli):
    Path("mine.py").write_text(SLIPS)
    cli(f"train shapes --out run --plugin mine.py {TINY_FLAGS} --arm gold --set modules.add=[flip]")
    assert "has changed" not in cli("eval run --plugin mine.py").err
    Path("mine.py").write_text(SLIPS.replace("-a", "1 - a"))
    assert "mine.py has changed since run was trained" in cli("eval run --plugin mine.py").err
