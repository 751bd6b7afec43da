"""Reductions and rankings along axes."""

from functools import partial

import numpy as np

from exporter.onnx.exporting.arrays import (
    arange,
    cast,
    cut,
    product,
    reduced,
    reshape,
    reshape_like,
    size,
    sizes,
    unsqueeze,
    vector,
)
from exporter.onnx.exporting.graph import Value, node, nodes
from exporter.onnx.exporting.table import exports
from interpreter.axes import axis_index
from interpreter.schema import Ints


def _along_axes(kind: str, x: Value, *, axes: Ints, keepdims: bool) -> Value:
    chosen = sorted({axis_index(axis, x.rank) for axis in axes}) or range(x.rank)
    return reduced(kind, x, *chosen, keep=keepdims)


def _at_end(kind: str, end: str, x: Value, *lengths: Value, num_reduce_dim: int) -> Value:
    first = 0 if end == "Front" else x.rank - num_reduce_dim
    if not lengths:
        return reduced(kind, x, *range(first, first + num_reduce_dim))
    counts = reshape(cast(lengths[0], np.int64), [*sizes(x)[:first], *sizes(x)[first + 1 :]])
    places = unsqueeze(arange(size(x, first)), *range(1, x.rank - first))
    counted = places < unsqueeze(counts, first)
    if kind == "Max":
        return reduced(kind, node("Where", counted, x, cut(x, first, 0, 1)), first)
    total = reduced("Sum", node("Where", counted, x, x.like(0)), first)
    return total / cast(counts, x.dtype) if kind == "Mean" else total


def _place_of(kind: str, x: Value, *, axis: int, keepdims: bool) -> Value:
    return node(kind, x, axis=axis, keepdims=int(keepdims))


for kind in ("Sum", "Mean", "Min", "Max", "L1", "L2"):
    exports.named(f"Reduce{kind}")(partial(_along_axes, kind))
for kind in ("Sum", "Mean", "Max"):
    exports.named(f"ReduceFront{kind}")(partial(_at_end, kind, "Front"))
    exports.named(f"ReduceBack{kind}")(partial(_at_end, kind, "Back"))
for kind in ("ArgMax", "ArgMin"):
    exports.named(kind)(partial(_place_of, kind))


@exports
def SumElements(x: Value, *, average: bool) -> Value:
    return reduced("Mean" if average else "Sum", x, *range(x.rank))


@exports
def DotProduct(x: Value, y: Value) -> Value:
    return reduced("Sum", x * y, *range(1, x.rank)) if x.rank else reshape(x * y, [1])


@exports
def TopK(x: Value, count: Value | None = None, *, k: int, axis: int) -> list[Value]:
    """If the axis has fewer than k elements, Caffe2 pads with the value 0 and the index -1."""
    axis = axis_index(axis, x.rank)
    wanted = reshape(cast(count, np.int64), [1]) if count else vector([k])
    is_enough = not count and k <= (x.size(axis) or 0)
    present = wanted if is_enough else node("Min", wanted, vector([size(x, axis)]))
    values, places = nodes(2, "TopK", x, present, axis=axis)
    flat = node("GatherElements", reshape_like(arange(product(sizes(x))), x), places, axis=axis)

    def filled(found: Value, filler: int) -> Value:
        if not is_enough:
            found = node("Pad", found, vector([0, wanted - present]), found.like(filler), [axis])
        found.shape = (*x.dims[:axis], None if count else k, *x.dims[axis + 1 :])
        return found

    return [filled(values, 0), filled(places, -1), reshape(filled(flat, -1), [-1])]
