"""Embedding bags, over float tables and row-wise quantised ones."""

import math
import re

import numpy as np

from interpreter.ops.rowwise import FUSED, Fused
from interpreter.symbolic.sizes import maximum
from netdef.tensors import Tensor
from predictor.frontend.translation import Emitter, Result, need, translates
from predictor.ir import kinds
from predictor.ir.graph import FLOAT32, INT32, INT64, UINT8, Value, constant
from predictor.ir.sharing import shared

_REDUCERS = ("Sum", "Mean", "WeightedSum")
_UNUSUAL = "its inputs are unusual"


def _pooled(e: Emitter, table: Value, indices: Value, lengths: Value, *weights: Value) -> Value:
    fit = table.rank and indices.rank == lengths.rank == 1
    fit = fit and all((w.dtype, w.shape) == (FLOAT32, indices.shape) for w in weights)
    need(fit and {indices.dtype, lengths.dtype} <= {INT32, INT64}, _UNUSUAL)
    need(maximum(lengths.size - 1, -indices.size) >= 0, "it has indices but no bag")
    rows = e.reshaped(table, (table.shape[0], math.prod(table.shape[1:])))
    kind, shape = kinds.Bags("Mean" in e.operator), (lengths.size, rows.shape[1])
    bags = e.node(kind, rows, indices, lengths, *weights, shape=shape)
    return e.reshaped(bags, e.shape)


@translates(*(f"SparseLengths{name}" for name in _REDUCERS), takes_empty=True)
def _bags(e: Emitter, table: Value, *others: Value) -> Result:
    *weights, indices, lengths = others
    return _pooled(e, table, indices, lengths, *weights)


@translates(*(f"Lengths{name}" for name in _REDUCERS), takes_empty=True)
def _runs(e: Emitter, rows: Value, *others: Value) -> Result:
    *weights, lengths = others
    need(rows.rank, _UNUSUAL)
    return _pooled(e, rows, e.arange(rows.shape[0]), lengths, *weights)


def _decoded(e: Emitter, codes: Value, scales_and_biases: Value) -> Value:
    scales, biases = (e.sliced(scales_and_biases, 1, column, 1) for column in (0, 1))
    return e.broadcasting(kinds.Affine(), e.cast(codes, FLOAT32), scales, biases)


def _trailers(table: Tensor, layout: Fused) -> Tensor:
    return table[:, -layout.trailer :].copy().view(layout.parameter).astype(np.float32)


@translates("GatherFused8BitRowwise", types=(UINT8,), takes_empty=True)
def _fused_rows(e: Emitter, table: Value, indices: Value) -> Value:
    """Only the rows that are looked up are converted to floats."""
    layout = FUSED[int(re.findall(r"\d", e.operator)[0])]
    need(table.constant is not None, "its table is not a constant")
    need(table.rank == 2 and indices.rank == 1, _UNUSUAL)
    codes = e.sliced(e.gathered(table, 0, indices), 1, 0, table.shape[1] - layout.trailer)
    if layout.per_byte > 1:
        codes = e.binary("div", e.reshaped(codes, (*codes.shape, 1)), constant(1 << layout.shifts))
        codes = e.binary("and", codes, 2**layout.bits - 1)
        codes = e.reshaped(codes, (indices.size, math.prod(codes.shape[1:])))
    trailers = constant(shared(_trailers, table.constant, layout))
    return _decoded(e, codes, e.gathered(trailers, 0, indices))


@translates(
    *(f"SparseLengths{name}Fused{bits}BitRowwise" for name in _REDUCERS for bits in FUSED),
    types=(UINT8,),
    takes_empty=True,
)
def _fused_bags(e: Emitter, table: Value, *others: Value) -> Result:
    *weights, indices, lengths = others
    return _runs(e, _fused_rows(e, table, indices), *weights, lengths)


@translates(
    *(f"SparseLengths{name}8BitsRowwise" for name in (*_REDUCERS, "WeightedMean")),
    types=(UINT8,),
    takes_empty=True,
)
def _byte_bags(e: Emitter, table: Value, *others: Value) -> Result:
    *weights, indices, lengths, parameters = others
    fit = table.rank == 2 and indices.rank == 1 and parameters.shape == (table.shape[0], 2)
    need(fit and parameters.dtype == FLOAT32, _UNUSUAL)
    rows = _decoded(e, *(e.gathered(x, 0, indices) for x in (table, parameters)))
    if weights:
        need((weights[0].dtype, weights[0].shape) == (FLOAT32, indices.shape), _UNUSUAL)
        rows = e.binary("mul", rows, e.reshaped(weights[0], (indices.size, 1)))
    return _runs(e, rows, lengths)
