import random
from pathlib import Path

import numpy as np
import pytest

import nmn
from nmn import Layout, UsageError
from nmn.execution.library import grammar_of
from nmn.recipe import Modules
from nmn.tasks import sqoop
from nmn.tasks.clevr import Clevr
from nmn.tasks.clevr.scenes import read_scene_records
from nmn.tasks.splits import Split
from nmn.tasks.task import read_part
from nmn.training.recombination import Pair, recombined


def test_sqoop_keeps_its_rules():
    task = sqoop.Sqoop(partners=2, train_images=400, test_images=400)
    pairs = {split: set(map(tuple, own.tolist())) for split, own in task.pairs().items()}
    assert [len(own) for own in pairs.values()] == [72, 594, 594]
    assert len(set.union(*pairs.values())) == 36 * 35
    train, test = task.read(None, "train"), task.read(None, "test")
    unseen = test.take(task.counted(test))
    assert not {(q[0], q[-1]) for q in train.questions} & {(q[0], q[-1]) for q in unseen.questions}

    rng = np.random.default_rng(0)
    asked, relations, truths = rng.choice(task.pairs()["val"], 500), rng.integers(4, size=500), rng.random(500) < 0.5
    scenes = zip(*sqoop._scenes(asked, relations, truths, 36, rng), relations, truths, strict=True)
    for characters, corners, relation, truth in scenes:
        along = corners[:, relation // 2] * (-1) ** relation
        holds = along[:, None] < along
        assert holds[np.ix_(characters == characters[0], characters == characters[1])].any() == truth
        assert truth or (holds[0, 2:].any() and holds[2:, 1].any())
        assert np.diff(np.sort(corners, 0), axis=0).min() >= 5


def test_sqoops_arms(cli):
    sizes = "--set task.train_images=64 --set task.test_images=16 --set train.steps=2"
    results = cli(f"compare sqoop --out out {sizes} --json").json
    assert list(results["arms"]) == ["gold", "chain", "film", "mac", "question-only"]
    assert (results["questions"], list(results["arms"]["chain"]["by_type"])) == (12, ["seen pairs", "unseen pairs"])
    assert str(nmn.layout("A left of 7", "out/chain/seed-0")[0]) == "link[7](link[left_of](find[a]))"


def test_cogent_swaps_the_palettes():
    nmn.generate("clevr", "data", options={"cogent": True, "train_images": 30, "val_images": 30, "size": [16, 16]})

    def colors(split, shape):
        scenes = read_scene_records(Path(f"data/scenes/CLEVR_{split}_scenes.json"))
        return {thing.color for scene in scenes for thing in scene.objects if thing.shape == shape}

    assert colors("trainA", "cube") == colors("valB", "cylinder") == {"gray", "blue", "brown", "yellow"}
    assert colors("valA", "cylinder") == colors("valB", "cube") == {"red", "green", "purple", "cyan"}
    assert len(colors("trainA", "sphere")) == 8


@pytest.mark.parametrize(
    ("seen", "unseen"),
    [("templates 0-70%", "templates 70-100%"), ("sizes 1-9", "sizes 10-99"), ("without large cube", "with large cube")],
)
def test_parts_by_layout_are_disjoint_and_a_leak_is_refused(seen, unseen, clevr_folder, cli):
    train, held = (read_part(Clevr().read, clevr_folder, f"train[{part}]") for part in (seen, unseen))
    assert len(train) + len(held) == 120
    assert not set(train.layouts) & set(held.layouts)
    Split.parse(held.name).check_unseen(held, train)
    command = f"compare clevr --data {clevr_folder} --arms gold --set train.steps=1 --set 'split=train[{unseen}]'"
    cli(f"{command} --out a --set 'train_split=train[{seen}]'")
    assert "leaks into" in cli(f"{command} --out b --set 'train_split=train[0-90%]'", status=2).err
    with pytest.raises(UsageError, match="write a part as"):
        Split.parse("train[80%]")


def test_closure_is_its_seven_tests(real_data, symbolic_run):
    figures = nmn.evaluate(symbolic_run, real_data / "clevr", "closure").summary()
    assert (figures["accuracy"], len(figures["by_type"]), figures["questions"]) == (100, 7, 1713)


def test_recombination_swaps_words_and_phrases_on_both_sides():
    grammar = grammar_of(Modules(set="gqa-symbolic"))
    texts = {"what color is the dog": "query[color](select[dog])", "is any fire truck": "exist(select[fire truck])"}
    texts["is any cup on a desk"] = "exist(relate_subject[on, cup](select[desk]))"
    pairs = [Pair(tuple(text.split()), Layout.parse(layout)) for text, layout in texts.items()]
    made = {" ".join(words): str(layout) for words, layout in recombined(grammar, pairs, 200, random.Random(0))}
    assert made["what color is the fire truck"] == 'query[color](select["fire truck"])'
    assert made["what color is the any cup on a desk"] == "query[color](relate_subject[on, cup](select[desk]))"
    assert not set(made) & set(texts)


@pytest.mark.parametrize("layouts", ["generator", "tree"])
@pytest.mark.learning
def test_decoders_learn_with_recombination(layouts, shapes_folder):
    changes = {
        "layouts": layouts,
        "phases": [{"objective": {"name": "clone", "recombine": 0.5}, "freeze": ["modules"]}],
    }
    changes |= {"train.steps": 150, "train.strategy_learning_rate": 0.01, "train.per_question": 1, "train.holdout": 0}
    assert nmn.evaluate(nmn.train("shapes", "run", data=shapes_folder, overrides=changes)).exact_match > 85
