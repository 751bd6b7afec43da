"""The operators that came from ONNX."""

import math
from typing import Any

import numpy as np

from interpreter.axes import axis_index
from interpreter.ops.onnx.linear import DFT
from interpreter.ops.onnx.reductions import reduced_axes
from interpreter.ops.onnx.slicing import borders, spans
from interpreter.symbolic.sizes import fixed, surely
from netdef.tensors import Tensor
from predictor.frontend.ops.reductions import reduced
from predictor.frontend.translation import Emitter, Result, need, translates
from predictor.ir import kinds
from predictor.ir.graph import BOOL, FLOAT32, INT32, INT64, NUMBERS, Value, constant
from predictor.ir.writer import permuted

_TYPES = (FLOAT32, INT32, INT64)
_MOST_FACTORS = 64
_LONGEST_SIGNAL = 2048  # a Fourier transform is a product with a square matrix


@translates("CheckShape", types=NUMBERS, takes_empty=True)
@translates("ReshapeTo", "SqueezeAxes", "UnsqueezeAxes", types=NUMBERS)
def _reshape(e: Emitter, x: Value, *axes: Value) -> Result:
    return e.reshaped(x, e.shape)


@translates("BroadcastTo", types=NUMBERS, takes_empty=True)
def _broadcast(e: Emitter, x: Value, shape: Value) -> Result:
    return e.expanded(x, e.shape)


@translates("Select", types=(BOOL,))
def _select(e: Emitter, condition: Value, a: Value, b: Value) -> Result:
    return e.where(condition, a, b)


@translates("Maximum", "Minimum", types=_TYPES)
def _extreme(e: Emitter, a: Value, b: Value) -> Result:
    return e.binary(e.operator[:3].lower(), a, b)


@translates("Remainder", types=_TYPES)
def _remainder(e: Emitter, a: Value, b: Value) -> Result:
    return e.binary("fmod" if e["fmod"] else "mod", a, b)


@translates("Round", "Expm1", "Acosh", "Asinh", "Atanh")
def _of_floats(e: Emitter, x: Value) -> Result:
    return e.unary(e.operator.lower(), x)


@translates("StridedSlice", types=NUMBERS)
def _slice(e: Emitter, x: Value, *settings: Value) -> Result:
    for axis, (first, length, step) in enumerate(spans(x.shape, *map(e.known, settings))):
        if surely(step == 1):
            x = e.sliced(x, axis, first, length)
        else:
            x = e.gathered(x, axis, e.node(kinds.Range(first, step), shape=(length,), dtype=INT64))
    return x


@translates("Pad", types=NUMBERS)
def _pad(e: Emitter, x: Value, pads: Value, value: Value, axes: Value | None = None) -> Result:
    amounts, mode = borders(x.rank, e.known(pads), e.known(axes) if axes else None), e["mode"]
    for axis, (before, after) in enumerate(amounts):
        if surely(before == 0) and surely(after == 0):
            continue
        head, tail = (0 if amount >= 0 else -amount for amount in (before, after))
        need(head + tail < x.shape[axis], "it crops a whole axis")
        x = e.sliced(x, axis, head, size := x.shape[axis] - head - tail)
        before, after = before + head, after + tail
        shape = (*x.shape[:axis], e.shape[axis], *x.shape[axis + 1 :])
        if mode == "constant" and (x.dtype != FLOAT32 or value.constant is None):
            sides = [(*shape[:axis], amount, *shape[axis + 1 :]) for amount in (before, after)]
            first, last = (e.expanded(e.reshaped(value, ()), side) for side in sides)
            x = e.concat([first, x, last], axis)
        elif mode == "wrap" or x.dtype != FLOAT32:
            need(mode != "reflect", f"it has no kernel for {x.dtype}")
            places = e.node(kinds.Range(-before, 1), shape=shape[axis : axis + 1], dtype=INT64)
            inside = e.binary("min", e.binary("max", places, 0), e.sizes(size - 1))
            x = e.gathered(
                x, axis, e.binary("mod", places, e.sizes(size)) if mode == "wrap" else inside
            )
        else:
            need(mode != "reflect" or (before < size and after < size), "it reflects twice")
            starts = tuple(before if i == axis else 0 for i in range(x.rank))
            fill = e.known(value)[0] if mode == "constant" else 0.0
            x = e.node(kinds.Pad(starts, mode, fill), x, shape=shape)
    return x


def _peak_and_rest(e: Emitter, x: Value, axes: tuple[int, ...]) -> tuple[Value, Value]:
    """logsumexp as two terms, split as in the reference: the maximum, and log1p of the rest."""
    largest = float(np.finfo(np.float32).max)
    peak = e.unary("clamp", reduced(e, "max", x, axes), -largest, largest)
    ones = e.cast(e.binary("less_equal", peak, x), FLOAT32)
    terms = e.binary("sub", e.unary("exp", e.binary("sub", x, peak)), ones)
    count, rest = reduced(e, "sum", ones, axes), reduced(e, "sum", terms, axes)
    return peak, e.unary("log1p", e.binary("add", rest, e.binary("sub", count, 1)))


