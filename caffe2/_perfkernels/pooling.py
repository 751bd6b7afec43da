"""Pooling and its gradients."""

from caffe2._perfkernels.routines import Draft, channels_last, in_order, routine
from interpreter.ops.pool import pool_geometry
from interpreter.schema import Order
from interpreter.shapes import phantom
from interpreter.window import Geometry, Window
from predictor.frontend.ops.layers import check_window
from predictor.frontend.translation import need
from predictor.ir import kinds
from predictor.ir.graph import FLOAT32
from predictor.plan.views import View
from predictor.plan.windows import Sweep, pool, pool_parameters


@routine
def MaxPool(b: Draft, x: View, *, window: Window, order: Order) -> list[View]:
    return _pooled(b, x, kinds.Pool("max", _geometry(x, window, order)), order)


@routine
def AveragePool(
    b: Draft, x: View, *, window: Window, order: Order, count_include_pad: bool
) -> list[View]:
    return _pooled(b, x, kinds.Pool("mean", _geometry(x, window, order), count_include_pad), order)


@routine
def MaxPoolGradient(
    b: Draft, x: View, y: View, dy: View, *, window: Window, order: Order
) -> list[View]:
    return _gradient(b, x, y, dy, kinds.Pool("max", _geometry(x, window, order)), order)


@routine
def AveragePoolGradient(
    b: Draft, x: View, y: View, dy: View, *, window: Window, order: Order, count_include_pad: bool
) -> list[View]:
    kind = kinds.Pool("mean", _geometry(x, window, order), count_include_pad)
    return _gradient(b, x, y, dy, kind, order)


def _geometry(x: View, window: Window, order: Order) -> Geometry:
    geometry = pool_geometry(phantom(x.shape, FLOAT32), window, order)
    check_window(geometry)
    return geometry


def _pooled(b: Draft, x: View, kind: kinds.Pool, order: Order) -> list[View]:
    x = channels_last(x, order)
    y = b.output(x.shape[0], *kind.geometry.output, x.shape[-1])
    pool(b, y, x, kind)
    return [in_order(y, order)]


def _gradient(b: Draft, x: View, y: View, dy: View, kind: kinds.Pool, order: Order) -> list[View]:
    x, y, dy = (channels_last(view, order) for view in (x, y, dy))
    need(len(x.shape) == 4, "its input is not an image")
    need(y.shape == dy.shape and y.shape[1:3] == kind.geometry.output, "its inputs do not fit")
    dx, dy, sweep = b.output(*x.shape), b.compact(dy), Sweep.of(kind.geometry)
    maxima = [b.compact(x), b.compact(y)] if kind.function == "max" else []
    parameters = pool_parameters(dy, dx, kind, sweep)
    b.emit("pool_gradient", parameters, [dx, dy, *maxima], b.parts(x.size // 2))
    return [in_order(dx, order)]
