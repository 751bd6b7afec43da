"""Operators that only move elements, or that build a tensor from sizes."""

from contextlib import suppress

from interpreter.axes import axis_index
from interpreter.ops.fills import ConstantFill, Extent
from interpreter.ops.joining import joined_axis, slice_ranges
from interpreter.ops.reshaping import IDENTITIES
from interpreter.ops.selection import ignores_indices
from interpreter.shapes import apply_rule
from interpreter.symbolic.scope import LARGEST
from interpreter.symbolic.sizes import hint, surely
from netdef.errors import NetbrewError
from predictor.frontend.translation import (
    MOST_AXES,
    USUAL_COUNT,
    Emitter,
    NoKernel,
    Result,
    need,
    translates,
)
from predictor.ir import kinds
from predictor.ir.graph import FLOAT32, INT32, INT64, NUMBERS, Value

_RESHAPES = ("Reshape", "Flatten", "FlattenToVec", "ExpandDims", "Squeeze")


@translates(*IDENTITIES, "Dropout", types=NUMBERS, takes_empty=True)
def _identity(e: Emitter, x: Value) -> Result:
    need(e.arguments.get("is_test", True), "it is in training mode")
    return x


@translates(*_RESHAPES, "ResizeLike", "MergeDim", "PrependDim", types=NUMBERS)
def _reshape(e: Emitter, x: Value, *sizes: Value) -> Result:
    return e.reshaped(x, e.shape)


@translates("Transpose", "NCHW2NHWC", "NHWC2NCHW", types=NUMBERS)
def _transpose(e: Emitter, x: Value) -> Result:
    axes = tuple(range(x.rank))
    if e.operator == "NCHW2NHWC":
        return e.transposed(x, (0, *axes[2:], 1))
    if e.operator == "NHWC2NCHW":
        return e.transposed(x, (0, axes[-1], *axes[1:-1]))
    return e.transposed(x, e["axes"] or axes[::-1])


@translates("Concat", "DepthConcat", types=NUMBERS, takes_empty=True)
def _concat(e: Emitter, *xs: Value) -> Result:
    axis = joined_axis(e["axis"], e["order"], len(e.shape))
    xs = tuple(x if x.rank == xs[0].rank else e.reshaped(x, x.shape[: xs[0].rank]) for x in xs)
    if e["add_axis"]:
        xs = tuple(e.reshaped(x, (*x.shape[:axis], 1, *x.shape[axis:])) for x in xs)
    return e.concat(xs, axis)


@translates("Split", "DepthSplit", types=NUMBERS)
def _split(e: Emitter, x: Value, *lengths: Value) -> Result:
    axis, start, parts = joined_axis(e["axis"], e["order"], x.rank), 0, []
    for output in e.outputs:
        count = 1 if e["add_axis"] else output.shape[axis]
        parts.append(e.reshaped(e.sliced(x, axis, start, count), output.shape))
        start += count
    return parts


@translates("Slice", types=NUMBERS)
def slice_of(e: Emitter, x: Value, *bounds: Value) -> Result:
    starts, ends = [tuple(e.known(bound)) for bound in bounds] or (e["starts"], e["ends"])
    firsts = [part.start for part in slice_ranges(x.shape, starts, ends)]
    return e.node(kinds.Slice((*firsts, *[0] * (x.rank - len(firsts)))), x, shape=e.shape)


def _is_one_size(e: Emitter, x: Value) -> bool:
    return x.constant is None and e.elements_of(x) is not None and x.size == 1


@translates("Gather", "BatchGather", types=NUMBERS)
def _gather(e: Emitter, x: Value, indices: Value) -> Result:
    axis = axis_index(e.arguments.get("axis", 1), x.rank)
    need(not e["match_outer"], "each row has indices of its own")
    need(not ignores_indices(x.shape[axis], indices.shape), "an input is empty")
    [place] = e.known(indices) if _is_one_size(e, indices) else [-1]
    if 0 <= hint(place) < hint(x.shape[axis]) and 0 <= place < x.shape[axis]:  # e.g. a loop counter
        return e.reshaped(e.sliced(x, axis, place, 1), e.shape)
    wraps = e.arguments.get("wrap_indices")
    return e.reshaped(e.gathered(x, axis, indices, axis == 0 if wraps is None else wraps), e.shape)


@translates("Expand", types=NUMBERS)
def _expand(e: Emitter, x: Value, shape: Value) -> Result:
    return e.expanded(x, e.shape)


@translates("Tile", "NumpyTile", types=NUMBERS)
def _tile(e: Emitter, x: Value, *settings: Value) -> Result:
    """Each tiled axis gets a new axis before it, along which it is broadcast."""
    single: list[int] = []
    repeated: list[int] = []
    for size, tiled in zip(x.shape, e.shape, strict=True):
        grows = not surely(size == tiled)
        single += [1, size] if grows else [size]
        repeated += [tiled // (size or 1), size] if grows else [size]
    need(len(single) <= MOST_AXES, f"it has over {MOST_AXES} axes")
    return e.reshaped(e.expanded(e.reshaped(x, single), repeated), e.shape)


@translates("ConstantFill", types=NUMBERS, takes_empty=True)
def _fill(e: Emitter, *inputs: Value) -> Result:
    need(len(inputs) < 2, "its value is an input")
    try:
        value = ConstantFill(extent=Extent((), (), False), value=e["value"], dtype=e["dtype"])
    except (ValueError, OverflowError):
        raise NoKernel("it refuses its value") from None
    return e.expanded(e.number(value.item(), value.dtype), e.shape)


@translates("Range", types=(INT32, INT64, FLOAT32))
def _range(e: Emitter, *bounds: Value) -> Result:
    if bounds[0].dtype == FLOAT32:
        return _float_range(e, *bounds)
    start = e.known(bounds[0])[0] if len(bounds) > 1 else 0
    step = e.known(bounds[2])[0] if len(bounds) > 2 else 1
    return e.node(kinds.Range(start, step), shape=e.shape, dtype=bounds[0].dtype)


def _float_range(e: Emitter, *bounds: Value) -> Value:
    given = [e.number(0), *bounds] if len(bounds) == 1 else bounds
    start, stop, step = (e.reshaped(bound, (1,)) for bound in [*given, e.number(1)][:3])
    steps = e.unary("ceil", e.binary("div", e.binary("sub", stop, start), step))
    # Adding steps - steps turns infinity into NaN, which becomes a count of -1 and is refused.
    steps = e.binary("add", e.unary("clamp", steps, 0.0, LARGEST), e.binary("sub", steps, steps))
    examples, usual = [e.examples.get(bound, bound.constant) for bound in bounds], USUAL_COUNT
    if all(example is not None for example in examples):
        with suppress(NetbrewError):
            usual = apply_rule(e.steps[0], examples)[0].size
    count = e.counted(e.cast(e.unary("replace_nan", steps, -1.0), INT64), LARGEST, usual)
    return e.binary("add", e.binary("mul", e.cast(e.arange(count), FLOAT32), step), start)
