"""Copies of nets, whole or in part, with blobs renamed."""

from collections.abc import Iterable, Mapping, Sequence

from exporter.deploy_net import forward_operators
from netdef.dataflow import final_blobs, free_blobs, sub_nets
from netdef.proto import NetDef


def copy_of(net: NetDef, positions: Iterable[int] | None = None) -> NetDef:
    """A copy, with all of the operators or those at `positions`."""
    copy = NetDef()
    copy.CopyFrom(net)
    if positions is not None:
        del copy.op[:]
        copy.op.extend(net.op[position] for position in positions)
    return copy


def part_of(net: NetDef, name: str, inputs: Mapping[str, str], outputs: Sequence[str]) -> NetDef:
    """The sub-net from `inputs`, which map to new names, to `outputs`. It writes under `name/`."""
    ops = forward_operators(net.op, inputs, outputs)
    part = NetDef(name=name, op=ops, external_input=free_blobs(ops), external_output=outputs)
    inner = {blob: f"{name}/{blob}" for op in ops for blob in op.output if name}
    rename_blobs(part, {**inner, **inputs})
    return part


def refresh_declarations(net: NetDef) -> None:
    """Declare as inputs what the operators read, and as outputs what they leave unread."""
    net.external_input[:] = free_blobs(net.op)
    net.external_output[:] = list(final_blobs(net.op))


def rename_blobs(net: NetDef, names: Mapping[str, str]) -> None:
    """Rename blobs wherever the net, or a branch or loop in it, mentions them."""
    lists = [net.external_input, net.external_output]
    for op in net.op:
        lists += [op.input, op.output, op.control_input]
        for inner in sub_nets(op) if op.type in ("If", "While") else ():
            rename_blobs(inner, names)
    for blobs in lists:
        blobs[:] = [names.get(name, name) for name in blobs]
