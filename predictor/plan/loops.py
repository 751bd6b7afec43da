"""Steps that visit each element once: copies, padding and element-wise functions."""

from collections.abc import Sequence

import numpy as np

from netdef.tensors import Shape
from predictor.graph.ir import FLOAT32, INT32, UINT8
from predictor.graph.kinds import UNBOUNDED, Bounds
from predictor.plan.builder import Builder
from predictor.plan.memory import View, merge_axes, require
from predictor.plan.steps import Numbers

MAX_RANK = 6
SHORT_RUN = 8
RUN = 64
"""How many pixels of few channels are taken as one row."""

_CASTS = {
    (UINT8, FLOAT32): "byte_to_float",
    (INT32, FLOAT32): "int_to_float",
    (FLOAT32, UINT8): "float_to_byte",
}


def loop_numbers(y: View, inputs: Sequence[View], clamp: Bounds = UNBOUNDED) -> Numbers:
    """An nb_loop over y, and inputs that broadcast to it."""
    views = [y, *(view.broadcast(y.shape) for view in inputs)]
    axes = merge_axes(y.shape, [view.strides for view in views])
    require(len(axes) <= MAX_RANK and y.size, "a loop is empty or has too many axes")
    if len(axes) > 1 and axes[-1][0] < min(SHORT_RUN, axes[-2][0]):
        axes[-2:] = axes[-1], axes[-2]  # each run has a price, so a long strided one is cheaper
    axes = [(1, (0,) * len(views))] * (MAX_RANK - len(axes)) + axes
    shape, steps = zip(*axes, strict=True)
    per_view = dict(zip("yabc", zip(*steps, strict=True), strict=False))
    return {"shape": shape, **per_view, "range": clamp._asdict()}


def emit_loop(b: Builder, kernel: str, y: View, *inputs: View, clamp: Bounds = UNBOUNDED) -> None:
    b.emit(kernel, "nb_loop", loop_numbers(y, inputs, clamp), [y, *inputs], cycles=y.size / 2)


def emit_map(b: Builder, function: str, y: View, *inputs: View, clamp: Bounds = UNBOUNDED) -> None:
    require(all(view.dtype == FLOAT32 for view in (y, *inputs)), "an operand is not float32")
    kernel, (*_, channels) = f"map_{function}", y.shape
    pixels, operands = y.size // channels, [y, *inputs]
    per_channel = {
        view: view.buffer.constant
        for view in inputs
        if view.buffer.constant is not None and _is_per_channel(view, channels)
    }
    others = [view for view in operands if view not in per_channel]
    if not (
        per_channel
        and channels > 1
        and channels % 16
        and pixels > 1024
        and _are_dense(others, y.shape)
    ):
        emit_loop(b, kernel, y, *inputs, clamp=clamp)
        return

    # Short rows leave vectors part empty, so the constants are repeated and pixels run together.
    repeated = {view: b.constant(np.tile(np.ravel(c), RUN)) for view, c in per_channel.items()}
    rows, rest = divmod(pixels, RUN)
    for first, count, width in (0, rows, RUN * channels), (rows * RUN, 1, rest * channels):
        result, *sources = (
            repeated[view].sliced(0, 0, width)
            if view in repeated
            else View(view.buffer, view.offset + first * channels, (count, width), (width, 1))
            for view in operands
        )
        if width:
            emit_loop(b, kernel, result, *sources, clamp=clamp)


def _is_per_channel(view: View, channels: int) -> bool:
    whole = view.size == view.buffer.size and view == view.buffer.view(view.shape)
    return whole and view.shape[-1:] == (view.size,) == (channels,)


def _are_dense(views: Sequence[View], shape: Shape) -> bool:
    return all(
        v.shape == shape and merge_axes(shape, [v.strides]) == [(v.size, (1,))] for v in views
    )


def cast(b: Builder, y: View, x: View) -> None:
    emit_loop(b, _CASTS[x.dtype, y.dtype], y, x)


def copy(b: Builder, y: View, x: View) -> View:
    require(y.dtype == x.dtype and y.dtype.itemsize in (1, 4), "no copy between these types")
    if y != x and y.size:
        emit_loop(b, f"copy_{y.dtype.itemsize}", y, x)
    return y


def reshape(b: Builder, x: View, shape: Shape) -> View:
    return x.try_reshape(shape) or _compact(b, x).reshaped(*shape)


def with_adjacent_channels(b: Builder, x: View) -> View:
    return x if x.has_adjacent_channels else _compact(b, x)


def as_rows(b: Builder, x: View) -> View:
    """A matrix whose rows are those of the last axis."""
    return with_adjacent_channels(b, reshape(b, x, (x.size // x.shape[-1], x.shape[-1])))


def pad(b: Builder, y: View, x: View, before: Shape, mode: str, value: float = 0) -> View:
    """Put the image x inside y, and fill the margins: first at its sides, then above and below."""
    rows = y.sliced(1, before[0], x.shape[1])
    copy(b, rows.sliced(2, before[1], x.shape[2]), x)
    filler = b.scalar(value, y.dtype) if mode == "constant" else None
    for axis, image in (2, rows), (1, y):
        start, end = before[axis - 1], before[axis - 1] + x.shape[axis]
        for first, count, edge, outward in (
            (start - 1, start, start, -1),
            (end, y.shape[axis] - end, end - 1, 1),
        ):
            step = -outward if mode == "reflect" else 0
            source = filler or image.sliced(axis, edge + step, count, step)
            copy(b, image.sliced(axis, first, count, outward), source)
    return y


def _compact(b: Builder, x: View) -> View:
    return copy(b, b.temporary(x.shape, x.dtype), x)
