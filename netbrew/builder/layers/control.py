"""Layers that run other models: a branch and a loop."""

from collections.abc import Iterable

from netbrew.builder.branches import add_control
from netbrew.builder.layers.common import layer
from netbrew.builder.model_helper import ModelHelper
from netbrew.builder.references import BlobName, reference
from netbrew.builder.scopes import require
from netdef.dataflow import free_blobs
from netdef.errors import listing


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
    parts = {"loop_net": loop_model, "cond_net": cond_model}
    _add_control(model, "While", cond_blob, external_blobs, parts)


def _add_control(
    model: ModelHelper,
    kind: str,
    condition: BlobName,
    external_blobs: Iterable[BlobName],
    parts: dict[str, ModelHelper | None],
) -> None:
    blob = reference(condition)
    shared = {str(blob), *map(str, external_blobs)}
    nets = {role: part.net for role, part in parts.items() if part}
    for net in nets.values():
        hidden = [name for name in free_blobs(net.Proto().op) if name not in shared]
        require(
            not hidden, f"{net.Name()!r} reads {listing(hidden)}: add that to the external blobs"
        )
    add_control(model.net, kind, blob, shared, nets)
