"""Convolution, its transpose, and their gradients. Here images and filters have channels last."""

import math
from dataclasses import astuple, replace

from caffe2._perfkernels.normalization import channel_sums
from caffe2._perfkernels.routines import Draft, channels_last, in_order, routine
from interpreter.ops.conv import conv_geometry, transposed_geometry
from interpreter.schema import Order
from interpreter.shapes import phantom
from interpreter.window import Adjustment, Geometry, Window
from netdef.tensors import Tensor
from predictor.frontend.ops.layers import check_window, is_dense_transposed
from predictor.frontend.translation import need
from predictor.ir.graph import FLOAT32
from predictor.plan import elementwise, transposed
from predictor.plan.convolution import (
    MACS_PER_CYCLE,
    Convolution,
    conv_parameters,
    convolve,
    convolve_any,
    is_depthwise,
    split_groups,
)
from predictor.plan.products import matmul
from predictor.plan.views import View, require
from predictor.plan.windows import Sweep

FEW_CHANNELS = 8
"""Fewer channels than this would leave most of a vector's lanes empty."""
WINOGRAD_CHANNELS, WINOGRAD_PIXELS = 16, 160
"""Smaller layers skip Winograd: they round as plain sums, and would not repay its transform."""
MOST_TAPS = 128
"""Where each filter tap needs a kernel call, more taps would take longer to plan than to run."""


@routine
def Conv(
    b: Draft,
    x: View,
    w: View,
    bias: View | None = None,
    *,
    window: Window,
    group: int,
    order: Order,
) -> list[View]:
    x, w = channels_last(x, order), channels_last(w, order)
    geometry = conv_geometry(*_stand_ins(x, w, bias), window, group)
    return [in_order(_correlate(b, x, w, bias, geometry, group), order)]


@routine
def ConvGradient(
    b: Draft, x: View, w: View, dy: View, *, window: Window, group: int, order: Order, no_bias: bool
) -> list[View]:
    x, w, dy = channels_last(x, order), channels_last(w, order), b.compact(channels_last(dy, order))
    geometry = conv_geometry(*_stand_ins(x, w, None), window, group)
    dw = _filter_gradient(b, x, w, dy, geometry, group, order)
    dx = _stamp(b, dy, w, None, replace(geometry, output=x.shape[1:-1]), group)
    return [dw, *([] if no_bias else [channel_sums(b, dy)]), in_order(dx, order)]


@routine
def ConvTranspose(
    b: Draft,
    x: View,
    w: View,
    bias: View | None = None,
    *,
    window: Window,
    adj: Adjustment,
    group: int,
    order: Order,
) -> list[View]:
    x, w = b.compact(channels_last(x, order)), channels_last(w, order)
    geometry = transposed_geometry(*_stand_ins(x, w, bias), window, adj, group)
    return [in_order(_stamp(b, x, w, bias, geometry, group), order)]


@routine
def ConvTransposeGradient(
    b: Draft,
    x: View,
    w: View,
    dy: View,
    *,
    window: Window,
    adj: Adjustment,
    group: int,
    order: Order,
    no_bias: bool,
) -> list[View]:
    x, w, dy = channels_last(x, order), channels_last(w, order), b.compact(channels_last(dy, order))
    geometry = transposed_geometry(*_stand_ins(x, w, None), window, adj, group)
    need(dy.shape[1:-1] == geometry.output, "its gradient has another shape")
    geometry = replace(geometry, output=x.shape[1:-1])
    dw = _filter_gradient(b, dy, w, b.compact(x), geometry, group, order)
    dx = _correlate(b, dy, w, None, geometry, group)
    return [dw, *([] if no_bias else [channel_sums(b, dy)]), in_order(dx, order)]


