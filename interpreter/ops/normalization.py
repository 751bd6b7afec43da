"""Scaling and shifting by statistics, given or measured."""

import math
from collections.abc import Sequence

import numpy as np

from interpreter.axes import (
    as_matrix,
    axis_index,
    channel_axis,
    channel_sums,
    check_rank,
    per_channel,
)
from interpreter.gradients import (
    Backward,
    Wiring,
    gradient,
    set_rule,
)
from interpreter.registry import operator
from interpreter.schema import FloatTensor, Order
from interpreter.shapes import like_input, phantom
from interpreter.window import channels_first, in_order
from netdef.arguments import arguments_of
from netdef.proto import OperatorDef
from netdef.tensors import Tensor


def channelwise_shape(x: Tensor, *parameters: Tensor, order: Order) -> Tensor:
    """The shape rule of an operator whose other inputs have one value for each channel."""
    return like_input(x, *(per_channel(values, x, order) for values in parameters))


@operator(shape=channelwise_shape)
def AffineChannel(
    x: FloatTensor, scale: FloatTensor, bias: FloatTensor, *, order: Order = "NCHW"
) -> Tensor:
    """x * scale + bias, with one scale and bias for each channel."""
    y = x * per_channel(scale, x, order)
    y += per_channel(bias, x, order)
    return y


@operator
def AffineChannelGradient(dy: Tensor, *x_and_scale: Tensor, order: Order = "NCHW") -> list[Tensor]:
    """The gradient of x; and given x, those of the scale and the bias too."""
    *learned_from, scale = x_and_scale
    grads = [dy * per_channel(scale, dy, order)]
    for x in learned_from:
        grads += [channel_sums(terms, order).reshape(scale.shape) for terms in (dy * x, dy)]
    return grads


def _affine_rule(op: OperatorDef, dys: Sequence[str], dxs: Sequence[str]) -> Backward:
    if arguments_of(op).get("is_learnable"):
        return Wiring("AffineChannelGradient", "dy x scale", "x scale bias")(op, dys, dxs)
    return Wiring("AffineChannelGradient", "dy scale")(op, dys, dxs)


set_rule(_affine_rule, AffineChannel)


@operator(shape=lambda x, mean, std: channelwise_shape(x, mean, std, order="NCHW"))
def NormalizePlanarYUV(x: FloatTensor, mean: FloatTensor, std: FloatTensor) -> Tensor:
    """(x - mean) / std, with one mean and std for each channel."""
    return (x - per_channel(mean, x, "NCHW")) / per_channel(std, x, "NCHW")


@gradient(NormalizePlanarYUV)
def NormalizePlanarYUVGradient(dy: Tensor, std: Tensor) -> Tensor:
    return dy / per_channel(std, dy, "NCHW")


def _batch_norm_shape(x: Tensor, *parameters: Tensor, order: Order, is_test: bool) -> list[Tensor]:
    statistics = [phantom((x.shape[channel_axis(x, order)],), x.dtype)] * (0 if is_test else 4)
    return [channelwise_shape(x, *parameters, order=order), *statistics]


@operator(shape=_batch_norm_shape, auxiliary=(1, 2, 3, 4))
def SpatialBN(
    x: FloatTensor,
    scale: FloatTensor,
    bias: FloatTensor,
    mean: FloatTensor,
    var: FloatTensor,
    *,
    is_test: bool = False,
    epsilon: float = 1e-5,
    momentum: float = 0.9,
    order: Order = "NCHW",
) -> tuple[Tensor, ...]:
    """Batch normalisation, by the running statistics or in training by the batch's own.

    Training also gives the new running mean and variance, and the batch's mean and 1 / std.
    """
    channelwise_shape(x, scale, bias, mean, var, order=order)
    scale, bias, mean, var = (values.reshape(-1) for values in (scale, bias, mean, var))

    def normalised(mean: Tensor, inverse_std: Tensor) -> Tensor:
        gain = scale * inverse_std
        return AffineChannel(x, gain, bias - mean * gain, order=order)

    if is_test:
        return (normalised(mean, 1 / np.sqrt(var + epsilon)),)
    if not x.size:
        return x, mean, var, np.zeros_like(mean), np.zeros_like(var)
    others, count = (0, *range(2, x.ndim)), x.size // len(mean)
    batch_mean, batch_var = (
        channels_first(x, order).mean(others),
        channels_first(x, order).var(others),
    )
    unbiased, inverse_std = (
        batch_var * (count / max(count - 1, 1)),
        1 / np.sqrt(batch_var + epsilon),
    )
    return (
        normalised(batch_mean, inverse_std),
        mean * momentum + batch_mean * (1 - momentum),
        var * momentum + unbiased * (1 - momentum),
        batch_mean,
        inverse_std,
    )


@operator
def SpatialBNGradient(
    x: Tensor,
    scale: Tensor,
    dy: Tensor,
    mean: Tensor,
    spread: Tensor,
    *,
    is_test: bool = False,
    epsilon: float = 1e-5,
    order: Order = "NCHW",
) -> list[Tensor]:
    """`spread` is the batch's 1 / std, or with is_test the running variance."""
    inverse_std = per_channel(1 / np.sqrt(spread + epsilon) if is_test else spread, x, order)
    standard = (x - per_channel(mean, x, order)) * inverse_std
    dx, dscale, dbias = AffineChannelGradient(dy, standard, scale, order=order)
    others = tuple(axis for axis in range(x.ndim) if axis != channel_axis(x, order))
    return [(dx if is_test else _unexplained(dx, standard, others)) * inverse_std, dscale, dbias]


