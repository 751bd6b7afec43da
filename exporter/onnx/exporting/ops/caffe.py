"""Caffe's layers that have no operator in Caffe2."""

import numpy as np

from exporter.onnx.exporting.arrays import (
    END,
    Size,
    arange,
    cast,
    clip,
    concat,
    cut,
    expand,
    full,
    reshape,
    size,
    sizes,
    take,
    transpose,
    unsqueeze,
    vector,
)
from exporter.onnx.exporting.graph import Value, constant, node, nodes
from exporter.onnx.exporting.ops.convolution import AveragePool, MaxPool
from exporter.onnx.exporting.table import exports
from interpreter.ops import caffe
from interpreter.ops.detection import ssd
from interpreter.schema import Floats, Ints
from interpreter.shapes import phantom
from interpreter.window import Window
from netdef.tensors import Tensor

_IMAGE = slice(2, None)
_LOWEST = float(np.finfo(np.float32).min)


def _one_plane(x: Value) -> Tensor:
    return phantom((1, 1, *x.fixed(_IMAGE)))


@exports
def Interp(x: Value, like: Value | None = None, *, size: Ints, shrink: int, zoom: int) -> Value:
    new: list[Size] = sizes(like)[2:] if like else [*size]
    new = new or [(old - 1) // shrink * zoom + 1 for old in sizes(x)[2:]]
    how = {"coordinate_transformation_mode": "align_corners", "mode": "linear"}
    y = node("Resize", x, None, None, vector([*sizes(x)[:2], *new]), **how)
    y.shape = (*x.dims[:2], *(n if isinstance(n, int) else None for n in new))
    return y


@exports
def GridPool(x: Value, *, bins: int, mode: str) -> Value:
    window = caffe.grid_window(x.fixed(_IMAGE), bins)
    if mode == "max":
        return MaxPool(x, window=window, order="NCHW")
    return AveragePool(x, window=window, order="NCHW", count_include_pad=True)


@exports
def MaxPoolMask(x: Value, *, window: Window) -> Value:
    """ONNX's indices run over the whole batch, and Caffe's over one plane."""
    g, pixels = window.on(x.fixed(_IMAGE)), _one_plane(x).size
    how = {"kernel_shape": g.kernel, "strides": g.stride, "pads": g.before + g.after}
    return cast(node("Mod", nodes(2, "MaxPool", x, **how)[1], pixels), x.dtype)


@exports
def MaxUnpool(x: Value, mask: Value, *, size: Ints, scales: Floats, trims: Ints) -> Value:
    plane, leading = _one_plane(x), sizes(x)[:2]
    unpooled = caffe.unpooled_shape(plane, plane, size=size, scales=scales, trims=trims)
    places, values = (reshape(v, [*leading, plane.size]) for v in (cast(mask, np.int64), x))
    y = node("ScatterElements", full([*leading, unpooled.size], 0), places, values, axis=2)
    return reshape(y, [*leading, *unpooled.shape[2:]])


@exports
def PriorBox(features: Value, image: Value, *, priors: ssd.Priors) -> Value:
    return constant(ssd.PriorBox(_one_plane(features), _one_plane(image), priors=priors))


@exports
def DetectionOutput(
    offsets: Value,
    scores: Value,
    priors: Value,
    *,
    decoding: ssd.Decoding,
    selection: ssd.Selection,
) -> Value:
    """Each (image, class) pair is passed to NonMaxSuppression as one batch item."""
    batch, classes, count = size(offsets, 0), decoding.classes, priors.fixed()[2] // 4
    offsets = reshape(offsets, [batch, count, decoding.box_sets, 4])
    boxes = _decoded(transpose(offsets, 0, 2, 1, 3), reshape(priors, [-1, count, 4]), decoding)
    scores = transpose(reshape(scores, [batch, count, classes]), 0, 2, 1)
    is_wanted = np.arange(classes)[:, None] != selection.background
    scores = node("Where", is_wanted, scores, _LOWEST)

    each = _at_most(selection.most_of_a_class, count)
    scores, best = nodes(2, "TopK", scores, [each], axis=2)
    boxes = expand(boxes, [batch, classes, count, 4])
    boxes = reshape(node("GatherND", boxes, unsqueeze(best, 3), batch_dims=2), [-1, each, 4])
    # In Caffe, a box with inverted corners overlaps nothing.
    near, far = nodes(2, "Split", boxes, [2, 2], axis=-1)
    rule = [END], [min(selection.overlap, 1.0)], [max(selection.least_score, _LOWEST)]
    upright = concat([near, node("Max", near, far)], -1)
    kept = node("NonMaxSuppression", upright, reshape(scores, [-1, 1, each]), *rule)
    kept = take(kept, 0, 1) * each + take(kept, 2, 1)

    flat = reshape(scores, [-1])
    survivors = node("ScatterElements", full([size(flat, 0)], _LOWEST), kept, take(flat, kept))
    survivors = reshape(survivors, [batch, classes * each])
    values, best = nodes(2, "TopK", survivors, [_at_most(selection.most, classes * each)], axis=1)
    best = reshape(best + unsqueeze(arange(batch), 1) * (classes * each), [-1])
    places = take(best, node("NonZero", reshape(values, [-1]) > _LOWEST))
    columns = [places // (classes * each), node("Mod", places // each, classes)]
    columns = [*(cast(column, np.float32) for column in columns), take(flat, places)]
    box = take(reshape(boxes, [-1, 4]), take(places, 0))
    return _or_blank(concat([transpose(concat(columns, 0), 1, 0), box], 1), batch)


def _at_most(limit: int, count: int) -> int:
    return count if limit < 0 else min(limit, count)


def _decoded(offsets: Value, priors: Value, decoding: ssd.Decoding) -> Value:
    anchors = take(priors, 0)
    offsets = offsets * take(priors, 1) if decoding.uses_variances else offsets
    near, far = nodes(2, "Split", anchors, [2, 2], axis=-1)
    sides = far - near
    if decoding.code == "CENTER_SIZE":
        shift, growth = nodes(2, "Split", offsets, [2, 2], axis=-1)
        centres, reach = near + sides / 2 + shift * sides, node("Exp", growth) * sides / 2
        boxes = concat([centres - reach, centres + reach], -1)
    elif decoding.code == "CORNER_SIZE":
        boxes = anchors + offsets * concat([sides, sides], -1)
    else:
        boxes = anchors + offsets
    return clip(boxes, 0, 1) if decoding.clip else boxes


def _or_blank(rows: Value, batch: Size) -> Value:
    """The detections, or if there are none, a row of -1 for each image, as Caffe gives."""
    images = unsqueeze(cast(arange(batch), np.float32), 1)
    blank = concat([images, full([batch, ssd.ROW - 1], -1)], 1)
    count = node("Shape", rows, end=1)
    rows = cut(concat([rows, blank], 0), 0, 0, node("Where", count > 0, count, vector([batch])))
    y = unsqueeze(rows, 0, 1)
    y.shape = (1, 1, None, ssd.ROW)
    return y
