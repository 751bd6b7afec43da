"""Caffe2's quantised operators, as the usual nodes on quantised values. They round like QNNPACK."""

import math
from functools import partial

import numpy as np

from interpreter.axes import axis_index, split_shape
from interpreter.executor import Environment
from interpreter.ops.int8.elementwise import softmax_powers
from interpreter.ops.int8.moving import concat_axis
from interpreter.ops.joining import slice_ranges
from interpreter.symbolic.sizes import fixed
from netdef.errors import NetbrewError
from netdef.tensors import Shape
from predictor.frontend.ops import images, moving
from predictor.frontend.ops.layers import check_window, is_dense_transposed
from predictor.frontend.translation import Emitter, NoKernel, Result, need, translates
from predictor.ir import kinds
from predictor.ir.graph import FLOAT32, INT32, UINT8, Value, constant
from predictor.ir.quantised import (
    LARGEST_SUM,
    LARGEST_WINDOW,
    LEVELS,
    can_add,
    grid_of,
    largest_sum,
    multipliers,
)
from predictor.ir.sharing import shared

_RELU = kinds.Function("clamp", 0.0, math.inf)
_of_bytes = partial(translates, types=(UINT8,), quantised=True)


def _activation(e: Emitter) -> kinds.Function:
    return _RELU if e.operator.endswith("Relu") else kinds.IDENTITY


def _result(e: Emitter, kind: kinds.Kind, *xs: Value | None, shape: Shape | None = None) -> Value:
    grid = grid_of(e.outputs[0])
    return e.node(kind, *xs, shape=e.shape if shape is None else shape, dtype=UINT8, grid=grid)


@translates("Int8Quantize")
def _quantize(e: Emitter, x: Value) -> Result:
    return _result(e, kinds.Quantize(), x)


@_of_bytes("Int8Dequantize")
def _dequantize(e: Emitter, x: Value) -> Result:
    return e.node(kinds.Dequantize(), x, dtype=FLOAT32)


def _layer(e: Emitter, kind: kinds.Linear, x: Value, weight: Value, bias: Value | None) -> Value:
    outputs = e.shape[-1]
    offsets = bias.constant if bias else np.zeros(outputs, INT32)
    need(weight.constant is not None and offsets is not None, "its weights are not constants")
    assert offsets is not None
    largest = largest_sum(weight, outputs) + int(np.abs(offsets, dtype=np.int64).max())
    [ratio] = multipliers(grid_of(x), grid_of(weight), grid_of(e.outputs[0]).scale, 1)
    need(largest <= LARGEST_SUM and 2**-32 <= ratio < 1, "its sums need more than 32 bits")
    return _result(e, kind, x, weight, None, constant(shared(np.ravel, offsets)))


@_of_bytes("Int8Conv", "Int8ConvRelu")
def _convolution(e: Emitter, x: Value, w: Value, bias: Value | None = None) -> Result:
    need(x.rank == 4, "its input is not an image")
    check_window(g := e["window"].on(x.shape[1:3], w.shape[1:3]))
    kind = kinds.Conv(g, e["group"], activation=_activation(e), as_qnnpack=True)
    return _layer(e, kind, x, e.transposed(w, (0, 3, 1, 2)), bias)


@_of_bytes("Int8ConvTranspose")
def _transposed(e: Emitter, x: Value, w: Value, bias: Value | None = None) -> Result:
    need(x.rank == 4, "its input is not an image")
    check_window(g := e["window"].transposed_on(x.shape[1:3], w.shape[1:3], e["adj"].sizes))
    need(is_dense_transposed(g), "its stride leaves gaps")
    kind = kinds.ConvTranspose(g, e["group"], as_qnnpack=True)
    return _layer(e, kind, x, e.transposed(w, (0, 3, 1, 2)), bias)