def _stand_ins(x: View, w: View, bias: View | None) -> tuple[Tensor, Tensor, Tensor | None]:
    """Channels-first phantoms of the operands, on which to run the operators' own checks."""
    need(len(x.shape) == len(w.shape) > 2, "its filters do not suit its input")
    need(len(w.shape) < 5 or w.shape[1] <= MOST_TAPS, "its filters are too large")
    image, filters = (phantom(in_order(view, "NCHW").shape, FLOAT32) for view in (x, w))
    return image, filters, bias and phantom(bias.shape, FLOAT32)


def _allow_winograd(b: Draft, y: View, x: View) -> None:
    """Allow Winograd for large layers with little padding, which its tiles cannot skip."""
    made, given = (math.prod(image.shape[:-1]) for image in (y, x))
    is_wide = min(y.shape[-1], x.shape[-1]) >= WINOGRAD_CHANNELS
    b.options = b.options._replace(winograd=is_wide and WINOGRAD_PIXELS <= made < 1.5 * given)


def _correlate(b: Draft, x: View, w: View, bias: View | None, g: Geometry, group: int) -> View:
    check_window(g)
    y = b.output(x.shape[0], *g.output, w.shape[0])
    _allow_winograd(b, y, x)
    convolve_any(b, y, b.compact(x), Convolution(split_groups(w, group), bias=bias), g)
    return y


def _stamp(b: Draft, x: View, w: View, bias: View | None, g: Geometry, group: int) -> View:
    """The transpose of `_correlate`, as a 2-D transposed convolution per frame of the filter."""
    check_window(g)
    shape = x.shape[0], *g.output, w.shape[-1] * group
    x, w, (time, plane) = _as_video(x), _as_video(w), _time_and_plane(g)
    frames = x.reshaped(x.shape[0] * x.shape[1], *x.shape[2:])
    stamps = [
        _stamp_images(b, frames, _frame(w, tap), bias, plane, group) for tap in range(w.shape[1])
    ]
    if time.is_pointwise and time.output == x.shape[1:2]:
        return stamps[0].reshaped(*shape)
    need(not bias, "a bias would miss some frames")
    length = time.before[0] + time.output[0] + time.after[0]
    total = b.temporary((x.shape[0], length, *stamps[0].shape[1:]))
    elementwise.copy(b, total, b.scalar(0))
    for tap, stamp in enumerate(stamps):
        met = total.sliced(1, tap * time.dilation[0], x.shape[1], time.stride[0])
        b.formula("add", met, stamp.reshaped(*met.shape), out=met)
    kept = total.sliced(1, time.before[0], time.output[0])
    return elementwise.copy(b, b.output(*kept.shape), kept).reshaped(*shape)


def _as_video(x: View) -> View:
    return x.reshaped(x.shape[0], *[1] * (5 - len(x.shape)), *x.shape[1:])


def _frame(w: View, tap: int) -> View:
    return w.sliced(1, tap, 1).reshaped(w.shape[0], *w.shape[2:])


def _time_and_plane(g: Geometry) -> tuple[Geometry, Geometry]:
    """Extend a window to three axes, and split it into its temporal and its spatial part."""
    usual = 1, 1, 1, 0, 0, 1
    fields = [(size, size, *own)[-3:] for size, own in zip(usual, astuple(g), strict=True)]
    return Geometry(*(own[:1] for own in fields)), Geometry(*(own[1:] for own in fields))


def _stamp_images(b: Draft, x: View, w: View, bias: View | None, g: Geometry, group: int) -> View:
    shape = x.shape[0], *g.output, w.shape[-1] * group
    if group == 1 and (shape[-1] < FEW_CHANNELS or not is_dense_transposed(g)):
        sums, y = _sums_of_stamps(b, x, w, g), b.output(*shape)
        return b.formula("add", sums, bias, out=y) if bias else elementwise.copy(b, y, sums)
    need(is_dense_transposed(g), "its stride leaves gaps")
    y, filters = b.output(*shape), split_groups(w, group).transposed(0, 4, 2, 3, 1)
    _allow_winograd(b, y, x)
    for outputs, taps, sweep in transposed.split(y, filters, g):
        convolve(b, outputs, x, Convolution(taps, bias=bias), sweep)
    return y


