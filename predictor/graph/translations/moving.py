"""Operators that only move elements about."""

import numpy as np

from interpreter.axes import axis_index
from interpreter.ops.joining import joined_axis, slice_ranges
from interpreter.ops.reshaping import IDENTITIES
from netdef.tensors import Tensor
from predictor.graph import kinds
from predictor.graph.emitter import Emitter
from predictor.graph.ir import Value
from predictor.graph.sharing import shared
from predictor.graph.translations.table import MOVABLE, Result, translates


@translates(*IDENTITIES, "Dropout", types=MOVABLE, computes=False)
def _identity(e: Emitter, x: Value) -> Result:
    return x if e.step.arguments.get("is_test", True) else None


@translates(
    "Reshape", "Flatten", "FlattenToVec", "ExpandDims", "Squeeze", types=MOVABLE, computes=False
)
def _reshape(e: Emitter, x: Value, *sizes: Tensor) -> Result:
    return e.reshaped(x, e.shape)


@translates("Transpose", "NCHW2NHWC", "NHWC2NCHW", types=MOVABLE, computes=False)
def _transpose(e: Emitter, x: Value) -> Result:
    axes = tuple(range(len(x.shape)))
    if e.step.op.type == "NCHW2NHWC":
        return e.transposed(x, (0, *axes[2:], 1))
    if e.step.op.type == "NHWC2NCHW":
        return e.transposed(x, (0, axes[-1], *axes[1:-1]))
    return e.transposed(x, e["axes"] or axes[::-1])


@translates("ChannelShuffle", computes=False)
def _shuffle(e: Emitter, x: Value) -> Result:
    return e.on_channels_last(kinds.ChannelShuffle(e["group"]), x) if len(x.shape) == 4 else None


@translates("Concat", "DepthConcat", data=None, types=MOVABLE, computes=False)
def _concat(e: Emitter, *xs: Value) -> Result:
    axis = joined_axis(e["axis"], e["order"], len(e.shape))
    if e["add_axis"]:
        xs = tuple(e.reshaped(x, (*x.shape[:axis], 1, *x.shape[axis:])) for x in xs)
    return e.node(kinds.Concat(axis), *xs)


@translates("Split", "DepthSplit", types=MOVABLE, computes=False)
def _split(e: Emitter, x: Value, *lengths: Tensor) -> Result:
    axis = joined_axis(e["axis"], e["order"], len(x.shape))
    starts, parts = [0] * len(x.shape), []
    for shape in (output.shape for output in e.outputs):
        block = (*shape[:axis], 1, *shape[axis:]) if e["add_axis"] else shape
        parts.append(e.reshaped(e.node(kinds.Slice(tuple(starts)), x, shape=block), shape))
        starts[axis] += block[axis]
    return parts


@translates("Slice", types=MOVABLE, computes=False)
def _slice(e: Emitter, x: Value, *bounds: Tensor) -> Result:
    starts, ends = [tuple(b.ravel().tolist()) for b in bounds] or (e["starts"], e["ends"])
    firsts = [part.start for part in slice_ranges(x.shape, starts, ends)]
    return e.node(kinds.Slice((*firsts, *[0] * (len(x.shape) - len(firsts)))), x)


@translates("Gather", "BatchGather", computes=False)
def _gather(e: Emitter, x: Value, indices: Tensor) -> Result:
    axis = axis_index(e.step.arguments.get("axis", 1), len(x.shape))
    if e["match_outer"] or not 0 <= indices.min() <= indices.max() < x.shape[axis]:
        return None
    shape = (*x.shape[:axis], indices.size, *x.shape[axis + 1 :])
    taken = e.node(kinds.Take(shared(np.ravel, indices), axis), x, shape=shape)
    return e.reshaped(taken, e.shape)
