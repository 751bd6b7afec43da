"""Nets that hold less memory while they run. Each function returns a new NetDef."""

from collections.abc import Callable, Iterable
from typing import Any

from interpreter.workspace import as_net
from netbrew.builder.cloning import copy_of, rename_blobs
from netdef.arguments import make_operator
from netdef.dataflow import final_blobs, free_blobs, reads, sub_nets, writes
from netdef.proto import NetDef, OperatorDef


def optimize_inference_fast(net: Any, static_blobs: Iterable[object]) -> NetDef:
    return _recycled(as_net(net), static_blobs)


def optimize_inference_for_dag(
    net: Any, input_blobs: Iterable[object], namescope: str = ""
) -> NetDef:
    return _recycled(as_net(net), input_blobs, lambda name: name.startswith(namescope))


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

    return _recycled(as_net(net), [*losses, *param_grads, *(dont_share_blobs or ())], chosen)


def release_blobs_when_used(
    netproto: NetDef,
    dont_free_blobs: Iterable[object],
    selector_fun: Callable[[str], bool] | None = None,
) -> NetDef:
    """A copy that frees each blob after its last use."""
    last, copy = _last_uses(netproto, dont_free_blobs, selector_fun or bool), copy_of(netproto, ())
    for position, op in enumerate(netproto.op):
        spent = _spent(op, position, last)
        copy.op.extend([op, *(make_operator("Free", [name], [name]) for name in spent)])
    return copy


def _last_uses(
    net: NetDef, keep: Iterable[object], chosen: Callable[[str], bool]
) -> dict[str, int]:
    """For each intermediate blob, the position of the last operator that mentions it."""
    needed = {*map(str, keep), *free_blobs(net.op), *final_blobs(net.op), *net.external_output}
    needed.update(n for op in net.op if any(sub_nets(op)) for n in (*reads(op), *writes(op)))
    last = {
        name: position for position, op in enumerate(net.op) for name in (*op.input, *op.output)
    }
    return {name: at for name, at in last.items() if name not in needed and chosen(name)}


def _spent(op: OperatorDef, position: int, last: dict[str, int]) -> list[str]:
    return [name for name in dict.fromkeys((*op.input, *op.output)) if last.get(name) == position]


def _recycled(net: NetDef, keep: Iterable[object], chosen: Callable[[str], bool] = bool) -> NetDef:
    """A copy in which new blobs take the names of those that are no longer needed."""
    last, names, spare = _last_uses(net, keep, chosen), dict[str, str](), list[str]()
    for position, op in enumerate(net.op):
        for name in op.output:
            if name in last and name not in names:
                names[name] = spare.pop() if spare else name
        spare += [names[name] for name in _spent(op, position, last)]
    copy = copy_of(net)
    rename_blobs(copy, names)
    return copy
