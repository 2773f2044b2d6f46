"""Precision, TF32 and device selection."""

import pytest
import torch

import nmn
from nmn import UsageError, devices
from nmn.devices import at_precision, choose_device, get_tf32_settings, resolve_precision
from tests.conftest import TINY

CPU, CUDA = torch.device("cpu"), torch.device("cuda")


@pytest.fixture
def messages(monkeypatch):
    logged = []
    monkeypatch.setattr(devices, "_note_once", logged.append)
    return logged


def test_tf32_is_disabled_and_restored_after_the_user_sets_fp32_precision():
    default_settings = get_tf32_settings()
    with torch.backends.flags(fp32_precision="tf32"):
        with at_precision(CPU, "fp32"):
            assert get_tf32_settings() == ("ieee",) * 3
        assert get_tf32_settings() == ("tf32",) * 3
    assert get_tf32_settings()[2] == default_settings[2]


def test_auto_precision_is_bf16_on_cuda_only(monkeypatch):
    monkeypatch.setattr(devices, "has_native_bf16", lambda device: True)
    assert [resolve_precision(device, "auto") for device in (CPU, CUDA)] == ["fp32", "bf16"]
    assert resolve_precision(CPU, "fastest") == "bf16"


@pytest.mark.parametrize("is_native", [False, True])
def test_emulated_bf16_is_reported(is_native, monkeypatch, messages):
    monkeypatch.setattr(devices, "has_native_bf16", lambda device: is_native)
    assert resolve_precision(CPU, "bf16") == "bf16"
    assert ["no native bf16" in message for message in messages] == [True] * (not is_native)


def test_mps_is_accepted_where_available_and_reported_as_unmeasured(monkeypatch, messages):
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: False)
    with pytest.raises(UsageError, match="'mps' is not available"):
        choose_device("mps")
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    assert choose_device("mps").type == "mps"
    assert "unmeasured" in messages[0]


def test_run_stored_with_fp32_is_reused_under_the_auto_default():
    first = nmn.train("shapes", "run", arm="gold", overrides=TINY | {"train.precision": "fp32"})
    assert nmn.train("shapes", "run", arm="gold", overrides=TINY, resume=True).summary == first.summary
    with pytest.raises(UsageError, match=r"train\.precision is fp32, not bf16"):
        nmn.train("shapes", "run", arm="gold", overrides=TINY | {"train.precision": "bf16"}, resume=True)
