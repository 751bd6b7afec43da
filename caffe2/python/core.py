"""Nets, operators, blob references and plans."""

from collections.abc import Iterable
from typing import Any, TypeAlias

from caffe2.proto import caffe2_pb2
from caffe2.python import _import_c_extension as C
from caffe2.python import scope, utils, workspace
from caffe2.python._gradient_registry import GradientRegistry
from caffe2.python._plans import ExecutionStep, Plan, execution_step, to_execution_step
from caffe2.python._ssa import get_output_producers, get_ssa, get_undefined_blobs
from caffe2.python.scope import DeviceScope, NameScope
from interpreter.gradients import GradientSlice
from interpreter.registry import operators
from netbrew.builder.net import Net
from netbrew.builder.references import BlobReference, Blobs
from netbrew.builder.references import create_operator as CreateOperator
from netbrew.builder.references import listed as output_to_list
from netbrew.builder.references import reference as ScopedBlobReference
from netbrew.builder.scopes import require
from netbrew.builder.scopes import scoped as ScopedName
from netdef.errors import listing

__all__ = [
    "BlobReference", "C", "CreateOperator", "CreatePythonOperator", "DataType", "DeviceOption",
    "DeviceScope", "ExecutionStep", "GlobalInit", "GradientRegistry", "GradientSlice",
    "IsGPUDeviceType", "IsOperator",
    "IsOperatorWithEngine", "NameScope", "Net", "Plan", "ScopedBlobReference", "ScopedName",
    "caffe2_pb2", "clone_and_bind_net",
    "device_option_equal", "execution_step", "get_net_name", "get_output_producers",
    "get_ssa", "get_undefined_blobs", "output_to_list", "scope", "to_execution_step", "utils",
    "workspace",
]  # fmt: skip

Devices: TypeAlias = list[caffe2_pb2.DeviceOption]
DeviceMap: TypeAlias = dict[str, caffe2_pb2.DeviceOption]

DataType = caffe2_pb2.TensorProto.DataType
GlobalInit = C.global_init
get_net_name = workspace.GetNetName
_REGISTERED_OPERATORS = operators().keys()


def IsOperator(op_type: str) -> bool:
    return op_type in operators()


def IsOperatorWithEngine(op_type: str, engine: str) -> bool:
    return IsOperator(op_type) and engine in ("", "DEFAULT")


def IsGPUDeviceType(device_type: int) -> bool:
    return device_type in (caffe2_pb2.CUDA, caffe2_pb2.HIP)


def DeviceOption(
    device_type: int,
    device_id: int = 0,
    random_seed: int | None = None,
    node_name: str | None = None,
    numa_node_id: int | None = None,
    extra_info: Iterable[str] | None = None,
    *,
    cuda_gpu_id: int = 0,
) -> caffe2_pb2.DeviceOption:
    return caffe2_pb2.DeviceOption(
        device_type=device_type,
        device_id=device_id or cuda_gpu_id,
        random_seed=random_seed,
        node_name=node_name,
        numa_node_id=numa_node_id,
        extra_info=extra_info,
    )


def device_option_equal(
    opt1: caffe2_pb2.DeviceOption,
    opt2: caffe2_pb2.DeviceOption,
    ignore_node_name: bool = True,
    ignore_random_seed: bool = True,
) -> bool:
    fields = ["device_type", "device_id"] if opt1.device_type else ["device_type"]
    if not ignore_node_name:
        fields.append("node_name")
    if not ignore_random_seed:
        fields.append("random_seed")
    return all(getattr(opt1, field) == getattr(opt2, field) for field in fields)


def InferOpBlobDevices(op: caffe2_pb2.OperatorDef) -> tuple[Devices, Devices]:
    """The device of each input and output, which is the operator's own."""
    return [op.device_option] * len(op.input), [op.device_option] * len(op.output)


def InferOpBlobDevicesAsDict(op: caffe2_pb2.OperatorDef) -> tuple[DeviceMap, DeviceMap]:
    return dict.fromkeys(op.input, op.device_option), dict.fromkeys(op.output, op.device_option)


def InferBlobDevices(net: Net) -> DeviceMap:
    return {name: op.device_option for op in net.Proto().op for name in op.output}


def _choose_engines(*preferences: Any) -> None:
    """Engines are hints, and every one gives the same results here."""


SetEnginePref = SetGlobalEnginePref = SetOpEnginePref = SetPerOpEnginePref = _choose_engines


def clone_and_bind_net(
    net: Net,
    name: str,
    prefix: str,
    blob_remap: dict[str, str] | None = None,
    inputs: Any = None,
    keep_schema: bool = True,
) -> tuple[Net, dict[str, str]]:
    """A copy that reads the record `inputs` and writes under `prefix`, and its blob renaming."""
    names = {} if blob_remap is None else blob_remap
    if inputs is not None:
        given, own = (
            dict(zip(record.field_names(), map(str, record.field_blobs()), strict=True))
            for record in (inputs, net.input_record())
        )
        require(own.keys() <= given.keys(), f"the inputs lack {listing(own.keys() - given.keys())}")
        names.update({blob: given[field] for field, blob in own.items()})
    ssa, versions = get_ssa(net)
    free = get_undefined_blobs(ssa)
    names.update({b: b if b in free else prefix + b for b in versions if b not in names})
    clone = net.Clone(name, names, keep_schema=keep_schema)
    if inputs and not keep_schema:
        clone.set_input_record(inputs)
    return clone, names


def CreatePythonOperator(
    f: Any,
    inputs: Blobs,
    outputs: Blobs,
    grad_f: Any = None,
    pass_workspace: bool = False,
    python_func_type: Any = None,
    **kw: Any,
) -> caffe2_pb2.OperatorDef:
    from interpreter.ops.python import register_callbacks

    token = register_callbacks(f, grad_f, pass_workspace, python_func_type)
    return CreateOperator("Python", inputs, outputs, token=token, **kw)
