"""Fully connected layers and their gradients."""

import math

from caffe2._perfkernels.normalization import channel_sums
from caffe2._perfkernels.routines import Draft, routine
from interpreter.axes import split_shape
from predictor.frontend.translation import need
from predictor.plan import elementwise
from predictor.plan.convolution import Convolution
from predictor.plan.products import HUGE_WEIGHT, dense, matmul
from predictor.plan.views import View

FEWEST_PRODUCTS = 1 << 18


@routine
def FC(b: Draft, x: View, w: View, bias: View, *, axis: int, axis_w: int) -> list[View]:
    rows, weight = _matrix(b, x, axis), _matrix(b, w, axis_w)
    need(rows.shape[0] > 1 and rows.shape[0] * w.size >= FEWEST_PRODUCTS, "numpy is as quick")
    need(w.size <= HUGE_WEIGHT, "a packed copy would take too much memory")
    y = b.output(rows.shape[0], weight.shape[0])
    dense(b, y, rows, Convolution(weight, bias=bias))
    return [y.reshaped(*x.shape[:axis], weight.shape[0])]


@routine
def FCGradient(b: Draft, x: View, w: View, dy: View, *, axis: int, axis_w: int) -> list[View]:
    rows, weight = _matrix(b, x, axis), _matrix(b, w, axis_w)
    need(rows.shape[1] == weight.shape[1], "its weights do not suit its input")
    need(2 * rows.shape[0] * w.size >= FEWEST_PRODUCTS, "numpy is as quick")
    dy = b.compact(dy).reshaped(rows.shape[0], weight.shape[0])
    dw, dx = b.output(*weight.shape), b.output(*rows.shape)
    matmul(b, dw, dy.transposed(1, 0), rows)
    matmul(b, dx, dy, weight)
    return [dw.reshaped(*w.shape), channel_sums(b, dy), dx.reshaped(*x.shape)]


def _matrix(b: Draft, x: View, axis: int) -> View:
    shape = [math.prod(sizes) for sizes in split_shape(x.shape, axis)]
    return elementwise.as_rows(b, elementwise.reshape(b, x, shape))