@translates("LogSoftmax")
def _log_softmax(e: Emitter, x: Value) -> Result:
    peak, rest = _peak_and_rest(e, x, (axis_index(e["axis"], x.rank),))
    return e.binary("sub", e.binary("sub", x, peak), rest)


@translates("Reduce", types=(*_TYPES, BOOL), takes_empty=True)
def _reduce(e: Emitter, x: Value, axes: Value) -> Result:
    given, function = list(map(fixed, e.known(axes))), e["function"].lower()
    chosen = reduced_axes(x.rank, given, e["noop_with_empty_axes"])
    if function == "prod":
        for axis in chosen:
            need(0 < x.shape[axis] <= _MOST_FACTORS, "it has many factors")
            count = fixed(x.shape[axis])
            whole, x = x, e.sliced(x, axis, 0, 1)
            for i in range(1, count):
                x = e.binary("mul", x, e.sliced(whole, axis, i, 1))
        return e.reshaped(x, e.shape)
    if function == "logsumexp":
        need(x.dtype == FLOAT32, f"it has no kernel for {x.dtype}")
        return e.reshaped(e.binary("add", *_peak_and_rest(e, x, chosen)), e.shape)
    numbers = e.cast(x, INT32) if x.dtype == BOOL else x
    return e.reshaped(e.cast(reduced(e, function, numbers, chosen), x.dtype), e.shape)


@translates("CumSum", types=_TYPES)
def _running_sum(e: Emitter, x: Value, axis: Value) -> Result:
    along = axis_index(fixed(e.known(axis)[0]), x.rank)
    return e.node(kinds.CumSum(along, e["exclusive"], e["reverse"]), x)


@translates("ExtremeK", types=_TYPES)
def _extreme_k(e: Emitter, x: Value, count: Value) -> Result:
    def keys(x: Value) -> Value:
        if e["largest"]:
            return x
        return e.unary("negative", x) if x.dtype == FLOAT32 else e.binary("xor", x, -1)

    kind = kinds.TopK(axis_index(e["axis"], x.rank))
    values, places = e.several(kind, [keys(x)], [(e.shape, x.dtype), (e.shape, INT64)])
    return [keys(values), places]


def _spectra(count: int, parts: int, *length: int, **flags: Any) -> Tensor:
    """The DFT of each unit impulse, as the weight of a dense layer."""
    impulses = np.eye(count * parts).reshape(-1, count, parts)
    spectra = DFT(impulses, np.array(1), *map(np.array, length), **flags)
    return spectra.reshape(count * parts, -1).T.astype(np.float32)


@translates("DFT")
def _fourier(e: Emitter, x: Value, axis: Value, *length: Value) -> Result:
    along = axis_index(fixed(e.known(axis)[0]), x.rank)
    need(x.shape[along] <= _LONGEST_SIGNAL >= e.shape[along], "its signal is long")
    # ONNX's tests need an FFT's accuracy for the complex inverse, and a matrix product lacks it.
    need(e["onesided"] or not e["inverse"], "it is an inverse transform to complex numbers")
    sizes = [
        fixed(size) for size in (x.shape[along], x.shape[-1], *(e.known(n)[0] for n in length))
    ]
    weight = constant(_spectra(*sizes, inverse=e["inverse"], onesided=e["onesided"]))
    order = [*(i for i in range(x.rank - 1) if i != along), along, x.rank - 1]
    signals = e.transposed(x, order)
    rows = e.reshaped(signals, (math.prod(signals.shape[:-2]), weight.shape[1]))
    y = e.node(kinds.Dense(), rows, weight, shape=(rows.shape[0], weight.shape[0]))
    return e.transposed(e.reshaped(y, permuted(e.shape, order)), np.argsort(order).tolist())


@translates("Attention")
def _attention(e: Emitter, q: Value, k: Value, v: Value, mask: Value | None = None) -> Result:
    def for_each_head(x: Value) -> Value:
        batch, heads, *rest = x.shape
        shared = e.reshaped(x, (batch, heads, 1, *rest))
        copies = e.expanded(shared, (batch, heads, q.shape[1] // heads, *rest))
        return x if heads == q.shape[1] else e.reshaped(copies, (*q.shape[:2], *rest))

    scores = (*q.shape[:3], k.shape[2])
    need(not mask or (mask.rank <= 4 and mask.shape[-1:] == scores[-1:]), "its mask is short")
    mask = mask and e.of_rank(mask, 4)
    sizes = zip(mask.shape, scores, strict=True) if mask else ()
    need(all(surely(own == 1) or own in (size, 1) for own, size in sizes), "its mask does not fit")
    keep, bias = (mask, None) if mask and mask.dtype == BOOL else (None, mask)
    if e["is_causal"]:
        earlier = e.binary("less_equal", e.places_along(scores, 3), e.places_along(scores, 2))
        keep = e.binary("and", keep, earlier) if keep else e.of_rank(earlier, 4)
    scale = 1 / math.sqrt(fixed(q.shape[3])) if e["scale"] is None else e["scale"]
    kind = kinds.Attention(scale, -math.inf, zeroes_nan=mask is not None)
    keys = e.transposed(for_each_head(k), (0, 1, 3, 2))
    return e.node(kind, q, keys, for_each_head(v), keep, bias, shape=e.shape)
