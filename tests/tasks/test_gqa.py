import re
from pathlib import Path

import msgspec
import numpy as np
import pytest
import torch

import nmn
from nmn.execution.library import Library, grammar_of
from nmn.recipe import Modules
from nmn.tasks.gqa import Gqa
from nmn.tasks.gqa.names import singular
from nmn.tasks.gqa.programs import PROGRAMS, Step, to_layout
from tests.photographs import PIXELS, gqa_record, program, save_json, write_gqa, write_gqa_features

SMALL = "--set train.batch_size=16 --set train.holdout=0 --set layouts.hidden=32 --set layouts.embedding=16"


def translated(question, text):
    return str(to_layout(msgspec.convert(program(text), list[Step]), question))


def test_a_layout_does_not_show_what_the_image_holds():
    question = "Are there horses or fences?"
    spellings = [
        "select: horse (2) -> exist: ? [0] -> select: fence (-) -> exist: ? [2] -> or: [1, 3]",
        "select: fences (8,9) -> exist: ? [0] -> select: horse (-) -> exist: ? [2] -> or: [1, 3]",
    ]
    assert {translated(question, text) for text in spellings} == {"or(exist(select[horses]), exist(select[fences]))"}


@pytest.mark.parametrize(
    ("plural", "one"),
    [("skies", "sky"), ("cookies", "cookie"), ("shelves", "shelf"), ("dishes", "dish"), ("old men", "old man")],
)
def test_singular(plural, one):
    assert singular(plural) == singular(one) == one


def test_every_real_program_makes_a_layout_that_both_sets_take(real_data):
    gold = Gqa().read_questions(real_data / "gqa", "testdev").gold
    assert len(gold) == 12_578 and not len(PROGRAMS.faults(gold))
    assert not any(re.search(r"[()|]|^\d|^-?$", word) for call in gold.calls for word in call.literals)
    for name in ("gqa-symbolic", "gqa-neural"):
        assert not len(grammar_of(Modules(set=name)).faults(gold))


def test_scoring_equals_the_official_scorer(real_data):
    folder = real_data / "gqa"
    figures = nmn.score("gqa", folder / "scoring/predictions.json", folder, "testdev").summary()
    tables = [{"accuracy": figures["accuracy"], **figures["metrics"]}]
    tables += [figures[key] for key in ("by_type", "by_semantic_type", "by_steps", "by_words")]
    for block, ours in zip((folder / "scoring/expected.txt").read_text().strip().split("\n\n"), tables, strict=True):
        theirs = {name.lower(): value for name, value in re.findall(r"(\w+): (\d+\.\d\d)", block)}
        assert theirs == {name: f"{value:.2f}" for name, value in ours.items() if value is not None}


def test_consistency_validity_and_plausibility(cli):
    def record(answer, **more):
        return gqa_record("What color is it?", "select: it (1) -> query: color [0]", answer, **more)

    balanced = {"01": record("red", entailed=["01", "3", "4"]), "2": record("blue", entailed=["3"])}
    save_json(Path("data/val_balanced_questions.json"), balanced)
    others = {"3": record("red", isBalanced=False), "4": record("red", isBalanced=False)}
    save_json(Path("data/val_all_questions.json"), balanced | others)
    answers = [
        {"questionId": id_, "prediction": x} for id_, x in zip(["01", "2", "3", "4"], ["red", "tan"] * 2, strict=True)
    ]

    def scored(records, split="val", status=0):
        save_json(Path("p.json"), records)
        return cli(f"score gqa --data data --split {split} --predictions p.json --json", status)

    metrics = scored(answers[:2]).json["metrics"]
    assert [metrics[name] for name in ("consistency", "validity", "plausibility")] == [None] * 3
    assert cli("score gqa --data data --predictions p.json").out.count("not computed") == 3
    choices = {"valid": ["red", "tan"], "plausible": ["red"]}
    save_json(Path("data/eval/val_choices.json"), {"01": choices, "2": choices})
    for split in ("val", "val_all"):
        figures = scored(answers, split).json
        assert (figures["accuracy"], figures["questions"]) == (50, 2)
        assert [figures["metrics"][name] for name in ("consistency", "validity", "plausibility")] == [50, 100, 50]
    assert "missing 1 of" in scored(answers[1:], status=2).err
    assert "twice" in scored(answers * 2, status=2).err


def test_a_program_that_makes_no_layout_costs_only_its_own(capsys):
    texts = ["select: a (1) -> exist: ? [0]", "select: a (1) -> juggle: [0]", "exist: ? [3]"]
    save_json(Path("data/val_balanced_questions.json"), {n: gqa_record("Is it?", t, "no") for n, t in enumerate(texts)})
    assert Gqa().read_questions(Path("data"), "val").gold.sizes.tolist() == [2, 0, 0]
    assert "2 programs make no layout" in capsys.readouterr().err


def test_the_real_scene_graphs(real_data, cli):
    cli(
        f"train gqa-symbolic --arm gold --data {real_data}/gqa-images --set train_split=val --set train.steps=0 --out r"
    )
    assert cli("eval r --json").json["accuracy"] == 100


def thing(name, x, attributes=(), size=10, **relations):
    edges = [{"name": name.replace("_", " "), "object": to} for name, to in relations.items()]
    return {"name": name, "x": x, "y": 40, "w": size, "h": size, "attributes": attributes, "relations": edges}


