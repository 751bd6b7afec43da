"""Sampling images between their pixels."""

import math
from collections.abc import Sequence

import numpy as np

from exporter.onnx.importing.arrays import (
    along,
    arange,
    cast,
    concat,
    reshape,
    size,
    take,
)
from exporter.onnx.importing.graph import Value, call, integers, shaped
from exporter.onnx.importing.table import imports
from netdef.limits import check_size

Sizes = Sequence[int]


@imports
def GridSample(
    x: Value,
    grid: Value,
    *,
    align_corners: int = 0,
    mode: str = "linear",
    padding_mode: str = "zeros",
) -> Value:
    how = {"mode": mode.removeprefix("bi"), "padding_mode": padding_mode}
    return call("GridSample", x, grid, align_corners=align_corners, **how)


@imports
def DeformConv(
    x: Value,
    weight: Value,
    offsets: Value,
    bias: Value | None = None,
    mask: Value | None = None,
    *,
    dilations: Sizes = (),
    group: int = 1,
    kernel_shape: Sizes = (),
    offset_group: int = 1,
    pads: Sizes = (),
    strides: Sizes = (),
) -> Value:
    """Each tap samples the image where its offsets say, and a pointwise convolution mixes them."""
    kernel = check_size(kernel_shape or weight.fixed(slice(2, None)), np.int64)
    rank, taps = len(kernel), math.prod(kernel)
    image, result = ([size(each, 2 + i) for i in range(rank)] for each in (x, offsets))
    batch, groups = size(x, 0), size(x, 0) * offset_group

    def arranged(y: Value, *sizes: Value | int) -> Value:
        parts = [integers([each]) if isinstance(each, int) else each for each in sizes]
        return shaped(reshape(y, concat(parts, 0)), (None,) * len(parts))

    offsets, coordinates = arranged(offsets, groups, taps, rank, *result), []
    for i, places in enumerate(np.indices(kernel).reshape(rank, taps)):
        firsts = integers(places * (dilations[i] if dilations else 1) - (pads[i] if pads else 0))
        steps = arange(result[i]) * (strides[i] if strides else 1)
        centres = cast(along(firsts, 1, 2 + rank) + along(steps, 2 + i, 2 + rank), x.dtype)
        at = centres + take(offsets, 2, i)
        coordinates.append(arranged(at, groups, -1, *result[1:], 1))
    grid = concat(coordinates[::-1], rank + 1)
    samples = call("GridSample", arranged(x, groups, -1, *image), grid, in_pixels=1)
    samples = arranged(samples, groups, -1, taps, *result)
    samples = samples * arranged(mask, groups, 1, taps, *result) if mask else samples
    filters = reshape(weight, [0, -1, *[1] * rank])
    columns = arranged(samples, batch, -1, *result)
    return call("Conv", columns, filters, *filter(None, [bias]), group=group, kernels=[1] * rank)