def _batch_norm_rule(op: OperatorDef, dys: Sequence[str], dxs: Sequence[str]) -> Backward:
    statistics = "mean var" if arguments_of(op).get("is_test") else "batch_mean inverse_std"
    outputs = "y new_mean new_var batch_mean inverse_std"
    wiring = Wiring("SpatialBNGradient", f"x scale dy {statistics}", "x scale bias", outputs)
    return wiring(op, dys, dxs)


set_rule(_batch_norm_rule, SpatialBN)


def _unexplained(dy: Tensor, standard: Tensor, axes: int | tuple[int, ...]) -> Tensor:
    """The gradient at standardised values, less what only moves their mean and variance."""
    along = (dy * standard).mean(axes, keepdims=True)
    return np.asarray(dy - dy.mean(axes, keepdims=True) - standard * along)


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
    return y, phantom((len(x), group), x.dtype), phantom((len(x), group), x.dtype)


@operator(shape=_group_norm_shape, auxiliary=(1, 2))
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
    dx = _unexplained(dx.reshape(standard.shape), standard, -1) / std[..., None]
    return [in_order(dx.reshape(x.shape), order), dscale, dbias]


@operator(
    shape=lambda x, scale, bias, *, order: _group_norm_shape(
        x, scale, bias, group=scale.size, order=order
    ),
    auxiliary=(1, 2),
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


@operator(shape=_layer_norm_shape, auxiliary=(1, 2))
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


@gradient(LayerNorm, gives="x affine", outputs="y mean std")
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
    return [(_unexplained(dy, standard, 1) / std).reshape(x.shape), *daffine]


def _rms_norm_shape(x: Tensor, scale: Tensor, bias: Tensor, *, axis: int) -> tuple[Tensor, Tensor]:
    y, statistic, _ = _layer_norm_shape(x, scale, bias, axis=axis, elementwise_affine=True)
    return y, statistic[..., 0]


@operator(shape=_rms_norm_shape, auxiliary=(1,))
def RMSNorm(
    x: FloatTensor, scale: FloatTensor, bias: FloatTensor, *, axis: int = 1, eps: float = 0.0
) -> tuple[Tensor, Tensor]:
    """Divide by the root mean square from `axis` on, scale and shift. Also gives 1 / that root."""
    _, statistic = _rms_norm_shape(x, scale, bias, axis=axis)
    rows = as_matrix(x, axis)
    inverse = 1 / np.sqrt(np.square(rows).sum(1, keepdims=True) / rows.shape[1] + eps)
    y = rows * inverse * scale.reshape(-1) + bias.reshape(-1)
    return y.reshape(x.shape), inverse.reshape(statistic.shape)


@operator(shape=like_input)
def Normalize(x: FloatTensor, *, axis: int = -1) -> Tensor:
    """Scale each vector along an axis to a Euclidean norm of one."""
    norm = np.sqrt(np.square(x).sum(axis_index(axis, x.ndim), keepdims=True))
    return np.asarray(x / norm.clip(1e-12))


@gradient(Normalize)
def NormalizeGradient(x: Tensor, dy: Tensor, *, axis: int = -1) -> Tensor:
    norm = np.linalg.norm(x, axis=axis, keepdims=True).clip(1e-12)
    return np.asarray((dy - x * (x * dy).sum(axis, keepdims=True) / norm**2) / norm)


@operator(shape=like_input)
def NormalizeL1(x: FloatTensor, *, axis: int = -1) -> Tensor:
    """Scale each vector along an axis so that its magnitudes add up to one."""
    norm = np.abs(x).sum(axis_index(axis, x.ndim), keepdims=True)
    return np.where(norm == 0, x, x / norm)


def _lrn_shape(x: Tensor, *, size: int) -> tuple[Tensor, Tensor]:
    check_rank(x, 4)
    if size < 1 or size % 2 == 0:
        raise ValueError(f"size should be odd and positive, but is {size}")
    return like_input(x), like_input(x)


@operator(shape=_lrn_shape, auxiliary=(1,))
def LRN(
    x: FloatTensor,
    *,
    size: int,
    alpha: float = 0.0,
    beta: float = 0.0,
    bias: float = 1.0,
    order: Order = "NCHW",
) -> tuple[Tensor, Tensor]:
    """x / (bias + alpha * the mean square of `size` channels around it) ** beta, and that base."""
    _lrn_shape(x, size=size)
    base = in_order(neighbour_sum(np.square(channels_first(x, order)), size), order)
    base = base * (alpha / size) + bias
    return x * base**-beta, base


@gradient(LRN)
def LRNGradient(
    x: Tensor,
    y: Tensor,
    dy: Tensor,
    *,
    size: int,
    alpha: float = 0.0,
    beta: float = 0.0,
    bias: float = 1.0,
    order: Order = "NCHW",
) -> Tensor:
    _, base = LRN(x, size=size, alpha=alpha, beta=beta, bias=bias, order=order)
    around = in_order(neighbour_sum(channels_first(dy * y / base, order), size), order)
    return dy * base**-beta - (2 * alpha * beta / size) * x * around


def neighbour_sum(x: Tensor, size: int) -> Tensor:
    """For each channel of [N, C, ...], the sum of the `size` channels centred on it."""
    total = x.copy(order="K")
    for shift in range(1, min(size // 2 + 1, x.shape[1])):
        total[:, shift:] += x[:, :-shift]
        total[:, :-shift] += x[:, shift:]
    return total
