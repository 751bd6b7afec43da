"""Gathering and scattering, by indices into the flattened tensor."""

import numpy as np

from exporter.onnx.forms.table import forms
from exporter.onnx.importing.arrays import (
    along,
    arange,
    cast,
    concat,
    cut,
    expand,
    from_start,
    maximum,
    reshape,
    shape_of,
    size,
    squeeze,
    where,
)
from exporter.onnx.importing.graph import Value, call, integers, shaped
from exporter.onnx.tables import require
from interpreter.axes import axis_index


@forms
def Take(x: Value, indices: Value, *, axis: int) -> Value:
    return call("Gather", x, indices, axis=axis, wrap_indices=1)


@forms
def GatherElements(x: Value, indices: Value, *, axis: int) -> Value:
    return call("Gather", reshape(x, [-1]), _flat_places(x, indices, axis))


@forms
def GatherND(x: Value, indices: Value, *, batch_dims: int) -> Value:
    return call("Gather", *_rows_and_places(x, indices, batch_dims))


@forms
def ScatterElements(
    x: Value, indices: Value, updates: Value, *, axis: int, reduction: str
) -> Value:
    return _scatter(x, reshape(x, [-1]), _flat_places(x, indices, axis), updates, reduction)


@forms
def ScatterND(x: Value, indices: Value, updates: Value, *, reduction: str) -> Value:
    return _scatter(x, *_rows_and_places(x, indices, 0), updates, reduction)


def _scatter(x: Value, rows: Value, places: Value, updates: Value, reduction: str) -> Value:
    """Scatter into `rows`, a view of x. Caffe2 only sums, so assignment divides by the count."""
    require(reduction in ("none", "add"), f"the reduction {reduction!r}")
    places = reshape(places, [-1])
    rows = reshape(rows, concat([size(rows, 0), integers([-1])], 0))
    numbers = cast(updates, np.int32) if updates.dtype == np.bool_ else updates
    numbers = reshape(numbers, concat([size(places, 0), size(shaped(rows, (None, None)), 1)], 0))
    sums, counts = (
        call("SparseToDense", places, each, rows, gives=numbers.dtype)
        for each in (numbers, expand(numbers.like([[1]]), shape_of(numbers)))
    )
    if reduction == "add":
        rows = rows + sums
    else:
        rows = where(counts > 0, cast(sums / maximum(counts, counts.like(1)), x.dtype), rows)
    return shaped(reshape(rows, shape_of(x)), x.shape)


def _flat_places(x: Value, indices: Value, axis: int) -> Value:
    """The indices into flattened x of the elements that `indices` picks along an axis."""
    axis, flat = axis_index(axis, x.rank), integers(0)
    for i in range(x.rank):
        if i == axis:
            places = from_start(cast(indices, np.int64), size(x, i))
        else:
            places = along(arange(size(indices, i)), i, x.rank)
        flat = flat * size(x, i) + places
    return flat


def _rows_and_places(x: Value, indices: Value, batch_dims: int) -> tuple[Value, Value]:
    """x with its indexed axes merged into one, and `indices` as positions along that axis."""
    [depth], last = indices.fixed(slice(-1, None)), indices.rank - 1
    flat, indices = integers(0), cast(indices, np.int64)
    for i in range(batch_dims + depth):
        if i < batch_dims:
            places = along(arange(size(x, i)), i, indices.rank)
        else:
            places = from_start(cut(indices, last, i - batch_dims, i - batch_dims + 1), size(x, i))
        flat = flat * size(x, i) + places
    rest = [size(x, i) for i in range(batch_dims + depth, x.rank)]
    rows = reshape(x, concat([integers([-1]), *rest], 0))
    return shaped(rows, (None, *x.dims[batch_dims + depth :])), squeeze(flat, last)
