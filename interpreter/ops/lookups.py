"""Indexes, which give each key an integer id, and maps."""

from typing import TypeVar

import numpy as np

from interpreter.gradients import no_gradient, set_rule
from interpreter.registry import operator
from interpreter.schema import IntTensor
from netdef.lookups import Index, KeyValueMap
from netdef.proto import TensorProto
from netdef.tensors import Blob, Tensor, describe, dtype_of

Kind = TypeVar("Kind")


def _register_index(name: str, dtype: type) -> None:
    @operator(name, effect="state")
    def create(*, max_elements: int = 2**31 - 1) -> Index:
        """An empty index for keys of this type, whose ids stay below `max_elements`."""
        return Index(dtype, max_elements)


for _name, _dtype in {"Int": np.int32, "Long": np.int64, "String": object}.items():
    _register_index(f"{_name}IndexCreate", _dtype)


@operator(effect="state")
def IndexGet(index: Blob, keys: Tensor) -> Tensor:
    """Each key's id. A new key gets the next one, or 0 if the index is frozen."""
    return _as(Index, index).look_up(keys)


@operator(effect="state")
def IndexLoad(index: Blob, keys: Tensor, *, skip_first_entry: bool = False) -> Blob:
    """Make these the index's keys, numbered from 1."""
    _as(Index, index).load(keys.ravel()[skip_first_entry:])
    return index


@operator(effect="state")
def IndexStore(index: Blob) -> Tensor:
    """An index's keys, in the order of their ids."""
    return _as(Index, index).keys()


@operator(effect="state")
def IndexFreeze(index: Blob) -> Blob:
    """Stop an index from taking new keys."""
    _as(Index, index).frozen = True
    return index


@operator(effect="state")
def IndexSize(index: Blob) -> Tensor:
    """One more than the count of an index's keys."""
    return np.array(len(_as(Index, index)), np.int64)


@operator(effect="state")
def CreateMap(
    *, key_dtype: int = TensorProto.INT32, value_dtype: int = TensorProto.INT32
) -> KeyValueMap:
    """An empty map."""
    return KeyValueMap(np.empty(0, dtype_of(key_dtype)), np.empty(0, dtype_of(value_dtype)))


@operator(effect="state")
def KeyValueToMap(keys: IntTensor, values: IntTensor) -> KeyValueMap:
    """A map from keys to values. A repeated key keeps its first value."""
    if keys.size != values.size:
        raise ValueError("it needs as many values as keys")
    distinct, firsts = np.unique(keys, return_index=True)
    return KeyValueMap(distinct, values.ravel()[firsts])


@operator(effect="state")
def MapToKeyValue(mapping: Blob) -> tuple[Tensor, Tensor]:
    """A map's keys, and its values."""
    return _as(KeyValueMap, mapping).keys.copy(), mapping.values.copy()


set_rule(no_gradient, IndexGet)


def _as(kind: type[Kind], blob: Blob) -> Kind:
    if not isinstance(blob, kind):
        raise ValueError(f"its first input should be of type {kind.__name__}, not {describe(blob)}")
    return blob
