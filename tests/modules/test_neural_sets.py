import json
from pathlib import Path

import h5py
import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close

import nmn
from nmn import Batch, run_reference
from nmn.modules.clevr.n2nmn import Matcher, Transform
from nmn.recipe_file import RecipeFile, builtin_recipes

SETS = ["iep", "n2nmn", "tbd", "vector"]
SHORT = {"train.batch_size": 4, "train.per_world": 1, "train.checks": 1, "train.holdout": 0.03}


@pytest.mark.parametrize("name", SETS)
def test_batched_equals_reference_on_a_grid_that_is_not_square(name, clevr_folder):
    run = nmn.train(f"clevr-{name}-small", "run", data=clevr_folder, overrides={"train.steps": 0})
    batch, library = Batch(run.model.prepare(run.read()), run.device), run.model.library
    prediction = run.model(batch)
    (worlds, rows), proposal = batch.worlds, prediction.proposal
    maps, expected = library.set.stem(worlds), []
    for row, [choice] in zip(rows, proposal.choices, strict=True):
        layout, first = proposal.layouts[choice], proposal.layouts.starts[choice]
        places = zip(layout.walk(), proposal.layouts.text_rows[first:], strict=False)
        text = {address: proposal.text[place, None] for (address, _), place in places if place >= 0}
        expected.append(library.set.head(run_reference(library, maps[row, None], layout, text).value, ""))
    assert_close(prediction.output, torch.cat(expected), atol=1e-4, rtol=1e-4)
    weights = list(run.model.parameters())
    gradients = [
        torch.autograd.grad(x.sin().mean(), weights, materialize_grads=True, retain_graph=True)
        for x in (prediction.output, torch.cat(expected))
    ]
    assert_close(*gradients, atol=1e-3, rtol=1e-2)


def test_find_and_transform_equal_the_papers_formulas():
    def scored(module, maps):
        return module.score(F.normalize(maps * module.read(text)[:, :, None, None]).movedim(1, 3)).movedim(3, 1)

    image, x, text = torch.randn(2, 3, 4, 6), torch.randn(2, 1, 4, 6), torch.randn(2, 4)
    find, move = Matcher(3, 4, 5), Transform(4, 30)
    projected = find.project(image)
    assert_close(find(find.prepare(image), text), scored(find, projected))
    assert_close(
        move(text, x), scored(move, F.conv2d(x, move.kernels[:, :-1].view(30, 1, 5, 5), move.kernels[:, -1], padding=2))
    )


@pytest.mark.parametrize(
    "name",
    [name for name in builtin_recipes() if name.startswith("clevr") and name not in ("clevr-humans", "clevr-latent")],
)
def test_each_recipe_takes_steps_in_every_phase_at_its_own_size(name, clevr_folder, own_cache):
    recipe = RecipeFile.load(name).arm()
    overrides = (
        SHORT
        | {"train.steps": len(recipe.phases)}
        | {f"phases.{n}.share": 1 for n in range(len(recipe.phases)) if len(recipe.phases) > 1}
    )
    if "extraction" in recipe.task.options:
        Path("features/train").mkdir(parents=True)
        for image in (clevr_folder / "images/train").iterdir():
            np.save(f"features/train/{image.stem}.npy", np.random.rand(1, 10, 15, 512).astype("f"))
    elif recipe.task.options["world"] == "features":
        Path("features").mkdir()
        with h5py.File("features/train_features.h5", "w") as file:
            file["features"] = np.random.rand(12, 1024, 14, 14).astype("f")
    overrides |= {"modules.pretrained": False} if recipe.modules.set == "objects" else {}
    overrides |= {"task.features": "features"} if Path("features").exists() else {}
    run = nmn.train(name, "run", data=clevr_folder, overrides=overrides)
    untrained = nmn.run.make_model(run.recipe)
    with nmn.seeding.seeded(0, "model"):
        untrained.build(run.vocabularies, run.sizes, 0)
    moved = [not torch.equal(a, b) for a, b in zip(run.model.parameters(), untrained.parameters(), strict=True)]
    assert sum(moved) > 5


@pytest.mark.parametrize("recipe", ["shapes", "clevr", *(f"clevr-{name}-small" for name in SETS)])
def test_training_in_bf16_follows_float32(recipe, clevr_folder, shapes_folder):
    options = {"data": shapes_folder if recipe == "shapes" else clevr_folder}
    options |= {"arm": "policy"} if recipe in ("shapes", "clevr") else {}
    losses = []
    for precision in ("fp32", "bf16"):
        changes = {"train.steps": 5, "train.checks": 1, "train.batch_size": 16, "train.precision": precision}
        run = nmn.train(recipe, precision, overrides=changes, **options)
        losses.append(json.loads((run.folder / "metrics.jsonl").read_text())["loss"])
    assert losses[0] != losses[1]
    assert losses[0] == pytest.approx(losses[1], rel=0.1)


def test_n2nmn_takes_other_layouts_through_its_decoder(clevr_folder):
    run = nmn.train("clevr-n2nmn-small", "run", data=clevr_folder, overrides=SHORT | {"train.steps": 0})
    assert nmn.evaluate(run, layouts="parse").exact_match > 90
    answer = nmn.ask(
        "run", "How many cubes are behind the ball?", image=clevr_folder / "images/val/CLEVR_val_000000.png"
    )
    assert str(answer.layout) == "count(filter(transform(find)))"
    assert nmn.answer_page(answer).count("<img") == 3


def test_a_users_module_is_checked_beside_a_clevr_set(clevr_folder):
    Path("mine.py").write_text(
        "import nmn\n@nmn.module('rest')\nclass Rest(nmn.Module):\n"
        "    def forward(self, x: nmn.Attention) -> nmn.Attention: return 1 - x"
    )
    assert nmn.check("mine.py", "clevr-tbd-small", clevr_folder)["rest"].problems == []
