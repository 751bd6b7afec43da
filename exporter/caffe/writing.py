"""Translated layers as an init net and a predict net."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from exporter.caffe.builder import Blob, Call
from netdef import extras
from netdef.arguments import make_operator
from netdef.dataflow import free_blobs
from netdef.init_net import InitNet
from netdef.proto import NetDef, OperatorDef
from predictor.signature import mark_zero_weights


def write_nets(
    title: str,
    calls: Sequence[Call],
    inputs: Mapping[str, Blob],
    blobs: Mapping[str, Blob],
    outputs: Sequence[str],
) -> tuple[InitNet, NetDef]:
    """Build the two nets, dropping inputs that the outputs do not need, such as labels."""
    needed, kept = {blobs[name] for name in outputs}, list[Call]()
    for call in reversed(calls):
        if needed.intersection(call.outputs):
            needed.update(call.inputs)
            kept.append(call)
    kept.reverse()
    read = [blob for call in kept for blob in call.inputs]
    caffes_own = [blob for name, blob in blobs.items() if blob.name == name]
    names = _unique_names([*inputs.values(), *caffes_own, *_blobs_in(kept)])

    net = NetDef(name=title, external_output=[names[blobs[name]] for name in outputs])
    net.op.extend(_operator(call, names) for call in kept)
    taken = [blob for blob in inputs.values() if blob in needed]
    net.external_input.extend(names[x] for x in dict.fromkeys([*taken, *read]) if not x.made_by)
    shapes = {names[x]: x.value.shape for x in taken if x.value is not None}
    extras.set_input_shapes(net, shapes)
    extras.set_input_dtypes(net, {names[x]: "float32" for x in taken})
    weights = {names[x]: x.value for x in read if x.is_stored}
    mark_zero_weights(net, weights)
    return InitNet.from_blobs(weights, f"{title}_init"), net


def _operator(call: Call, names: Mapping[Blob, str]) -> OperatorDef:
    def named(blobs: Blob | Sequence[Blob]) -> Any:
        return names[blobs] if isinstance(blobs, Blob) else [names[blob] for blob in blobs]

    arguments = {argument: named(blobs) for argument, blobs in call.names.items()}
    if call.step_net:
        ops = [_operator(inner, names) for inner in call.step_net]
        arguments["step_net"] = NetDef(name="step", op=ops, external_input=free_blobs(ops))
    op = make_operator(call.op.type, named(call.inputs), named(call.outputs), **arguments)
    op.arg.extend(call.op.arg)
    op.debug_info = call.op.debug_info
    return op


def _blobs_in(calls: Iterable[Call]) -> Iterator[Blob]:
    for call in calls:
        yield from (*call.inputs, *call.outputs, *_blobs_in(call.step_net))
        for blobs in call.names.values():
            yield from [blobs] if isinstance(blobs, Blob) else blobs


def _unique_names(blobs: Iterable[Blob]) -> dict[Blob, str]:
    """A unique name for each blob. On a clash, later blobs get a numeric suffix."""
    names, taken, tries = dict[Blob, str](), {""}, Counter[str]()
    for blob in dict.fromkeys(blobs):
        name = blob.name
        while name in taken:
            tries[blob.name] += 1
            name = f"{blob.name}_{tries[blob.name] + 1}"
        names[blob] = name
        taken.add(name)
    return names
