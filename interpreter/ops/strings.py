"""Tensors of byte strings."""

from collections.abc import Callable
from typing import Any, Literal

import numpy as np
from numpy.typing import DTypeLike

from interpreter.axes import as_matrix
from interpreter.registry import operator
from interpreter.shapes import like_input, phantom
from netdef.tensors import Tensor, string_tensor


def _each(x: Tensor, function: Callable[[bytes], Any], dtype: DTypeLike) -> Tensor:
    if x.dtype != object:
        raise ValueError("its input should hold strings")
    return np.array([function(item) for item in x.flat], dtype).reshape(x.shape)


def _answers(x: Tensor) -> Tensor:
    return phantom(x.shape, np.bool_)


@operator(shape=like_input)
def StringPrefix(x: Tensor, *, length: int = 3) -> Tensor:
    """The first bytes of each string."""
    return _each(x, lambda item: item[:length], object)


@operator(shape=like_input)
def StringSuffix(x: Tensor, *, length: int = 3) -> Tensor:
    """The last bytes of each string."""
    return _each(x, lambda item: item[max(len(item) - length, 0) :], object)


@operator(shape=_answers)
def StringStartsWith(x: Tensor, *, prefix: bytes = b"") -> Tensor:
    """Whether each string starts with a prefix."""
    return _each(x, lambda item: item.startswith(prefix), np.bool_)


@operator(shape=_answers)
def StringEndsWith(x: Tensor, *, suffix: bytes = b"") -> Tensor:
    """Whether each string ends with a suffix."""
    return _each(x, lambda item: item.endswith(suffix), np.bool_)


@operator(shape=_answers)
def StringEquals(x: Tensor, *, text: bytes = b"") -> Tensor:
    """Whether each string is the given text."""
    return _each(x, lambda item: item == text, np.bool_)


@operator(shape=lambda x, *, axis: phantom((as_matrix(x, 1).shape[axis],), object))
def StringJoin(x: Tensor, *, delimiter: bytes = b",", axis: Literal[0, 1] = 0) -> Tensor:
    """One string for each row, or with axis=1 each column. A delimiter follows every element."""
    lines = as_matrix(x, 1).T if axis else as_matrix(x, 1)
    form = {"O": b"%s%s", "f": b"%g%s"}.get(x.dtype.kind, b"%d%s")
    return string_tensor([b"".join(form % (item, delimiter) for item in line) for line in lines])
