from pathlib import Path

import pytest

import nmn
from nmn import UsageError
from nmn.recipe import spell_out
from nmn.recipe_file import RecipeFile, builtin_recipes
from nmn.registry import TASKS
from nmn.run import make_model
from nmn.seeding import seeded
from tests.conftest import same_weights
from tests.downloads import write_lines


def load(text, **options):
    Path("mine.yaml").write_text(text)
    return RecipeFile.load("mine.yaml", **options).arm()


def test_overrides_win_over_arms_and_arms_over_the_parent():
    recipe = load("extends: shapes\ntrain: {steps: 7}", overrides={"layouts.hidden": 10, "train.clip": "1e-1"})
    assert (recipe.train.steps, recipe.train.batch_size, recipe.train.clip) == (7, 64, 0.1)
    assert (recipe.layouts.name, recipe.layouts.options["hidden"]) == ("generator", 10)


def test_naming_a_strategy_sets_the_default_arm_aside():
    assert load("extends: shapes\nlayouts: parse").layouts.name == "parse"
    assert load("extends: shapes", overrides={"layouts": "gold"}).layouts.options == {}


OPTIONS = """
from pathlib import Path
import nmn

@nmn.strategy("mine")
def mine(question, weights: str, model: str, notes: Path):
    return None
"""


def test_only_options_that_are_paths_are_found_from_their_file():
    Path("sub").mkdir()
    Path("sub/mine.py").write_text(OPTIONS)
    Path("sub/base.yaml").write_text(
        "task: {name: clevr, scenes: s.json, extraction: {weights: w.pt}}\nplugins: [mine.py]\ndata: ~data\n"
        "layouts: {name: mine, weights: uniform, model: bert, notes: n.txt}\n"
        "arms: {taught: {layouts: {name: generator, teacher: 'file:l.tsv'}}}"
    )
    recipe, sub = load("extends: sub/base.yaml", overrides={"phases.0.rate": 2}), Path("sub").resolve()
    assert recipe.layouts.options == {"weights": "uniform", "model": "bert", "notes": str(sub / "n.txt")}
    assert recipe.task.options == {"scenes": str(sub / "s.json"), "extraction": {"weights": str(sub / "w.pt")}}
    assert (recipe.data, recipe.phases[0].rate) == (sub / "~data", 2)
    taught = RecipeFile.load("mine.yaml").arm("taught")
    assert taught.layouts.options["teacher"] == {"name": "file", "path": str(sub / "l.tsv")}


def test_all_mistakes_come_at_once():
    with pytest.raises(UsageError) as refusal:
        load("task: shapes\ntrain: {stpes: 3}\neval_batch_size: many")
    assert "train: unknown key 'stpes' (did you mean 'steps'?)" in str(refusal.value)
    assert "eval_batch_size" in str(refusal.value)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("task: shapes\ntask: shapes", "line 2: not valid YAML: 'task' is given twice"),
        ("extends: mine.yaml", "extends itself"),
        ("- a list", "must hold 'key: value' lines"),
        ("task: shapes\narms: {../up: {}}", "names a folder"),
        ("task: shapes\nplugins: [absent.py]", "no such Python file"),
        ("task: !!python/object/apply:print [hello]", "not valid YAML"),
    ],
)
def test_mistakes(text, message):
    with pytest.raises(UsageError, match=message):
        load(text)


def test_registered_names():
    kinds = ("layouts", "objectives", "models", "tasks")
    ours = {kind: [row["name"] for row in nmn.registered(kind)] for kind in kinds}
    ours["tasks"] = [
        name for name in ours["tasks"] if TASKS[name].__module__.startswith("nmn.")
    ]  # other tests add some
    assert {kind: " ".join(names) for kind, names in ours.items()} == {
        "layouts": "aligner chain file generator gold parse policy programmer ranker seq2seq span tree",
        "objectives": "answers augmented cells clone guided iml mapo mml reinforce scenes",
        "models": "coupled enquirer film latent-trees mac network neural-programmer question-only relations"
        " sentence-pairs soft-layouts stacked-attention state-machine",
        "tasks": "clevr geoquery gqa graph monli olympics photos scan shapes sqoop tables vqa",
    }


@pytest.mark.parametrize("name", builtin_recipes())
def test_every_arm_of_every_recipe_takes_steps(name, short_training, downloads, tmp_path):
    folders = {"clevr": "CLEVR_v1.0", "graph": "PathQuestion", "photos": "photos", "tables": tmp_path / "tables"}
    folders |= {own.lower(): own for own in ("VQA", "GQA", "SCAN", "GeoQuery", "MoNLI")}
    file = RecipeFile.load(name)
    task = spell_out(file.base["task"])["name"]
    options = {"data": downloads / folders[task] if task in folders else None}
    if name == "tables":
        write_lines(Path("tables/games.csv"), ["city,year", "Rome,1960", "Oslo,1952"])
        write_lines(
            Path("tables/questions.csv"),
            ["table,question,answer", *(f"games.csv,last year {n},1960" for n in "abcdefghij")],
        )
    if name == "clevr-humans":
        options["start_from"] = nmn.train("clevr-symbolic", "before", **options).folder
    if (
        task == "clevr" and spell_out(file.base["task"]).get("world") == "features"
    ):  # tests/modules runs these at their own size
        options["overrides"] = {"task.extraction": {"backbone": "pixels"}, "train.batch_size": 2}
    for arm in file.arms or [None]:
        run = nmn.train(name, f"runs/{arm}", arm=arm, **options)
        untrained = make_model(run.recipe)
        with seeded(0, "model"):
            untrained.build(run.vocabularies, run.sizes, 0)
        assert same_weights(run.model.cpu(), untrained) == (
            not run.recipe.train.steps or not [*untrained.parameters()]
        ), arm


def test_a_second_registration_is_refused():
    with pytest.raises(UsageError, match="'parse' is already registered"):
        nmn.strategy("parse")(lambda question: None)


def test_every_public_name_loads_and_is_described():
    for package in (nmn, nmn.analysis):
        assert all(getattr(package, name).__doc__ for name in package.__all__)
