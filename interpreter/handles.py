"""Caffe2's workspace interface: feeding and fetching blobs, and running nets by name."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from interpreter.executor import Environment, Program
from interpreter.workspace import Workspace, as_net, name_of
from netdef.dataflow import free_blobs
from netdef.errors import NetbrewError, listing
from netdef.formats.blobs import deserialize_blob, serialize_blob
from netdef.proto import NetDef
from netdef.proto.caffe2_pb2 import PlanDef
from netdef.tensors import Blob, Int8Tensor, describe


@dataclass(frozen=True)
class BlobHandle:
    workspace: Workspace
    name: str

    def feed(self, arg: Blob, device_option: object = None) -> bool:
        self.workspace[self.name] = arg
        return True

    def fetch(self) -> Any:
        """A copy of a tensor. A bytes blob is returned as is, and any other as a description."""
        if self.name not in self.workspace:
            raise NetbrewError(f"the workspace has no blob {self.name!r}")
        blob = self.workspace.environment.blobs[self.name]
        if isinstance(blob, np.ndarray):
            return blob.copy()
        if isinstance(blob, Int8Tensor):
            raise TypeError(f"the blob {self.name!r} is quantised: use FetchInt8Blob")
        return blob if isinstance(blob, bytes) else f"{self.name}: {describe(blob)}".encode()

    def serialize(self, name: str) -> bytes:
        return serialize_blob(name, self.workspace[self.name])

    def deserialize(self, serialized: bytes) -> None:
        self.workspace[self.name] = deserialize_blob(serialized)


@dataclass(frozen=True)
class NetHandle:
    program: Program
    workspace: Workspace

    def run(self) -> None:
        self.workspace.run(self.program)


class WorkspaceHandle:
    """Holds a `Workspace`, and the nets that were created in it."""

    def __init__(self, environment: Environment | None = None) -> None:
        self.workspace = Workspace()
        if environment:
            self.workspace.environment = environment
        self.nets: dict[str, NetHandle] = {}

    @property
    def blobs(self) -> dict[str, BlobHandle]:
        return {name: BlobHandle(self.workspace, name) for name in list(self.workspace)}

    def create_blob(self, name: object) -> BlobHandle:
        self.workspace.setdefault(name_of(name), None)
        return BlobHandle(self.workspace, name_of(name))

    def has_blob(self, name: object) -> bool:
        return name in self.workspace

    def remove_blob(self, name: object) -> bool:
        return self.workspace.environment.blobs.pop(name_of(name), self) is not self

    def fetch_blob(self, name: object) -> Any:
        return BlobHandle(self.workspace, name_of(name)).fetch()

    def feed_blob(self, name: object, arr: Blob, device_option: object = None) -> bool:
        return BlobHandle(self.workspace, name_of(name)).feed(arr)

    def create_net(self, net: Any, overwrite: bool = False) -> NetHandle:
        """Prepare a net to be run by name, and create its output blobs. Its inputs must exist."""
        proto: NetDef = as_net(net)
        if not proto.HasField("name"):
            raise NetbrewError("a net that is created needs a name")
        if proto.name in self.nets and not overwrite:
            raise NetbrewError(f"the net {proto.name!r} exists already; pass overwrite=True")
        program = Program(proto)
        if missing := [name for name in free_blobs(proto.op) if name not in self.workspace]:
            raise NetbrewError(
                f"the net {proto.name!r} reads {listing(missing)}, which the workspace lacks: "
                "feed its inputs and run its init net first"
            )
        for op in proto.op:
            for name in op.output:
                self.create_blob(name)
        self.nets[proto.name] = NetHandle(program, self.workspace)
        return self.nets[proto.name]

    def net(self, name: str) -> NetHandle:
        if name not in self.nets:
            raise NetbrewError(f"no net {name!r} was created; there are: {listing(self.nets)}")
        return self.nets[name]

    def run(self, obj: Any) -> None:
        """Run a net, an operator or a plan, once."""
        proto = obj.Proto() if hasattr(obj, "Proto") else obj
        if not isinstance(proto, PlanDef):
            self.workspace.run(proto)
            return
        from interpreter.plans import run_plan

        programs = {net.name: Program(net) for net in proto.network}
        self.nets |= {name: NetHandle(each, self.workspace) for name, each in programs.items()}
        run_plan(proto, programs, self.workspace)
