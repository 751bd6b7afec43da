"""One replica of a model per device, with gradients summed. The replicas run one after another."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any

from caffe2.proto import caffe2_pb2
from caffe2.python import core, memonger, workspace
from interpreter.gradients import GradientSlice
from netbrew.builder.cloning import copy_of, rename_blobs
from netbrew.builder.model_helper import ModelHelper, extract_predictor_net
from netbrew.builder.net import Net
from netbrew.builder.references import BlobReference
from netbrew.builder.scopes import (
    SEPARATOR,
    current_device,
    device_scope,
    name_scope,
    require,
    scoped,
)
from netdef.arguments import arguments_of, make_operator
from netdef.dataflow import reads, writes
from netdef.proto import DeviceOption, OperatorDef

Builder = Callable[[ModelHelper], Any]

_PREFIXES = {caffe2_pb2.CPU: "cpu", caffe2_pb2.CUDA: "gpu", caffe2_pb2.IDEEP: "ideep"}
_SCHEDULING_HINTS = {
    *("net_type", "optimize_gradient_memory", "dynamic_memory_management", "blobs_to_keep"),
    *("use_nccl", "max_concurrent_distributed_ops", "num_threads_per_device"),
    "barrier_net_timeout_sec",
}


def Parallelize(
    model_helper_obj: Any,
    input_builder_fun: Builder,
    forward_pass_builder_fun: Callable[[ModelHelper, float], Any],
    param_update_builder_fun: Builder | None = None,
    optimizer_builder_fun: Builder | None = None,
    post_sync_builder_fun: Builder | None = None,
    pre_grad_net_transformer_fun: Builder | None = None,
    net_transformer_fun: Callable[[ModelHelper, int, str, int], Any] | None = None,
    *,
    devices: Sequence[int] | None = None,
    cpu_device: bool = False,
    ideep: bool = False,
    rendezvous: Any = None,
    broadcast_computed_params: bool = True,
    shared_model: bool = False,
    combine_spatial_bn: bool = False,
    **scheduling_hints: Any,
) -> None:
    """Build each replica under `gpu_0/` or `cpu_0/` and so on. Without updates, it only infers."""
    require(not rendezvous, "netbrew trains on one machine: leave out the rendezvous")
    if unknown := scheduling_hints.keys() - _SCHEDULING_HINTS:
        raise TypeError(f"Parallelize has no argument {min(unknown)!r}")
    model = model_helper_obj
    kind = caffe2_pb2.IDEEP if ideep else caffe2_pb2.CPU if cpu_device else caffe2_pb2.CUDA
    model._devices, model._device_type = list(devices or [0]), kind
    model._device_prefix, model._optimizer = _PREFIXES[kind], None

    def forward(model: ModelHelper) -> Any:
        input_builder_fun(model)
        return forward_pass_builder_fun(model, 1 / len(model._devices))

    start = len(model.Proto().op)
    losses = _in_each_copy(model, forward)
    model._losses_by_gpu = dict(zip(model._devices, losses, strict=True))
    trains = param_update_builder_fun or optimizer_builder_fun
    if trains and combine_spatial_bn and len(model._devices) > 1:
        _combine_batch_norms(model, start)
    if pre_grad_net_transformer_fun:
        pre_grad_net_transformer_fun(model)
    if trains:
        model.AddGradientOperators([loss for own in losses for loss in own])
    if net_transformer_fun:
        net_transformer_fun(model, len(model._devices), model._device_prefix, kind)
    if not trains:
        return
    _sum_gradients(model)
    if broadcast_computed_params:
        _copy_from_first(model, model.net, model.GetComputedParams(""))
    _in_each_copy(model, param_update_builder_fun)
    model._optimizer = optimizer_builder_fun and optimizer_builder_fun(model)
    _copy_from_first(model, model.param_init_net, model.GetAllParams(""))
    _in_each_copy(model, post_sync_builder_fun)
    if shared_model:  # each run starts by copying the first replica's weights
        rest = list(copy_of(model.Proto()).op)
        del model.Proto().op[:]
        _copy_from_first(model, model.net, model.params)
        model.net.extend_ops(rest)


Parallelize_GPU = Parallelize
Parallelize_CPU = partial(Parallelize, cpu_device=True)
Parallelize_iDeep = partial(Parallelize, ideep=True)


def _scopes(model: Any) -> list[str]:
    return [f"{model._device_prefix}_{device}" for device in model._devices]


def _in_each_copy(model: Any, build: Builder | None) -> list[Any]:
    results = []
    for device, scope in zip(model._devices, _scopes(model), strict=True):
        with device_scope(core.DeviceOption(model._device_type, device)), name_scope(scope):
            results.append(build and build(model))
    return results


def _copies(model: Any, blobs: Iterable[Any]) -> Iterator[list[BlobReference]]:
    """For each of the blobs that belongs to the first replica, its name in every replica."""
    prefixes = [scoped(scope) + SEPARATOR for scope in _scopes(model)]
    for name in map(str, blobs):
        if name.startswith(prefixes[0]):
            yield [BlobReference(prefix + name.removeprefix(prefixes[0])) for prefix in prefixes]


def _copy_from_first(model: Any, net: Net, blobs: Iterable[Any]) -> None:
    for first, *others in _copies(model, blobs):
        for other in others:
            net.Copy(first, other)


def _sum_gradients(model: Any) -> None:
    for copies in _copies(model, model.params):
        grads = [model.param_to_grad[p] for p in copies if p in model.param_to_grad]
        if len(grads) > 1 and isinstance(grads[0], GradientSlice):
            for param in copies:  # one each, as an update may overwrite its gradient
                whole = GradientSlice(param + "_all_indices", param + "_all_values")
                for name, parts in zip(whole, zip(*grads, strict=True), strict=True):
                    model.net.Concat(parts, [name, name + "_sizes"], axis=0)
                model.grad_map[param] = model.param_to_grad[param] = whole
        elif len(grads) > 1:
            model.net.Sum(grads, grads[0])
            for grad in grads[1:]:
                model.net.Copy(grads[0], grad)


def _combine_batch_norms(model: Any, start: int) -> None:
    """Interleave the replicas' operators, and merge their batch norms into one over all batches."""
    ops, count = list(copy_of(model.Proto()).op[start:]), len(model._devices)
    del model.Proto().op[start:]
    length = len(ops) // count
    for place in range(length):
        same = ops[place::length]
        alike = len(same) == count and len({op.type for op in same}) == 1
        require(alike, "combine_spatial_bn needs the same operators on each device")
        learns = same[0].type == "SpatialBN" and not arguments_of(same[0]).get("is_test")
        model.net.extend_ops(_one_batch_norm(same) if learns else same)


