"""The Triton kernels against F.conv2d: compiled where there is a GPU, and otherwise under Triton's interpreter."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from torch import nn

from nmn.devices import at_precision
from nmn.execution.indexed_conv import IndexedConv, is_supported

CASES = [  # inputs, outputs, kernel size, dilation, height, width, bias, batch
    (16, 32, 3, 2, 5, 7, True, 1),
    (48, 16, 1, 1, 12, 13, False, 2),
]
GPU_CASES = [(128, 128, 3, 8, 14, 14, True, 1), (256, 128, 1, 1, 14, 14, True, 1)]


def check_kernels(device, precision, cases, members):
    tolerance = 1e-5 if precision == "fp32" else 1e-2
    for inputs, outputs, size, dilation, height, width, bias, batch in cases:
        options = {"padding": dilation * (size // 2), "dilation": dilation, "bias": bias, "device": device}
        layers = [nn.Conv2d(inputs, outputs, size, **options) for _ in range(4)]
        assert is_supported(layers[0])
        images = torch.randn(len(members), batch, inputs, height, width, device=device, requires_grad=True)
        with at_precision(torch.device(device), precision):
            actual = IndexedConv(layers)(torch.tensor(members, device=device), images).float()
        with at_precision(torch.device(device), "fp32"):
            expected = torch.stack([layers[member](rows) for member, rows in zip(members, images, strict=True)])
            sources = [images, *(parameter for member in set(members) for parameter in layers[member].parameters())]
            gradient = torch.randn_like(expected)
            results = [[output, *torch.autograd.grad(output, sources, gradient)] for output in (actual, expected)]
        for first, second in zip(*results, strict=True):
            assert (first - second).norm() < tolerance * second.norm()


@pytest.mark.skipif(torch.cuda.is_available(), reason="the compiled kernels are tested instead")
def test_interpreted_kernels_equal_conv2d():
    pytest.importorskip("triton")
    script = f"from {__name__} import *; check_kernels('cpu', 'fp32', CASES, [0, 0, 2, 3, 3])"
    environment = os.environ | {"TRITON_INTERPRET": "1"}
    finished = subprocess.run(
        [sys.executable, "-c", script], cwd=Path(__file__).parents[2], env=environment, capture_output=True, text=True
    )
    assert finished.returncode == 0, finished.stderr


@pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA device")
@pytest.mark.parametrize("precision", ["fp32", "bf16"])
def test_compiled_kernels_equal_conv2d(precision):
    check_kernels("cuda", precision, CASES + GPU_CASES, [0] * 3 + [2] * 290 + [3])


@pytest.mark.parametrize(
    "options", [{"stride": 2}, {"padding": 0}, {"groups": 2}, {"padding_mode": "reflect"}, {"out_channels": 8}]
)
def test_other_convolutions_are_left_to_vmap(options):
    defaults = {"in_channels": 16, "out_channels": 16, "kernel_size": 3, "padding": 1, "device": "meta"}
    assert is_supported(nn.Conv2d(**defaults))
    assert not is_supported(nn.Conv2d(**defaults | options))
