"""The file formats of torch before 1.6."""

import argparse
import io
import pickle
import struct
import tarfile
from pathlib import Path

import numpy as np
import pytest
import torch
from torch.testing import assert_close

import nmn
from nmn import UsageError
from nmn.importing.checkpoints import load_checkpoint
from nmn.vision.scene_parser import SceneParser
from tests.importing.test_import import Payload

# Pickled by Python 2.7 from stand-ins for torch's and NumPy's classes: one CUDA storage of the values 0 to 5.
PYTHON_2_CHECKPOINT = Path(__file__).with_name("python2_checkpoint.pt")
HEADER = [0x1950A86A20F9469CFC6C, 1001, {"little_endian": True}]


def save_stream(value, path):
    torch.save(value, path, _use_new_zipfile_serialization=False)


def dump_all(*values):
    return b"".join(pickle.dumps(value, 2) for value in values)


def write_tar(path, members):
    with tarfile.open(path, "w", format=tarfile.PAX_FORMAT) as archive:
        for name, content in members.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))


def build_tar_members(weights):
    """Serialise float tensors as torch 0.1 did."""
    weights = {name: tensor.contiguous() for name, tensor in weights.items() if tensor.is_floating_point()}
    storages = tensors = dump_all(len(weights))
    for tensor in weights.values():
        storages += dump_all((id(tensor) + 1, "cuda:0", torch.FloatStorage))
        storages += struct.pack("<q", tensor.numel()) + tensor.numpy().tobytes()
        tensors += dump_all((id(tensor), id(tensor) + 1, torch.FloatTensor))
        tensors += struct.pack(f"<{2 + 2 * tensor.ndim}q", tensor.ndim, *tensor.shape, *tensor.stride(), 0)
    root = io.BytesIO()
    pickler = pickle.Pickler(root, 2)
    pickler.persistent_id = lambda value: str(id(value)) if isinstance(value, torch.Tensor) else None
    pickler.dump(weights)
    storages += dump_all([])
    return {"sys_info": dump_all(HEADER[2]), "pickle": root.getvalue(), "tensors": tensors, "storages": storages}


def save_tar(weights, path):
    write_tar(path, build_tar_members(weights))


def test_python_2_checkpoint_with_cuda_storage():
    checkpoint, values = load_checkpoint(PYTHON_2_CHECKPOINT), torch.arange(6.0)
    matrix = values.view(2, 3)
    expected = {"matrix": matrix, "transposed": matrix.T, "view": values[3:5], "parameter": values[4:]}
    assert_close(checkpoint["state"], expected)
    assert (checkpoint["loss"], checkpoint["vocab"]) == (-0.3, {"café": 4})


def test_python_3_checkpoint():
    tensors = {str(dtype): torch.arange(6).to(dtype)[2:] for dtype in (torch.half, torch.long, torch.bool)}
    tensors |= {"parameter": torch.nn.Parameter(torch.ones(2, 2)), "scalar": torch.tensor(3.0), "empty": torch.ones(0)}
    values = {"numbers": [np.float32(0.5), np.int64(-2)], "shape": torch.Size([2]), "names": {"a"}}
    save_stream({"tensors": tensors, "values": values, "options": argparse.Namespace(rate=1)}, "old.pt")
    checkpoint = load_checkpoint(Path("old.pt"))
    assert_close(checkpoint["tensors"], tensors)
    assert (checkpoint["values"], checkpoint["options"]) == (values, {"rate": 1})


@pytest.mark.parametrize("save", [save_stream, save_tar])
def test_backbone_weights(save, resnet_weights, clevr_folder):
    weights = torch.load(resnet_weights)
    save(weights, "old.pth")
    options = {"backbone": "resnet18", "stage": 1, "size": (16, 16)}
    old = nmn.features(clevr_folder / "images/val", "old", weights="old.pth", **options)
    new = nmn.features(clevr_folder / "images/val", "new", weights=resnet_weights, **options)
    assert np.array_equal(old.load(np.arange(4)), new.load(np.arange(4)))
    parser = SceneParser("resnet18", 4)
    parser.load_pretrained(Path("old.pth"))
    assert_close(parser.backbone.conv1.weight, weights["conv1.weight"])


def assert_rejected_without_running(path, images):
    with pytest.raises(UsageError, match="asks to run"):
        nmn.import_checkpoint("iep", path, "run")
    with pytest.raises(UsageError, match="is not a tensor or a plain value"):
        nmn.features(images, "store", backbone="resnet18", weights=path)
    assert [entry.name for entry in Path().iterdir()] == [path]


@pytest.mark.parametrize("index", range(5), ids=["magic", "version", "platform", "object", "keys"])
def test_no_pickle_of_a_stream_runs_code(index, clevr_folder):
    values = [*HEADER, {}, []]
    values[index] = Payload()
    Path("old.pt").write_bytes(dump_all(*values))
    assert_rejected_without_running("old.pt", clevr_folder / "images")


@pytest.mark.parametrize("member", ["storages", "tensors", "pickle"])
def test_no_member_of_a_tar_runs_code_or_is_extracted(member, clevr_folder):
    members = build_tar_members({"weight": torch.ones(2)}) | {member: dump_all(Payload()), "extracted": b"text"}
    write_tar("old.pt", members)
    assert_rejected_without_running("old.pt", clevr_folder / "images")


def test_truncated_file_is_rejected():
    content = PYTHON_2_CHECKPOINT.read_bytes()
    for length in range(0, len(content), 7):
        Path("short.pt").write_bytes(content[:length])
        with pytest.raises(UsageError, match=r"short\.pt"):
            load_checkpoint(Path("short.pt"))


def test_tensor_outside_its_storage_is_rejected():
    content = PYTHON_2_CHECKPOINT.read_bytes()
    Path("short.pt").write_bytes(content[:-32] + struct.pack("<q5f", 5, *range(5)))
    with pytest.raises(UsageError, match="cut short"):
        load_checkpoint(Path("short.pt"))
