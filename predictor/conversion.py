"""Converting what a caller gives to the type that the net needs."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from interpreter.registry import Operator, traits_of
from interpreter.schema import FLOATS, INTEGERS
from netdef import extras
from netdef.errors import InputError
from netdef.limits import check_size
from netdef.proto import NetDef
from netdef.tensors import Blob, Int8Tensor, Tensor, as_tensor, describe

_FLOAT32 = np.dtype(np.float32)
ANY_INTEGER = np.dtype(np.longlong)


class _Demand(NamedTuple):
    position: int
    dtype: np.dtype[Any]


def needed_types(net: NetDef, weights: Mapping[str, Blob]) -> dict[str, np.dtype[Any]]:
    """The dtype of each feedable blob: its weight's, or the first that an operator demands."""
    demands: dict[str, _Demand] = {}
    for position, op in reversed(list(enumerate(net.op))):
        traits = traits_of(op.type)
        carriers = [name for i, name in enumerate(op.output) if i not in traits.auxiliary]
        later = [demands[name] for name in carriers if name in demands]
        keeps_first = traits.moves or traits.keeps_type == "first"
        for name in op.output:
            demands.pop(name, None)
        beside = [w.dtype for w in map(weights.get, op.input) if isinstance(w, np.ndarray)]
        for place, name in enumerate(op.input):
            if (dtype := _demanded(traits, place, beside)) is not None:
                demands[name] = _Demand(position, dtype)
            elif later and (traits.keeps_type == "all" or (keeps_first and place == 0)):
                rivals = [*later, demands.get(name, later[0])]
                demands[name] = min(rivals, key=lambda demand: demand.position)
    stored = {n: np.dtype(t) for n, t in extras.input_dtypes(net).items() if t in np.sctypeDict}
    # Any integer will do as an index, but the net may also compare it with one of the stored type.
    exact = {name for name, dtype in stored.items() if dtype.name in ("int32", "int64")}
    return {
        **stored,
        **{n: d.dtype for n, d in demands.items() if d.dtype is not ANY_INTEGER or n not in exact},
        **{name: dtype for name, dtype in stored.items() if dtype == np.float64},
        **{name: w.dtype for name, w in weights.items() if isinstance(w, np.ndarray)},
    }


def _demanded(operator: Operator, place: int, beside: list[np.dtype[Any]]) -> np.dtype[Any] | None:
    """The dtype that an operator needs of one input. `beside` has the dtypes of its weights."""
    if operator.keeps_type == "all" and beside:
        return beside[0]
    parameter = operator.schema.input_at(place)
    if not parameter or not parameter.elements:
        return None
    if parameter.elements is FLOATS:
        return next((dtype for dtype in beside if dtype.kind == "f"), _FLOAT32)
    return ANY_INTEGER if parameter.elements is INTEGERS else np.dtype(parameter.elements.usual)


def convert(name: str, value: Any, dtype: np.dtype[Any] | None) -> Blob:
    """`value` as a tensor of `dtype`. With no dtype, only float64 is converted, to float32."""
    if type(value) is np.ndarray and value.dtype is dtype:
        return value
    if isinstance(value, Int8Tensor):
        return value
    try:
        array = as_tensor(value)
    except ValueError as error:
        raise InputError(f"the input {name!r} is not an array: {error}") from None
    if dtype is None:
        dtype = _FLOAT32 if array.dtype == np.float64 else array.dtype
    if array.dtype == dtype or (dtype is ANY_INTEGER and array.dtype.char in "ilq"):
        return array
    return _cast(name, array, np.dtype(dtype.str))


def _cast(name: str, array: Tensor, dtype: np.dtype[Any]) -> Tensor:
    if array.dtype.kind in "biuf" and dtype.kind in "biuf":
        check_size(array.shape, dtype)
        with np.errstate(all="ignore"):
            converted = array.astype(dtype)
        if dtype.kind == "f" or (converted == array).all():
            return converted
    raise InputError(
        f"the input {name!r} should be {'strings' if dtype.kind == 'O' else dtype}, "
        f"but is {describe(array)}, with values that this type cannot hold"
    )
