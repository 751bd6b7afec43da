"""Cutting and padding, by amounts that may be known only at run time."""

from typing import Literal, NamedTuple

import numpy as np

from interpreter.axes import axis_index
from interpreter.ops.onnx.shapes import items
from interpreter.registry import NO_TYPE, operator
from interpreter.schema import IntTensor
from interpreter.shapes import phantom
from interpreter.symbolic.sizes import is_read, maximum, minimum
from netdef.tensors import Shape, Tensor


class Span(NamedTuple):
    first: int
    length: int
    step: int


def spans(shape: Shape, *settings: list[int]) -> list[Span]:
    """The span kept along each axis, given the starts, ends, axes and steps."""
    kept = [Span(0, size, 1) for size in shape]
    for start, end, axis, step in zip(*settings, strict=True):
        if step == 0:
            raise ValueError("a step is zero")
        size = shape[axis := axis_index(axis, len(shape))]
        start, end = _from_start(start, size), _from_start(end, size)
        last = size if step > 0 else size - 1
        start = minimum(maximum(start, 0), last)
        end = minimum(maximum(end, 0 if step > 0 else -1), last)
        distance = end - start if step > 0 else start - end
        kept[axis] = Span(start, maximum(-(-distance // abs(step)), 0), step)
    return kept


def _from_start(bound: int, size: int) -> int:
    if is_read(bound):  # branch-free, since a comparison would add a guard on the sign
        return bound + size * minimum(maximum(-bound, 0), 1)
    return bound + size if bound < 0 else bound


def _sliced_shape(x: Tensor, *settings: Tensor) -> Tensor:
    return phantom([span.length for span in spans(x.shape, *map(items, settings))], x.dtype)


@operator(shape=_sliced_shape, moves=True, caffe2_types=NO_TYPE)
def StridedSlice(
    x: Tensor, starts: IntTensor, ends: IntTensor, axes: IntTensor, steps: IntTensor
) -> Tensor:
    """Slice as Python does, along several axes."""
    kept = spans(x.shape, *map(items, (starts, ends, axes, steps)))
    tails = x[tuple(slice(span.first, None, span.step) for span in kept)]
    return np.asarray(tails[tuple(slice(span.length) for span in kept)])


def borders(rank: int, pads: list[int], axes: list[int] | None) -> list[tuple[int, int]]:
    """The padding before and after each axis."""
    places = range(rank) if axes is None else [axis_index(axis, rank) for axis in axes]
    if len(pads) != 2 * len(places):
        raise ValueError(f"it needs {2 * len(places)} pads, but has {len(pads)}")
    given = {axis: (pads[i], pads[len(places) + i]) for i, axis in enumerate(places)}
    return [given.get(axis, (0, 0)) for axis in range(rank)]


def _padded_shape(x: Tensor, pads: Tensor, value: Tensor, axes: Tensor | None = None) -> Tensor:
    amounts = borders(x.ndim, items(pads), None if axes is None else items(axes))
    return phantom([size + sum(ends) for size, ends in zip(x.shape, amounts, strict=True)], x.dtype)


@operator(shape=_padded_shape, moves=True, caffe2_types=NO_TYPE)
def Pad(
    x: Tensor,
    pads: IntTensor,
    value: Tensor,
    axes: IntTensor | None = None,
    *,
    mode: Literal["constant", "edge", "reflect", "wrap"] = "constant",
) -> Tensor:
    """Pad by `pads`: the amounts before each axis, then those after. A negative one crops."""
    shape = _padded_shape(x, pads, value, axes).shape
    amounts = borders(x.ndim, items(pads), None if axes is None else items(axes))
    added = [(max(before, 0), max(after, 0)) for before, after in amounts]
    crops = (*(slice(max(-before, 0), min(after, 0) or None) for before, after in amounts), ...)
    if not x.ndim:
        return x
    if mode != "constant":
        return np.pad(x[crops], added, mode).reshape(shape)
    return np.pad(x, added, constant_values=value.item())[crops]  # a crop may cut into the padding
