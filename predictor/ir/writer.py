"""The helper with which translations and passes add nodes."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from interpreter.executor import Step
from interpreter.symbolic.sizes import broadcast_shapes, is_symbolic, same, simplified
from netdef.limits import check_size
from netdef.tensors import Shape, Tensor
from predictor.ir import kinds
from predictor.ir.evaluation import SIMPLE, evaluate
from predictor.ir.functions import COMPARISONS
from predictor.ir.graph import BOOL, INT32, INT64, Node, Quantisation, Value, constant
from predictor.ir.kinds import Function, Kind
from predictor.ir.sharing import shared

_SAME_BYTES = np.arange(256, dtype=np.uint8)


def permuted(items: Sequence[int], axes: Sequence[int]) -> Shape:
    return tuple([items[axis] for axis in axes])


@dataclass
class Writer:
    steps: list[Step]
    """The operators whose work the nodes do."""
    name: str
    """The name given to the new values."""
    nodes: list[Node] = field(default_factory=list)

    def node(
        self,
        kind: Kind,
        *operands: Value | None,
        shape: Sequence[int] | None = None,
        dtype: DTypeLike | None = None,
        grid: Quantisation | None = None,
    ) -> Value:
        """Add a node, or fold it to a constant. By default the output is like the first operand."""
        like = operands[0] if operands else None
        if shape is None or dtype is None:
            assert like
            shape = like.shape if shape is None else shape
            dtype, grid = (like.dtype, like.quantisation) if dtype is None else (dtype, grid)
        output = Value(tuple(map(simplified, shape)), np.dtype(dtype), None, grid, self.name)
        arrays = [value and value.constant for value in operands]
        if all(array is not None for array in arrays):
            output.constant = _folded(kind, output, arrays)
        if output.constant is None:
            self.nodes.append(Node(kind, list(operands), [output], self.steps))
        return output

    def several(
        self,
        kind: Kind,
        operands: Sequence[Value | None],
        results: Sequence[tuple[Shape, np.dtype[Any]]],
    ) -> list[Value]:
        """The outputs of a new node that has more than one."""
        outputs = [Value(shape, dtype, name=self.name) for shape, dtype in results]
        self.nodes.append(Node(kind, list(operands), outputs, self.steps))
        return outputs

    # Constants and sizes

    def number(self, number: float, dtype: DTypeLike = np.float32) -> Value:
        return constant(shared(_scalar, number, math.copysign(1, number), np.dtype(dtype)))

    def sizes(self, *sizes: int, dtype: DTypeLike = INT64) -> Value:
        return self.node(kinds.Sizes(sizes), shape=(len(sizes),), dtype=dtype)

    def arange(self, count: int) -> Value:
        return self.node(kinds.Range(0, 1), shape=(count,), dtype=INT64)

    def places_along(self, shape: Shape, axis: int) -> Value:
        """The indices along one axis of a shape, shaped to broadcast against it."""
        return self.reshaped(self.arange(shape[axis]), (shape[axis], *[1] * len(shape[axis + 1 :])))

    # Element by element

    def unary(self, name: str, x: Value, a: float = 0.0, b: float = 0.0) -> Value:
        return self.node(kinds.Unary(Function(name, a, b)), x)

    def binary(self, name: str, a: Value, b: Value | float) -> Value:
        other = b if isinstance(b, Value) else self.number(b, a.dtype)
        dtype = BOOL if name in COMPARISONS else a.dtype
        return self.broadcasting(kinds.Binary(name), a, other, dtype=dtype)

    def where(self, condition: Value, a: Value, b: Value) -> Value:
        return self.broadcasting(kinds.Where(), condition, a, b, dtype=a.dtype)

    def broadcasting(self, kind: Kind, *xs: Value, dtype: DTypeLike | None = None) -> Value:
        shape = reduce(broadcast_shapes, [x.shape for x in xs])
        return self.node(kind, *(self.of_rank(x, len(shape)) for x in xs), shape=shape, dtype=dtype)

    def cast(self, x: Value, dtype: DTypeLike) -> Value:
        return x if x.dtype == dtype else self.node(kinds.Cast(), x, dtype=dtype)

    def looked_up(
        self, x: Value, table: Tensor, dtype: DTypeLike, grid: Quantisation | None = None
    ) -> Value:
        levels = table.tobytes()
        if levels == _SAME_BYTES.tobytes() and x.dtype == dtype:
            if x.quantisation == grid:
                return x
            if x.constant is not None:
                return replace(x, quantisation=grid)
        return self.node(kinds.Table(levels), x, dtype=dtype, grid=grid)

    def retyped(self, x: Value, dtype: DTypeLike, grid: Quantisation | None = None) -> Value:
        """Bytes with another type. Between signed and unsigned, the values shift by 128."""
        return self.looked_up(
            x, _SAME_BYTES if x.dtype == dtype else _SAME_BYTES ^ 128, dtype, grid
        )

    # Moving elements

    def transposed(self, x: Value, axes: Sequence[int]) -> Value:
        if list(axes) == sorted(axes):
            return x
        return self.node(kinds.Transpose(tuple(axes)), x, shape=permuted(x.shape, axes))

    def reshaped(self, x: Value, shape: Sequence[int]) -> Value:
        return x if same(shape, x.shape) else self.node(kinds.Reshape(), x, shape=shape)

    def flat(self, x: Value) -> Value:
        return self.reshaped(x, (x.size,))

    def of_rank(self, x: Value, rank: int) -> Value:
        """x with leading axes of size one."""
        return x if x.rank == rank else self.reshaped(x, (1,) * (rank - x.rank) + x.shape)

    def expanded(self, x: Value, shape: Sequence[int]) -> Value:
        x = self.of_rank(x, len(shape))
        return x if same(shape, x.shape) else self.node(kinds.Expand(), x, shape=shape)

    def sliced(self, x: Value, axis: int, start: int, count: int) -> Value:
        starts, shape = [0] * x.rank, list(x.shape)
        starts[axis], shape[axis] = start, count
        return x if same(shape, x.shape) else self.node(kinds.Slice(tuple(starts)), x, shape=shape)

    def gathered(self, x: Value, axis: int, places: Value, wraps: bool = False) -> Value:
        """Gather along an axis. The indices may have any shape, and are flattened."""
        vector = self.flat(places if places.dtype in (INT32, INT64) else self.cast(places, INT64))
        shape = (*x.shape[:axis], vector.size, *x.shape[axis + 1 :])
        return self.node(kinds.Gather(axis, wraps), x, vector, shape=shape)

    def non_zero(self, mask: Value) -> list[Value]:
        results = [((1,), INT64), ((mask.size,), INT64)]
        return self.several(kinds.NonZero(), [self.flat(mask)], results)

    def concat(self, xs: Sequence[Value], axis: int) -> Value:
        shape = list(xs[0].shape)
        shape[axis] = sum(x.shape[axis] for x in xs)
        return self.node(kinds.Concat(axis), *xs, shape=shape) if len(xs) > 1 else xs[0]


def _scalar(number: float, sign: float, dtype: np.dtype[Any]) -> Tensor:
    """The sign tells 0.0 from -0.0, which are equal as keys."""
    return np.array(number, dtype)


def _folded(kind: Kind, output: Value, arrays: list[Any]) -> Tensor | None:
    fields = [field if isinstance(field, tuple) else [field] for field in vars(kind).values()]
    if output.quantisation and isinstance(kind, kinds.Binary):
        return None
    if not isinstance(kind, SIMPLE) or any(map(is_symbolic, [output.shape, *fields])):
        return None
    try:
        return shared(evaluate, kind, check_size(output.shape, output.dtype), output.dtype, *arrays)
    except ValueError:
        return None  # the run refuses it
