"""Embedding bags in C, outside any plan: a plan would be made anew for each number of indices."""

from ctypes import c_int, c_ssize_t, c_void_p

import numpy as np

from netdef.limits import limits
from netdef.tensors import Blob, Tensor
from predictor.backends.interface import Shortcut
from predictor.backends.native_library import variants
from predictor.graph.ir import FLOAT32, INT32

_INDEX_TYPES = (INT32, np.dtype(np.int64))


def bag_shortcut(kind: str, table: Blob) -> Shortcut | None:
    """A quicker form of an operator whose first input is this constant, if there is one.

    It takes the operator's other inputs. Where it returns None they are unusual or wrong, and the
    reference should run.
    """
    weighted, mean = kind == "SparseLengthsWeightedSum", kind == "SparseLengthsMean"
    if not (weighted or mean or kind == "SparseLengthsSum") or not isinstance(table, np.ndarray):
        return None
    if table.dtype != FLOAT32 or table.ndim != 2 or not _is_compact(table):
        return None
    sum_bags = variants()[0].library.nb_sum_bags
    vector = c_void_p, c_ssize_t  # an address and a length
    sum_bags.argtypes = (c_void_p, *vector, c_ssize_t, *vector, c_int, *vector, c_void_p, c_int)
    address, (rows, width) = table.ctypes.data, table.shape

    def plain(indices: Blob, lengths: Blob, weights: bytes | None = None) -> Tensor | None:
        if not (_is_vector(indices, _INDEX_TYPES) and _is_vector(lengths, (INT32,))):
            return None
        if len(lengths) * width * table.itemsize > limits.tensor_bytes:
            return None
        y = np.empty((len(lengths), width), FLOAT32)
        # Copying a short vector to bytes is quicker than asking for its address.
        lookups = indices.tobytes(), len(indices), indices.itemsize == 8
        bags = lengths.tobytes(), len(lengths), weights, mean
        return y if sum_bags(y.ctypes.data, address, rows, width, *lookups, *bags) else None

    def with_weights(weights: Blob, indices: Blob, lengths: Blob) -> Tensor | None:
        fit = _is_vector(weights, (FLOAT32,)) and weights.shape == np.shape(indices)
        return plain(indices, lengths, weights.tobytes()) if fit else None

    return with_weights if weighted else plain


def _is_compact(table: Tensor) -> bool:
    return table.flags.c_contiguous and table.flags.aligned


def _is_vector(blob: Blob, dtypes: tuple[object, ...]) -> bool:
    return isinstance(blob, np.ndarray) and blob.ndim == 1 and blob.dtype in dtypes
