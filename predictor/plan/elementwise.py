"""Steps that visit each element once: copies, padding and element-wise functions."""

import math
from collections.abc import Sequence
from typing import Literal

import numpy as np

from interpreter.symbolic.sizes import hint, same, surely
from netdef.tensors import Shape
from predictor.ir.functions import COMPARISONS
from predictor.ir.graph import BOOL, FLOAT32, INTEGERS, NUMBERS
from predictor.ir.kinds import IDENTITY, Function
from predictor.ir.sharing import shared
from predictor.plan.builder import Builder
from predictor.plan.catalog import constant
from predictor.plan.steps import Parameters
from predictor.plan.views import View, merge_axes, require

SHORT_RUN = 8
RUN = 64
"""The number of pixels that are merged into one row when they have few channels."""


def loop_over(
    y: View, inputs: Sequence[View], order: Literal["as they are", "long first", "turned"]
) -> Parameters:
    """An nb_loop over y, and inputs that broadcast to it."""
    views = [y, *(view.broadcast(y.shape) for view in inputs)]
    axes = merge_axes(y.shape, [view.strides for view in views])[::-1] or [(1, (1,) * len(views))]
    require(len(axes) <= constant("max_rank"), "a loop has too many axes")
    # A copy transposes in blocks if its unit-stride input axis is next to the innermost axis.
    adjacent = [i for i, (_, steps) in enumerate(axes) if surely(steps[-1] == 1)]
    if order == "as they are":
        pass
    elif order == "turned" and adjacent and adjacent[0]:
        axes.insert(1, axes.pop(adjacent[0]))
    elif len(axes) > 1 and surely(axes[0][0] < SHORT_RUN) and hint(axes[0][0]) < hint(axes[1][0]):
        axes[:2] = axes[1], axes[0]  # each inner loop has overhead, so prefer a long strided one
    shape, steps = zip(*axes, strict=True)
    return {
        "rank": len(axes),
        "shape": shape,
        **dict(zip("yabc", zip(*steps, strict=True), strict=False)),
    }


