"""Training a copy of a model for each device."""

from collections.abc import Iterable
from functools import partial
from typing import Any

from caffe2.python import core, workspace
from netbrew.builder.replicas import copy_from_first, parallelize, trained_state

Parallelize = Parallelize_GPU = parallelize
Parallelize_CPU = partial(parallelize, cpu_device=True)


def CreateNet(model: Any, overwrite: bool = False) -> None:
    workspace.CreateNet(model.net, overwrite)


def RunInitNet(model: Any) -> None:
    workspace.RunNetOnce(model.param_init_net)
    CreateNet(model)


def RunNet(model: Any, num_iterations: int) -> None:
    workspace.RunNet(model.net, num_iterations)


def GetCheckpointParams(model: Any) -> set[core.BlobReference]:
    return set(trained_state(model))


def FinalizeAfterCheckpoint(
    model: Any, blobs: Iterable[object] | None = None, cpu_mode: bool = False
) -> None:
    """Give the other copies what was loaded into the first."""
    net = core.Net("checkpoint_sync")
    copy_from_first(model, net, list(blobs or trained_state(model)))
    workspace.RunNetOnce(net)


def GetLearningRateBlobNames(model: Any) -> list[str]:
    return [op.output[0] for op in model.Proto().op if op.type == "LearningRate"]
