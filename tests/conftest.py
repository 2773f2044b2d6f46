import gc
import json
import os
import shlex
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest
import torch
from hypothesis import HealthCheck, settings

import nmn
from nmn import recipe_file, registry
from nmn.cli import main

torch.set_num_threads(1)
gc.set_threshold(100_000)  # with torch, spaCy and transformers loaded, each full collection is slow
settings.register_profile("ours", deadline=None, derandomize=True, suppress_health_check=list(HealthCheck))
settings.load_profile("ours")

os.environ["NMN_CACHE"] = str(Path(__file__).parents[1] / ".nmn_cache")

TINY = {"task.images_per_question": 2, "train.steps": 6, "train.checks": 2}
SMALL_DATA = {
    "shapes": {"images_per_question": 6},
    "clevr": {"train_images": 10, "val_images": 3},
    "sqoop": {"train_images": 32, "test_images": 32},
    "olympics": {"train_examples": 40, "test_examples": 12},
}
TINY_FLAGS = " ".join(f"--set {key}={value}" for key, value in TINY.items())


@pytest.fixture(scope="session")
def real_data():
    folder = os.environ.get("NMN_TEST_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("NMN_TEST_DATA does not name the folder of real data")
    return Path(folder).resolve()


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    """Each test works in its own folder, and forgets the plugins that it loaded."""
    monkeypatch.chdir(tmp_path)
    yield
    forget_plugins()


def forget_plugins():
    for kind in vars(registry).values():
        for name, entry in list(kind.loaded.items()) if isinstance(kind, registry.Registry) else ():
            if entry.__module__.partition(".")[0] not in ("nmn", "tests"):
                del kind.loaded[name]
                sys.modules.pop(entry.__module__, None)


@dataclass
class Finished:
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


@pytest.fixture
def cli(capsys):
    """Run an nmn command line, and check its exit status."""

    def run(line, status=0):
        capsys.readouterr()
        with pytest.raises(SystemExit) as stop:
            main(shlex.split(line))
        finished = Finished(stop.value.code, *capsys.readouterr())
        assert finished.status == status, finished.err
        return finished

    return run


@pytest.fixture(scope="session")
def shapes_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shapes") / "data"
    nmn.generate("shapes", folder, options={"images_per_question": 4})
    return folder


@pytest.fixture(scope="session")
def gold_run(tmp_path_factory, shapes_folder):
    folder = tmp_path_factory.mktemp("gold") / "run"
    return nmn.train("shapes", folder, data=shapes_folder, arm="gold", overrides={"train.steps": 30}).folder


@pytest.fixture(scope="session")
def clevr_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("clevr") / "CLEVR_v1.0"
    nmn.generate("clevr", folder, options={"train_images": 12, "val_images": 4, "size": [32, 48]})
    return folder


@pytest.fixture(scope="session")
def symbolic_run(tmp_path_factory, clevr_folder):
    folder = tmp_path_factory.mktemp("symbolic") / "run"
    return nmn.train("clevr", folder, data=clevr_folder, arm="gold", overrides={"train.steps": 0}).folder


@pytest.fixture(scope="session")
def resnet_weights(tmp_path_factory):
    """A ResNet-18 with random weights, in a file, so that nothing need be downloaded."""
    import timm

    path = tmp_path_factory.mktemp("weights") / "resnet18.pt"
    torch.save(timm.create_model("resnet18").state_dict(), path)
    return path


@pytest.fixture
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("NMN_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def same_weights(first, second):
    ours, theirs = first.state_dict(), second.state_dict()
    return ours.keys() == theirs.keys() and all(torch.equal(ours[name], theirs[name]) for name in ours)


@pytest.fixture(scope="session")
def downloads(tmp_path_factory, clevr_folder):
    from tests.downloads import write_all

    return write_all(tmp_path_factory.mktemp("downloads"), clevr_folder)


@pytest.fixture
def short_training(monkeypatch, downloads):
    """Every recipe takes two steps, or one in each phase, on little data and with nothing downloaded."""
    import timm

    validate, create = recipe_file.validate, timm.create_model

    def shortened(document, place):
        recipe = validate(document, place)
        steps = max(2, len(recipe.phases)) if recipe.train.steps else 0
        recipe.train = recipe.train.model_copy(
            update={"steps": steps, "checks": 1, "batch_size": 8, "holdout_limit": 8}
        )
        recipe.phases = [phase.model_copy(update={"share": 1.0}) for phase in recipe.phases]
        for name, value in SMALL_DATA.get(recipe.task.name, {}).items():
            setattr(recipe.task, name, value)
        if "extraction" in recipe.task.options and "features" not in recipe.task.options:
            recipe.task.extraction = {"backbone": "pixels", "size": [32, 32]}
        if recipe.layouts.name == "span":  # untrained, nearly every parse fails and is searched again
            recipe.layouts.beam = 1
        if recipe.model.name == "sentence-pairs":
            recipe.model.encoder = str(downloads / "bert")
        return recipe

    monkeypatch.setattr(recipe_file, "validate", shortened)
    monkeypatch.setattr(timm, "create_model", lambda _, __=False, **options: create("resnet18", False, **options))


@pytest.fixture
def importable_directory(tmp_path, monkeypatch):
    """Make the working directory importable, and unload the modules imported from it afterwards."""
    monkeypatch.syspath_prepend(tmp_path)
    yield tmp_path
    for name, module in list(sys.modules.items()):
        spec = vars(module).get("__spec__")
        if spec and str(spec.origin).startswith(str(tmp_path)):
            del sys.modules[name]


@pytest.fixture
def color_dataset(own_cache, importable_directory):
    from tests.color_dataset import write_dataset

    write_dataset()
