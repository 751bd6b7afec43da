"""Embedding bags: look rows up in a table, and reduce each bag of them to one row."""

from collections.abc import Callable
from typing import Any

import numpy as np

from interpreter.axes import check_indices, check_rank
from interpreter.gradients import Wiring, combined, gradient, set_rule, switched
from interpreter.ops.distances import DotProduct
from interpreter.ops.rowwise import FUSED, Fused, Rowwise8BitQuantizedToFloat
from interpreter.ops.segment_reductions import LengthsMeanGradient, LengthsSumGradient
from interpreter.registry import operator
from interpreter.schema import ByteTensor, FloatTensor, IntTensor
from interpreter.segments import (
    Reducer,
    check_lengths,
    per_row,
    positions,
    segment_reduce,
    take_rows,
)
from interpreter.shapes import phantom
from netdef.limits import check_size
from netdef.tensors import Tensor

_MANY_VALUES = 20_000  # above this many gathered values, a sparse product is worth its setup cost


def _pool(reducer: Reducer, rows: Tensor, lengths: Tensor, weights: Tensor | None) -> Tensor:
    if weights is not None:
        rows = rows * per_row(weights.astype(rows.dtype, copy=False), rows)
    return segment_reduce(reducer, rows, lengths)


def _bag(
    reducer: Reducer, table: Tensor, indices: Tensor, lengths: Tensor, weights: Tensor | None = None
) -> Tensor:
    check_rank(indices, 1, "the indices")
    dtype = _result_type(table)
    is_matrix = table.ndim == 2 and table.dtype == dtype and table.flags.c_contiguous
    if is_matrix and reducer != "Max" and indices.size * table.shape[1] > _MANY_VALUES:
        sums = _sum_by_product(table, indices, lengths, weights)
        return sums / per_row(lengths.clip(1).astype(dtype), sums) if reducer == "Mean" else sums
    return _pool(reducer, take_rows(table, indices).astype(dtype, copy=False), lengths, weights)


def _sum_by_product(
    table: Tensor, indices: Tensor, lengths: Tensor, weights: Tensor | None
) -> Tensor:
    """Sum the bags as a sparse matrix times the table, which copies none of its rows."""
    from scipy.sparse import csr_array

    check_indices(indices, len(table))
    check_lengths(lengths, len(indices))
    check_size((len(lengths), table.shape[1]), table.dtype)
    factors = np.ones(len(indices)) if weights is None else per_row(weights, indices)
    parts: Any = (factors.astype(table.dtype), indices, np.append(0, lengths.cumsum()))
    return np.asarray(csr_array(parts, shape=(len(lengths), len(table))) @ table)


def _result_type(table: Tensor) -> np.dtype[Any]:
    if table.dtype.kind != "f":
        raise ValueError("the table should be floating point")
    return np.promote_types(table.dtype, np.float32)


def _bag_shape(table: Tensor, *others: Tensor) -> Tensor:
    return phantom((others[-1].size, *table.shape[1:]), _result_type(table))


@operator(shape=_bag_shape, layer="lookup")
def SparseLengthsSum(table: Tensor, indices: IntTensor, lengths: IntTensor) -> Tensor:
    """The sum of each bag of a table's rows."""
    return _bag("Sum", table, indices, lengths)


@operator(shape=_bag_shape, layer="lookup")
def SparseLengthsMean(table: Tensor, indices: IntTensor, lengths: IntTensor) -> Tensor:
    """The mean of each bag of a table's rows."""
    return _bag("Mean", table, indices, lengths)


@operator(shape=_bag_shape, layer="lookup")
def SparseLengthsMax(table: Tensor, indices: IntTensor, lengths: IntTensor) -> Tensor:
    """The greatest values in each bag of a table's rows."""
    return _bag("Max", table, indices, lengths)


@operator(shape=_bag_shape, layer="lookup")
def SparseLengthsWeightedSum(
    table: Tensor, weights: FloatTensor, indices: IntTensor, lengths: IntTensor
) -> Tensor:
    """The sum of each bag of a table's rows, with a weight for each index."""
    return _bag("Sum", table, indices, lengths, weights)


# A table's gradient is sparse: one row for each index.
_BAG_GRADIENT = "SparseLengthsIndicesInGradient{}Gradient"
for _name, _backward in (("Sum", LengthsSumGradient), ("Mean", LengthsMeanGradient)):
    gradient(
        f"SparseLengths{_name}",
        kind=_BAG_GRADIENT.format(_name),
        reads="dy lengths indices",
        rows="indices",
    )(_backward)
operator("SparseLengthsSumGradient")(LengthsSumGradient)  # in nets that older releases saved


@operator(_BAG_GRADIENT.format("WeightedSum"))
def WeightedBagGradient(weights: Tensor, dy: Tensor, lengths: Tensor, indices: Tensor) -> Tensor:
    """The rows of SparseLengthsWeightedSum's sparse gradient."""
    rows = LengthsSumGradient(dy, lengths)
    return rows * per_row(weights, rows)


@operator
def SparseLengthsWeightsGradient(
    table: Tensor, indices: Tensor, lengths: Tensor, dy: Tensor
) -> Tensor:
    """The gradient of SparseLengthsWeightedSum's weights."""
    return DotProduct(take_rows(table, indices), LengthsSumGradient(dy, lengths))


_ROWS = Wiring(_BAG_GRADIENT.format("WeightedSum"), "weights dy lengths indices", rows="indices")
_WEIGHTS = Wiring("SparseLengthsWeightsGradient", "table indices lengths dy", gives="weights")
set_rule(switched("grad_on_weights", combined(_ROWS, _WEIGHTS), _ROWS), SparseLengthsWeightedSum)


