"""Sequences and optionals. A sequence whose members are known at import needs no operator."""

from functools import reduce

import numpy as np

from exporter.onnx.importing.arrays import concat, resized, squeeze, unsqueeze
from exporter.onnx.importing.graph import Value, call, calls, constant, integers, shaped
from exporter.onnx.importing.reading import caffe2_dtype
from exporter.onnx.importing.regions import either
from exporter.onnx.importing.table import imports, unchecked
from exporter.onnx.tables import require
from interpreter.axes import axis_index

_MOST_KNOWN = 256  # members; each change to a sequence takes time linear in this


def _sequence(y: Value, like: list[Value], members: list[Value] | None = None) -> Value:
    """Mark y as a sequence whose elements' shape is what those of `like` have in common."""
    kinds = [Value(x.dtype, x.shape, is_vacant=x.is_vacant) for x in like]
    common = reduce(either, kinds, Value(y.dtype, is_vacant=True))
    y.shape, y.is_sequence, y.is_vacant = common.shape, True, common.is_vacant
    y.members = members if members is None or len(members) <= _MOST_KNOWN else None
    return y


def _members(sequence: Value, position: Value | None = None) -> list[Value] | None:
    """The sequence's members, or None unless both they and the position are known."""
    require(sequence.is_sequence, "a tensor in place of a sequence")
    return sequence.members if position is None or position.array is not None else None


def _place(position: Value, count: int) -> int:
    if not -count <= position.item() < count:
        raise ValueError(f"there is no position {position.item()} in a sequence of {count}")
    return int(position.item() % count)


@imports
@unchecked
def SequenceEmpty(*, dtype: int = 1) -> Value:
    kind = caffe2_dtype(dtype)
    return _sequence(
        call("SequenceConstruct", gives=np.float32 if kind == np.float16 else kind), [], []
    )


@imports
@unchecked
def SequenceConstruct(x: Value, *xs: Value) -> Value:
    return _sequence(call("SequenceConstruct", x, *xs), [x, *xs], [x, *xs])


@imports
@unchecked
def SequenceInsert(sequence: Value, x: Value, position: Value | None = None) -> Value:
    if (members := _members(sequence, position)) is not None:
        is_last = position is None or position.item() == len(members)
        place = len(members) if is_last or not position else _place(position, len(members))
        return SequenceConstruct(*members[:place], x, *members[place:])
    return _sequence(call("SequenceInsert", sequence, x, *filter(None, [position])), [sequence, x])


@imports
@unchecked
def SequenceErase(sequence: Value, position: Value | None = None) -> Value:
    position = position or integers(-1)
    if (members := _members(sequence, position)) is not None:
        members = members.copy()
        del members[_place(position, len(members))]
    return _sequence(call("SequenceErase", sequence, position), [sequence], members)


@imports
@unchecked
def SequenceAt(sequence: Value, position: Value) -> Value:
    if (members := _members(sequence, position)) is not None:
        return members[_place(position, len(members))]
    return shaped(call("SequenceAt", sequence, position), sequence.shape)


@imports
@unchecked
def SequenceLength(sequence: Value) -> Value:
    if (members := _members(sequence)) is not None:
        return integers(len(members))
    return shaped(call("SequenceLength", sequence, gives=np.int64), ())


@imports
@unchecked
def SplitToSequence(
    x: Value, split: Value | None = None, *, axis: int = 0, keepdims: int = 1
) -> Value:
    axis, drops = axis_index(axis, x.rank) if axis < 0 else axis, not (split or keepdims)
    if lengths := _lengths(x, axis, split or integers(1)):
        parts = calls([x.dtype] * len(lengths), "Split", x, axis=axis, split=lengths)
        parts = [resized(y, x, axis, length) for y, length in zip(parts, lengths, strict=True)]
        return SequenceConstruct(*(squeeze(y, axis) if drops else y for y in parts))
    y = call("SplitToSequence", x, *filter(None, [split]), axis=axis, keepdims=keepdims)
    along = () if drops else (None if split else 1,)
    return _sequence(
        y, [Value(x.dtype, x.shape and (*x.shape[:axis], *along, *x.shape[axis + 1 :]))]
    )


def _lengths(x: Value, axis: int, split: Value) -> list[int]:
    """The lengths of the parts if they are known and few; otherwise an empty list."""
    if split.array is None or split.shape != ():
        return [] if split.array is None else split.items()
    each, total = split.item(), x.size(axis)
    if not total or each < 1 or total // each > _MOST_KNOWN:
        return []
    return [min(each, total - start) for start in range(0, total, each)]


@imports
@unchecked
def ConcatFromSequence(sequence: Value, *, axis: int, new_axis: int = 0) -> Value:
    if axis < 0 and sequence.shape is not None:
        axis = axis_index(axis, sequence.rank + new_axis)
    if (members := _members(sequence)) and axis >= 0:
        return concat([unsqueeze(x, axis) if new_axis else x for x in members], axis)
    y, dims = call("ConcatFromSequence", sequence, axis=axis, new_axis=new_axis), sequence.shape
    return y if dims is None else shaped(y, (*dims[:axis], None, *dims[axis + 1 - new_axis :]))


@imports.named("Optional", "OptionalGetElement")
@unchecked
def Optional(x: Value | None = None, *, type: object = None) -> Value:
    """A non-empty optional is represented by its value."""
    require(x, "an optional value that is empty")
    assert x
    return x


@imports
@unchecked
def OptionalHasElement(x: Value | None = None) -> Value:
    return constant(x is not None)
