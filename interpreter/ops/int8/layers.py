"""Quantised layers: each sums products of integers exactly, then requantises the sums."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from interpreter.axes import as_matrix
from interpreter.ops import conv
from interpreter.ops.int8.elementwise import Int8Relu
from interpreter.ops.int8.grid import ChannelsLast, Grid, centred, levels_of, requantise, shape_rule
from interpreter.registry import operator
from interpreter.window import Adjustment, Window
from netdef.tensors import Int8Tensor, Tensor, describe


def _shaped_as(
    name: str, grid: Grid, operands: tuple[Tensor, ...], **keywords: object
) -> Int8Tensor:
    """A quantised phantom with the shape that the float operator of that name gives."""
    return grid.phantom(shape_rule(name)(*operands, **keywords).shape)


def _integers(x: Int8Tensor, w: Int8Tensor, b: Int8Tensor | None) -> tuple[Tensor, ...]:
    if b is not None and b.data.dtype != np.int32:
        raise ValueError(f"its bias should be quantised int32, but is {describe(b)}")
    return levels_of(x), levels_of(w), *([] if b is None else [b.data])


def _layer(
    product: Callable[[Tensor, Tensor], Tensor],
    x: Int8Tensor,
    w: Int8Tensor,
    b: Int8Tensor | None,
    grid: Grid,
    *,
    terms: int,
) -> Int8Tensor:
    """Run a float operator on the integers, in a type that holds any sum of `terms` products."""
    exact = np.float32 if terms * 255**2 <= 2**24 else np.float64
    sums = product(centred(x, exact), centred(w, exact)).astype(np.int64)
    if b is not None:
        sums += b.data.ravel()
    return grid.holding(requantise(sums, grid.ratio(x.scale, w.scale)))


def _conv_shape(
    x: Int8Tensor,
    w: Int8Tensor,
    b: Int8Tensor | None = None,
    *,
    grid: Grid,
    window: Window,
    group: int,
) -> Int8Tensor:
    return _shaped_as("Conv", grid, _integers(x, w, b), window=window, group=group, order="NHWC")


@operator(shape=_conv_shape, layer="convolution")
def Int8Conv(
    x: Int8Tensor,
    w: Int8Tensor,
    b: Int8Tensor | None = None,
    *,
    grid: Grid,
    window: Window,
    group: int = 1,
    order: ChannelsLast = "NHWC",
) -> Int8Tensor:
    """Conv. The bias's scale is the product of the input's and the weights' scales."""
    _conv_shape(x, w, b, grid=grid, window=window, group=group)
    product = partial(conv.Conv, window=window, group=group, order=order)
    return _layer(product, x, w, b, grid, terms=math.prod(w.data.shape[1:]))


@operator(shape=_conv_shape, layer="convolution")
def Int8ConvRelu(
    x: Int8Tensor,
    w: Int8Tensor,
    b: Int8Tensor | None = None,
    *,
    grid: Grid,
    window: Window,
    group: int = 1,
    order: ChannelsLast = "NHWC",
) -> Int8Tensor:
    """Int8Conv, then Relu."""
    return Int8Relu(Int8Conv(x, w, b, grid=grid, window=window, group=group, order=order))


def _conv_transpose_shape(
    x: Int8Tensor,
    w: Int8Tensor,
    b: Int8Tensor | None = None,
    *,
    grid: Grid,
    window: Window,
    adj: Adjustment,
    group: int,
) -> Int8Tensor:
    keywords = {"window": window, "adj": adj, "group": group, "order": "NHWC"}
    return _shaped_as("ConvTranspose", grid, _integers(x, w, b), **keywords)


@operator(shape=_conv_transpose_shape, layer="transposed convolution")
def Int8ConvTranspose(
    x: Int8Tensor,
    w: Int8Tensor,
    b: Int8Tensor | None = None,
    *,
    grid: Grid,
    window: Window,
    adj: Adjustment,
    group: int = 1,
    order: ChannelsLast = "NHWC",
) -> Int8Tensor:
    """ConvTranspose. The bias's scale is the product of the input's and the weights' scales."""
    _conv_transpose_shape(x, w, b, grid=grid, window=window, adj=adj, group=group)
    product = partial(conv.ConvTranspose, window=window, adj=adj, group=group, order=order)
    return _layer(product, x, w, b, grid, terms=math.prod(w.data.shape[:-1]))


def _fc_shape(x: Int8Tensor, w: Int8Tensor, b: Int8Tensor, *, grid: Grid) -> Int8Tensor:
    return _shaped_as("FC", grid, _integers(x, w, b), axis=1, axis_w=1)


@operator(shape=_fc_shape, layer="dense")
def Int8FC(x: Int8Tensor, w: Int8Tensor, b: Int8Tensor, *, grid: Grid) -> Int8Tensor:
    """FC on each item of the batch. The bias's scale is the product of the other two scales."""
    _fc_shape(x, w, b, grid=grid)
    terms = math.prod(w.data.shape[1:])
    return _layer(lambda x, w: as_matrix(x, 1) @ as_matrix(w, 1).T, x, w, b, grid, terms=terms)
