"""Merging features into one table, which gives each example its own feature ids and values.

A table is how many features each example has, their ids, and then the features' content: a value
each (scalar), lengths and values (list), or lengths, keys and values (map). A single feature is its
content and then whether each example has it.
"""

from collections.abc import Sequence

import numpy as np

from interpreter.axes import check_rank
from interpreter.gradients import Backward, Rule, set_rule
from interpreter.ops.lengths import LengthsGather
from interpreter.registry import operator
from interpreter.schema import BoolTensor, Ints
from interpreter.segments import blank, check_lengths, segment_ids, segment_reduce
from netdef.proto import OperatorDef
from netdef.tensors import Tensor


def _groups(inputs: Sequence[Tensor], size: int) -> list[Sequence[Tensor]]:
    if not inputs or len(inputs) % size:
        raise ValueError(f"its inputs should come in groups of {size}")
    return [inputs[start : start + size] for start in range(0, len(inputs), size)]


def _merge(tables: Sequence[Sequence[Tensor]]) -> list[Tensor]:
    for counts, ids, *_ in tables:
        check_lengths(counts, len(ids))
    counts = np.stack([table[0] for table in tables]).sum(0, np.int32)
    order = np.concatenate([segment_ids(table[0]) for table in tables]).argsort(kind="stable")
    _, ids, first, *ragged = map(np.concatenate, zip(*tables, strict=True))
    return [counts, ids[order], first[order], *(LengthsGather(x, first, order) for x in ragged)]


def _as_table(feature: Sequence[Tensor], feature_id: int) -> list[Tensor]:
    first, *ragged, present = feature
    if present.dtype != np.bool_ or present.shape != first.shape:
        raise ValueError(f"a feature's last input should be bool{list(first.shape)}")
    ids = np.full(present.sum(), feature_id, np.int64)
    return [present.astype(np.int32), ids, first[present], *ragged]


def _define(content: str, parts: int) -> None:
    def single(*inputs: Tensor, feature_ids: Ints) -> list[Tensor]:
        features = _groups(inputs, parts + 1)
        if len(features) != len(feature_ids):
            raise ValueError(f"it needs {len(features)} feature_ids")
        return _merge(list(map(_as_table, features, feature_ids)))

    def multi(*inputs: Tensor) -> list[Tensor]:
        return _merge(_groups(inputs, parts + 2))

    single.__doc__ = f"Merge single {content.lower()} features into one table of features."
    multi.__doc__ = f"Merge tables of {content.lower()} features into one."
    operator(f"MergeSingle{content}FeatureTensors")(single)
    operator(f"MergeMulti{content}FeatureTensors")(multi)


def _unmerge(sizes: Sequence[Tensor], dy: Tensor) -> list[Tensor]:
    """Split merged values among the inputs, given how many each had for each example."""
    examples = [segment_ids(counts.astype(np.int64)) for counts in sizes]
    check_lengths(np.concatenate(sizes), len(dy))
    places = np.concatenate(examples).argsort(kind="stable").argsort()
    return np.split(dy[places], np.cumsum(list(map(len, examples)))[:-1])


def _rule(size: int, reads: Sequence[int], values: int) -> Rule:
    """A gradient rule for inputs in groups of `size`. `reads` and `values` index into a group."""

    def rule(op: OperatorDef, dys: Sequence[str], dxs: Sequence[str]) -> Backward:
        starts = range(0, len(op.input), size)
        inputs = [*(op.input[start + i] for start in starts for i in reads), dys[-1]]
        found = {start + values: dxs[start + values] for start in starts}
        return [OperatorDef(type=f"{op.type}Gradient", input=inputs, output=found.values())], found

    return rule


def _define_gradients(content: str, parts: int) -> None:
    ragged = parts > 1

    @operator(f"MergeSingle{content}FeatureTensorsGradient")
    def single(*inputs: Tensor) -> list[Tensor]:
        """The gradient of each feature's values."""
        *given, dy = inputs
        if ragged:
            return _unmerge([lengths * present for lengths, present in _groups(given, 2)], dy)
        gradients = [blank(present.shape, dy) for present in given]
        for dx, present, values in zip(gradients, given, _unmerge(given, dy), strict=True):
            dx[present] = values
        return gradients

    @operator(f"MergeMulti{content}FeatureTensorsGradient")
    def multi(*inputs: Tensor) -> list[Tensor]:
        """The gradient of each table's values."""
        *sizes, dy = inputs
        if ragged:
            sizes = [segment_reduce("Sum", inner, outer) for outer, inner in _groups(sizes, 2)]
        return _unmerge(sizes, dy)

    name = f"{content}FeatureTensors"
    set_rule(_rule(parts + 1, (0, parts) if ragged else (1,), parts - 1), f"MergeSingle{name}")
    set_rule(_rule(parts + 2, (0, 2) if ragged else (0,), parts + 1), f"MergeMulti{name}")


for _content, _parts in {"Scalar": 1, "List": 2, "Map": 3}.items():
    _define(_content, _parts)
    _define_gradients(_content, _parts)


@operator
def MergeDenseFeatureTensors(
    values: Tensor, present: BoolTensor, *, feature_ids: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """Turn a matrix with a column for each scalar feature into a table of features."""
    check_rank(values, 2)
    return present.sum(1, np.int32), feature_ids[present.nonzero()[1]], values[present]
