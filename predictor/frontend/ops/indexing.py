"""Gathering and scattering by indices or masks."""

import math
from collections.abc import Sequence
from typing import Any

from interpreter.axes import axis_index
from interpreter.symbolic.sizes import fixed
from predictor.frontend.translation import Emitter, Result, need, translates
from predictor.ir import kinds
from predictor.ir.graph import BOOL, FLOAT32, INT32, INT64, INTEGERS, NUMBERS, Value

_MISFIT = "its inputs do not match"


def _coordinates(e: Emitter, size: int, indices: Value, wraps: bool = True) -> Value:
    """Bounds-check the indices and resolve negative ones, by gathering from a range."""
    return e.reshaped(e.gathered(e.arange(size), 0, indices, wraps), indices.shape)


def _elements(e: Emitter, x: Value, indices: Value, wraps: bool = True) -> list[Value]:
    """The coordinates of each indexed element: the index along `axis`, its position elsewhere."""
    axis = axis_index(e["axis"], x.rank)
    places = [e.places_along(indices.shape, i) for i in range(x.rank)]
    places[axis] = _coordinates(e, x.shape[axis], indices, wraps)
    return places


def _slices(e: Emitter, x: Value, indices: Value, batch: int = 0) -> list[Value]:
    """One coordinate tensor for each batch axis, then one for each column of the indices."""
    depth = fixed(indices.shape[-1])
    need(depth, "an input is empty")
    columns = (e.sliced(indices, indices.rank - 1, i, 1) for i in range(depth))
    named = (_coordinates(e, x.shape[batch + i], column) for i, column in enumerate(columns))
    return [*(e.places_along(indices.shape, i) for i in range(batch)), *named]


def _as_rows(e: Emitter, x: Value, coordinates: Sequence[Value]) -> tuple[Value, Value]:
    """x as a matrix, and the indices of the rows at these coordinates along its first axes."""
    flat, count = coordinates[0], len(coordinates)
    for size, places in zip(x.shape[1:], coordinates[1:], strict=False):
        flat = e.binary("add", e.binary("mul", flat, e.sizes(size)), places)
    return e.reshaped(x, (math.prod(x.shape[:count]), math.prod(x.shape[count:]))), e.flat(flat)


# ---- Reading ----


def _read(e: Emitter, x: Value, coordinates: Sequence[Value]) -> Value:
    rows, places = _as_rows(e, x, coordinates)
    return e.reshaped(e.gathered(rows, 0, places), e.shape)


@translates("Take", types=NUMBERS, takes_empty=True)
def _take(e: Emitter, x: Value, indices: Value) -> Result:
    return e.reshaped(e.gathered(x, axis_index(e["axis"], x.rank), indices, wraps=True), e.shape)


@translates("GatherElements", types=NUMBERS)
def _gather_elements(e: Emitter, x: Value, indices: Value) -> Result:
    return _read(e, x, _elements(e, x, indices))


@translates("GatherND", types=NUMBERS)
def _gather_slices(e: Emitter, x: Value, indices: Value) -> Result:
    return _read(e, x, _slices(e, x, indices, e["batch_dims"]))


@translates("ReversePackedSegs", types=NUMBERS)
def _reverse(e: Emitter, x: Value, lengths: Value) -> Result:
    need(x.rank == 3 and x.size and lengths.shape == x.shape[1:2], _MISFIT)
    lengths, steps = _coordinates(e, x.shape[0] + 1, lengths, False), e.places_along(x.shape[:2], 0)
    mirrored = e.binary("sub", e.binary("sub", lengths, 1), steps)
    sources = e.where(e.binary("less", steps, lengths), mirrored, steps)
    return _read(e, x, [sources, e.arange(x.shape[1])])


def _true_places(e: Emitter, mask: Value, axis: int) -> Value:
    count, places = e.non_zero(mask)
    return e.sliced(places, 0, 0, e.counted(count, mask.size, axis=axis))


@translates("NonZero", types=(FLOAT32, *INTEGERS), takes_empty=True)
def _non_zero(e: Emitter, x: Value) -> Result:
    need(x.rank, "its input has no axes")
    mask = x if x.dtype == BOOL else e.binary("not_equal", x, 0)
    places, rows = _true_places(e, mask, axis=1), []
    for size in x.shape[:0:-1]:
        rows.append(e.binary("mod", places, e.sizes(size)))
        places = e.binary("div", places, e.sizes(size))
    return e.concat([e.of_rank(row, 2) for row in (places, *rows[::-1])], 0)


@translates("BooleanMask", types=NUMBERS, takes_empty=True)
def _masked(e: Emitter, x: Value, mask: Value) -> Result:
    need(mask.shape == x.shape[:1], _MISFIT)
    places = _true_places(e, mask, axis=0)
    return [e.gathered(x, 0, places), places]


# ---- Writing ----


def _written(e: Emitter, x: Value, coordinates: Sequence[Value], updates: Value) -> Value:
    reduction: Any = e.arguments.get("reduction", "none")
    need(reduction != "mean", "it has no kernel for a mean")
    need(updates.dtype == x.dtype, _MISFIT)
    rows, places = _as_rows(e, x, coordinates)
    updates = e.reshaped(updates, (places.size, rows.shape[1]))
    if reduction == "none":
        return e.reshaped(e.node(kinds.Scatter(), rows, places, updates), x.shape)
    need(x.dtype in (FLOAT32, INT32, INT64), f"it has no kernel for {x.dtype}")
    rows, updates = (e.cast(v, INT64) if x.dtype == INT32 else v for v in (rows, updates))
    y = e.node(kinds.Scatter(reduction), rows, places, updates)
    return e.reshaped(e.cast(y, x.dtype), x.shape)


@translates("ScatterElements", "Scatter", types=NUMBERS, takes_empty=True)
def _scatter_elements(e: Emitter, x: Value, indices: Value, updates: Value) -> Result:
    need(indices.rank == x.rank and -x.rank <= e["axis"] < x.rank, _MISFIT)
    others = (axis for axis in range(x.rank) if axis != e["axis"] % x.rank)
    fits = all(indices.shape[axis] <= x.shape[axis] for axis in others)
    need(fits and updates.shape == indices.shape, _MISFIT)
    return _written(e, x, _elements(e, x, indices, wraps=e.operator != "Scatter"), updates)


@translates("ScatterND", types=NUMBERS, takes_empty=True)
def _scatter_slices(e: Emitter, x: Value, indices: Value, updates: Value) -> Result:
    need(indices.rank and (depth := fixed(indices.shape[-1])) <= x.rank, _MISFIT)
    need(updates.shape == (*indices.shape[:-1], *x.shape[depth:]), _MISFIT)
    return _written(e, x, _slices(e, x, indices), updates)


@translates("OneHot", types=(INT32, INT64))
def _one_hot(e: Emitter, indices: Value, width: Value) -> Result:
    need(indices.rank == 1, _MISFIT)
    places = e.reshaped(_coordinates(e, e.shape[1], indices, wraps=False), (indices.size, 1))
    return e.cast(e.binary("equal", places, e.arange(e.shape[1])), FLOAT32)


@translates("MaxUnpool")
def _unpool(e: Emitter, x: Value, mask: Value) -> Result:
    planes = e.expanded(e.number(0), (math.prod(e.shape[:2]), math.prod(e.shape[2:])))
    mask = e.reshaped(e.cast(mask, INT64), (planes.shape[0], math.prod(x.shape[2:])))
    places = e.places_along(mask.shape, 0), _coordinates(e, planes.shape[1], mask, wraps=False)
    return e.reshaped(_written(e, planes, places, x), e.shape)
