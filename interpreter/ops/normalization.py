"""Normalising each sample by its own statistics."""

import math

import numpy as np

from interpreter.axes import as_matrix, axis_index
from interpreter.gradients import gradient
from interpreter.ops.channel_scaling import (
    AffineChannel,
    AffineChannelGradient,
    channelwise_shape,
    unexplained,
)
from interpreter.registry import operator
from interpreter.schema import FloatTensor, Order
from interpreter.shapes import like_input, phantom
from interpreter.window import channels_first, in_order
from netdef.tensors import Tensor


def standardise(rows: Tensor, epsilon: float) -> tuple[Tensor, Tensor, Tensor]:
    """Rows with zero mean and unit variance along the last axis; then each row's mean and std."""
    size = max(rows.shape[-1], 1)
    mean = rows.sum(axis=-1, keepdims=True) / size
    centred = rows - mean
    std = np.sqrt(np.square(centred).sum(axis=-1, keepdims=True) / size + epsilon)
    centred /= std
    return centred, mean[..., 0], std[..., 0]


def _group_norm_shape(
    x: Tensor, scale: Tensor, bias: Tensor, *, group: int, order: Order
) -> tuple[Tensor, Tensor, Tensor]:
    y = channelwise_shape(x, scale, bias, order=order)
    if group < 1 or scale.size % group:
        raise ValueError(f"its {scale.size} channels do not divide into {group} groups")
    statistic = phantom((x.shape[0], group), x.dtype)
    return y, statistic, statistic


