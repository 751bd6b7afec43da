"""Steps for fully connected layers, pooling and normalisation."""

import math

from interpreter.window import Geometry
from predictor.graph import kinds
from predictor.graph.ir import FLOAT32
from predictor.graph.kinds import UNBOUNDED, Bounds
from predictor.plan import loops
from predictor.plan.builder import Builder
from predictor.plan.convolution import Filter, convolve
from predictor.plan.images import Sweep, image_numbers
from predictor.plan.memory import View, require
from predictor.plan.steps import Numbers, named

LARGEST_PACKED_DENSE = 4 << 20
"""Larger weights are used where they lie, since a packed copy would double a model's memory."""
ROWS_WORTH_PACKING = 12
"""With fewer, it does not pay to pack a matrix in every run."""


def dense(b: Builder, y: View, x: View, kind: kinds.Dense) -> None:
    weight, bias = b.constant(kind.weight), b.optional(kind.bias)
    (rows, inputs), outputs = x.shape, y.shape[1]
    f = Filter(weight.reshaped(1, outputs, 1, 1, inputs), bias=bias, clamp=kind.clamp)
    images = y.reshaped(1, 1, rows, outputs), x.reshaped(1, 1, rows, inputs)
    if (rows > 2 or inputs < 64) and weight.size <= LARGEST_PACKED_DENSE:
        convolve(b, *images, f, Sweep((1, 1)))
    else:
        f.check(*images, Sweep((1, 1)))
        _dot_products(b, y, x, weight, bias, kind.clamp)


def matmul(b: Builder, y: View, left: View, right: View) -> None:
    axes, (rows, outputs) = range(len(right.shape)), y.shape[-2:]
    weight = right.transposed(*axes[:-2], axes[-1], axes[-2])
    if rows < ROWS_WORTH_PACKING or outputs < 8 or weight.size > LARGEST_PACKED_DENSE:
        _dot_products(b, y, left, weight)
        return
    # Each pair of matrices is one group of a pointwise convolution.
    groups, inputs = math.prod(y.shape[:-2]), left.shape[-1]
    x = loops.reshape(b, left, (groups, rows, inputs)).transposed(1, 0, 2)
    x = loops.reshape(b, x, (1, 1, rows, groups * inputs))
    f = Filter(loops.reshape(b, weight, (groups, outputs, 1, 1, inputs)))
    products = b.temporary((rows, groups, outputs))
    convolve(b, products.reshaped(1, 1, rows, groups * outputs), x, f, Sweep((1, 1)))
    loops.copy(b, y.reshaped(groups, rows, outputs), products.transposed(1, 0, 2))


def _dot_products(
    b: Builder, y: View, x: View, weight: View, bias: View | None = None, clamp: Bounds = UNBOUNDED
) -> None:
    """Each row of x with each row of the weight, for each pair of matrices."""
    matrices, (rows, outputs), inputs = math.prod(y.shape[:-2]), y.shape[-2:], x.shape[-1]
    y = y.reshaped(matrices, rows, outputs)
    x = loops.with_adjacent_channels(b, loops.reshape(b, x, (matrices, rows, inputs)))
    weight = loops.with_adjacent_channels(b, loops.reshape(b, weight, (matrices, outputs, inputs)))
    _require_floats(y, x, weight)
    matrix_steps, steps, _ = zip(y.strides, x.strides, weight.strides, strict=True)
    numbers: Numbers = {
        **named("matrices rows outputs inputs", (*y.shape, inputs)),
        **named("y_step x_step weight_step", steps),
        **named("y_matrix_step x_matrix_step weight_matrix_step", matrix_steps),
        "range": clamp._asdict(),
    }
    b.emit("fc", "nb_fc", numbers, [y, x, weight, bias], weight.size * (rows + 3) / 16)


def pool(
    b: Builder, kernel: str, y: View, x: View, geometry: Geometry, count_padding: bool = False
) -> None:
    x, sweep = loops.with_adjacent_channels(b, x), Sweep.of(geometry)
    _require_floats(y, x)
    require(y.shape[::3] == x.shape[::3], "pooling changes the batch or the channels")
    for axis in 0, 1:
        last = (y.shape[axis + 1] - 1) * sweep.stride[axis] - sweep.before[axis]
        touches = sweep.before[axis] < sweep.kernel[axis] and last < x.shape[axis + 1]
        require(touches, "a pooling window holds no pixel")
    numbers: Numbers = {
        "y": image_numbers(y),
        "x": image_numbers(x),
        "window": sweep.numbers(),
        "count_padding": count_padding,
    }
    b.emit(kernel, "nb_pool", numbers, [y, x], y.size * math.prod(sweep.kernel) / 6)


def softmax(b: Builder, y: View, x: View) -> None:
    y, x, numbers = _rows(b, y, x)
    b.emit("softmax", "nb_rows", numbers, [y, x], y.size * 4)


def standardise(b: Builder, y: View, x: View, epsilon: float) -> None:
    y, x, rows = _rows(b, y, x)
    b.emit("standardise", "nb_standardise", {"rows": rows, "epsilon": epsilon}, [y, x], y.size)


def lrn(b: Builder, y: View, x: View, kind: kinds.LRN) -> None:
    y, x, rows = _rows(b, y, x)
    require(kind.size > 0 and kind.size % 2, "LRN needs an odd size")
    size = min(kind.size, 2 * y.shape[1] - 1)  # a wider window holds no more channels
    scale, cycles = kind.alpha / kind.size, y.size * (3 + size / 8)
    scratch = b.temporary([b.parts(cycles), y.shape[1] + size + 16])
    numbers: Numbers = {
        "rows": rows,
        "size": size,
        "scratch_step": scratch.strides[0],
        "scale": scale,
        "beta": kind.beta,
        "bias": kind.bias,
    }
    b.emit("lrn", "nb_lrn", numbers, [y, x, scratch], cycles)


def instance_norm(b: Builder, y: View, x: View, kind: kinds.InstanceNorm) -> None:
    x = loops.with_adjacent_channels(b, x)
    scale, bias = b.constant(kind.scale), b.constant(kind.bias)
    _require_floats(y, x, scale, bias)
    require(y.shape == x.shape and scale.size == bias.size == x.shape[3], "InstanceNorm's shapes")
    numbers: Numbers = {"y": image_numbers(y), "x": image_numbers(x), "epsilon": kind.epsilon}
    b.emit("instance_norm", "nb_instance_norm", numbers, [y, x, scale, bias], y.size)


def _rows(b: Builder, y: View, x: View) -> tuple[View, View, Numbers]:
    require(y.shape == x.shape and y.size, "an output is empty or not of its input's shape")
    x = loops.as_rows(b, x)
    y = y.reshaped(*x.shape)
    _require_floats(y, x)
    rows, channels = x.shape
    numbers = {"rows": rows, "channels": channels, "y_step": y.strides[0], "x_step": x.strides[0]}
    return y, x, numbers


def _require_floats(*views: View) -> None:
    fit = all(view.dtype == FLOAT32 and view.has_adjacent_channels for view in views)
    require(fit, "an operand is not rows of float32")
