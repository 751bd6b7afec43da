"""The builder that layer translations write operators with, and the table of translations.

A translation takes a `Builder` and the layer's bottoms, and returns its tops. It refuses with a
ValueError. Its operators must work for any input size: it may rely only on the declared ranks and
channel counts.
"""

import math
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias, TypeVar

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from exporter.caffe.caffe_pb2 import LayerParameter
from exporter.caffe.fillers import untrained
from interpreter.executor import Step
from interpreter.shapes import infer_step, phantom
from netdef.arguments import make_operator
from netdef.proto import OperatorDef
from netdef.tensors import Tensor

Sizes: TypeAlias = Sequence[int | None]


@dataclass(eq=False)
class Blob:
    rank: int
    value: Tensor | None = None
    """A constant's array; otherwise a phantom, if the inputs' declared shapes give its shape."""
    name: str = ""
    is_stored: bool = False
    """Whether the init net fills it."""
    made_by: str = ""

    @property
    def shape(self) -> Sizes:
        return (None,) * self.rank if self.value is None else self.value.shape


class Call(NamedTuple):
    """One operator. Its blobs get their final names when the net is written."""

    op: OperatorDef
    inputs: Sequence[Blob]
    outputs: Sequence[Blob]
    step_net: Sequence["Call"] = ()
    names: Mapping[str, Blob | list[Blob]] = {}
    """The arguments that name blobs."""


Tops: TypeAlias = Blob | Sequence[Blob]
Function = TypeVar("Function", bound=Callable[..., Tops])

TRANSLATIONS: dict[str, Callable[..., Tops]] = {}


def translates(*types: str) -> Callable[[Function], Function]:
    def register(function: Function) -> Function:
        TRANSLATIONS.update(dict.fromkeys(types, function))
        return function

    return register


def require(condition: object, otherwise: str) -> None:
    if not condition:
        raise ValueError(otherwise)


