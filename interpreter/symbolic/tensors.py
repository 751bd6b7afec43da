"""A phantom whose sizes or elements are symbolic. It has the methods that only view an array."""

import math
from dataclasses import dataclass
from typing import Any, NoReturn, cast

import numpy as np
from numpy.typing import DTypeLike

from interpreter.symbolic.sizes import is_symbolic
from netdef.tensors import Shape, Tensor


@dataclass(eq=False)
class SymbolicTensor:
    shape: Shape
    dtype: np.dtype[Any]
    elements: Tensor | None = None
    """Its elements as an object array, if it holds sizes."""

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def __len__(self) -> int:
        """Works only if the first size is a plain int, as a weight's is."""
        return self.shape[0]

    def __bool__(self) -> bool:
        return True

    @property
    def T(self) -> "SymbolicTensor":
        return self.transpose()

    def reshape(self, *shape: Any) -> "SymbolicTensor":
        sizes = list(_unpacked(shape))
        if -1 in sizes:
            sizes[sizes.index(-1)] = self.size // -math.prod(sizes)
        if math.prod(sizes) != self.size:
            raise ValueError(f"{list(self.shape)} cannot be seen as {sizes}")
        elements = None if self.elements is None else self.elements.reshape(sizes)
        return SymbolicTensor(tuple(sizes), self.dtype, elements)

    def ravel(self) -> "SymbolicTensor":
        return self.reshape(self.size)

    def transpose(self, *axes: Any) -> "SymbolicTensor":
        order = _unpacked(axes) or range(self.ndim)[::-1]
        return SymbolicTensor(tuple(self.shape[axis] for axis in order), self.dtype)

    def swapaxes(self, first: int, second: int) -> "SymbolicTensor":
        axes = list(range(self.ndim))
        axes[first], axes[second] = axes[second], axes[first]
        return self.transpose(axes)

    def squeeze(self, axis: int | Shape) -> "SymbolicTensor":
        gone = {each % self.ndim for each in _unpacked((axis,))}
        return self.reshape([size for i, size in enumerate(self.shape) if i not in gone])

    def __getitem__(self, index: Any) -> "SymbolicTensor":
        """Supports only new axes, and in-bounds slices with no step."""
        shape, rest = [], list(self.shape)
        for part in index if isinstance(index, tuple) else (index,):
            if part is None:
                shape.append(1)
                continue
            size = rest.pop(0)
            start = 0 if part.start is None else part.start
            stop = size if part.stop is None else part.stop
            if part.step is not None or not 0 <= start <= stop <= size:
                raise TypeError("this slice needs the sizes as numbers")
            shape.append(stop - start)
        return SymbolicTensor((*shape, *rest), self.dtype)

    def tolist(self) -> Any:
        return self._known().tolist()

    def item(self) -> Any:
        return self._known().item()

    def _known(self) -> Tensor:
        if self.elements is None:
            raise TypeError("its elements are not known")
        return self.elements

    def __array__(self, *_: Any, **__: Any) -> NoReturn:
        raise TypeError("numpy needs the sizes as numbers")


def symbolic(shape: Shape, dtype: DTypeLike, elements: Tensor | None = None) -> Tensor:
    """A SymbolicTensor typed as a Tensor, since shape rules are written for arrays."""
    return cast(Tensor, SymbolicTensor(tuple(shape), np.dtype(dtype), elements))


def size_tensor(sizes: Any, dtype: DTypeLike = np.int64) -> Tensor:
    """A tensor that holds one size or several, whether they are numbers or symbolic."""
    elements = np.array(sizes, object)
    if is_symbolic(elements.flat):
        return symbolic(elements.shape, dtype, elements)
    return elements.astype(dtype)


def _unpacked(arguments: tuple[Any, ...]) -> Any:
    """numpy takes `f(1, 2)` and `f((1, 2))` alike."""
    is_packed = len(arguments) == 1 and isinstance(arguments[0], tuple | list | None)
    return arguments[0] if is_packed else arguments