GRAPH = {
    "width": 100,
    "height": 100,
    "weather": "sunny",
    "objects": {
        "1": thing("women", 5, ["tall"], 30, wearing="2", to_the_left_of="3"),
        "2": thing("hat", 10, ["wool", "red"]),
        "3": thing("sofa", 70, ["red", "leather"], 20),
        "4": thing("boy", 45),
    },
}


@pytest.mark.parametrize(
    ("layout", "answer"),
    [
        ("query[name](relate_subject[wearing, person](select[hats]))", "women"),
        ("query[color](relate_object[wearing, thing](select[woman]))", "red"),
        ("exist(relate_subject[wearing, person](select[sofa]))", "no"),
        ("exist(relate_subject[to the right of, furniture](select[she]))", "yes"),
        ("choose_subject[to the right of, to the left of, woman](select[sofa])", "left"),
        ("choose_object[to the right of, to the left of, woman](select[sofa])", "right"),
        ("query[name](relate_same[color, thing](select[hat]))", "sofa"),
        ("query[name](exclude[material, wool](filter[color, red](select[thing])))", "sofa"),
        ("choose[material, wool, leather](select[sofa])", "leather"),
        ("query[hposition](select[sofa])", "right"),
        ("query[name](filter[vposition, middle](select[person]))", "boy"),
        ("and(verify[weather, sunny](scene), verify[height, short](select[woman]))", "no"),
        ("or(exist(select[dog]), verify[gender, female](select[woman]))", "yes"),
        ("same[color](select[hat], select[sofa])", "yes"),
        ("different[material](select[hat], select[sofa])", "yes"),
        ("all_same[gender](select[people])", "no"),
        ("all_different[type](select[people])", "yes"),
        ("common(select[hat], select[sofa])", "color"),
        ("compare[smaller](select[sofa], select[hat])", "hat"),
        ("compare[younger](select[woman], select[boy])", "boy"),
        ("query[color](select[dog])", None),
    ],
)
def test_symbolic_functions(layout, answer, symbolic_gqa_run):
    save_json(Path("graph.json"), GRAPH)
    found = nmn.ask(symbolic_gqa_run, "what?", scene="graph.json", layout=layout)
    assert found.answer == answer
    assert "2: wool red hat" in nmn.answer_page(found)


@pytest.fixture(scope="module")
def symbolic_gqa_run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("gqa")
    write_gqa(folder / "data")
    return nmn.train("gqa-symbolic", folder / "run", data=folder / "data", arm="gold", overrides={"train.steps": 0})


def test_the_parse_is_translated_for_new_questions(symbolic_gqa_run):
    save_json(Path("graph.json"), {"9": GRAPH})
    assert nmn.ask(symbolic_gqa_run, "Who is wearing the red hat?", scene="graph.json").answer == "women"


@pytest.mark.parametrize("world", ["objects", "spatial", "images"])
def test_from_features_to_a_submission(world, cli):
    write_gqa(Path("data"))
    if world != "images":
        write_gqa_features(Path("data"), world)
    settings = f"--set task.world={world} --set modules.channels=16 --set modules.dropout=0 --set train.steps=100"
    settings += f" --set train.learning_rate=0.01 {PIXELS * (world == 'images')}"
    cli(f"train gqa-neural --data data --out run {SMALL} {settings}")
    figures = cli("eval run --split train --predictions p.json --json").json
    assert (figures["accuracy"], figures["exact_match"]) == (100, 100)
    assert cli("score gqa --data data --split train --predictions p.json --json").json["accuracy"] == 100
    assert '"questionId": "000"' in Path("p.json").read_text()
    steps = cli("ask run --split train --example 3 --json --html a.html").json["steps"]
    if world == "objects":
        np.testing.assert_allclose(steps[1]["boxes"], [[0.1, 0.1, 0.5, 1]] * 3)


def test_every_neural_function_runs_batched_as_it_does_alone_and_ignores_padding():
    choice = Modules(set="gqa-neural", channels=8)
    grammar, labels = grammar_of(choice), nmn.Vocabulary(["no", "red", "yes"])
    words = {signature.name: nmn.Vocabulary.of(["w"]) for signature in grammar.signatures}
    library = Library(choice, grammar, words, labels=labels, world_shape=[5, 6])
    present = torch.arange(5) < torch.tensor([[5], [3]])
    worlds = nmn.Regions(torch.randn(2, 5, 6), torch.rand(2, 5, 4), present)

    def tree(signature):
        inputs = {"Objects": nmn.Layout.parse("select[w]"), "Bool": nmn.Layout.parse("exist(select[v])")}
        children = tuple(inputs[str(kind)] for kind in signature.inputs)
        return nmn.Layout(signature.name, ("w",) * len(signature.literals), children)

    for layout in map(tree, grammar.signatures):
        packed = nmn.Packed.of(grammar, [layout] * 2)
        batched = nmn.Execution(library, library.set.stem(worlds), packed, np.arange(2)).values(np.arange(2))
        unpadded = library.set.stem(nmn.Regions(*(part[1:, :3] for part in worlds[:3])))
        alone = nmn.run_reference(library, unpadded, layout).value
        is_set = str(grammar.signature(layout.module).output) == "Objects"
        torch.testing.assert_close(batched[1:], torch.nn.functional.pad(alone, (0, 2)) if is_set else alone)


def test_plurals():
    names = ["wave", "microwave", "curve", "toe", "mustache", "potato", "bench"]
    assert [singular(name + "es"[name.endswith("e") :]) for name in names] == names
    assert [singular(name) for name in ("leaves", "bookshelves", "scarves")] == ["leaf", "bookshelf", "scarf"]
