"""Batch normalisation and its gradient."""

from caffe2._perfkernels.routines import Draft, channels_last, in_order, routine
from interpreter.schema import Order
from predictor.frontend.translation import need
from predictor.ir.kinds import Function
from predictor.plan import elementwise
from predictor.plan.steps import named
from predictor.plan.views import View, require


@routine
def AffineChannel(b: Draft, x: View, scale: View, bias: View, *, order: Order) -> list[View]:
    x = _image(b, x, order, scale, bias)
    return [in_order(b.formula("mul_add", x, scale, bias, out=b.output(*x.shape)), order)]


@routine
def SpatialBN(
    b: Draft,
    x: View,
    scale: View,
    bias: View,
    mean: View,
    var: View,
    *totals: View,
    is_test: bool,
    num_batches: int,
    epsilon: float,
    momentum: float,
    order: Order,
) -> list[View]:
    need(num_batches == 1 and not totals, "its statistics are those of several batches")
    x, f = _image(b, x, order, scale, bias, mean, var), b.formula

    def normalised(mean: View, inverse_std: View) -> View:
        gain = f("mul", scale, inverse_std)
        shift = f("sub", bias, f("mul", mean, gain))
        return in_order(f("mul_add", x, gain, shift, out=b.output(*x.shape)), order)

    def running(old: View, new: View, weight: float) -> View:
        return f("mul_add", old, momentum, f("mul", new, weight), out=b.output(old.size))

    if is_test:
        return [normalised(mean, _inverse_std(b, var, epsilon))]
    count = x.size // mean.size
    batch_mean = f("div", channel_sums(b, x), count, out=b.output(mean.size))
    batch_var = f("div", channel_sums(b, x, batch_mean, x, batch_mean), count)
    inverse_std = _inverse_std(b, batch_var, epsilon)
    return [
        normalised(batch_mean, inverse_std),
        running(mean, batch_mean, 1 - momentum),
        running(var, batch_var, (1 - momentum) * count / max(count - 1, 1)),
        batch_mean,
        inverse_std,
    ]


@routine
def SpatialBNGradient(
    b: Draft,
    x: View,
    scale: View,
    dy: View,
    mean: View,
    spread: View,
    *,
    is_test: bool,
    epsilon: float,
    order: Order,
) -> list[View]:
    need(x.shape == dy.shape, "its gradient has another shape")
    x, dy, f = _image(b, x, order, scale, mean, spread), _image(b, dy, order), b.formula
    inverse_std = _inverse_std(b, spread, epsilon) if is_test else spread
    dscale = f("mul", channel_sums(b, x, b.compact(mean), dy), inverse_std, out=b.output(mean.size))
    dbias, gain, dx = channel_sums(b, dy), f("mul", scale, inverse_std), b.output(*x.shape)
    if is_test:
        f("mul", dy, gain, out=dx)
    else:  # minus the parts along the batch's mean and variance
        share = f("div", gain, -(x.size // mean.size))
        slope = f("mul", f("mul", dscale, inverse_std), share)
        f("mul_add", x, slope, f("sub", f("mul", dbias, share), f("mul", mean, slope)), out=dx)
        f("mul_add", dy, gain, dx, out=dx)
    return [in_order(dx, order), dscale, dbias]


def channel_sums(
    b: Draft,
    x: View,
    centre: View | None = None,
    other: View | None = None,
    other_centre: View | None = None,
) -> View:
    """The per-channel sum of (x - centre) * (other - other_centre), in an output buffer."""
    channels, operands = x.shape[-1], [x, centre, other, other_centre]
    for view, size in zip(operands, [x.size, channels] * 2, strict=True):
        require(not view or (view.is_dense and view.size == size), "a sum's operands")
    sums = b.output(channels)
    rows = named("rows channels x_step", (x.size // channels, channels, channels))
    b.emit("channel_sums", rows, [sums, *operands], b.parts(x.size // 8))
    return sums


def _image(b: Draft, x: View, order: Order, *vectors: View) -> View:
    x = channels_last(x, order)
    need(all(vector.shape == x.shape[-1:] for vector in vectors), "it is not one for each channel")
    return b.compact(x)


def _inverse_std(b: Draft, var: View, epsilon: float) -> View:
    inverse = b.output(var.size)
    elementwise.unary(b, inverse, b.formula("add", var, epsilon), Function("rsqrt"))
    return inverse
