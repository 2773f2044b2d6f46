import json
import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest
import timm
import torch
from PIL import Image

import nmn
from nmn import UsageError
from nmn.devices import without_tf32
from nmn.vision import store_writing
from nmn.vision.feature_files import open_features

pytestmark = pytest.mark.usefixtures("own_cache")


@pytest.fixture
def resnet(resnet_weights):
    return {"backbone": "resnet18", "weights": resnet_weights, "stage": 2, "size": (32, 48)}


def test_features_equal_the_networks_own(cli, clevr_folder, resnet_weights):
    made = cli(
        f"features {clevr_folder}/images --out store --backbone resnet18 --weights {resnet_weights}"
        " --size 32x48 --stage 2"
    )
    assert "16 images as 4x6x128 float16" in made.err
    network = timm.create_model("resnet18", checkpoint_path=resnet_weights).eval()
    pixels = np.array(Image.open(clevr_folder / "images/val/CLEVR_val_000001.png")) / 255
    normalised = torch.tensor((pixels - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]).float().permute(2, 0, 1)
    expected = network.forward_intermediates(normalised[None], [2], intermediates_only=True)[0].permute(0, 2, 3, 1)
    features = open_features(Path("store"), "val")
    found = features.load(features.find(["CLEVR_val_000001.png"], np.array([1])))
    assert found.dtype == np.float16
    assert np.allclose(found, expected.detach(), rtol=2e-3, atol=1e-3)


def test_extraction_resumes(clevr_folder, resnet, monkeypatch):
    monkeypatch.setattr(store_writing, "_BATCH", 4)
    monkeypatch.setattr(store_writing, "_SECONDS_BETWEEN_SAVES", 0)
    nmn.features(clevr_folder / "images", "whole", **resnet)
    read, seen = store_writing.read_image, []

    def fail_once(path, *options, **keywords):
        seen.append(path.name)
        if seen.count(path.name) == 1 and path.name == "CLEVR_train_000009.png":
            raise KeyboardInterrupt
        return read(path, *options, **keywords)

    monkeypatch.setattr(store_writing, "read_image", fail_once)
    with pytest.raises(KeyboardInterrupt):
        nmn.features(clevr_folder / "images", "broken", **resnet)
    with pytest.raises(UsageError, match="has only 8 of 16"):
        open_features(Path("broken"), "train")
    nmn.features(clevr_folder / "images", "broken", **resnet)
    assert seen.count("CLEVR_train_000005.png") == 1
    assert Path("broken/features.npy").read_bytes() == Path("whole/features.npy").read_bytes()
    with pytest.raises(UsageError, match="holds features from resnet18 stage 2"):
        nmn.features(clevr_folder / "images", "whole", **resnet | {"stage": 1})


def test_a_run_takes_its_own_kind_of_features_or_the_images(clevr_folder, resnet):
    nmn.features(clevr_folder / "images", "store", **resnet)
    nmn.features(clevr_folder / "images", "other", **resnet | {"size": (31, 47)})  # of the same shape
    changes = {"task.features": "store", "modules.stem_layers": 1, "train.steps": 3}
    nmn.train("clevr-tbd-small", "run", data=clevr_folder, overrides=changes)
    questions = clevr_folder / "questions/CLEVR_val_questions.json"
    from_images = nmn.evaluate("run", questions=questions, images=clevr_folder / "images")
    assert from_images.answers == nmn.evaluate("run").answers
    asked = nmn.ask("run", from_images.examples.questions[0], image=clevr_folder / "images/val/CLEVR_val_000000.png")
    assert asked.probability == pytest.approx(nmn.ask("run", example=0).probability, abs=1e-3)
    with pytest.raises(UsageError, match=r"at 31x47.*but this run's are from resnet18.*at 32x48"):
        nmn.evaluate("run", questions=questions, features="other")


def test_a_store_serves_only_its_own_images_and_is_not_written_over(cli, clevr_folder):
    nmn.features(clevr_folder / "images", "store", backbone="pixels", size=(32, 48))
    nmn.generate("clevr", "other", seed=1, options={"train_images": 0, "val_images": 4, "size": [32, 48]})
    train = "train clevr-tbd-small --out run --set task.features=store --set train.steps=0"
    assert "name that dataset" in cli(train, status=2).err
    cli(f"{train} --data {clevr_folder}")
    assert "was made from another image" in cli("eval run --data other", status=2).err
    assert "this command needs" in cli("eval run --predictions store/features.npy", status=2).err
    before = cli("eval run --json").json["accuracy"]
    Path("store").rename("moved")
    assert cli("eval run --features moved --json").json["accuracy"] == before


