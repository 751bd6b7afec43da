"""Those of ONNX's operators for classical machine learning that work on numbers."""

from collections.abc import Sequence

import numpy as np

from exporter.onnx.importing.arrays import cast, pick, reshape, unsqueeze, where
from exporter.onnx.importing.graph import Value, binary, call, constant, integers, shaped, unary
from exporter.onnx.importing.regions import loop
from exporter.onnx.importing.table import imports, unchecked
from exporter.onnx.tables import require
from netdef.limits import check_size
from netdef.tensors import Tensor

Ints = Sequence[int]

_TESTS = ("LE", "LT", "GE", "GT", "EQ", "NE")  # by mode number; mode 6 is set membership
_AGGREGATES = ("Mean", "Sum")


@imports.named("ai.onnx.ml.Binarizer")
@unchecked
def Binarizer(x: Value, *, threshold: float = 0.0) -> Value:
    return cast(cast(x, np.float64) > threshold, x.dtype)


@imports.named("ai.onnx.ml.ArrayFeatureExtractor")
@unchecked
def ArrayFeatureExtractor(x: Value, indices: Value) -> Value:
    rows = unsqueeze(x, 0) if x.rank == 1 else x
    return pick(rows, rows.rank - 1, reshape(indices, [-1]))


@imports.named("ai.onnx.ml.TreeEnsemble")
@unchecked
def TreeEnsemble(
    x: Value,
    *,
    aggregate_function: int = 1,
    leaf_targetids: Ints,
    leaf_weights: Tensor,
    membership_values: Tensor | None = None,
    n_targets: int,
    nodes_falseleafs: Ints,
    nodes_falsenodeids: Ints,
    nodes_featureids: Ints,
    nodes_hitrates: Tensor | None = None,  # a hint for speed
    nodes_missing_value_tracks_true: Ints = (),
    nodes_modes: Tensor,
    nodes_splits: Tensor,
    nodes_trueleafs: Ints,
    nodes_truenodeids: Ints,
    post_transform: int = 0,
    tree_roots: Ints,
) -> Value:
    """All rows descend all trees together, one level per iteration. Leaf i has index -1 - i."""
    require(post_transform < 3, f"the transformation number {post_transform}")
    require(aggregate_function < 2, "the least or the greatest of the trees")
    if_true, if_false = (
        np.where(leaves, -1 - np.array(places), places)
        for leaves, places in (
            (nodes_trueleafs, nodes_truenodeids),
            (nodes_falseleafs, nodes_falsenodeids),
        )
    )
    members = _sets(nodes_modes == len(_TESTS), membership_values)

    def turn(_: Value, carried: list[Value]) -> tuple[Value, list[Value], list[Value]]:
        [places] = carried
        nodes = where(places < 0, integers(0), places)

        def of(table: Tensor | Ints, dtype: type | np.dtype[np.generic] = np.int64) -> Value:
            return call("Gather", constant(table, dtype), nodes)

        feature, mode = call("GatherElements", x, of(nodes_featureids), axis=1), of(nodes_modes)
        matches = binary("EQ", unsqueeze(feature, 2), of(members, x.dtype))
        holds = call("Reduce", matches, integers([2]), function="Max", keepdims=0)
        for number, test in enumerate(_TESTS):
            if number in nodes_modes:
                passes = binary(test, feature, of(nodes_splits, x.dtype))
                holds = where(binary("EQ", mode, integers(number)), passes, holds)
        missing = of(nodes_missing_value_tracks_true or [0] * len(if_true), np.bool_)
        holds = where(binary("NE", feature, feature), missing, holds)
        places = shaped(
            where(places < 0, places, where(holds, of(if_true), of(if_false))), (None, None)
        )
        goes_on = call("Reduce", places >= 0, integers([]), function="Max", keepdims=0)
        return goes_on, [places], []

    rows = call("ConstantFill", call("Slice", x, starts=[0, 0], ends=[-1, 1]), gives=np.float32)
    roots = shaped(cast(rows, np.int64) + integers(tree_roots), (None, None))
    [places], _ = loop(integers(len(if_true)), None, [roots], turn)
    votes = np.zeros(check_size((len(leaf_weights), n_targets), x.dtype), x.dtype)
    votes[np.arange(len(votes)), leaf_targetids] = leaf_weights
    each = call("Gather", constant(votes), -1 - places)
    y = shaped(
        call(f"Reduce{_AGGREGATES[aggregate_function]}", each, axes=[1], keepdims=0),
        (None, n_targets),
    )
    return unary(("Copy", "Softmax", "Sigmoid")[post_transform], y)


def _sets(has_set: Tensor, values: Tensor | None) -> Tensor:
    """Each node's set of values as a row, padded with NaN. In `values`, a NaN ends each set."""
    values = np.empty(0) if values is None else values
    ends = np.isnan(values)
    sets = np.split(values, np.flatnonzero(ends) + 1)[:-1]
    table = np.full(check_size((len(has_set), max(map(len, sets), default=1)), np.float64), np.nan)
    for node, own in zip(np.flatnonzero(has_set), sets, strict=True):
        table[node, : len(own)] = own
    return table
