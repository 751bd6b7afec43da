"""Merging features into one table, which gives each example its own feature ids and values.

A table is how many features each example has, their ids, and then the features' content: a value
each (scalar), lengths and values (list), or lengths, keys and values (map). A single feature is its
content and then whether each example has it.
"""

from collections.abc import Sequence

import numpy as np

from interpreter.axes import check_rank
from interpreter.ops.lengths import LengthsGather
from interpreter.registry import operator
from interpreter.schema import BoolTensor, Ints
from interpreter.segments import check_lengths, segment_ids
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


for _content, _parts in {"Scalar": 1, "List": 2, "Map": 3}.items():
    _define(_content, _parts)


@operator
def MergeDenseFeatureTensors(
    values: Tensor, present: BoolTensor, *, feature_ids: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """Turn a matrix with a column for each scalar feature into a table of features."""
    check_rank(values, 2)
    return present.sum(1, np.int32), feature_ids[present.nonzero()[1]], values[present]