@operator(shape=_group_norm_shape, auxiliary=(1, 2), layer="scaling")
def GroupNorm(
    x: FloatTensor,
    scale: FloatTensor,
    bias: FloatTensor,
    *,
    group: int = 32,
    epsilon: float = 1e-5,
    order: Order = "NCHW",
) -> tuple[Tensor, Tensor, Tensor]:
    """Normalise each group of channels of each image. Also gives their means and 1 / std."""
    _group_norm_shape(x, scale, bias, group=group, order=order)
    x = channels_first(x, order)
    y, mean, std = standardise(x.reshape(len(x), group, math.prod(x.shape[1:]) // group), epsilon)
    return in_order(AffineChannel(y.reshape(x.shape), scale, bias), order), mean, 1 / std


@gradient(
    GroupNorm,
    reads="dy x scale bias mean inverse_std",
    gives="x scale bias",
    outputs="y mean inverse_std",
)
def GroupNormGradient(
    dy: Tensor,
    x: Tensor,
    scale: Tensor,
    *unused: Tensor,
    group: int = 32,
    epsilon: float = 1e-5,
    order: Order = "NCHW",
) -> list[Tensor]:
    x, dy = channels_first(x, order), channels_first(dy, order)
    standard, _, std = standardise(
        x.reshape(len(x), group, math.prod(x.shape[1:]) // group), epsilon
    )
    dx, dscale, dbias = AffineChannelGradient(dy, standard.reshape(x.shape), scale)
    dx = unexplained(dx.reshape(standard.shape), standard, -1) / std[..., None]
    return [in_order(dx.reshape(x.shape), order), dscale, dbias]


@operator(
    shape=lambda x, scale, bias, *, order: _group_norm_shape(
        x, scale, bias, group=scale.size, order=order
    ),
    auxiliary=(1, 2),
    layer="scaling",
)
def InstanceNorm(
    x: FloatTensor,
    scale: FloatTensor,
    bias: FloatTensor,
    *,
    epsilon: float = 1e-5,
    order: Order = "NCHW",
) -> tuple[Tensor, Tensor, Tensor]:
    """Normalise each channel of each image. Also gives their means and 1 / std."""
    return GroupNorm(x, scale, bias, group=scale.size, epsilon=epsilon, order=order)


@gradient(InstanceNorm, reads="x scale bias dy", gives="x scale bias")
def InstanceNormGradient(
    x: Tensor,
    scale: Tensor,
    bias: Tensor,
    dy: Tensor,
    *unused: Tensor,
    epsilon: float = 1e-5,
    order: Order = "NCHW",
) -> list[Tensor]:
    return GroupNormGradient(dy, x, scale, group=scale.size, epsilon=epsilon, order=order)


def _layer_norm_shape(
    x: Tensor, *affine: Tensor, axis: int, elementwise_affine: bool
) -> tuple[Tensor, Tensor, Tensor]:
    axis = axis_index(axis, x.ndim)
    size = math.prod(x.shape[axis:])
    if elementwise_affine and [values.size for values in affine] != [size, size]:
        raise ValueError(f"elementwise_affine needs a scale and a bias of {size} values each")
    statistic = phantom((*x.shape[:axis], 1), x.dtype)
    return like_input(x), statistic, statistic


@operator(shape=_layer_norm_shape, auxiliary=(1, 2), layer="scaling")
def LayerNorm(
    x: FloatTensor,
    *affine: FloatTensor,
    axis: int = 1,
    epsilon: float = 1e-5,
    elementwise_affine: bool = False,
) -> tuple[Tensor, Tensor, Tensor]:
    """Normalise over the axes from `axis` on, then scale and shift. Also gives mean and std."""
    _, statistic, _ = _layer_norm_shape(
        x, *affine, axis=axis, elementwise_affine=elementwise_affine
    )
    y, mean, std = standardise(as_matrix(x, axis), epsilon)
    if elementwise_affine:
        y *= affine[0].reshape(-1)
        y += affine[1].reshape(-1)
    return y.reshape(x.shape), mean.reshape(statistic.shape), std.reshape(statistic.shape)


@gradient(
    LayerNorm,
    gives="x affine",
    outputs="y mean std",
    shape=lambda dy, y, mean, std, *xs: list(map(like_input, xs)),
)
def LayerNormGradient(
    dy: Tensor,
    y: Tensor,
    mean: Tensor,
    std: Tensor,
    x: Tensor,
    *affine: Tensor,
    axis: int = 1,
    elementwise_affine: bool = False,
) -> list[Tensor]:
    dy, std = as_matrix(dy, axis), std.reshape(-1, 1)
    standard = (as_matrix(x, axis) - mean.reshape(-1, 1)) / std
    daffine = [np.zeros_like(values) for values in affine]
    if elementwise_affine:
        dy, *daffine = AffineChannelGradient(dy, standard, affine[0])
    return [(unexplained(dy, standard, 1) / std).reshape(x.shape), *daffine]


def _rms_norm_shape(x: Tensor, scale: Tensor, bias: Tensor, *, axis: int) -> tuple[Tensor, Tensor]:
    y, statistic, _ = _layer_norm_shape(x, scale, bias, axis=axis, elementwise_affine=True)
    return y, phantom(statistic.shape[:-1], x.dtype)


@operator(shape=_rms_norm_shape, auxiliary=(1,), layer="scaling")
def RMSNorm(
    x: FloatTensor, scale: FloatTensor, bias: FloatTensor, *, axis: int = 1, eps: float = 0.0
) -> tuple[Tensor, Tensor]:
    """Divide by the root mean square from `axis` on, scale and shift. Also gives 1 / that root."""
    _, statistic = _rms_norm_shape(x, scale, bias, axis=axis)
    rows = as_matrix(x, axis)
    inverse = 1 / np.sqrt(np.square(rows).sum(1, keepdims=True) / rows.shape[1] + eps)
    y = rows * inverse * scale.reshape(-1) + bias.reshape(-1)
    return y.reshape(x.shape), inverse.reshape(statistic.shape)


@gradient(RMSNorm, gives="x scale bias", outputs="y inverse")
def RMSNormGradient(
    dy: Tensor, x: Tensor, scale: Tensor, inverse: Tensor, *, axis: int = 1
) -> list[Tensor]:
    inverse = inverse.reshape(-1, 1)
    unit = as_matrix(x, axis) * inverse
    dy, *daffine = AffineChannelGradient(as_matrix(dy, axis), unit, scale)
    dx = (dy - unit * (dy * unit).mean(1, keepdims=True)) * inverse
    return [dx.reshape(x.shape), *daffine]