def _emit(
    b: Builder, kernel: str, y: View, /, *inputs: View, cost: int = 1, **more: object
) -> None:
    turns = kernel == "copy" and y.dtype.itemsize == 4
    parameters = {"loop": loop_over(y, inputs, "turned" if turns else "long first"), **more}
    b.emit(kernel, parameters, [y, *inputs], b.parts(y.size * cost // 4))


def unary(b: Builder, y: View, x: View, function: Function) -> None:
    require(y.dtype == x.dtype == FLOAT32, "an operand is not float32")
    _emit(b, "unary", y, x, cost=3, activation=function._asdict())


def binary(b: Builder, name: str, y: View, *xs: View, activation: Function = IDENTITY) -> None:
    """`mul_add` takes three inputs."""
    dtype = xs[0].dtype
    alike = all(x.dtype == dtype for x in xs) and y.dtype == (
        BOOL if name in COMPARISONS else dtype
    )
    require(alike and len(xs) == 2 + (name == "mul_add"), "the operands do not suit the function")
    if dtype != FLOAT32:
        require(dtype in INTEGERS, "an operand is not an integer")
        _emit(b, "integer_arithmetic", y, *xs, cost=8, operation=name, y=y.dtype.name, x=dtype.name)
    elif name in COMPARISONS:
        _emit(b, "compare", y, *xs, cost=4, operation=name)
    else:
        for part in _in_long_rows(b, y, xs):
            _emit(b, "arithmetic", *part, cost=2, operation=name, activation=activation._asdict())


def _in_long_rows(b: Builder, y: View, xs: Sequence[View]) -> list[list[View]]:
    """Merge pixels into long rows that fill the vectors, repeating the constants to match."""
    operands, channels = [y, *xs], y.shape[-1] if y.shape else 1
    if not isinstance(channels, int) or channels < 2 or channels % 16 == 0 or channels > 64:
        return [operands]
    pixels = math.prod(y.shape[:-1])
    per_channel = [_is_per_channel(view, channels) for view in operands]
    are_dense = (
        v.is_dense and same(v.shape, y.shape)
        for v, c in zip(operands, per_channel, strict=True)
        if not c
    )
    if surely(pixels <= 1024) or not any(per_channel) or not all(are_dense):
        return [operands]

    def rows(view: View, first: int, count: int, width: int) -> View:
        if view.buffer.constant is not None and _is_per_channel(view, channels):
            repeated = shared(np.tile, shared(np.ravel, view.buffer.constant), RUN)
            return b.constant(repeated).sliced(0, 0, width)
        return view.reshaped(view.size).sliced(0, first, count * width).reshaped(count, width)

    whole, rest = pixels // RUN, pixels % RUN
    blocks = (0, whole, RUN * channels), (whole * RUN * channels, 1, rest * channels)
    return [[rows(view, *block) for view in operands] for block in blocks]


def _is_per_channel(view: View, channels: int) -> bool:
    is_whole = view.buffer.constant is not None and surely(view.size == view.buffer.size)
    return is_whole and view.is_dense and same(view.shape[-1:] * 2, (view.size, channels))


def select(b: Builder, y: View, condition: View, yes: View, no: View) -> None:
    require(condition.dtype == BOOL and y.dtype == yes.dtype == no.dtype, "Where's types")
    _emit(b, "select", y, condition, yes, no, cost=4, y=y.dtype.name)


def cast(b: Builder, y: View, x: View) -> View:
    sources = (FLOAT32,) if y.dtype == np.float16 else NUMBERS
    require(x.dtype in sources and y.dtype in NUMBERS, "Cast's types")
    _emit(b, "convert", y, x, cost=6, y=y.dtype.name, x=x.dtype.name)
    return y


def copy(b: Builder, y: View, x: View) -> View:
    require(y.dtype == x.dtype and y.dtype in NUMBERS, "no copy between these types")
    if not y.is_same(x):
        _emit(b, "copy", y, x, cost=2, y=y.dtype.name)
    return y


def compact(b: Builder, x: View) -> View:
    return copy(b, b.temporary(x.shape, x.dtype), x)


def dense(b: Builder, x: View) -> View:
    return x if x.is_dense else compact(b, x)


def reshape(b: Builder, x: View, shape: Sequence[int]) -> View:
    return x.try_reshape(shape) or compact(b, x).reshaped(*shape)


def with_adjacent_channels(b: Builder, x: View) -> View:
    return x if x.has_adjacent_channels else compact(b, x)


def along_rows(b: Builder, x: View, y: View) -> View:
    """x, copied if need be to have a stride of 0 or 1 along y's last axis longer than one."""
    steps = zip(y.shape, x.broadcast(y.shape).strides, strict=True)
    *_, step = 0, *(step for size, step in steps if not surely(size == 1))
    return x if surely(step == 0) or surely(step == 1) else compact(b, x)


def as_rows(b: Builder, x: View) -> View:
    """x as a matrix, with all axes but the last merged into the rows."""
    return with_adjacent_channels(b, reshape(b, x, (math.prod(x.shape[:-1]), x.shape[-1])))


def pad(b: Builder, y: View, x: View, before: Shape, mode: str, value: float = 0) -> View:
    """Put x inside y, and fill the margins from the last axis to the first."""
    blocks = [y]
    for axis, start in enumerate(before):
        blocks.append(blocks[-1].sliced(axis, start, x.shape[axis]))
    copy(b, blocks.pop(), x)
    filler = b.scalar(value, y.dtype) if mode == "constant" else None
    for axis, block in reversed(list(enumerate(blocks))):
        start, end = before[axis], before[axis] + x.shape[axis]
        margins = (start - 1, start, start, -1), (end, y.shape[axis] - end, end - 1, 1)
        for first, count, edge, outward in margins:
            if not surely(count == 0):
                step = -outward if mode == "reflect" else 0
                source = filler or block.sliced(axis, edge + step, count, step)
                copy(b, block.sliced(axis, first, count, outward), source)
    return y
