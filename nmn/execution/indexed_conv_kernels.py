"""Triton kernels of the indexed convolution: implicit matrix products that read each image's weights in place.

Images are contiguous [images, height, width, channels], and weights [members, outputs, kernel, kernel, inputs].
"""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

_BLOCK_CELLS = 128
_TARGET_PROGRAM_COUNT = 264  # two for each multiprocessor of a large GPU


@triton.jit(do_not_specialize=["dilation"], do_not_specialize_on_alignment=["members"])
def _convolve(
    images: tl.tensor,
    weight: tl.tensor,
    bias: tl.tensor,
    members: tl.tensor,
    result: tl.tensor,
    dilation: tl.tensor,
    HEIGHT: tl.constexpr,
    WIDTH: tl.constexpr,
    INPUTS: tl.constexpr,
    OUTPUTS: tl.constexpr,
    KERNEL: tl.constexpr,
    TRANSPOSED: tl.constexpr,
    BLOCK_CELLS: tl.constexpr,
    BLOCK_INPUTS: tl.constexpr,
    BLOCK_OUTPUTS: tl.constexpr,
    PRECISION: tl.constexpr,
) -> None:
    TAPS: tl.constexpr = KERNEL * KERNEL
    CELL_BLOCKS: tl.constexpr = (HEIGHT * WIDTH + BLOCK_CELLS - 1) // BLOCK_CELLS
    INPUT_BLOCKS: tl.constexpr = INPUTS // BLOCK_INPUTS
    image = (tl.program_id(0) // CELL_BLOCKS).to(tl.int64)
    cells = tl.program_id(0) % CELL_BLOCKS * BLOCK_CELLS + tl.arange(0, BLOCK_CELLS)
    outputs = tl.program_id(1) * BLOCK_OUTPUTS + tl.arange(0, BLOCK_OUTPUTS)
    member = tl.load(members + image)
    images += image * (HEIGHT * WIDTH * INPUTS)
    weight += member * (TAPS * INPUTS * OUTPUTS)
    step = -dilation if TRANSPOSED else dilation
    total = tl.zeros((BLOCK_CELLS, BLOCK_OUTPUTS), tl.float32)
    for block in range(TAPS * INPUT_BLOCKS):
        tap = block // INPUT_BLOCKS
        inputs = block % INPUT_BLOCKS * BLOCK_INPUTS + tl.arange(0, BLOCK_INPUTS)
        row = cells // WIDTH + (tap // KERNEL - KERNEL // 2) * step
        column = cells % WIDTH + (tap % KERNEL - KERNEL // 2) * step
        is_inside = (row >= 0) & (row < HEIGHT) & (column >= 0) & (column < WIDTH)
        patch = tl.load(images + (row * WIDTH + column)[:, None] * INPUTS + inputs[None, :], is_inside[:, None], 0.0)
        if TRANSPOSED:
            offsets = (inputs[:, None] * TAPS + tap) * OUTPUTS + outputs[None, :]
        else:
            offsets = (outputs[None, :] * TAPS + tap) * INPUTS + inputs[:, None]
        total = tl.dot(patch, tl.load(weight + offsets), total, input_precision=PRECISION)
    if bias is not None:
        total += tl.load(bias + member * OUTPUTS + outputs)[None, :]
    result += image * (HEIGHT * WIDTH * OUTPUTS) + cells[:, None] * OUTPUTS + outputs[None, :]
    tl.store(result, total.to(result.dtype.element_ty), (cells < HEIGHT * WIDTH)[:, None])


@triton.jit(do_not_specialize=["dilation", "image_count"], do_not_specialize_on_alignment=["members"])
def _accumulate_weight_gradient(
    images: tl.tensor,
    result_gradient: tl.tensor,
    members: tl.tensor,
    weight_gradient: tl.tensor,
    dilation: tl.tensor,
    image_count: tl.tensor,
    HEIGHT: tl.constexpr,
    WIDTH: tl.constexpr,
    INPUTS: tl.constexpr,
    OUTPUTS: tl.constexpr,
    KERNEL: tl.constexpr,
    BLOCK_CELLS: tl.constexpr,
    BLOCK_INPUTS: tl.constexpr,
    BLOCK_OUTPUTS: tl.constexpr,
    PRECISION: tl.constexpr,
) -> None:
    TAPS: tl.constexpr = KERNEL * KERNEL
    INPUT_BLOCKS: tl.constexpr = INPUTS // BLOCK_INPUTS
    member, tap, block = tl.program_id(0), tl.program_id(1) % TAPS, tl.program_id(1) // TAPS
    inputs = block % INPUT_BLOCKS * BLOCK_INPUTS + tl.arange(0, BLOCK_INPUTS)
    outputs = block // INPUT_BLOCKS * BLOCK_OUTPUTS + tl.arange(0, BLOCK_OUTPUTS)

    # `members` is sorted, so this member's images are one range. Its cells are divided among the programs of axis 2.
    first_image, member_image_count = tl.zeros((), tl.int32), tl.zeros((), tl.int32)
    for offset in range(0, image_count, 256):
        indices = offset + tl.arange(0, 256)
        others = tl.load(members + indices, indices < image_count, member + 1)
        first_image += tl.sum((others < member).to(tl.int32))
        member_image_count += tl.sum((others == member).to(tl.int32))
    images += first_image.to(tl.int64) * (HEIGHT * WIDTH * INPUTS)
    result_gradient += first_image.to(tl.int64) * (HEIGHT * WIDTH * OUTPUTS)
    cell_count = member_image_count * (HEIGHT * WIDTH)
    split_size = tl.maximum(tl.cdiv(tl.cdiv(cell_count, tl.num_programs(2)), BLOCK_CELLS), 8) * BLOCK_CELLS
    start = tl.program_id(2) * split_size
    end = tl.minimum(start + split_size, cell_count)
    if start < end:
        row_shift, column_shift = (tap // KERNEL - KERNEL // 2) * dilation, (tap % KERNEL - KERNEL // 2) * dilation
        total = tl.zeros((BLOCK_OUTPUTS, BLOCK_INPUTS), tl.float32)
        for first_cell in range(start, end, BLOCK_CELLS):
            cells = first_cell + tl.arange(0, BLOCK_CELLS)
            row, column = cells % (HEIGHT * WIDTH) // WIDTH + row_shift, cells % WIDTH + column_shift
            is_inside = (cells < end) & (row >= 0) & (row < HEIGHT) & (column >= 0) & (column < WIDTH)
            sources = cells + row_shift * WIDTH + column_shift
            patch = tl.load(images + sources[:, None] * INPUTS + inputs[None, :], is_inside[:, None], 0.0)
            gradient = tl.load(
                result_gradient + cells[:, None] * OUTPUTS + outputs[None, :], (cells < end)[:, None], 0.0
            )
            total = tl.dot(tl.trans(gradient), patch, total, input_precision=PRECISION)
        weight_gradient += member.to(tl.int64) * (TAPS * INPUTS * OUTPUTS)
        tl.atomic_add(
            weight_gradient + (outputs[:, None] * TAPS + tap) * INPUTS + inputs[None, :], total, sem="relaxed"
        )


def launch_convolution(
    images: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    members: Tensor,
    dilation: int,
    transposed: bool,
    result: Tensor,
) -> None:
    """Write each image's convolution into `result`. With `transposed`, this is the gradient of the input."""
    constants = _get_constants(images, result, weight)
    constants["BLOCK_INPUTS"] = min(constants["BLOCK_INPUTS"], 128 // images.itemsize)
    cell_blocks = triton.cdiv(constants["HEIGHT"] * constants["WIDTH"], _BLOCK_CELLS)
    grid = (len(images) * cell_blocks, constants["OUTPUTS"] // constants["BLOCK_OUTPUTS"])
    with torch.cuda.device_of(images):
        _convolve[grid](
            images,
            weight,
            bias,
            members,
            result,
            dilation,
            TRANSPOSED=transposed,
            BLOCK_CELLS=_BLOCK_CELLS,
            **constants,
        )


def launch_weight_gradient(
    images: Tensor, result_gradient: Tensor, members: Tensor, dilation: int, weight_gradient: Tensor
) -> None:
    """Add each image's contribution to its member's float32 `weight_gradient`. `members` must be sorted."""
    constants = _get_constants(images, result_gradient, weight_gradient)
    block_count = weight_gradient[0].numel() // (constants["BLOCK_INPUTS"] * constants["BLOCK_OUTPUTS"])
    split_count = triton.cdiv(_TARGET_PROGRAM_COUNT, len(weight_gradient) * block_count)
    with torch.cuda.device_of(images):
        _accumulate_weight_gradient[len(weight_gradient), block_count, max(split_count, 2)](
            images,
            result_gradient,
            members,
            weight_gradient,
            dilation,
            len(images),
            BLOCK_CELLS=128 // images.itemsize,
            **constants,
        )


def _get_constants(images: Tensor, result: Tensor, weight: Tensor) -> dict[str, Any]:
    _, height, width, inputs = images.shape
    outputs = result.shape[3]
    return {
        "HEIGHT": height,
        "WIDTH": width,
        "INPUTS": inputs,
        "OUTPUTS": outputs,
        "KERNEL": weight.shape[2],
        "BLOCK_INPUTS": min(inputs & -inputs, 128),  # the largest power of two that divides it
        "BLOCK_OUTPUTS": min(outputs & -outputs, 128),
        "PRECISION": "tf32x3",  # for float32 only: three TF32 products, which give float32's accuracy
        "enable_fp_fusion": True,
        "num_warps": 8,
        "num_stages": 3 if images.itemsize == 2 else 2,
    }
