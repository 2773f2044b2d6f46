"""No stored result is reused after its data changes."""

import json
import os
import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest
import torch
from PIL import Image

import nmn
from nmn import UsageError
from nmn.tasks.clevr import Clevr
from nmn.tasks.gqa import Gqa
from nmn.tasks.photos import Photos
from nmn.tasks.vqa import Vqa
from nmn.training.loop import Trainer
from tests import photographs
from tests.color_dataset import EXTRACTION, build_recipe, edit_image

pytestmark = pytest.mark.usefixtures("own_cache")


@pytest.fixture
def cache_new_files(monkeypatch):
    monkeypatch.setattr("nmn.checksums._TIMESTAMP_RESOLUTION_NS", 0)


@pytest.mark.parametrize(
    ("split", "message"), [("val", "results on different val data"), ("train", "training data is different")]
)
def test_compare_rejects_any_edited_image(color_dataset, split, message):
    nmn.compare(build_recipe(), "out")
    edit_image(split)
    with pytest.raises(UsageError, match=message):
        nmn.compare(build_recipe(), "out")


def test_resume_rejects_any_edited_image(color_dataset, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(Trainer, "_finish", lambda _: 1 / 0)
        nmn.train(build_recipe(), "run")
    edit_image("train")
    with pytest.raises(UsageError, match="training data is different"):
        nmn.train(build_recipe(), "run", resume=True)


def test_store_rejects_any_edited_image(color_dataset):
    nmn.features("data", "store", **EXTRACTION)
    run = nmn.train(build_recipe(features="store"), "run")
    edit_image("val")
    with pytest.raises(UsageError, match=r"made from another image than .*val-01\.bmp"):
        nmn.evaluate(run)


def test_copied_data_is_reused(color_dataset):
    first = nmn.compare(build_recipe(), "out")
    Path("data").rename("original")
    shutil.copytree("original", "data", copy_function=shutil.copy)
    assert nmn.compare(build_recipe(), "out").results == first.results


def test_edited_question_types_are_scored_again(color_dataset):
    nmn.compare(build_recipe(), "out")
    table = Path("data/questions.csv")
    table.write_text(table.read_text().replace(",color\n", ",hue\n"))
    assert list(nmn.compare(build_recipe(), "out").results["arms"]["mean-color"]["by_type"]) == ["hue"]


def test_only_changed_images_are_read(color_dataset, cache_new_files, monkeypatch):
    nmn.features("data", "store", **EXTRACTION)
    task = Photos(features=Path("store"))
    task.read(Path("data"), "val").digest()
    compute_checksum, read_names = nmn.checksums.compute_checksum, []
    monkeypatch.setattr(nmn.checksums, "compute_checksum", lambda p: read_names.append(p.name) or compute_checksum(p))
    monkeypatch.setattr("nmn.vision.features.Features._read_and_hash", lambda *_: pytest.fail("rows were read"))
    task.read(Path("data"), "val").digest()
    assert read_names == []
    status = Path("data/val-01.bmp").stat()
    edit_image("val")
    os.utime("data/val-01.bmp", ns=(status.st_atime_ns, status.st_mtime_ns))  # the size is unchanged too
    with pytest.raises(UsageError, match="made from another image"):
        task.read(Path("data"), "val")
    assert read_names == ["val-01.bmp"]


def write_features(kind, rows):
    if kind == "h5":
        with h5py.File("train.h5", "w") as file:
            file["features"] = rows
    elif kind == "npy":
        np.save("train.npy", rows)
    else:
        Path("train.each").mkdir(exist_ok=True)
        for index, row in enumerate(rows):
            np.save(f"train.each/CLEVR_train_{index:06}.npy", row[None])


@pytest.mark.parametrize("kind", ["h5", "npy", "each"])
def test_digest_covers_every_row_of_foreign_features(kind, clevr_folder):
    rows, digests = np.zeros((12, 20, 4, 5), "f"), set()
    for row in range(len(rows)):
        rows[row, -1, -1, -1] = 1
        write_features(kind, rows)
        digests.add(Clevr(features=Path(f"{{split}}.{kind}")).read(clevr_folder, "train").digest())
    assert len(digests) == len(rows)


def test_cached_row_digest_follows_the_file(clevr_folder, cache_new_files):
    task, rows = Clevr(features=Path("{split}.npy")), np.zeros((12, 20, 4, 5), "f")
    write_features("npy", rows)
    before = task.read(clevr_folder, "train").digest()
    rows[2] = 1
    write_features("npy", rows)
    assert task.read(clevr_folder, "train").digest() != before


def test_digest_covers_gqa_boxes():
    photographs.write_gqa(Path("gqa"))
    photographs.write_gqa_features(Path("gqa"), "objects")
    before = Gqa("objects").read(Path("gqa"), "train").digest()
    with h5py.File("gqa/objects/gqa_objects_1.h5", "r+") as file:
        file["bboxes"][0, 0, 0] = 9
    assert Gqa("objects").read(Path("gqa"), "train").digest() != before


@pytest.mark.parametrize("name", ["vqa", "gqa", "clevr"])
def test_digest_covers_every_image_of_each_task(name, clevr_folder, monkeypatch):
    monkeypatch.setattr("nmn.vision.features._SAMPLED_ROWS", 2)  # these datasets have 8 to 12 images
    extraction, data = nmn.vision.extraction.Extraction(**EXTRACTION), Path("data")
    tasks = {"vqa": Vqa(extraction=extraction), "gqa": Gqa("images", extraction=extraction)}
    task = tasks.get(name) or Clevr(extraction=extraction)
    if name == "clevr":
        shutil.copytree(clevr_folder, data)
    else:
        getattr(photographs, f"write_{name}")(data)
    before = task.read(data, "train").digest()
    photographs.paint(sorted(data.rglob("*.png" if name == "clevr" else "*.jpg"))[2], "white")
    assert task.read(data, "train").digest() != before


def test_digest_covers_the_scenes_of_clevr_images(clevr_folder):
    data, task = shutil.copytree(clevr_folder, Path("data")), Clevr("pixels", size=(32, 48))
    before, path = task.read(data, "train").digest(), data / "scenes/CLEVR_train_scenes.json"
    document = json.loads(path.read_text())
    document["scenes"][2]["objects"].pop()
    path.write_text(json.dumps(document))
    assert task.read(data, "train").digest() != before


class World:
    def __init__(self, value):
        self.names, self.grid = {"a", "b"}, np.full(2, value)


def build_examples(load_world, files=()):
    def load_worlds(world_ids):
        return [load_world(world_id) for world_id in world_ids]

    ids = [str(index) for index in range(100)]
    return nmn.Examples("train", ids, ["what?"] * 100, np.arange(100), load_worlds, files=files)


@pytest.mark.parametrize(
    "build_world",
    [World, torch.tensor, lambda value: Image.new("L", (2, 2), int(value))],
    ids=["object", "tensor", "image"],
)
def test_digest_covers_the_worlds_of_a_users_task(build_world):
    before = build_examples(build_world).digest()
    assert build_examples(build_world).digest() == before
    assert build_examples(lambda world_id: build_world(world_id + (world_id == 70))).digest() != before


def test_digest_covers_worlds_that_are_paths():
    path, digests = Path("world.txt"), []
    for text in ("one", "one", "two"):
        path.write_text(text)
        digests.append(build_examples(lambda _: path).digest())
    assert digests[0] == digests[1] != digests[2]


def test_randomly_augmented_worlds_are_identified_by_their_files():
    path, generator = Path("worlds.txt"), np.random.default_rng(0)
    digests = []
    for text in ("one", "one", "two"):
        path.write_text(text)
        digests.append(build_examples(lambda _: generator.random(), [path]).digest())
    assert digests[0] == digests[1] != digests[2]
