"""Nets that hold less memory while they run. Each function returns a new NetDef."""

from collections.abc import Callable, Iterable
from typing import Any

from interpreter.workspace import as_net
from netbrew.builder.recycling import recycled, released
from netdef.proto import NetDef


def optimize_inference_fast(net: Any, static_blobs: Iterable[object]) -> NetDef:
    return recycled(as_net(net), static_blobs)


def optimize_inference_for_dag(
    net: Any, input_blobs: Iterable[object], namescope: str = ""
) -> NetDef:
    return recycled(as_net(net), input_blobs, lambda name: name.startswith(namescope))


def share_grad_blobs(
    net: Any,
    losses: Iterable[object],
    param_grads: Iterable[object],
    namescope: str,
    dont_share_blobs: Iterable[object] | None = None,
    share_activations: bool = False,
    blob_shapes: object = None,
) -> NetDef:
    def chosen(name: str) -> bool:
        return name.lstrip("_").startswith(namescope) and (share_activations or "_grad" in name)

    return recycled(as_net(net), [*losses, *param_grads, *(dont_share_blobs or ())], chosen)


def release_blobs_when_used(
    netproto: NetDef,
    dont_free_blobs: Iterable[object],
    selector_fun: Callable[[str], bool] | None = None,
) -> NetDef:
    return released(netproto, dont_free_blobs, selector_fun or bool)