def _sums_of_stamps(b: Draft, x: View, w: View, g: Geometry) -> View:
    """Transposed convolution as one matrix product for all taps, followed by col2im."""
    need(math.prod(g.kernel) <= MOST_TAPS, "its filters are too large")
    (batch, *image, inputs), channels = x.shape, w.shape[-1]
    rows, filters = (
        x.reshaped(x.size // inputs, inputs),
        b.compact(w).reshaped(inputs, w.size // inputs),
    )
    canvas_shape = [batch, *map(sum, zip(g.before, g.output, g.after, strict=True)), channels]
    if channels < FEW_CHANNELS:  # channels first, so that a row of pixels fills the vectors
        stamps = b.temporary((filters.shape[1], rows.shape[0]))
        matmul(b, stamps, filters.transposed(1, 0), rows.transposed(1, 0))
        stamps, axes = stamps.transposed(1, 0), (3, 0, 1, 2)
    else:
        stamps, axes = b.temporary((rows.shape[0], filters.shape[1])), (0, 1, 2, 3)
        matmul(b, stamps, rows, filters)
    canvas = elementwise.copy(b, b.temporary([canvas_shape[a] for a in axes]), b.scalar(0))
    canvas = canvas.transposed(*map(axes.index, range(4)))
    for index, tap in enumerate(replace(g, output=tuple(image)).taps()):
        met = canvas
        for axis, (places, count) in enumerate(zip(tap, image, strict=True), 1):
            met = met.sliced(axis, places.start, count, places.step)
        stamp = stamps.sliced(1, index * channels, channels).reshaped(*met.shape)
        met = met.transposed(*axes)
        b.formula("add", met, stamp.transposed(*axes), out=met)
    return canvas.sliced(1, g.before[0], g.output[0]).sliced(2, g.before[1], g.output[1])


def _filter_gradient(
    b: Draft, x: View, w: View, dy: View, g: Geometry, group: int, order: Order
) -> View:
    """The filter gradient of `_correlate`, in C order, which suits the optimisers."""
    check_window(g)
    need(dy.shape[1:-1] == g.output, "its gradient has another shape")
    if any(g.before + g.after):
        sides = map(sum, zip(g.before, x.shape[1:-1], g.after, strict=True))
        padded = b.temporary((x.shape[0], *sides, x.shape[-1]))
        x = elementwise.pad(b, padded, b.compact(x), (0, *g.before, 0), "constant")
    sums, (time, plane) = b.temporary((*w.shape[1:], w.shape[0])), _time_and_plane(g)
    x, w, dy, images = _as_video(x), _as_video(w), _as_video(dy), dy.shape[0] * time.output[0]
    dy, layer = dy.reshaped(images, *dy.shape[2:]), Convolution(split_groups(_frame(w, 0), group))
    sweep = Sweep(plane.kernel, plane.stride, plane.dilation)
    for size, k, s, d, count in zip(x.shape[2:4], *sweep[:3], plane.output, strict=True):
        require((count - 1) * s + (k - 1) * d < size, "a window reaches outside the image")
    by_tap = sums.reshaped(w.shape[1], sums.size // w.shape[1])
    for tap in range(w.shape[1]):
        met = x.sliced(1, tap * time.dilation[0], time.output[0], time.stride[0])
        met = b.compact(elementwise.reshape(b, met, (images, *x.shape[2:])))
        layer.check(dy, met, sweep)
        b.emit(
            "depthwise_filter_gradient" if is_depthwise(layer.weight) else "filter_gradient",
            conv_parameters(dy, met, layer, sweep),
            [by_tap.sliced(0, tap, 1), met, dy],
            b.parts(dy.size * math.prod(w.shape[2:]) // MACS_PER_CYCLE),
        )
    found = in_order(sums.transposed(len(g.kernel) + 1, *range(len(g.kernel) + 1)), order)
    return elementwise.copy(b, b.output(*found.shape), found)