def test_questions_that_give_only_indices_must_name_their_split(cli, clevr_folder):
    records = json.loads((clevr_folder / "questions/CLEVR_train_questions.json").read_text())["questions"]
    bare = json.dumps([{key: q[key] for key in ("question", "image_index", "program", "answer")} for q in records])
    run = nmn.train("clevr-tbd-small", "run", data=clevr_folder, overrides={"train.steps": 0})
    for name in ("mine.json", "my_train.json"):
        Path(name).write_text(bare)
    assert "which split" in cli(f"eval run --questions mine.json --images {clevr_folder}/images", status=2).err
    found = nmn.evaluate(run, questions="my_train.json", images=clevr_folder / "images")
    assert found.examples.worlds_digest == run.read("train").worlds_digest


def test_cached_pixels_follow_their_images(clevr_folder):
    data, task = shutil.copytree(clevr_folder, Path("data")), nmn.tasks.clevr.Clevr("pixels", size=(32, 48))
    assert task.read(data, "val").load_worlds(np.array([0])).any()
    Image.new("RGB", (48, 32)).save(data / "images/val/CLEVR_val_000000.png")
    assert not task.read(data, "val").load_worlds(np.array([0])).any()


def test_foreign_files_are_read_in_place_channels_last():
    maps = np.random.rand(3, 20, 4, 5).astype("f")
    with h5py.File("val.h5", "w") as file:
        file["features"] = maps
    np.save("val.npy", maps)
    Path("each").mkdir()
    for index, one in enumerate(maps):
        np.save(f"each/CLEVR_val_{index:06}.npy", one.transpose(1, 2, 0)[None])
    for name in ("{split}.h5", "val.npy", "each"):
        features = open_features(Path(name), "val")
        rows = features.find(["CLEVR_val_000002.png", "CLEVR_val_000007.png"], np.array([2, 7]))
        assert rows.tolist() == [2, -1]
        assert np.array_equal(features.load(rows[:1]), maps[2:].transpose(0, 2, 3, 1))


def test_a_file_of_one_split_is_not_used_for_all_and_a_short_one_names_the_question(clevr_folder):
    with h5py.File("train.h5", "w") as file:
        file["features"] = np.zeros((11, 20, 4, 5), "f")
    for path, message in {
        "train.h5": "numbers the images of one split",
        "{split}.h5": "question 110 .* has no row",
    }.items():
        with pytest.raises(UsageError, match=message):
            nmn.train("clevr-tbd", "run", data=clevr_folder, overrides={"task.features": path})


def test_a_store_from_a_later_release_is_refused():
    Path("store").mkdir()
    Path("store/store.json").write_text(json.dumps({"format": 99}))
    with pytest.raises(UsageError, match="later release"):
        open_features(Path("store"), "val")


@pytest.mark.parametrize(
    ("options", "message"),
    [("--backbone resnot", "unknown backbone"), ("--size big", "write it as"), ("--weights absent.pt", "can't read")],
)
def test_mistakes(cli, clevr_folder, options, message):
    assert message in cli(f"features {clevr_folder}/images --out store {options}", status=2).err
    assert not Path("store").exists()


def test_extraction_runs_without_tf32(clevr_folder, resnet, monkeypatch):
    def get_precision():
        return torch.backends.cudnn.conv.fp32_precision

    with without_tf32():
        expected = get_precision()
    forward, precisions = torch.nn.Conv2d.forward, set()
    monkeypatch.setattr(torch.nn.Conv2d, "forward", lambda *inputs: precisions.add(get_precision()) or forward(*inputs))
    nmn.features(clevr_folder / "images/val", "store", **resnet)
    assert precisions == {expected} != {"tf32"}


@pytest.mark.parametrize("shape", [(32, 32, 3), (32, 48, 3), (28, 28, 16), (10, 15, 512), (3, 3, 64), (4, 3, 64)])
@pytest.mark.parametrize("axes", [(0, 1, 2, 3), (0, 3, 1, 2)], ids=["channels last", "channels first"])
def test_channel_axis_of_a_foreign_file_is_found_for_few_channels_too(shape, axes):
    expected = np.random.default_rng(0).random((2, *shape), dtype=np.float32)
    np.save("features.npy", np.ascontiguousarray(expected.transpose(axes)))
    assert np.array_equal(open_features(Path("features.npy"), "val").load(np.arange(2)), expected)


@pytest.mark.parametrize("options", [{}, {"compression": "gzip"}], ids=["contiguous", "compressed"])
def test_hdf5_rows_are_read_in_any_order(options):
    features = np.random.default_rng(0).random((4, 16, 2, 3), dtype=np.float32)
    with h5py.File("features.h5", "w", userblock_size=512) as file:
        file.create_dataset("features", data=features, **options)
    rows = np.array([3, 0, 3])
    assert np.array_equal(open_features(Path("features.h5"), "val").load(rows), features[rows].transpose(0, 2, 3, 1))
