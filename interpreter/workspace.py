"""Named blobs, and running nets on them."""

from collections.abc import Iterator, MutableMapping
from pathlib import Path
from typing import Protocol, TypeAlias

import numpy as np

from interpreter.executor import Environment, Program, Step
from netdef.errors import InputError
from netdef.files import PathLike
from netdef.formats.nets import read_net
from netdef.proto import NetDef, OperatorDef
from netdef.tensors import Blob, as_tensor


class HasProto(Protocol):
    def Proto(self) -> NetDef: ...


Runnable: TypeAlias = Program | NetDef | OperatorDef | HasProto | bytes


class Workspace(MutableMapping[str, Blob]):
    """A mapping from names to blobs. Arrays are copied on the way in, and never converted.

    `seed` makes random operators repeatable. File operators' relative paths start at `folder`.
    """

    def __init__(self, seed: int | None = None, folder: PathLike = ".") -> None:
        self.environment = Environment(seed=seed, folder=Path(folder), confined=False)
        self.fed: set[str] = set()
        """The blobs that were given from outside, and not made by an operator."""

    @property
    def _blobs(self) -> MutableMapping[str, Blob]:
        return self.environment.blobs

    def run(self, net: Runnable) -> None:
        """Run a net or one operator. If that fails, the blobs written so far remain."""
        program = net if isinstance(net, Program) else Program(as_net(net))
        program.run(self.environment, after=self._settle)

    def __getitem__(self, name: object) -> Blob:
        blob = self._blobs[name_of(name)]
        if isinstance(blob, np.ndarray) and not (blob.flags.writeable and blob.flags.c_contiguous):
            blob = self._blobs[name_of(name)] = blob.copy()
        return blob

    def __setitem__(self, name: object, value: Blob) -> None:
        if isinstance(value, str):
            value = value.encode()
        elif hasattr(value, "__array__") or isinstance(value, list | tuple | int | float):
            try:
                value = as_tensor(value).copy()
            except ValueError as error:
                raise InputError(f"the blob {name_of(name)!r}: {error}") from None
        self._blobs[name_of(name)] = value
        self.fed.add(name_of(name))

    def __delitem__(self, name: object) -> None:
        del self._blobs[name_of(name)]

    def __contains__(self, name: object) -> bool:
        return name_of(name) in self._blobs

    def __iter__(self) -> Iterator[str]:
        return iter(self._blobs)

    def __len__(self) -> int:
        return len(self._blobs)

    def __repr__(self) -> str:
        return f"<Workspace of {len(self)} blobs>"

    def _settle(self, step: Step) -> None:
        """Copy outputs that are views of inputs, so that a user's edit changes only one blob."""
        self.fed -= step.created
        blobs = self.environment.blobs
        owners = None
        for name in step.outputs:
            if not isinstance(blob := blobs.get(name), np.ndarray):
                continue
            owners = owners or [_owner(blobs.get(other)) for other in step.inputs]
            own = _owner(blob)
            if owners.count(own) > (name in step.inputs) or own is None:
                others = (blobs.get(other) for other in step.inputs if other != name)
                if any(isinstance(x, np.ndarray) and np.may_share_memory(blob, x) for x in others):
                    blobs[name] = blob.copy(order="K")


def _owner(blob: Blob) -> int | None:
    """The id of the array that owns a blob's memory, or None if that is not easy to tell."""
    base = getattr(blob, "base", None)
    owner = blob if base is None else base
    return id(owner) if type(owner) is np.ndarray and owner.base is None else None


def name_of(thing: object) -> str:
    """A name as a str. Scripts written for Python 2 may give names as bytes."""
    return thing.decode() if isinstance(thing, bytes) else str(thing)


def as_net(net: NetDef | OperatorDef | HasProto | bytes) -> NetDef:
    if isinstance(net, NetDef):
        return net
    if isinstance(net, OperatorDef):
        return NetDef(op=[net])
    if isinstance(net, bytes):
        return read_net(net).to_proto()
    if not hasattr(net, "Proto"):
        raise InputError(f"expected a net, an operator or a net's bytes, not {type(net).__name__}")
    return net.Proto()
