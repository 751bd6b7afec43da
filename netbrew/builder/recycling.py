"""Rewriting a net so that a workspace does not keep its intermediate blobs."""

from collections.abc import Callable, Iterable

from netbrew.builder.cloning import copy_of, rename_blobs
from netdef.arguments import make_operator
from netdef.dataflow import final_blobs, free_blobs, reads, sub_nets, writes
from netdef.proto import NetDef, OperatorDef


def _last_uses(
    net: NetDef, keep: Iterable[object], chosen: Callable[[str], bool]
) -> dict[str, int]:
    """For each blob that only the net itself needs, the last operator that mentions it."""
    needed = {*map(str, keep), *free_blobs(net.op), *final_blobs(net.op), *net.external_output}
    needed.update(n for op in net.op if any(sub_nets(op)) for n in (*reads(op), *writes(op)))
    last = {
        name: position for position, op in enumerate(net.op) for name in (*op.input, *op.output)
    }
    return {name: at for name, at in last.items() if name not in needed and chosen(name)}


def _spent(op: OperatorDef, position: int, last: dict[str, int]) -> list[str]:
    return [name for name in dict.fromkeys((*op.input, *op.output)) if last.get(name) == position]


def recycled(net: NetDef, keep: Iterable[object], chosen: Callable[[str], bool] = bool) -> NetDef:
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


def released(net: NetDef, keep: Iterable[object], chosen: Callable[[str], bool] = bool) -> NetDef:
    """A copy that frees each blob after its last use."""
    last, copy = _last_uses(net, keep, chosen), copy_of(net, ())
    for position, op in enumerate(net.op):
        spent = _spent(op, position, last)
        copy.op.extend([op, *(make_operator("Free", [name], [name]) for name in spent)])
    return copy
