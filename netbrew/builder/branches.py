"""Adding If and While operators, whose nets share only some blobs with the net around them."""

from collections.abc import Container, Iterable, Mapping

from netbrew.builder.cloning import rename_blobs
from netbrew.builder.net import Net
from netbrew.builder.references import BlobReference
from netdef.dataflow import free_blobs, written_blobs
from netdef.proto import NetDef


def add_control(
    net: Net, kind: str, condition: BlobReference, shared: Container[str], parts: Mapping[str, Net]
) -> None:
    """Add an If or While that runs `parts`. The blobs they write are local, unless `shared`."""
    nets = {role: NetDef(name=part.Name(), op=part.Proto().op) for role, part in parts.items()}
    for inner in nets.values():
        outer = {str(condition), *free_blobs(inner.op)}
        own = [name for name in written_blobs(inner.op) if name not in shared and name not in outer]
        rename_blobs(inner, {name: f"{inner.name}/{name}" for name in own})
    if "cond_net" in nets and not net.BlobIsDefined(condition):
        net.Const(False, condition)
    reads = [name for inner in nets.values() for name in free_blobs(inner.op)]
    writes = [name for inner in nets.values() for name in written_blobs(inner.op)]
    outputs = [name for name in writes if name in shared or name in (condition, *reads)]
    kept = filter(net.BlobIsDefined, outputs)  # also inputs, as a branch may not write them
    getattr(net, kind)(_distinct([condition, *reads, *kept]), _distinct(outputs), **nets)


def _distinct(names: Iterable[object]) -> list[BlobReference]:
    return list(dict.fromkeys(map(BlobReference, names)))
