"""A scale and a shift for each channel: given, or from a batch's statistics."""

from collections.abc import Sequence

import numpy as np

from interpreter.axes import all_but_channels, channel_axis, channel_sums, per_channel
from interpreter.gradients import Backward, Wiring, gradient, set_rule, switched
from interpreter.ops.reductions import Moments
from interpreter.registry import operator
from interpreter.schema import FloatTensor, Order
from interpreter.shapes import like_input, phantom
from netdef.arguments import arguments_of
from netdef.proto import OperatorDef
from netdef.tensors import Tensor


def channelwise_shape(x: Tensor, *parameters: Tensor, order: Order) -> Tensor:
    """The shape rule of an operator whose other inputs have one value for each channel."""
    return like_input(x, *(per_channel(values, x, order) for values in parameters))


@operator("AffineChannel", "AffineChannelNd", "AffineNd", shape=channelwise_shape, layer="scaling")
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


_LEARNING = Wiring("AffineChannelGradient", "dy x scale", "x scale bias")
set_rule(switched("is_learnable", _LEARNING, Wiring(_LEARNING.kind, "dy scale")), AffineChannel)


@operator(shape=lambda x, mean, std: channelwise_shape(x, mean, std, order="NCHW"))
def NormalizePlanarYUV(x: FloatTensor, mean: FloatTensor, std: FloatTensor) -> Tensor:
    """(x - mean) / std, with one mean and std for each channel."""
    return np.asarray((x - per_channel(mean, x, "NCHW")) / per_channel(std, x, "NCHW"))


@gradient(NormalizePlanarYUV)
def NormalizePlanarYUVGradient(dy: Tensor, std: Tensor) -> Tensor:
    return dy / per_channel(std, dy, "NCHW")


def _batch_norm_shape(x: Tensor, *parameters: Tensor, order: Order, is_test: bool) -> list[Tensor]:
    statistics = [phantom((x.shape[channel_axis(x, order)],), x.dtype)] * (0 if is_test else 4)
    return [channelwise_shape(x, *parameters, order=order), *statistics]


@operator(shape=_batch_norm_shape, auxiliary=(1, 2, 3, 4), layer="scaling")
def SpatialBN(
    x: FloatTensor,
    scale: FloatTensor,
    bias: FloatTensor,
    mean: FloatTensor,
    var: FloatTensor,
    *totals: FloatTensor,
    is_test: bool = False,
    num_batches: int = 1,
    epsilon: float = 1e-5,
    momentum: float = 0.9,
    order: Order = "NCHW",
) -> tuple[Tensor, ...]:
    """Batch normalisation, by the running statistics or in training by the batch's own.

    Training also gives the new running mean and variance, and the batch's mean and 1 / std.
    With `num_batches`, the batch is that many like x, and `totals` are their ChannelStats.
    """
    channelwise_shape(x, scale, bias, mean, var, *totals, order=order)
    scale, bias, mean, var = (values.reshape(-1) for values in (scale, bias, mean, var))

    def normalised(mean: Tensor, inverse_std: Tensor) -> Tensor:
        gain = scale * inverse_std
        return AffineChannel(x, gain, bias - mean * gain, order=order)

    if is_test:
        return (normalised(mean, 1 / np.sqrt(var + epsilon)),)
    if not x.size:
        return x, mean, var, np.zeros_like(mean), np.zeros_like(var)
    count = num_batches * x.size // len(mean)
    if num_batches == 1:
        batch_mean, batch_var = Moments(x, axes=all_but_channels(x, order), keepdims=False)
    elif len(totals) == 2:
        batch_mean, mean_square = (total.ravel() / count for total in totals)
        batch_var = mean_square - np.square(batch_mean)
    else:
        raise ValueError("num_batches needs two more inputs: the sums, and the sums of squares")
    unbiased = batch_var * (count / max(count - 1, 1))
    inverse_std = 1 / np.sqrt(batch_var + epsilon)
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
    others = all_but_channels(x, order)
    return [(dx if is_test else unexplained(dx, standard, others)) * inverse_std, dscale, dbias]


def _batch_norm_rule(op: OperatorDef, dys: Sequence[str], dxs: Sequence[str]) -> Backward:
    arguments = arguments_of(op)
    if arguments.get("num_batches", 1) != 1:
        raise ValueError("a SpatialBN with num_batches has no gradient")
    statistics = "mean var" if arguments.get("is_test") else "batch_mean inverse_std"
    outputs = "y new_mean new_var batch_mean inverse_std"
    wiring = Wiring("SpatialBNGradient", f"x scale dy {statistics}", "x scale bias", outputs)
    return wiring(op, dys, dxs)


set_rule(_batch_norm_rule, SpatialBN)


def unexplained(dy: Tensor, standard: Tensor, axes: int | tuple[int, ...]) -> Tensor:
    """The gradient of standardised values, minus the parts along their mean and variance."""
    along = (dy * standard).mean(axes, keepdims=True)
    return np.asarray(dy - dy.mean(axes, keepdims=True) - standard * along)
