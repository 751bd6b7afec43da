"""Comparing models' outputs: their distance, and their class scores."""

from typing import NamedTuple

import numpy as np

from netdef.tensors import Blob, Tensor, as_tensor, values_of


class Difference(NamedTuple):
    largest: float | None
    """None if the shapes differ. It is infinite where only one side is not finite."""
    largest_value: float


def difference(got: Tensor, expected: Tensor) -> Difference:
    if expected.dtype == object:
        got, expected = as_tensor(got) == expected, np.ones(expected.shape)
    got, expected = got.astype(np.float64), expected.astype(np.float64)
    largest_value = float(np.abs(expected[np.isfinite(expected)]).max(initial=0))
    if got.shape != expected.shape:
        return Difference(None, largest_value)
    differs = (got != expected) & ~(np.isnan(got) & np.isnan(expected))
    largest = float(np.abs(got[differs] - expected[differs]).max(initial=0))
    return Difference(np.inf if np.isnan(largest) else largest, largest_value)


def distance(got: Tensor, expected: Tensor) -> float:
    """The largest difference, relative to the largest value. Only floats can be nearly equal."""
    if got.shape != expected.shape or got.dtype != expected.dtype:
        return np.inf
    if expected.dtype.kind != "f":
        return 0.0 if np.array_equal(got, expected) else np.inf
    largest, largest_value = difference(got, expected)
    return (largest or 0.0) / (largest_value or 1)


def class_scores(output: Blob) -> Tensor | None:
    """An output as [inputs, classes], or None if it is not shaped like a classifier's."""
    scores = values_of(output)
    if scores.dtype.kind not in "fiu" or not scores.size or not scores.ndim:
        return None
    long_axes = sum(size > 1 for size in scores.shape[1:])
    return None if long_axes > 1 else scores.reshape(len(scores), -1)
