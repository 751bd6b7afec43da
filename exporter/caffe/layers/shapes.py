"""Layers that only move elements about."""

from collections.abc import Sequence
from itertools import cycle, islice, pairwise

import numpy as np

from exporter.caffe.builder import Blob, Builder, require, translates
from exporter.caffe.inputs import dummy_shapes
from interpreter.axes import axis_index
from netdef.proto import TensorProto


@translates("Split")
def _split(b: Builder, x: Blob) -> list[Blob]:
    return [x] * len(b.layer.top)


@translates("Silence")
def _silence(b: Builder, *xs: Blob) -> list[Blob]:
    return []


@translates("DummyData")
def _dummy_data(b: Builder) -> list[Blob]:
    p, count = b.layer.dummy_data_param, len(b.layer.top)
    require(all(filler.type == "constant" for filler in p.data_filler), "its values are random")
    shapes, values = dummy_shapes(p), [filler.value for filler in p.data_filler] or [0.0]
    require({len(shapes), len(values)} <= {1, count}, "it needs a shape and a filler for each top")
    pairs = islice(zip(cycle(shapes), cycle(values)), count)
    return [b.op("ConstantFill", shape=dims, value=value, rank=len(dims)) for dims, value in pairs]


@translates("Concat")
def _concat(b: Builder, first: Blob, *others: Blob) -> Blob:
    p = b.layer.concat_param
    axis = p.concat_dim if p.HasField("concat_dim") else p.axis
    return b.concat([first, *others], axis_index(axis, first.rank))


@translates("Slice")
def _slice(b: Builder, x: Blob) -> list[Blob]:
    p, count = b.layer.slice_param, len(b.layer.top)
    axis = axis_index(p.slice_dim if p.HasField("slice_dim") else p.axis, x.rank)
    if not p.slice_point:
        return b.ops(count, "Split", x, axis=axis)
    bounds, size = [0, *p.slice_point], x.shape[axis]
    rises = all(start < end for start, end in pairwise([*bounds, size or np.inf]))
    require(rises, f"its slice points should rise, inside axis {axis}; got {bounds[1:9]}")
    return [cut(b, x, axis, *span) for span in pairwise([*bounds, -1])]


def cut(b: Builder, x: Blob, axis: int, start: int, end: int | Blob) -> Blob:
    """Slice one axis, as Caffe2 slices only one at a time. An `end` of -1 means the end."""
    starts = [start if i == axis else 0 for i in range(x.rank)]
    ends = [end if i == axis else -1 for i in range(x.rank)]
    if isinstance(end, int):
        return b.op("Slice", x, starts=starts, ends=ends)
    return b.op("Slice", x, b.constant("starts", starts, np.int64), b.vector(ends))


@translates("Crop")
def _crop(b: Builder, x: Blob, like: Blob) -> Blob:
    p = b.layer.crop_param
    require(x.rank == like.rank, "its bottoms should have the same number of axes")
    axes = range(axis_index(p.axis, x.rank), x.rank)
    offsets = list(p.offset or [0]) * (len(axes) if len(p.offset) < 2 else 1)
    require(len(offsets) == len(axes), f"it has {len(offsets)} offsets for {len(axes)} axes")
    return cropped(b, x, like, axes, offsets)


def cropped(b: Builder, x: Blob, like: Blob, axes: Sequence[int], offsets: Sequence[int]) -> Blob:
    for axis, offset in zip(axes, offsets, strict=True):
        size, wanted = x.shape[axis], like.shape[axis]
        require(not (size and wanted) or offset + wanted <= size, "it crops past the edge")
        end = b.size(like, axis)
        end = b.op("Add", end, b.constant("offset", [offset], np.int64)) if offset else end
        x = cut(b, x, axis, offset, end)
    return x


@translates("Flatten")
def _flatten(b: Builder, x: Blob) -> Blob:
    p = b.layer.flatten_param
    first, last = axis_index(p.axis, x.rank), axis_index(p.end_axis, x.rank)
    require(first <= last, "its axis comes after its end_axis")
    if (first, last) == (1, x.rank - 1):
        return b.op("Flatten", x, rank=2)
    return _with_axes_replaced(b, x, first, last + 1, [-1])


@translates("Reshape")
def _reshape(b: Builder, x: Blob) -> Blob:
    p = b.layer.reshape_param
    start = p.axis if p.axis >= 0 else x.rank + p.axis + 1
    end = x.rank if p.num_axes == -1 else start + p.num_axes
    require(0 <= start <= end <= x.rank, f"its axis and num_axes lie outside {x.rank} axes")
    return _with_axes_replaced(b, x, start, end, list(p.shape.dim))


def _with_axes_replaced(b: Builder, x: Blob, start: int, end: int, sizes: list[int]) -> Blob:
    stay_in_place = end - start == len(sizes)
    later = [0 if stay_in_place else b.size(x, axis) for axis in range(end, x.rank)]
    return b.reshaped(x, [*[0] * start, *sizes, *later])


@translates("Permute")
def _permute(b: Builder, x: Blob) -> Blob:
    order = list(b.layer.permute_param.order)
    axes = order + [axis for axis in range(x.rank) if axis not in order]
    require(len(axes) == x.rank, f"{order[:9]} is not an order of {x.rank} axes")
    return b.op("Transpose", x, axes=axes)


@translates("Tile")
def _tile(b: Builder, x: Blob) -> Blob:
    p = b.layer.tile_param
    require(p.tiles > 0, "tiles should be positive")
    return b.op("Tile", x, tiles=p.tiles, axis=axis_index(p.axis, x.rank))


@translates("ShuffleChannel")
def _shuffle_channel(b: Builder, x: Blob) -> Blob:
    return b.op("ChannelShuffle", x, group=b.layer.shuffle_channel_param.group, kernel=1)


@translates("BatchReindex")
def _batch_reindex(b: Builder, x: Blob, places: Blob) -> Blob:
    return b.op("Gather", x, b.op("Cast", b.reshaped(places, [-1]), to=TensorProto.INT32))


@translates("Filter")
def _filter(b: Builder, first: Blob, *others: Blob) -> list[Blob]:
    """The last bottom says which items of the others to keep."""
    xs = [first, *others]
    chosen = b.op("NE", b.reshaped(xs.pop(), [-1]), b.constant("zero", 0))
    return [b.op("BooleanMask", x, chosen) for x in xs]
