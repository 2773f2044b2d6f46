import json
from pathlib import Path

import numpy as np
import pytest

import nmn
from nmn import Batch, Layout
from nmn.modules.clevr.n2nmn import N2NMN
from nmn.modules.clevr.translate import classic_to_program, program_to_classic
from nmn.tasks.task import Files


def test_every_real_program_gives_its_answer(real_data, symbolic_run):
    run, checked = nmn.Run.open(symbolic_run), 0
    for path in sorted(real_data.glob("clevr*/questions/*.json")):
        split = path.stem.removesuffix("_questions")
        if run.read(split, path.parents[1]).layouts:
            result = nmn.evaluate(run, path.parents[1], split)
            assert result.accuracy == 100, path
            checked += len(result.answers)
    assert checked > 15_000


def test_every_step_equals_the_official_generators(real_data, symbolic_run):
    path, run = real_data / "clevr-formats/generator_output.json", nmn.Run.open(symbolic_run)
    examples = run.task.read_files(Files(path, scenes=real_data / "clevr/scenes/CLEVR_val_scenes.json"))
    execution = run.model(Batch(examples, run.device)).execution

    def outputs(program, index):
        value = program[index]["_output"]
        own = {True: "yes", False: "no"}[value] if isinstance(value, bool) else value
        return [own, *(below for child in program[index]["inputs"] for below in outputs(program, child))]

    for row, record in enumerate(json.loads(path.read_text())["questions"]):
        ours = [run.model.library.set.readable(step.value, step.type, None)[0] for step in execution.trace(row)]
        assert ours == outputs(record["program"], -1)


def test_asking_about_a_scene_file(cli, symbolic_run):
    things = [("large", "red", "metal", "cube", -2), ("small", "red", "rubber", "sphere", 2)]
    objects = [
        dict(zip(["size", "color", "material", "shape"], t, strict=False)) | {"3d_coords": [t[4], t[4], 1]}
        for t in things
    ]
    Path("scene.json").write_text(json.dumps({"objects": objects}))
    assert (
        cli(f"ask {symbolic_run} 'What shape is the thing left of the tiny ball?' --scene scene.json --json").json[
            "answer"
        ]
        == "cube"
    )
    assert "failed on this world" in cli(f"ask {symbolic_run} 'How big is the red thing?' --scene scene.json").out
    assert "attend[dog] has no counterpart" in cli(f"ask {symbolic_run} 'Is there a dog?' --scene scene.json", 2).err


PROGRAM = (
    "greater_than(count(filter_shape[cube](filter_size[small](relate[left](unique(filter_color[red](scene)))))),"
    " count(scene))"
)


def test_translations():
    classic = program_to_classic(Layout.parse(PROGRAM))
    assert str(classic) == (
        "measure[more](combine[versus](combine[and](combine[and](attend[small], attend[cube]),"
        " re-attend[left_of](attend[red])), attend[thing]))"
    )
    assert str(classic_to_program(classic)) == PROGRAM
    assert (
        str(N2NMN.translate(Layout.parse(PROGRAM)))
        == str(N2NMN.translate(classic))
        == "more-num(filter(transform(find)), scene)"
    )


@pytest.mark.parametrize("modules", ["classic", "symbolic"])
def test_the_parse_matches_translated_real_programs(real_data, modules):
    examples = nmn.tasks.clevr.Clevr().read(real_data / "clevr", "val").take(np.arange(600))
    recipe = nmn.recipe_file.RecipeFile.load({"task": "clevr", "modules": {"set": modules}, "layouts": "parse"}).arm()
    network = nmn.run.make_model(recipe)
    gold = network.prepare(examples).gold
    assert network.strategy.layouts(examples)[0].equals(gold).mean() > 0.98
