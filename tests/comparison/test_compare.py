import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import nmn
from nmn import Run, UsageError
from nmn.comparison.arms import choose_arms
from nmn.comparison.bootstrap import intervals
from nmn.recipe_file import RecipeFile
from tests.conftest import TINY, TINY_FLAGS, forget_plugins, same_weights

STRATEGY = """
import nmn

@nmn.strategy("mine")
def mine(question):
    return 'measure[is](attend["<script>{}"])'
"""


def test_the_command_writes_runs_figures_and_a_page(cli):
    finished = cli(f"compare shapes --out out --seeds 2 {TINY_FLAGS} --json")
    results = json.loads(Path("out/results.json").read_text())
    assert finished.json == results
    assert list(results["arms"]) == ["gold", "parse", "generator", "policy", "question-only"]
    assert len(results["differences"]) == 10
    for name, arm in results["arms"].items():
        scored = [nmn.evaluate(f"out/{name}/seed-{seed}").accuracy for seed in (0, 1)]
        assert arm["accuracy_by_seed"] == scored
        assert arm["interval"][0] <= np.mean(scored) <= arm["interval"][1]
    assert results["arms"]["parse"]["settings"] == {"layouts.name": "parse", "phases.0.objective.name": "answers"}
    page = Path("out/report.html").read_text()
    assert "re-attend[" in page
    assert "http" not in page.replace("http-equiv", "")
    assert "Paired differences" in cli(f"compare shapes --out out {TINY_FLAGS}").out


def test_arms_start_from_the_same_weights():
    nmn.compare("shapes", "out", arms=["generator"], overrides=TINY | {"train.steps": 0})
    assert same_weights(*(Run.open(f"out/{arm}/seed-0").model.library for arm in ("gold", "generator")))


def test_a_folder_only_grows():
    nmn.compare("shapes", "out", arms=["generator"], overrides=TINY)
    written = {path: path.stat().st_mtime_ns for path in Path("out").glob("*/seed-0/*")}
    grown = nmn.compare("shapes", "out", arms=["policy"], overrides=TINY)
    assert list(grown.results["arms"]) == ["gold", "generator", "policy", "question-only"]
    assert written == {path: path.stat().st_mtime_ns for path in written}
    with pytest.raises(UsageError, match=r"train\.steps is 6, not 7"):
        nmn.compare("shapes", "out", overrides=TINY | {"train.steps": 7})
    on_test = nmn.compare("shapes", "out", arms=["policy"], overrides=TINY | {"split": "test"})
    assert on_test.results_file.name == "results-test.json"
    assert json.loads(grown.results_file.read_text()) == grown.results


def test_an_edited_plugin_is_not_mistaken_for_the_finished_arm():
    Path("mine.py").write_text(STRATEGY.format("one"))
    comparison = nmn.compare("shapes", "out", arms=["mine"], overrides=TINY, plugins=["mine.py"])
    page = comparison.report_file.read_text()
    assert "&lt;script&gt;one" in page
    assert "<script>" not in page
    forget_plugins()
    Path("mine.py").write_text(STRATEGY.format("two"))
    with pytest.raises(UsageError, match=r"mine.py has changed"):
        nmn.compare("shapes", "out", arms=["mine"], overrides=TINY, plugins=["mine.py"])


def test_without_gold_layouts_the_arms_that_need_them_are_left_out(shapes_folder):
    shutil.copytree(shapes_folder, "data", ignore=shutil.ignore_patterns("*.query"))
    comparison = nmn.compare("shapes", "out", data="data", overrides={"train.steps": 2})
    assert list(comparison.results["skipped"]) == ["gold", "generator"]
    assert "has no gold layouts" in repr(comparison)
    with pytest.raises(UsageError, match="arm generator can't run"):
        nmn.compare("shapes", "other", data="data", arms=["generator"])


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"layouts.hidden": 4}, "would change every arm"),
        ({"arms.policy.split": "test"}, "arms must share it"),
        ({"arms.policy.layouts.hiden": 4}, "did you mean 'hidden'"),
    ],
)
def test_mistakes_show_before_anything_is_written(overrides, message):
    with pytest.raises(UsageError, match=message):
        nmn.compare("shapes", "out", overrides={"task.images_per_question": 1} | overrides)
    assert not Path("out").exists()


def test_intervals_count_groups_and_not_examples():
    right = np.arange(100) % 2 * 100.0
    [[low, high]] = intervals(right[None], np.arange(100))
    assert (low, high) == pytest.approx((40.2, 59.8), abs=1)  # 50 +- 1.96 * 5
    assert intervals(np.repeat(right, 30)[None], np.repeat(np.arange(100), 30)).tolist() == [[low, high]]


def test_fixed_arms_keep_a_curriculum_and_a_decoder_for_text_vectors():
    small = choose_arms(RecipeFile.load("clevr-n2nmn-small"), ["parse"])
    assert [len(arm.phases) for arm in small.values()] == [2, 2, 1]
    assert small["parse"].layouts.options == {"teacher": {"name": "parse"}, "follow": True}
    assert list(choose_arms(RecipeFile.load("clevr-n2nmn-small"), None)) == ["gold", "question-only"]
    full = choose_arms(RecipeFile.load("clevr-n2nmn"), None)
    assert [len(arm.phases) for arm in full.values()] == [1, 2, 1]
    assert full["gold"].layouts.options["hidden"] == full["policy"].layouts.options["hidden"]


def test_a_stray_run_is_not_averaged_in():
    nmn.train("shapes", "out/gold/seed-1", arm="gold", seed=1, overrides=TINY | {"train.steps": 1})
    with pytest.raises(UsageError, match=r"seed-1 holds another run .train.steps is 1, not 6"):
        nmn.compare("shapes", "out", arms=["gold"], overrides=TINY)
