"""The current workspace, and the functions that act on it.

A thread sees the main thread's current workspace until it switches; its switch affects only itself.
"""

import logging
import os
import threading
from collections.abc import Iterable, Iterator, Mapping, MutableMapping, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from google.protobuf.message import Message

from caffe2.proto import caffe2_pb2 as caffe2_pb2
from caffe2.python import _import_c_extension as C
from caffe2.python._benchmark import benchmark
from caffe2.python._immediate import FeedImmediate as FeedImmediate
from caffe2.python._immediate import FetchImmediate as FetchImmediate
from caffe2.python._immediate import ImmediateBlobs as ImmediateBlobs
from caffe2.python._immediate import IsImmediate as IsImmediate
from caffe2.python._immediate import RunOperatorImmediate as RunOperatorImmediate
from caffe2.python._immediate import StartImmediate as StartImmediate
from caffe2.python._immediate import StopImmediate as StopImmediate
from caffe2.python._plans import ExecutionStep, Plan
from caffe2.python._shape_inference import phantoms, shapes_and_types
from interpreter import workspace as plain
from interpreter.handles import WorkspaceHandle
from interpreter.registry import operators
from interpreter.workspace import name_of
from netbrew.builder.scopes import current_prefix
from netdef import tensors
from netdef.errors import NetbrewError
from netdef.files import PathLike
from netdef.formats.blobs import deserialize_blob, from_tensor_proto, serialize_blob
from netdef.proto import NetDef, OperatorDef, TensorProto
from netdef.proto.caffe2_pb2 import PROTO_CUDA, PlanDef
from netdef.tensors import Blob, Tensor, array_of

Workspace = C.Workspace
GlobalInit = C.global_init
GetNameScope = current_prefix
has_gpu_support = has_cuda_support = has_hip_support = False
GpuDeviceType = PROTO_CUDA

_workspaces = {"default": Workspace()}
_choices = threading.local()
_main_choice = "default"


# Switching workspaces


def CurrentWorkspace() -> str:
    return getattr(_choices, "name", None) or _main_choice


def _choose(name: str | None) -> None:
    global _main_choice
    if name is not None and threading.current_thread() is threading.main_thread():
        _main_choice = name
    else:
        _choices.name = name


def _handle() -> WorkspaceHandle:
    return _workspaces[CurrentWorkspace()]


def current() -> plain.Workspace:
    """The current workspace as a `netbrew.Workspace`."""
    return _handle().workspace


def SwitchWorkspace(name: str, create_if_missing: bool = False) -> None:
    if name not in _workspaces and not create_if_missing:
        raise NetbrewError(f"there is no workspace {name!r}; pass True to create it")
    _workspaces.setdefault(name, Workspace())
    _choose(name)


@contextmanager
def WorkspaceGuard(workspace_name: str) -> Iterator[None]:
    on_main = threading.current_thread() is threading.main_thread()
    before = _main_choice if on_main else getattr(_choices, "name", None)
    SwitchWorkspace(workspace_name, True)
    try:
        yield
    finally:
        _choose(before)


def Workspaces() -> list[str]:
    return sorted(_workspaces)


def RootFolder() -> str:
    return str(current().environment.folder)


def ResetWorkspace(root_folder: PathLike | None = None) -> bool:
    if root_folder is not None:
        os.makedirs(root_folder, exist_ok=True)
    fresh = Workspace()
    fresh.workspace.environment.folder = Path(root_folder or RootFolder())
    _workspaces[CurrentWorkspace()] = fresh
    return True


# Blobs


class Int8Tensor(NamedTuple):
    data: Tensor
    scale: float
    zero_point: int


def Blobs() -> list[str]:
    return sorted(current())


def HasBlob(name: object) -> bool:
    return _handle().has_blob(name)


def CreateBlob(name: object) -> bool:
    _handle().create_blob(name)
    return True


def ResetBlob(name: object) -> None:
    current()[name] = None


def FeedBlob(name: object, arr: Blob, device_option: object = None) -> bool:
    if isinstance(arr, TensorProto):
        arr = from_tensor_proto(arr)
    return _handle().feed_blob(name, StringifyProto(arr) if isinstance(arr, Message) else arr)


def FetchBlob(name: object) -> Any:
    return _handle().fetch_blob(name)


def FetchBlobs(names: Iterable[object]) -> list[Any]:
    return [FetchBlob(name) for name in names]


def FetchInt8Blob(name: object) -> Int8Tensor:
    blob = _existing(name)
    if not isinstance(blob, tensors.Int8Tensor):
        raise AssertionError(f"the blob {name_of(name)!r} is not quantised: use FetchBlob")
    return Int8Tensor(blob.data.copy(), blob.scale, blob.zero_point)


