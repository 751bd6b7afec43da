"""Lists of tensors."""

from itertools import accumulate

import numpy as np

from interpreter.axes import axis_index
from interpreter.registry import NO_TYPE, operator
from interpreter.schema import IntTensor
from netdef.limits import check_limit, check_size
from netdef.tensors import Blob, Tensor, describe

# Wrapped in a tuple, since a bare list would be taken for several outputs.
Sequence = tuple[list[Tensor]]


def _members(sequence: Blob) -> list[Tensor]:
    if not isinstance(sequence, list):
        raise ValueError(f"its first input should be a sequence, but is {describe(sequence)}")
    return sequence


def _place(position: Tensor, count: int, may_append: bool = False) -> int:
    place: int = position.item()
    if not -count <= place < count + may_append:
        raise ValueError(f"there is no position {place} in a sequence of {count}")
    return place + count if place < 0 else place


@operator(caffe2_types=NO_TYPE)
def SequenceConstruct(*xs: Tensor) -> Sequence:
    """A sequence of the inputs."""
    return (list(xs),)


@operator(caffe2_types=NO_TYPE)
def SequenceLength(sequence: Blob) -> Tensor:
    """How many tensors a sequence has."""
    return np.array(len(_members(sequence)), np.int64)


@operator(caffe2_types=NO_TYPE)
def SequenceAt(sequence: Blob, position: IntTensor) -> Tensor:
    """One tensor of a sequence."""
    return _members(sequence)[_place(position, len(sequence))]


@operator(caffe2_types=NO_TYPE)
def SequenceInsert(sequence: Blob, x: Tensor, position: IntTensor | None = None) -> Sequence:
    """A sequence with one more tensor, by default at its end."""
    count = len(_members(sequence))
    place = count if position is None else _place(position, count, may_append=True)
    return ([*sequence[:place], x, *sequence[place:]],)


@operator(caffe2_types=NO_TYPE)
def SequenceErase(sequence: Blob, position: IntTensor) -> Sequence:
    """A sequence without one of its tensors."""
    place = _place(position, len(_members(sequence)))
    return ([*sequence[:place], *sequence[place + 1 :]],)


@operator(caffe2_types=NO_TYPE)
def SplitToSequence(
    x: Tensor, split: IntTensor | None = None, *, axis: int = 0, keepdims: bool = True
) -> Sequence:
    """Cut along an axis into parts of the given sizes, of one given size, or of size one."""
    total = x.shape[axis := axis_index(axis, x.ndim)]
    if split is not None and split.ndim:
        if split.sum() != total or split.min(initial=0) < 0:
            raise ValueError(f"it cannot cut {total} into parts of {split.tolist()}")
        return (np.split(x, list(accumulate(split.tolist())), axis)[:-1],)
    if (each := 1 if split is None else split.item()) < 1:
        raise ValueError(f"it cannot cut {total} into parts of {each}")
    check_limit("iterations", total // each, "the tensors of a sequence")
    parts = np.split(x, range(0, total, each), axis)[1:]
    return (parts if keepdims or split is not None else [part.squeeze(axis) for part in parts],)


@operator(caffe2_types=NO_TYPE)
def ConcatFromSequence(sequence: Blob, *, axis: int, new_axis: bool = False) -> Tensor:
    """Join a sequence's tensors along an axis, or along a new one."""
    if not _members(sequence):
        raise ValueError("its sequence is empty")
    check_size([sum(x.size for x in sequence)], sequence[0].dtype)
    return np.stack(sequence, axis) if new_axis else np.concatenate(sequence, axis)


@operator(caffe2_types=NO_TYPE)
def SequenceCopy(sequence: Blob) -> Sequence:
    """The same sequence."""
    return (_members(sequence),)
