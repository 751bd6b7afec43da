"""Steps for layer, group and local response normalisation."""

import math

from predictor.ir import kinds
from predictor.ir.graph import FLOAT32
from predictor.plan import elementwise
from predictor.plan.builder import Builder
from predictor.plan.steps import Parameters
from predictor.plan.views import View, require
from predictor.plan.windows import as_image, image_parameters


def layer_norm(
    b: Builder, kind: kinds.LayerNorm, x: View, scale: View | None, bias: View | None
) -> None:
    y, x, rows = _rows(b, b.result(over=x), x)
    parameters = {**vars(kind), "rows": rows, "activation": kind.activation._asdict()}
    vectors = [_vector(b, view, y) for view in (scale, bias)]
    b.emit("layer_norm", parameters, [y, x, *vectors], b.parts(y.size // 2))


def group_norm(b: Builder, kind: kinds.GroupNorm, x: View, scale: View, bias: View) -> None:
    y = b.result(over=x)
    shape = x.shape[0], math.prod(x.shape[1:-1]), x.shape[-1]
    x = as_image(elementwise.with_adjacent_channels(b, elementwise.reshape(b, x, shape)))
    y = as_image(y.reshaped(*shape))
    require(y.dtype == x.dtype == FLOAT32 and shape[2] % kind.groups == 0, "GroupNorm's image")
    images = {"y": image_parameters(y), "x": image_parameters(x)}
    parameters = {**vars(kind), **images, "activation": kind.activation._asdict()}
    parts = b.parts(y.size // 2)
    operands = [y, x, _vector(b, scale, y), _vector(b, bias, y), b.temporary([parts, 3, shape[2]])]
    b.emit("group_norm", parameters, operands, parts)


def lrn(b: Builder, kind: kinds.LRN, x: View) -> None:
    y, x, rows = _rows(b, b.result(), x)
    require(kind.size > 0 and kind.size % 2, "LRN needs an odd size")
    size = min(kind.size, 2 * y.shape[1] - 1)  # a wider window holds no more channels
    parts = b.parts(y.size * (3 + size // 8))
    scratch = b.temporary([parts, y.shape[1] + size + 16])
    parameters = {
        "rows": rows,
        "size": size,
        "scratch_step": scratch.strides[0],
        "scale": kind.alpha / kind.size,
        "beta": kind.beta,
        "bias": kind.bias,
    }
    b.emit("lrn", parameters, [y, x, scratch], parts)


def _rows(b: Builder, y: View, x: View) -> tuple[View, View, Parameters]:
    require(y.shape == x.shape and y.dtype == x.dtype == FLOAT32, "an output is unlike its input")
    x = elementwise.as_rows(b, x)
    y = y.reshaped(*x.shape)
    require(y.has_adjacent_channels, "an output is not rows")
    rows, channels = x.shape
    return (
        y,
        x,
        {"rows": rows, "channels": channels, "y_step": y.strides[0], "x_step": x.strides[0]},
    )


def _vector(b: Builder, view: View | None, y: View) -> View | None:
    """One number for each channel."""
    require(not view or (view.shape, view.dtype) == (y.shape[-1:], FLOAT32), "a scale or a bias")
    return view and elementwise.with_adjacent_channels(b, view)
