from pathlib import Path

import numpy as np
import pytest

import nmn
from nmn import Layout, LayoutError
from nmn.layouts.nmn2 import read_candidates
from nmn.layouts.parse.candidates import variants

CITIES = ["atlanta", "macon", "tampa", "miami"]


@nmn.task("cities")
class Cities(nmn.Task):
    """Each world gives the named cities their sizes afresh, so only a lookup of the right word can answer."""

    def read(self, data, split):
        rng = np.random.default_rng(len(split))
        sizes, asked = rng.integers(2, size=(300, 4)), rng.integers(4, size=300)

        def load(numbers):
            count = len(numbers)
            features = np.eye(2, dtype=np.float32)[sizes[numbers]]
            return nmn.Regions(
                features, np.zeros((count, 4, 4), np.float32), np.ones((count, 4), bool), [CITIES] * count
            )

        questions = [f"what size is {CITIES[city]}" for city in asked]
        answers = [("small", "large")[own[city]] for own, city in zip(sizes, asked, strict=True)]
        return nmn.Examples(split, list(map(str, range(300))), questions, np.arange(300), load, answers)

    def sizes(self, train):
        return {"world_shape": [4, 2]}


@pytest.mark.learning
def test_the_ranker_learns_from_answers_which_candidate_to_take():
    for split in ("train", "val"):
        named = [question.split()[-1] for question in Cities().read(None, split).questions]
        lines = [f"(size what);(size {CITIES[CITIES.index(city) - 1]});(size {city})" for city in named]
        Path(f"{split}.sps2").write_text("\n".join(lines))
    recipe = {
        "task": "cities",
        "modules": {"set": "dnmn", "channels": 16},
        "layouts": {"name": "ranker", "source": "file:{split}.sps2", "entities": CITIES, "embedding": 16, "hidden": 16},
        "phases": [{"objective": {"name": "reinforce", "samples": 8, "modules": "mean"}}],
        "train": {"steps": 200, "learning_rate": 0.01, "strategy_learning_rate": 0.002},
    }
    result = nmn.evaluate(nmn.train(recipe, "run"))
    assert result.accuracy == 100
    assert str(result.layouts[0]) == f"describe[size](lookup[{result.examples.questions[0].split()[-1]}])"


def test_candidates_are_the_parse_and_its_fragments():
    layout = Layout.parse("classify[color](combine[and](attend[bird], re-attend[on](attend[fence])))")
    assert list(map(str, dict.fromkeys(variants(layout)))) == [
        str(layout),
        "classify[color](attend[bird])",
        "classify[color](re-attend[on](attend[fence]))",
    ]


@pytest.mark.parametrize(
    ("line", "first"),
    [
        ("(color bird);(color tree)", "classify[color](attend[bird])"),
        ("(is bus);(is red);(is (and bus red))", "classify[is](combine[and](attend[bus], attend[red]))"),
        ("(what 007)", "classify[what](attend[007])"),
        ("(what man's)", "classify[what](attend[thing])"),
        ("none", "classify[what](attend[thing])"),
        ("(_what _thing)", "classify[what](attend[thing])"),
        ("city", "classify[what](attend[city])"),
        ("(exists (in georgia))", "measure[is](re-attend[in](attend[georgia]))"),
    ],
)
def test_nmn2s_parses(line, first):
    assert str(read_candidates(line)[0]) == first


@pytest.mark.parametrize("line", ["(what bird", "what bird)", "()", "((a) b)", "(a b) c", "(a " * 500 + ")" * 500])
def test_broken_parses(line):
    with pytest.raises(LayoutError, match="no S-expression"):
        read_candidates(line)