@_of_bytes("Int8FC")
def _fully_connected(e: Emitter, x: Value, w: Value, bias: Value) -> Result:
    rows, weight = (e.reshaped(v, (v.shape[0], math.prod(v.shape[1:]))) for v in (x, w))
    return _layer(e, kinds.Dense(as_qnnpack=True), rows, weight, bias)


@_of_bytes("Int8Sum", "Int8Add", "Int8SumRelu", "Int8AddRelu")
def _sum(e: Emitter, *xs: Value) -> Result:
    need(len(xs) == 2, "it does not have two inputs")
    need(can_add(xs[0], xs[1], grid_of(e.outputs[0])), "its scales are too far apart")
    return _result(e, kinds.Binary("add", activation=_activation(e)), *xs)


@_of_bytes("Int8Relu", "Int8LeakyRelu", "Int8Sigmoid")
def _activation_by_table(e: Emitter, x: Value) -> Result:
    try:
        [table] = e.steps[0].compute([x.as_blob(LEVELS)], Environment())
    except NetbrewError:
        raise NoKernel("it refuses its inputs") from None
    return e.looked_up(x, table.data, UINT8, grid_of(e.outputs[0]))


@_of_bytes("Int8Softmax")
def _softmax(e: Emitter, x: Value) -> Result:
    rows, columns = split_shape(x.shape, e["axis"])
    shape = math.prod(rows), math.prod(map(fixed, columns))
    powers = constant(shared(softmax_powers, grid_of(x).scale, shape[1]))
    y = _result(e, kinds.ByteSoftmax(), e.reshaped(x, shape), powers, shape=shape)
    return e.reshaped(y, e.shape)


@_of_bytes(*(f"Int8{kind}Pool{relu}" for kind in ("Max", "Average") for relu in ("", "Relu")))
def _pool(e: Emitter, x: Value) -> Result:
    need(x.rank == 4, "its input is not an image")
    g = images.pool_window(e, x)
    if "Max" in e.operator:
        y = _result(e, kinds.Pool("max", g), x)
    else:
        area = math.prod(g.kernel)
        ratio = grid_of(x).scale / grid_of(e.outputs[0]).scale
        need(area <= LARGEST_WINDOW and 2**-30 < ratio < 2**19, "its window or scales are extreme")
        y = _result(e, kinds.Pool("mean", g, count_padding=True, as_qnnpack=True), x)
    if not e.operator.endswith("Relu"):
        return y
    return e.looked_up(y, np.maximum(LEVELS, grid_of(y).zero_point), UINT8, grid_of(y))


@_of_bytes("Int8Reshape", "Int8Flatten")
def _reshape(e: Emitter, x: Value, *_: Value) -> Result:
    return e.reshaped(x, e.shape)


@_of_bytes("Int8Transpose")
def _transpose(e: Emitter, x: Value) -> Result:
    return e.transposed(x, [axis % x.rank for axis in e["axes"]] or range(x.rank)[::-1])


@_of_bytes("Int8Concat")
def _concat(e: Emitter, *xs: Value) -> Result:
    need(not e["add_axis"], "it adds an axis")
    return e.concat(xs, concat_axis(e["axis"], e["order"]) % xs[0].rank)


@_of_bytes("Int8Slice")
def _slice(e: Emitter, x: Value, *bounds: Value) -> Result:
    if e["dim"] is None:
        return moving.slice_of(e, x, *bounds)
    axis = axis_index(e["dim"], x.rank)
    [part] = slice_ranges(x.shape[axis : axis + 1], (e["start_idx"],), (e["end_idx"],))
    need(not bounds, "it is given both bounds and an axis")
    return e.sliced(x, axis, part.start, e.shape[axis])


@_of_bytes("Int8ResizeNearest")
def _resize(e: Emitter, x: Value) -> Result:
    scales = [e["height_scale"], e["width_scale"]]
    if e["output_size"]:
        scales = [new / fixed(old) for new, old in zip(e["output_size"], x.shape[1:3], strict=True)]
    return images.repeated(e, x, 1, scales)


_of_bytes("Int8ChannelShuffle")(images.shuffle)
