"""Operators' arguments, to and from Python and numpy values."""

from collections.abc import Iterable
from numbers import Integral, Real
from typing import Any

import numpy as np
from google.protobuf.message import Message

from netdef import wire
from netdef.dataflow import check_nesting
from netdef.proto import Argument, NetDef, OperatorDef, TensorProto
from netdef.tensors import Tensor, as_tensor


def make_operator(
    kind: str, inputs: Iterable[str], outputs: Iterable[str], /, **arguments: Any
) -> OperatorDef:
    """An operator with those of `arguments` that are not None."""
    op = OperatorDef(type=kind, input=inputs, output=outputs)
    op.arg.extend(make_argument(k, v) for k, v in arguments.items() if v is not None)
    return op


def make_argument(name: str, value: Any) -> Argument:
    """Store a number, string, net, tensor or sequence of them in the field that suits it."""
    argument = Argument(name=name)
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, Integral):
        argument.i = int(value)
    elif isinstance(value, Real):
        argument.f = float(value)
    elif isinstance(value, NetDef):
        check_nesting(value, depth=1)
        argument.n.CopyFrom(value)
    elif isinstance(value, TensorProto):
        argument.t.CopyFrom(value)
    elif isinstance(value, str | bytes | Message):
        argument.s = _as_bytes(value)
    elif isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
        _store_numbers(argument, value)
    elif isinstance(value, Iterable):
        _store_items(argument, list(value.flat if isinstance(value, np.ndarray) else value))
    else:
        raise ValueError(f"the argument {name!r} cannot hold a {type(value).__name__}")
    return argument


def argument_value(argument: Argument) -> Any:
    """What an argument holds. Numbers and strings in a list come as an array."""
    for field in ("f", "i", "s", "n", "t"):
        if argument.HasField(field):
            return getattr(argument, field)
    if argument.floats:
        return np.array(argument.floats, np.float32)
    if argument.strings:
        return as_tensor(np.array(list(argument.strings), object))
    messages = [*argument.nets, *argument.tensors, *argument.qtensors]
    return messages or np.array(argument.ints, np.int64)


def arguments_of(owner: OperatorDef | NetDef) -> dict[str, Any]:
    """All of an operator's or a net's arguments, by name."""
    return {argument.name: argument_value(argument) for argument in owner.arg}


def set_argument(owner: OperatorDef | NetDef, name: str, value: Any) -> None:
    """Replace an argument, add it, or with None remove it."""
    replacement = [] if value is None else [make_argument(name, value)]
    for index in reversed(range(len(owner.arg))):
        if owner.arg[index].name == name:
            del owner.arg[index]
    owner.arg.extend(replacement)


def _store_numbers(argument: Argument, values: Tensor) -> None:
    if values.dtype.kind == "f":
        # Parsing is hundreds of times faster than floats.extend().
        packed = wire.packed_floats(Argument.FLOATS_FIELD_NUMBER, values)
        argument.MergeFromString(b"".join(packed))
    else:
        argument.ints.extend(values.astype(np.int64).ravel().tolist())


def _store_items(argument: Argument, items: list[Any]) -> None:
    kinds = set(map(type, items))
    if all(issubclass(kind, Integral | np.bool_) for kind in kinds):
        argument.ints.extend(map(int, items))
    elif all(issubclass(kind, Real) for kind in kinds):
        _store_numbers(argument, np.array(items, np.float32))
    elif kinds == {NetDef}:
        argument.nets.extend(items)
    elif kinds == {TensorProto}:
        argument.tensors.extend(items)
    elif all(issubclass(kind, str | bytes | Message) for kind in kinds):
        argument.strings.extend(map(_as_bytes, items))
    else:
        found = ", ".join(sorted(kind.__name__ for kind in kinds))
        raise ValueError(f"the argument {argument.name!r} cannot hold a list of {found}")


def _as_bytes(value: str | bytes | Message) -> bytes:
    if isinstance(value, Message):
        return value.SerializeToString()
    return value.encode() if isinstance(value, str) else value
