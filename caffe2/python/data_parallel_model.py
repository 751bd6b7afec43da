"""A copy of a model for each device, with their gradients summed. Here the copies take turns."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any

from caffe2.python import core, workspace
from interpreter.gradients import GradientSlice
from netbrew.builder.model_helper import ModelHelper
from netbrew.builder.net import Net
from netbrew.builder.references import BlobReference
from netbrew.builder.scopes import SEPARATOR, name_scope, require, scoped


def Parallelize(
    model_helper_obj: Any,
    input_builder_fun: Callable[[ModelHelper], Any],
    forward_pass_builder_fun: Callable[[ModelHelper, float], Any],
    param_update_builder_fun: Callable[[ModelHelper], Any] | None = None,
    optimizer_builder_fun: Callable[[ModelHelper], Any] | None = None,
    post_sync_builder_fun: Callable[[ModelHelper], Any] | None = None,
    *,
    devices: Sequence[int] | None = None,
    cpu_device: bool = False,
    rendezvous: object = None,
    combine_spatial_bn: bool = False,
    **scheduling_hints: Any,
) -> None:
    """Build each copy under `gpu_0/`, `gpu_1/`, ... or `cpu_0/`, ... Without updates, only that."""
    require(not rendezvous, "netbrew trains on one machine: leave out the rendezvous")
    require(not combine_spatial_bn, "batch norm's statistics cannot be combined across devices")
    model = model_helper_obj
    model._devices, model._device_prefix = list(devices or [0]), "cpu" if cpu_device else "gpu"

    def in_each_copy(build: Callable[[ModelHelper], Any] | None) -> list[Any]:
        results = []
        for scope in _scopes(model):
            with name_scope(scope):
                results.append(build and build(model))
        return results

    def forward(model: ModelHelper) -> Any:
        input_builder_fun(model)
        return forward_pass_builder_fun(model, 1 / len(_scopes(model)))

    losses = in_each_copy(forward)
    if not (param_update_builder_fun or optimizer_builder_fun):
        return
    model.AddGradientOperators([loss for own in losses for loss in own])
    for copies in _copies(model, model.params):
        if grads := [model.param_to_grad[p] for p in copies if p in model.param_to_grad]:
            _share_sum(model.net, grads)
    _copy_from_first(model, model.net, model.GetComputedParams(""))
    in_each_copy(param_update_builder_fun)
    model._optimizer = optimizer_builder_fun and optimizer_builder_fun(model)
    _copy_from_first(model, model.param_init_net, model.GetAllParams(""))
    in_each_copy(post_sync_builder_fun)


Parallelize_GPU = Parallelize
Parallelize_CPU = partial(Parallelize, cpu_device=True)


def _trained_state(model: Any) -> list[BlobReference]:
    """What a checkpoint needs: the blobs that training rewrites, of the first copy or of none."""
    others = tuple(scope + SEPARATOR for scope in _scopes(model)[1:])
    filled = {name for op in model.InitProto().op for name in op.output}
    changed = [name for op in model.Proto().op for name in op.output if name in filled]
    names = dict.fromkeys([*map(str, model.GetAllParams("")), *changed])
    return [BlobReference(name) for name in names if not name.startswith(others)]


def _copy_from_first(model: Any, net: Net, blobs: Sequence[Any]) -> None:
    for first, *others in _copies(model, blobs):
        for other in others:
            net.Copy(first, other)


def _scopes(model: Any) -> list[str]:
    return [f"{model._device_prefix}_{device}" for device in model._devices]


def _copies(model: Any, blobs: Sequence[Any]) -> Iterator[list[BlobReference]]:
    """For each of the blobs that belongs to the first copy, its name in every copy."""
    prefixes = [scoped(scope) + SEPARATOR for scope in _scopes(model)]
    for name in map(str, blobs):
        if name.startswith(prefixes[0]):
            yield [BlobReference(prefix + name.removeprefix(prefixes[0])) for prefix in prefixes]


def _share_sum(net: Net, grads: Sequence[Any]) -> None:
    if len(grads) == 1:
        return
    require(not isinstance(grads[0], GradientSlice), "sparse gradients need a single device")
    net.Sum(grads, grads[0])
    for grad in grads[1:]:
        net.Copy(grads[0], grad)


def CreateNet(model: Any, overwrite: bool = False) -> None:
    workspace.CreateNet(model.net, overwrite)


def RunInitNet(model: Any) -> None:
    workspace.RunNetOnce(model.param_init_net)
    CreateNet(model)


def RunNet(model: Any, num_iterations: int) -> None:
    workspace.RunNet(model.net, num_iterations)


def GetCheckpointParams(model: Any) -> set[core.BlobReference]:
    return set(_trained_state(model))


def FinalizeAfterCheckpoint(
    model: Any, blobs: Iterable[object] | None = None, cpu_mode: bool = False
) -> None:
    """Give the other copies what was loaded into the first."""
    net = core.Net("checkpoint_sync")
    _copy_from_first(model, net, list(blobs or _trained_state(model)))
    workspace.RunNetOnce(net)


def GetLearningRateBlobNames(model: Any) -> list[str]:
    return [op.output[0] for op in model.Proto().op if op.type == "LearningRate"]
