"""An init net that keeps its weights as arrays, not in the message, to avoid a second copy."""

import io
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import BinaryIO

import numpy as np

from netdef import wire
from netdef.arguments import make_operator
from netdef.errors import LimitError
from netdef.fills import fill_operators
from netdef.proto import Argument, NetDef, OperatorDef
from netdef.tensors import Blob, Tensor, read_only

PROTOBUF_LIMIT = 2**31 - 1
_LIFTED = {"float32": "GivenTensorFill", "uint8": "GivenTensorByteStringToUInt8Fill"}
_WORTH_LIFTING = 1024  # bytes; below this protobuf's own parser is quicker
_VALUES = Argument(name="values").SerializeToString()
# The types that are kept as arrays, and the most bytes that one value takes in a fill operator.
_BYTES_PER_VALUE = {
    np.dtype(name): size
    for size, names in {
        1: ("uint8", "int8"),
        2: ("bool",),
        4: ("float32", "uint16"),
        5: ("float16",),
        11: ("int16", "int32", "int64"),
        13: ("float64",),
    }.items()
    for name in names
}
_BYTES_PER_FILL = 1024  # room for the names, and for an operator that converts the type


@dataclass(eq=False)
class InitNet:
    """`outline` is the net without its weights' values. `tensors` has those, by operator index."""

    outline: NetDef = field(default_factory=NetDef)
    tensors: dict[int, Blob] = field(default_factory=dict)
    origin: str = ""
    """What to call it in a message: its file, or its role."""

    @classmethod
    def from_blobs(cls, blobs: Mapping[str, Blob], name: str = "") -> "InitNet":
        """A net that fills each of `blobs`. The arrays are kept, not copied."""
        net = cls(NetDef(name=name or None))
        for blob_name, blob in blobs.items():
            net.add(blob_name, blob)
        return net

    @classmethod
    def read(cls, stream: BinaryIO) -> "InitNet":
        """Parse a binary NetDef. Raises protobuf's DecodeError if it is not one."""
        net, end = cls(), stream.seek(0, io.SEEK_END)
        for part in wire.fields(stream, 0, end):
            lifted = _lift_fill(stream, part) if part.number == NetDef.OP_FIELD_NUMBER else None
            if lifted:
                net._append(*lifted)
            else:
                net.outline.MergeFromString(wire.read(stream, part.start, part.end))
        return net

    @classmethod
    def skim(cls, stream: BinaryIO) -> "InitNet":
        """As `read`, but large fills are left without their values."""
        net, end = cls(), stream.seek(0, io.SEEK_END)
        for part in wire.fields(stream, 0, end):
            if part.number == NetDef.OP_FIELD_NUMBER and _is_large(part):
                inner = wire.fields(stream, part.body, part.end)
                kept = (f for f in inner if not (_is_large(f) and _is_values(stream, f)))
                net.outline.op.add().MergeFromString(
                    b"".join(wire.read(stream, f.start, f.end) for f in kept)
                )
            else:
                net.outline.MergeFromString(wire.read(stream, part.start, part.end))
        return net

    def add(self, name: str, blob: Blob) -> None:
        """Fill one more blob."""
        if isinstance(blob, np.ndarray) and blob.dtype in _BYTES_PER_VALUE:
            self._append(make_operator("GivenTensorFill", [], [name], shape=blob.shape), blob)
        else:
            self.outline.op.extend(fill_operators(name, blob))

    def copy(self) -> "InitNet":
        outline = NetDef()
        outline.CopyFrom(self.outline)
        return InitNet(outline, dict(self.tensors), self.origin)

    def size_bound(self) -> int:
        """An upper bound on the size of the serialised net, in bytes."""
        values = (t.size * _BYTES_PER_VALUE[t.dtype] for t in self.tensors.values())
        operators = sum(op.ByteSize() for op in self.outline.op)
        return operators + sum(values) + _BYTES_PER_FILL * len(self.tensors)

    def chunks(self) -> Iterator[wire.Chunk]:
        """The bytes of the whole net, in pieces that share memory with the arrays."""
        rest = self.copy().outline
        del rest.op[:]
        yield rest.SerializePartialToString()
        for position, op in enumerate(self.outline.op):
            for parts in _operator_chunks(op, self.tensors.get(position)):
                yield from wire.sized_field(NetDef.OP_FIELD_NUMBER, *parts)

    def to_proto(self) -> NetDef:
        if not self.tensors:
            return self.outline
        if self.size_bound() > PROTOBUF_LIMIT:
            raise LimitError("these weights do not fit a NetDef, which holds 2 GB at most")
        return NetDef.FromString(b"".join(self.chunks()))

    def _append(self, op: OperatorDef, tensor: Tensor) -> None:
        self.tensors[len(self.outline.op)] = read_only(tensor)
        self.outline.op.append(op)


def _operator_chunks(op: OperatorDef, tensor: Tensor | None) -> Iterator[list[wire.Chunk]]:
    if tensor is None:
        yield [op.SerializePartialToString()]
    elif tensor.dtype == np.float32:
        floats = wire.packed_floats(Argument.FLOATS_FIELD_NUMBER, tensor)
        values = wire.sized_field(OperatorDef.ARG_FIELD_NUMBER, _VALUES, *floats)
        yield [op.SerializePartialToString(), *values]
    else:
        for fill in fill_operators(op.output[0], tensor):
            yield [fill.SerializeToString()]


def _lift_fill(stream: BinaryIO, where: wire.Field) -> tuple[OperatorDef, Tensor] | None:
    """Parse a large float or byte fill as (operator without values, array); otherwise None."""
    if not _is_large(where):
        return None
    op, values = OperatorDef(), None
    for part in wire.fields(stream, where.body, where.end):
        if values is None and (values := _read_values(stream, part)) is not None:
            continue
        op.MergeFromString(wire.read(stream, part.start, part.end))
    plain = not op.input and len(op.output) == 1
    if values is None or op.type != _LIFTED[values.dtype.name]:
        return None
    if not plain or [argument.name for argument in op.arg] != ["shape"]:
        return None
    shape = tuple(op.arg[0].ints)
    if not 0 < len(shape) <= 32 or min(shape) < 0 or math.prod(shape) != values.size:
        return None  # the operator says what is wrong when it runs
    if values.dtype == np.uint8 and op != make_operator(op.type, [], op.output, shape=shape):
        return None  # saving rebuilds the operator, which would drop its other fields
    return op, values.reshape(shape)


def _is_large(part: wire.Field) -> bool:
    return part.kind == wire.SIZED and part.end - part.body >= _WORTH_LIFTING


def _is_values(stream: BinaryIO, argument: wire.Field) -> bool:
    start = argument.body + len(_VALUES)
    if argument[:2] != (OperatorDef.ARG_FIELD_NUMBER, wire.SIZED) or argument.end <= start:
        return False
    return wire.read(stream, argument.body, start) == _VALUES


def _read_values(stream: BinaryIO, argument: wire.Field) -> Tensor | None:
    if not _is_values(stream, argument):
        return None
    first = next(wire.fields(stream, argument.body + len(_VALUES), argument.end))
    if first[:2] == (Argument.STRINGS_FIELD_NUMBER, wire.SIZED) and first.end == argument.end:
        return np.frombuffer(wire.read(stream, first.body, first.end), np.uint8)
    if first.number != Argument.FLOATS_FIELD_NUMBER:
        return None
    return wire.read_floats(stream, first, argument.end)
