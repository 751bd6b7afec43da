"""Layers that run other models: a branch and a loop."""

from collections.abc import Iterable

from netbrew.builder.cloning import rename_blobs
from netbrew.builder.layers.common import layer
from netbrew.builder.model_helper import ModelHelper
from netbrew.builder.references import BlobName, BlobReference, reference, references
from netbrew.builder.scopes import require
from netdef.dataflow import free_blobs
from netdef.errors import listing
from netdef.proto import NetDef


@layer
def cond(
    model: ModelHelper,
    cond_blob: BlobName,
    external_blobs: Iterable[BlobName],
    then_model: ModelHelper,
    else_model: ModelHelper | None = None,
) -> None:
    """Run one of two models. They share only `external_blobs` with the net around them."""
    branches = {"then_net": then_model, "else_net": else_model}
    _add_control(model, "If", cond_blob, external_blobs, branches)


@layer
def loop(
    model: ModelHelper,
    cond_blob: BlobName,
    external_blobs: Iterable[BlobName],
    loop_model: ModelHelper,
    cond_model: ModelHelper | None = None,
) -> None:
    """Run `loop_model` for as long as `cond_blob`, which `cond_model` may compute, is true."""
    if cond_model and not model.net.BlobIsDefined(reference(cond_blob)):
        model.net.Const(False, cond_blob)
    parts = {"loop_net": loop_model, "cond_net": cond_model}
    _add_control(model, "While", cond_blob, external_blobs, parts)


def _add_control(
    model: ModelHelper,
    kind: str,
    condition: BlobName,
    external_blobs: Iterable[BlobName],
    parts: dict[str, ModelHelper | None],
) -> None:
    shared = {*map(str, external_blobs), *map(str, references(condition))}
    nets = {role: _with_own_blobs(part, shared) for role, part in parts.items() if part}
    reads = [name for net in nets.values() for name in free_blobs(net.op)]
    writes = [name for net in nets.values() for op in net.op for name in op.output]
    inputs = dict.fromkeys([reference(condition), *map(BlobReference, reads)])
    outputs = dict.fromkeys(BlobReference(name) for name in writes if name in shared)
    getattr(model.net, kind)(list(inputs), list(outputs), **nets)


def _with_own_blobs(part: ModelHelper, shared: set[str]) -> NetDef:
    """The model's net, with the blobs that it does not share renamed so that none can clash."""
    net = NetDef(name=part.net.Name(), op=part.Proto().op)
    hidden = [name for name in free_blobs(net.op) if name not in shared]
    require(not hidden, f"{net.name!r} reads {listing(hidden)}: add that to the external blobs")
    own = {name for op in net.op for name in op.output} - shared
    rename_blobs(net, {name: f"{net.name}/{name}" for name in own})
    return net