@operator(shape=_bag_shape, layer="lookup")
def SparseLengthsPositionalWeightedSum(
    table: Tensor, weights: FloatTensor, indices: IntTensor, lengths: IntTensor
) -> Tensor:
    """The sum of each bag of a table's rows, with a weight for each position in a bag."""
    check_lengths(lengths, len(indices))
    return _bag("Sum", table, indices, lengths, take_rows(weights, positions(lengths)))


def _define_fused(layout: Fused, reducer: Reducer) -> None:
    """Register the operators on fused rows. A pruned table maps each index to a row, or to -1."""

    def look_up(table: Tensor, indices: Tensor, mapping: Tensor | None = None) -> Tensor:
        check_rank(table, 2, "the table")
        check_rank(indices, 1, "the indices")
        if mapping is None or (mapping.size == 1 and not mapping.any()):  # [0] means not pruned
            return layout.decode(take_rows(table, indices))
        indices = take_rows(mapping, indices)
        rows = np.zeros(check_size((len(indices), layout.width(table))), np.float32)
        rows[indices != -1] = look_up(table, indices[indices != -1])
        return rows

    def whole(table: ByteTensor, indices: IntTensor, lengths: IntTensor) -> Tensor:
        """The {} of each bag of fused {}-bit rows."""
        return _pool(reducer, look_up(table, indices), lengths, None)

    def weighted(
        table: ByteTensor, weights: FloatTensor, indices: IntTensor, lengths: IntTensor
    ) -> Tensor:
        """The weighted {} of each bag of fused {}-bit rows."""
        return _pool(reducer, look_up(table, indices), lengths, weights)

    def pruned(
        table: ByteTensor, indices: IntTensor, lengths: IntTensor, mapping: IntTensor
    ) -> Tensor:
        """The {} of each bag of fused {}-bit rows, from a pruned table."""
        return _pool(reducer, look_up(table, indices, mapping), lengths, None)

    def pruned_weighted(
        table: ByteTensor,
        weights: FloatTensor,
        indices: IntTensor,
        lengths: IntTensor,
        mapping: IntTensor,
    ) -> Tensor:
        """The weighted {} of each bag of fused {}-bit rows, from a pruned table."""
        return _pool(reducer, look_up(table, indices, mapping), lengths, weights)

    def define(name: str, function: Callable[..., Tensor], lengths_at: int) -> None:
        def shape(table: Tensor, *others: Tensor) -> Tensor:
            return phantom((others[lengths_at].size, layout.width(table)))

        function.__doc__ = str(function.__doc__).format(reducer.lower(), layout.bits)
        operator(f"SparseLengths{name}", shape=shape, layer="lookup")(function)

    define(f"{reducer}Fused{layout.bits}BitRowwise", whole, -1)
    define(f"{reducer}{layout.bits}BitRowwiseSparse", pruned, -2)
    if reducer == "Sum":
        define(f"WeightedSumFused{layout.bits}BitRowwise", weighted, -1)
        define(f"WeightedSum{layout.bits}BitRowwiseSparse", pruned_weighted, -2)


def _define_8_bits(reducer: Reducer) -> None:
    """Register the operators on 8-bit tables whose scales and biases are in a second table."""

    def plain(
        table: ByteTensor, indices: IntTensor, lengths: IntTensor, scale_bias: FloatTensor
    ) -> Tensor:
        return _pool(reducer, _look_up_8_bits(table, indices, scale_bias), lengths, None)

    def weighted(
        table: ByteTensor,
        weights: FloatTensor,
        indices: IntTensor,
        lengths: IntTensor,
        scale_bias: FloatTensor,
    ) -> Tensor:
        return _pool(reducer, _look_up_8_bits(table, indices, scale_bias), lengths, weights)

    def shape(table: Tensor, *others: Tensor) -> Tensor:
        return phantom((others[-2].size, *table.shape[1:]), others[-1].dtype)

    plain.__doc__ = f"The {reducer.lower()} of each bag of 8-bit rows, given scales and biases."
    weighted.__doc__ = plain.__doc__.replace("The", "The weighted")
    operator(f"SparseLengths{reducer}8BitsRowwise", shape=shape, layer="lookup")(plain)
    operator(f"SparseLengthsWeighted{reducer}8BitsRowwise", shape=shape, layer="lookup")(weighted)


def _look_up_8_bits(table: Tensor, indices: Tensor, scale_bias: Tensor) -> Tensor:
    check_rank(indices, 1, "the indices")
    if len(scale_bias) != len(table):
        raise ValueError(f"the table has {len(table)} rows, but {len(scale_bias)} scales")
    return Rowwise8BitQuantizedToFloat(take_rows(table, indices), take_rows(scale_bias, indices))


for _reducer in ("Sum", "Mean"):
    _define_8_bits(_reducer)
    for _layout in FUSED.values():
        _define_fused(_layout, _reducer)


@operator
def SparseLengthsSumSparseLookup(
    indices: IntTensor, lengths: IntTensor, mapping: IntTensor, weights: FloatTensor | None = None
) -> tuple[Tensor, ...]:
    """Map bags' indices to a pruned table's rows, and drop those that it maps to -1."""
    rows = take_rows(mapping, indices).astype(indices.dtype)
    kept = rows != -1
    bags = rows[kept], segment_reduce("Sum", kept.astype(np.int32), lengths)
    return bags if weights is None else (*bags, weights[kept])
