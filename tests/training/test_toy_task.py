import pytest

import nmn
from tests import toy_set  # noqa: F401

RECIPE = {
    "task": "family",
    "modules": {"set": "family"},
    "train": {"steps": 120, "batch_size": 16, "learning_rate": 0.02, "checks": 3},
}
DECODER = {"max_size": 3, "hidden": 16, "embedding": 8, "word_dropout": 0.1}


@pytest.mark.parametrize(
    "arm",
    [
        {"layouts": "gold"},
        {"layouts": {"name": "generator", **DECODER}},
        {"layouts": {"name": "policy", **DECODER}, "phases": [{"objective": {"name": "reinforce", "entropy": 0.2}}]},
    ],
    ids=["gold", "generator", "policy"],
)
def test_learns_on_names_it_never_saw(arm):
    nmn.train(RECIPE | arm, "run")
    result = nmn.evaluate("run")
    assert result.accuracy == result.exact_match == 100
    assert result.answers[1] == result.examples.answers[1]


def test_a_failing_layout_gives_no_answer_and_its_steps_show_where():
    run = nmn.train(RECIPE | {"layouts": "gold"}, "run", overrides={"train.steps": 1})
    answer = nmn.ask(run, example=0, layout="children(parent(person[val0x0]))")
    assert answer.answer is None
    assert [step.value for step in answer.steps] == [None, None, [frozenset(["val0x0"])]]
    assert "failed" in nmn.answer_page(answer)


def test_failures_are_counted_apart_from_invalid_layouts(tmp_path):
    run = nmn.train(RECIPE | {"layouts": "gold"}, "run", overrides={"train.steps": 1})
    lines = list(map(str, run.read().layouts))
    lines[:3] = ["parent(person[nobody])", "parent(person[nobody])", "person[val0x0]"]
    (tmp_path / "layouts.txt").write_text("\n".join(lines))
    summary = nmn.evaluate(run, layouts="file:layouts.txt").summary()
    assert (summary["failed_layouts"], summary["invalid_layouts"]) == (2, 1)
    assert summary["accuracy"] == pytest.approx(100 * 117 / 120)


def test_compares_with_set_answers():
    arms = {"arms": {"generator": {"layouts": {"name": "generator", **DECODER}}}}
    comparison = nmn.compare(RECIPE | arms, "out", overrides={"train.steps": 2})
    assert comparison.results["arms"]["gold"]["accuracy"] == 100
    assert "question-only" in comparison.results["skipped"]
