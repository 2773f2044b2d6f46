import json
from dataclasses import replace
from pathlib import Path

import pytest
import torch

import nmn
from nmn import analysis
from nmn.analysis.findings import Findings
from nmn.analysis.oracle import Oracle
from nmn.evaluation.evaluate import using_layouts
from nmn.execution.library import Library
from nmn.modules.clevr.n2nmn import N2NMN
from nmn.tasks.edits import KINDS
from tests.conftest import TINY


@pytest.fixture(scope="module")
def shapes_run(tmp_path_factory):
    changes = {"task.images_per_question": 16, "train.steps": 700, "train.checks": 1}
    return nmn.train("shapes", tmp_path_factory.mktemp("shapes") / "run", arm="gold", overrides=changes).folder


@pytest.fixture
def objects_run(clevr_folder):
    """On true scenes, its modules are the algorithm."""
    recipe = {"task": "clevr", "modules": {"set": "objects"}, "layouts": "gold", "train": {"steps": 0}}
    return nmn.train(recipe, "run", data=clevr_folder)


def damage(run, module, change):
    library: Library = run.model.library
    library.instance(library.grammar.numbers[module]).register_forward_hook(lambda _, __, output: change(output))


def test_modules_that_are_the_algorithm_score_100(objects_run):
    examples = objects_run.read("train")
    found = analysis.faithfulness(objects_run, examples).results
    assert {own["right"] for own in found["by_module"].values()} == {100}
    assert found["blame"] == {}
    swaps = analysis.interchange(objects_run, examples, nodes=["relate", "unique", "filter_color"]).results["by_site"]
    assert all(own["success"] == 100 and own["changing_pairs"] > 5 for own in swaps.values())


def test_a_damaged_clevr_module_is_the_one_blamed(objects_run):
    damage(objects_run, "relate", lambda members: 1 - members)
    found = analysis.faithfulness(objects_run, objects_run.read("train")).results
    assert list(found["blame"]) == ["relate"]
    assert [
        name
        for name, own in found["by_module"].items()
        if (own["from_right_inputs"] or 0) < 95 and own["from_right_inputs"] is not None
    ] == ["relate"]


@pytest.mark.parametrize("module", ["attend", "re-attend", "combine", "measure"])
def test_a_damaged_shapes_module_is_the_one_blamed(module, shapes_run):
    run = nmn.Run.open(shapes_run)
    damage(run, module, lambda output: output.flip(-1))
    blame = analysis.faithfulness(run).results["blame"]
    if module == "combine":  # a mirrored attention holds as much, so it shows in the steps and not in the answers
        assert analysis.faithfulness(run).results["by_module"]["combine"]["from_right_inputs"] < 80
    else:
        assert blame[module]["percent"] > 85


def test_a_wrong_layout_and_wrong_perception_are_told_apart(clevr_folder):
    changes = {"modules.pretrained": False, "train.steps": 0, "task.size": [32, 48]}
    run = nmn.train("clevr-nsvqa", "run", data=clevr_folder, arm="gold", overrides=changes)
    assert list(analysis.faithfulness(run).results["blame"]) == ["perception"]
    examples = run.read()
    others = replace(examples, layouts=[nmn.Layout.parse("exist(scene)")] * len(examples))
    blamed = {own["id"]: own["cause"] for own in analysis.faithfulness(run, others).results["blamed"]}
    truths = dict(zip(examples.ids, examples.answers, strict=True))
    assert blamed == {id_: "perception" if truths[id_] == "yes" else "layout" for id_ in blamed}
    assert len(blamed) > 20


def test_the_commands_write_figures_and_pages(cli, shapes_run):
    found = cli(f"analyze faithfulness {shapes_run} --out out --json").json
    assert min(own["right"] for own in found["by_module"].values()) > 90
    swaps = cli(f"analyze interchange {shapes_run} --out out --examples 60 --json").json["by_site"]
    assert list(swaps) == ["attend", "combine", "re-attend"]
    assert all(own["success_where_changed"] > 85 and own["chance"] <= 0 for own in swaps.values())
    cli(f"analyze probe {shapes_run} --out out --node 0.0")
    cli(f"analyze tre {shapes_run} --out out --site library.set.layers")
    assert sorted(path.stem for path in Path("out").glob("*.html")) == ["faithfulness", "interchange", "probe", "tre"]
    assert "re-attend" in Path("out/interchange.html").read_text()
    assert "did you mean 'attend'" in cli(f"analyze interchange {shapes_run} --node atend", status=2).err
    assert "name it with --node" in cli(f"analyze tre {shapes_run} --site library.calls.attend[]", status=2).err


def test_the_true_scenes_of_the_official_shapes_give_its_answers(real_data):
    examples = nmn.train("shapes", "run", data=real_data / "shapes", arm="gold", overrides={"train.steps": 0}).read()
    exact = Oracle(nmn.tasks.shapes.Shapes(), examples).run(range(len(examples)), examples.layouts)
    assert exact.table(nmn.Vocabulary())[:, 0].tolist() == examples.answers