@dataclass
class Builder:
    layer: LayerParameter
    trained: Callable[[], list[Tensor] | None]
    """Returns the layer's weights from the .caffemodel, or None if there is no such file."""
    calls: list[Call] = field(default_factory=list)
    misfit: str = ""
    """What is wrong with the weights. The layer is built without them, so translation can go on."""

    @cached_property
    def stem(self) -> str:
        """The prefix for the names of the layer's blobs."""
        in_place = not self.layer.top or self.layer.top[0] in self.layer.bottom
        return self.layer.name if in_place else self.layer.top[0]

    def op(self, kind: str, *inputs: Blob, rank: int | None = None, **arguments: Any) -> Blob:
        """The output of a new operator. It has the rank of the first input, unless one is given."""
        return self.ops(1, kind, *inputs, rank=rank, **arguments)[0]

    def ops(
        self, count: int, kind: str, *inputs: Blob, rank: int | None = None, **arguments: Any
    ) -> list[Blob]:
        outputs = [f"{self.stem}/{kind}"] * count
        return self.add(make_operator(kind, [], outputs, **arguments), inputs, rank)

    def add(self, op: OperatorDef, inputs: Sequence[Blob], rank: int | None = None) -> list[Blob]:
        op.input[:] = [x.name for x in inputs]
        op.debug_info = f"Caffe {self.layer.type} {self.layer.name!r}"
        step, values = Step(op), [x.value for x in inputs]
        inferred = None if any(x is None for x in values) else infer_step(step, values)
        rank = inputs[0].rank if rank is None else rank
        outputs = [Blob(rank, name=name, made_by=op.type) for name in op.output]
        for output, value in zip(outputs, inferred or (), strict=False):
            if hasattr(value, "ndim"):
                output.rank, output.value = value.ndim, value
        self.calls.append(Call(op, inputs, outputs))
        return outputs

    def constant(self, role: str, values: ArrayLike, dtype: DTypeLike = np.float32) -> Blob:
        array = np.asarray(values, dtype)
        return Blob(array.ndim, array, f"{self.stem}_{role}", is_stored=True)

    def filled(self, role: str, shape: Sizes, value: float) -> Blob:
        """A constant filled with `value`, or a missing weight if its shape is not known."""
        blob = self._missing(role, shape)
        if blob.value is None:
            return blob
        return self.constant(role, np.broadcast_to(np.float32(value), blob.value.shape))

    def weights(self, **wanted: Sizes | None) -> list[Blob]:
        """The layer's weights, skipping roles whose shape is None. A shape may have one None."""
        shapes = {role: shape for role, shape in wanted.items() if shape is not None}
        missing = [self._missing(role, shape) for role, shape in shapes.items()]
        found = self.trained()
        if found == [] and (found := untrained(self.layer, [blob.value for blob in missing])):
            message = f"the layer {self.layer.name!r} has no weights, so its filler gives them"
            warnings.warn(message, stacklevel=1)
        if found is not None:
            fitted = list(map(_fitted, found, shapes.values()))
            arrays = [array for array in fitted if array is not None]
            if len(found) == len(arrays) == len(shapes):
                return list(map(self.constant, shapes, arrays))
            has = _spelled([array.shape for array in found[:8]]) or "none"
            self.misfit = f"its weights should be {_spelled(list(shapes.values()))}, but are {has}"
        return missing

    def _missing(self, role: str, shape: Sizes) -> Blob:
        sizes = [size for size in shape if size is not None]
        value = phantom(sizes) if len(sizes) == len(shape) else None
        return Blob(len(shape), value, f"{self.stem}_{role}")

    # Steps that many layers share

    def scaled(self, x: Blob, scale: float, shift: float = 0) -> Blob:
        x = x if scale == 1 else self.op("Scale", x, scale=float(scale))
        return self.op("Add", x, self.constant("shift", shift)) if shift else x

    def along(self, kind: str, x: Blob, other: Blob, axis: int) -> Blob:
        """A binary operator that broadcasts `other` against the axes of x, starting at `axis`."""
        return self.op(kind, x, other, broadcast=1, axis=axis if other.rank else None)

    def concat(self, xs: Sequence[Blob], axis: int) -> Blob:
        return xs[0] if len(xs) == 1 else self.ops(2, "Concat", *xs, axis=axis)[0]

    def size(self, x: Blob, axis: int) -> Blob:
        return self.op("Shape", x, axes=[axis], rank=1)

    def vector(self, sizes: Sequence[int | Blob]) -> Blob:
        """Sizes, some known only at run time, as one tensor."""
        parts = [self.constant("size", [n], np.int64) if isinstance(n, int) else n for n in sizes]
        return self.concat(parts, 0)

    def reshaped(self, x: Blob, shape: Sequence[int | Blob]) -> Blob:
        """Reshape x. A size of 0 keeps the old size, and -1 is inferred."""
        require(len(shape) <= 32, "a blob has 32 axes at most")
        if all(isinstance(size, int) for size in shape):
            return self.ops(2, "Reshape", x, shape=shape, rank=len(shape))[0]
        return self.ops(2, "Reshape", x, self.vector(shape), rank=len(shape))[0]


def size_of(sizes: Sizes) -> int | None:
    return None if None in sizes else math.prod(size or 0 for size in sizes)


def _fitted(array: Tensor, shape: Sizes) -> Tensor | None:
    """The array in `shape`, or None. Axes of size 1 are ignored: old files make every blob 4-D."""
    known = math.prod(size for size in shape if size is not None)
    sizes = [array.size // (known or 1) if size is None else size for size in shape]
    fits = [size for size in sizes if size != 1] == [size for size in array.shape if size != 1]
    return array.reshape(sizes) if fits else None


def _spelled(shapes: Sequence[Sizes]) -> str:
    return " and ".join(str(list(shape)).replace("None", "?") for shape in shapes)
