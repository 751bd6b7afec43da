"""The operators of Detectron's heads, other than region pooling and losses."""

from typing import Literal

import numpy as np

from interpreter.axes import check_rank
from interpreter.gradients import gradient
from interpreter.registry import operator
from interpreter.schema import FloatTensor, IntTensor
from interpreter.shapes import like_input
from netdef.tensors import Tensor


def by_anchor(x: Tensor, classes: int) -> Tensor:
    """Reshape a feature map to [image, anchor, class, y, x]."""
    check_rank(x, 4)
    if classes < 1 or x.shape[1] % classes:
        raise ValueError(
            f"its {x.shape[1]} channels do not divide into groups of {classes} classes"
        )
    return x.reshape(len(x), x.shape[1] // classes, classes, *x.shape[2:])


@operator(shape=like_input)
def GroupSpatialSoftmax(
    x: FloatTensor, *, num_classes: int = 81, order: Literal["NCHW"] = "NCHW"
) -> Tensor:
    """At each pixel, a softmax over each run of `num_classes` channels."""
    logits = by_anchor(x, num_classes)
    odds = np.exp(logits - logits.max(axis=2, keepdims=True))
    return np.asarray(odds / odds.sum(axis=2, keepdims=True)).reshape(x.shape)


@gradient(GroupSpatialSoftmax)
def GroupSpatialSoftmaxGradient(y: Tensor, dy: Tensor, *, num_classes: int = 81) -> Tensor:
    p, dp = by_anchor(y, num_classes), by_anchor(dy, num_classes)
    return np.asarray(p * (dp - (p * dp).sum(axis=2, keepdims=True))).reshape(y.shape)


def _corner(x: Tensor, like: Tensor) -> tuple[slice, ...]:
    check_rank(x, 4)
    if like.ndim not in (3, 4) or like.shape[:-2] != x.shape[: like.ndim - 2]:
        raise ValueError("its inputs should have the same batch, and the same channels if any")
    height, width = like.shape[-2:]
    if height > x.shape[2] or width > x.shape[3]:
        raise ValueError("its second input should be no higher and no wider than its first")
    return np.s_[:, :, :height, :width]


@operator(shape=lambda x, like: x[_corner(x, like)], moves=True)
def SpatialNarrowAs(x: Tensor, like: Tensor) -> Tensor:
    """Crop each image from its top left to the height and width of the second input."""
    return x[_corner(x, like)]


@gradient(SpatialNarrowAs)
def SpatialNarrowAsGradient(x: Tensor, like: Tensor, dy: Tensor) -> Tensor:
    dx = np.zeros(x.shape, dy.dtype)
    dx[_corner(x, like)] = dy
    return dx


@operator
def SampleAs(x: Tensor, labels: IntTensor) -> Tensor:
    """The rows whose label is positive."""
    if labels.size != len(x):
        raise ValueError(f"it has {len(x)} rows, but {labels.size} labels")
    return x[labels.ravel() > 0]


@gradient(SampleAs)
def SampleAsGradient(x: Tensor, labels: Tensor, dy: Tensor) -> Tensor:
    dx = np.zeros(x.shape, dy.dtype)
    dx[labels.ravel() > 0] = dy
    return dx


@operator(shape=like_input)
def ZeroEven(x: Tensor) -> Tensor:
    """Detectron's example of a custom operator: a vector with zeros at its even indices."""
    check_rank(x, 1)
    y = x.copy()
    y[::2] = 0
    return y