def FetchInt8BlobRealVal(name: object) -> Tensor:
    data, scale, zero_point = FetchInt8Blob(name)
    return np.asarray((data.astype(np.int32) - zero_point).astype(np.float32) * scale)


def GetBlobSizeBytes(name: object) -> int:
    return np.asarray(array_of(_existing(name))).nbytes


def SerializeBlob(name: object) -> bytes:
    return serialize_blob(name_of(name), _existing(name))


def DeserializeBlob(name: object, serialized: bytes) -> None:
    current()[name] = deserialize_blob(serialized)


def _existing(name: object) -> Blob:
    if not HasBlob(name):
        raise NetbrewError(f"the workspace has no blob {name_of(name)!r}")
    return current()[name]


class _CurrentBlobs(MutableMapping[str, Any]):
    def __getitem__(self, name: str) -> Any:
        return FetchBlob(name)

    def __setitem__(self, name: str, value: Blob) -> None:
        FeedBlob(name, value)

    def __delitem__(self, name: str) -> None:
        del current()[name]

    def __contains__(self, name: object) -> bool:
        return HasBlob(name)

    def __iter__(self) -> Iterator[str]:
        return iter(Blobs())

    def __len__(self) -> int:
        return len(current())


blobs = _CurrentBlobs()


# Running


def RunNetOnce(net: plain.Runnable) -> bool:
    current().run(net)
    return True


def RunOperatorOnce(operator: OperatorDef | bytes) -> bool:
    return RunNetOnce(OperatorDef.FromString(operator) if isinstance(operator, bytes) else operator)


def RunOperatorsOnce(operators: Iterable[OperatorDef]) -> bool:
    return all(RunOperatorOnce(op) for op in operators)


def RunOperatorMultiple(operator: OperatorDef, num_runs: int) -> bool:
    return RunOperatorsOnce([operator] * num_runs)


def CreateNet(
    net: Any, overwrite: bool = False, input_blobs: Iterable[object] | None = None
) -> bool:
    for name in input_blobs or ():
        CreateBlob(name)
    _handle().create_net(net, overwrite)
    return True


def Nets() -> list[str]:
    return sorted(_handle().nets)


def GetNetName(net: object) -> str:
    return net.name if isinstance(net, NetDef) else name_of(net)


def RunNet(name: object, num_iter: int = 1, allow_fail: bool = False) -> bool:
    net = _handle().net(GetNetName(name))
    try:
        for _ in range(num_iter):
            net.run()
    except NetbrewError as error:
        if not allow_fail:
            raise
        logging.getLogger(__name__).warning("%s", error)
        return False
    return True


def RunPlan(plan_or_step: Plan | ExecutionStep | PlanDef | bytes) -> bool:
    _handle().run(_as_plan(plan_or_step))
    return True


def RunPlanInBackground(plan_or_step: Plan | ExecutionStep | PlanDef | bytes) -> C.BackgroundPlan:
    return C.BackgroundPlan(partial(_handle().run, _as_plan(plan_or_step)))


def _as_plan(plan: Plan | ExecutionStep | PlanDef | bytes) -> Plan | PlanDef:
    if isinstance(plan, ExecutionStep):
        return Plan(plan)
    return PlanDef.FromString(plan) if isinstance(plan, bytes) else plan


def Predictor(init_net: Any, predict_net: Any) -> Any:
    return C.Predictor(init_net, predict_net)


# Queries


def BenchmarkNet(
    name: object, warmup_runs: int, main_runs: int, run_individual: bool
) -> list[float]:
    program = _handle().net(GetNetName(name)).program
    return benchmark(current(), program, warmup_runs, main_runs, run_individual)


def BenchmarkNetOnce(name: object) -> float:
    return BenchmarkNet(name, 0, 1, False)[0]


def InferShapesAndTypes(
    nets: Iterable[Any],
    blob_dimensions: Mapping[Any, Sequence[int]] | None = None,
    nets_proto: bool = False,
    blob_types: Mapping[Any, int] | None = None,
) -> tuple[dict[str, list[int]], dict[str, int]]:
    if blob_dimensions is None:
        return shapes_and_types(nets, current())
    return shapes_and_types(nets, phantoms(blob_dimensions, blob_types or {}))


def RegisteredOperators() -> list[str]:
    return sorted(operators())


def StringifyProto(obj: Any) -> bytes:
    proto = obj.Proto() if hasattr(obj, "Proto") else obj
    return proto if isinstance(proto, bytes) else bytes(proto.SerializeToString())


def NumCudaDevices() -> int:
    return 0


def GetCUDAVersion() -> int:
    return 0


GetCuDNNVersion = GetCUDAVersion
NumGpuDevices = NumCudaDevices
StringifyBlobName, StringifyNetName = name_of, GetNetName