def _one_batch_norm(same: Sequence[OperatorDef]) -> Iterator[OperatorDef]:
    first, *others = same
    ys = [op.output[0] for op in same]
    x, scale, bias, y, sizes = (f"{ys[0]}_all_{end}" for end in ("x", "s", "b", "y", "sizes"))
    yield make_operator("Concat", [op.input[0] for op in same], [x, sizes], axis=0)
    # so that each replica gets part of their gradients
    for position, name in (1, scale), (2, bias):
        yield make_operator("Mean", [op.input[position] for op in same], [name])
    first.input[:3], first.output[0] = [x, scale, bias], y
    yield first
    yield make_operator("Split", [y, sizes], ys, axis=0)
    for other in others:
        for position in 1, 2:
            yield make_operator("Copy", [first.output[position]], [other.output[position]])


def CreateNet(model: Any, overwrite: bool = False) -> None:
    workspace.CreateNet(model.net, overwrite)


def RunInitNet(model: Any) -> None:
    workspace.RunNetOnce(model.param_init_net)
    CreateNet(model)


def RunNet(model: Any, num_iterations: int) -> None:
    workspace.RunNet(model.net, num_iterations)


def GetCheckpointParams(model: Any) -> set[BlobReference]:
    """The blobs that training updates, except the copies in replicas after the first."""
    others = tuple(scope + SEPARATOR for scope in _scopes(model)[1:])
    filled = {name for op in model.InitProto().op for name in op.output}
    changed = [name for op in model.Proto().op for name in op.output if name in filled]
    names = [*map(str, model.GetAllParams("")), *changed]
    return {BlobReference(name) for name in names if not name.startswith(others)}


def FinalizeAfterCheckpoint(
    model: Any, blobs: Iterable[object] | None = None, cpu_mode: bool = False
) -> None:
    """Copy what was loaded into the first replica to the others."""
    net = core.Net("checkpoint_sync")
    _copy_from_first(model, net, blobs or GetCheckpointParams(model))
    workspace.RunNetOnce(net)


def AddBlobSync(model: Any, blobs: Iterable[str], net: Net | None = None) -> None:
    """Make the net copy these blobs from the first replica to the others. Names have no prefix."""
    _copy_from_first(model, net or model.net, [_scopes(model)[0] + SEPARATOR + b for b in blobs])


def GetLearningRateBlobNames(model: Any) -> list[str]:
    return [op.output[0] for op in model.Proto().op if op.type == "LearningRate"]


def ExtractPredictorNet(
    model: Any, inputs: Sequence[Any], outputs: Sequence[Any], device: DeviceOption | None
) -> tuple[Net, list[str]]:
    """The first replica as an inference net, whose inputs and outputs lose their prefix."""
    prefix = _scopes(model)[0] + SEPARATOR
    ins, outs = ({prefix + str(blob): blob for blob in blobs} for blobs in (inputs, outputs))
    return extract_predictor_net(model.Proto(), ins, outs, device, ins | outs)


def ConvertNetForDevice(net: Net, device: DeviceOption | None = None) -> Net:
    """A copy whose blobs and operators belong to a device, by default the current one."""
    device, copy = device or current_device() or DeviceOption(), copy_of(net.Proto())
    prefix = f"{_PREFIXES[device.device_type]}_{device.device_id}{SEPARATOR}"
    names = {name for op in copy.op for name in (*reads(op), *writes(op))}
    rename_blobs(copy, {name: prefix + name for name in names.union(copy.external_input)})
    for op in copy.op:
        op.device_option.CopyFrom(device)
    return Net(copy, inplace=True)


def OptimizeGradientMemory(
    model: Any, input_shapes: object, excluded_blobs: Iterable[str], recycle_activations: bool
) -> None:
    """Let the backward pass reuse the blobs that it is done with."""
    grads = [blob for grad in model.param_to_grad.values() for blob in core.output_to_list(grad)]
    for scope, losses in zip(_scopes(model), model._losses_by_gpu.values(), strict=True):
        prefix = scope + SEPARATOR
        kept = [prefix + blob for blob in excluded_blobs]
        model.net._net = memonger.share_grad_blobs(
            model.net, losses, grads, prefix, kept, recycle_activations
        )
