"""What models' outputs are compared by: their distance, and the classes that they rank."""

import numpy as np

from netdef.tensors import Blob, Tensor, values_of


def distance(got: Tensor, expected: Tensor) -> float:
    """The largest difference, relative to the largest value. Only floats can be nearly equal."""
    if got.shape != expected.shape or got.dtype != expected.dtype:
        return np.inf
    if expected.dtype.kind != "f":
        return 0.0 if np.array_equal(got, expected) else np.inf
    finite = np.isfinite(got) & np.isfinite(expected)
    if not np.array_equal(got[~finite], expected[~finite], equal_nan=True):
        return np.inf
    got, expected = got[finite].astype(np.float64), expected[finite].astype(np.float64)
    difference, largest = np.abs(got - expected).max(initial=0), np.abs(expected).max(initial=0)
    return float(difference / (largest or 1))


def class_scores(output: Blob) -> Tensor | None:
    """An output as [inputs, classes], or None if it is not shaped like a classifier's."""
    scores = values_of(output)
    if scores.dtype.kind not in "fiu" or not scores.size or not scores.ndim:
        return None
    long_axes = sum(size > 1 for size in scores.shape[1:])
    return None if long_axes > 1 else scores.reshape(len(scores), -1)