@pytest.mark.parametrize("modules", ["classic", "n2nmn"])
def test_other_sets_layouts_mean_the_gold_program(modules, clevr_folder):
    changes = {"train.steps": 0} | ({"modules": {"set": "classic", "cell": 8}} if modules == "classic" else {})
    recipe = "clevr-tbd-small" if modules == "classic" else "clevr-n2nmn-small"
    run = nmn.train(recipe, "run", data=clevr_folder, overrides=changes)
    examples = run.read("train")
    oracle, layouts = Oracle(run.task, examples), list(run.model.translated(examples).layouts)
    meanings = oracle.meanings(layouts, run.model.library.set, range(len(examples)))
    exact = oracle.run(range(len(examples)), [meaning.layout for meaning in meanings])
    assert exact.table(nmn.Vocabulary())[:, 0].tolist() == examples.answers
    for layout, meaning in zip(layouts, meanings, strict=True) if modules == "n2nmn" else ():
        nodes, steps = dict(layout.walk()), dict(meaning.layout.walk())
        for here, there in meaning.places.items():
            assert (
                nodes[here] == N2NMN.translate(nmn.Layout("count", (), (steps[there],))).children[0]
                if here
                else not there
            )
    found = analysis.faithfulness(run, examples, count=20).results["by_module"]
    assert found["attend" if modules == "classic" else "find"]["steps"] > 5
    with using_layouts(run, "gold"):
        assert analysis.interchange(run, examples, count=20).results["by_site"]


def test_sites_of_a_model_without_layouts():
    run = nmn.train("shapes-baselines", "run", arm="film", overrides=TINY)
    found = analysis.interchange(run, nodes=["0.1"], sites=["bodies.*"], count=12, screen=2).results["by_site"]
    assert len(found) == 4
    assert next(iter(found.values()))["pairs"] == 12 * 11


def test_the_monli_study(downloads, cli):
    settings = f"--set model.encoder={downloads}/bert --set train.steps=3 --set analyses.1.count=8"
    found = cli(f"analyze study monli --data {downloads}/MoNLI --out out {settings} --json").json
    assert [len(own["by_site"]) for own in found["analyses"]] == [6, 7]
    run = nmn.Run.open("out/run")
    test, train = run.read("test"), run.read("train")
    assert not {w for z in test.layouts for w in z.children[0].literals} & {
        w for z in train.layouts for w in z.children[0].literals
    }
    assert run.model.positions(nmn.Batch(test, torch.device("cpu")))["hypothesis"].tolist() == [15, 15]
    exact = Oracle(run.task, train).run(range(len(train)), train.layouts)
    assert exact.table(nmn.Vocabulary())[:, 0].tolist() == train.answers


@pytest.mark.learning
def test_inoculation_closes_a_blind_spot_and_shows_a_conflict(shapes_run):
    run = nmn.Run.open(shapes_run)
    examples = run.read("test")
    renamed = [
        nmn.Layout.parse(str(z).replace("[red]", "[rot]").replace("[green]", "[grün]")) for z in examples.layouts
    ]
    flipped = ["yes" if answer == "no" else "no" for answer in examples.answers]
    blind, conflict = (
        analysis.inoculate(
            run, own.take(range(0, 256, 2)), lessons=own.take(range(1, 256, 2)), amounts=[128], steps=150, rate=1
        ).results["by_amount"]
        for own in (replace(examples, layouts=renamed), replace(examples, answers=flipped))
    )
    assert blind["128"]["challenge"] > blind["0"]["challenge"] + 8
    assert blind["128"]["original"] > 90
    assert conflict["128"]["original"] < 75 < conflict["0"]["original"]


def test_a_clevr_contrast_set(cli, symbolic_run, clevr_folder):
    questions, scenes = (f"--{kind} {clevr_folder}/{kind}/CLEVR_train_{kind}.json" for kind in ("questions", "scenes"))
    found = cli(f"analyze perturb clevr {questions} {scenes} --out out --run {symbolic_run} --json").json[
        "by_perturbation"
    ]
    assert set(found) == {*KINDS, "any"}
    assert found["any"]["originals_covered"] > 90
    assert (found["any"]["consistency"], found["any"]["under_constraints"]) == (100, 100)
    records = json.loads(Path("out/questions.json").read_text())["questions"]
    assert set(records[0]["program"][0]) == {"function", "inputs", "value_inputs"}
    assert cli(f"eval {symbolic_run} --questions out/questions.json {scenes} --json").json["accuracy"] == 100
    assert (
        cli(f"eval {symbolic_run} --questions out/questions.json {scenes} --layouts parse --json").json["accuracy"] > 85
    )
    cli(f"analyze perturb clevr {questions} --out blind")
    assert all(
        "answer" not in own and own["constraint"]
        for own in json.loads(Path("blind/questions.json").read_text())["questions"]
    )
    assert cli(f"eval {symbolic_run} --questions blind/questions.json {scenes} --json").json["failed_layouts"] == 0
    assert (
        "original questions"
        in cli(f"analyze perturb clevr --questions out/questions.json {scenes} --out out", status=2).err
    )


def test_an_olympics_contrast_set_catches_a_memoriser():
    run = nmn.train("olympics", "gold", arm="gold", overrides={"task.train_examples": 8, "task.test_examples": 40})
    found = analysis.perturb("olympics", "out", run=run).results["by_perturbation"]
    assert set(found) == {*KINDS, "any"}
    assert nmn.evaluate(run, questions="out/questions.jsonl").accuracy == found["any"]["consistency"] == 100
    originals = run.read()
    known = dict(zip(originals.questions, originals.layouts, strict=True))
    run.model.use(nmn.models.strategy.FunctionStrategy(run.model.grammar, lambda text: known.get(text, "count(rows)")))
    found = analysis.perturb("olympics", "again", run=run).results["by_perturbation"]["any"]
    assert (found["original_accuracy"], found["consistency"]) == (100, 0)


def test_findings_do_not_replace_others():
    names = [Findings("probe", {"node": node}, []).write("out")[0].name for node in "aba"]
    assert names == ["probe.json", "probe-2.json", "probe.json"]
