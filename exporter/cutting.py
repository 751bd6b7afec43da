"""Cutting a model at other output blobs, and dropping everything that they do not need."""

import difflib
import warnings
from collections.abc import Collection, Sequence
from itertools import takewhile

from exporter.bundling import with_fresh_answers
from exporter.shrinking.storing import init_net_of
from interpreter.registry import traits_of
from interpreter.weights import weights_of
from netdef import extras
from netdef.arguments import set_argument
from netdef.dataflow import free_blobs, operators_for, optional_reads, written_blobs
from netdef.errors import InputError, listing
from netdef.init_net import InitNet
from netdef.model import AnyModel, Model, editable_copy
from netdef.proto import NetDef
from predictor.signature import Signature, main_outputs, mark_zero_weights, signature_of

# After each of these, the n-th value is still a score of the n-th class.
_KEEP_CLASSES = (
    *("Softmax", "LogSoftmax", "Sigmoid", "Dropout", "Alias", "Copy", "StopGradient"),
    *("Reshape", "Flatten", "Squeeze", "SqueezeAxes", "ExpandDims", "UnsqueezeAxes"),
    *("Int8Softmax", "Int8Dequantize", "QuantizeLinear", "DequantizeLinear"),
)
_OF_EACH_INPUT = ("input_shapes", "open_shapes", "input_dtypes")


def cut(model: AnyModel, outputs: Sequence[str]) -> AnyModel:
    """A copy whose outputs are the last values of these blobs.

    Metadata is kept if it still applies. Bundled inputs get new answers.
    """
    whole, part = signature_of(model), editable_copy(model)
    net = part.predict_net
    _check_names(outputs, [*whole.outputs, *written_blobs(net.op), *free_blobs(net.op)])
    del net.op[:]
    net.op.extend(operators_for(model.predict_net.op, outputs))
    net.external_output[:] = outputs
    used = {*free_blobs(net.op), *(name for op in net.op for name in optional_reads(op))}
    used.update(set(outputs).difference(written_blobs(net.op)))
    net.external_input[:] = [name for name in net.external_input if name in used]
    part.init = _init_net(model, used)
    _update_extras(net, whole, used)

    inputs = takewhile(whole.positional.__contains__, signature_of(part).positional)
    return with_fresh_answers(part, [whole.positional.index(name) for name in inputs])


def _check_names(wanted: Sequence[str], names: Collection[str]) -> None:
    if unknown := [name for name in wanted if name not in names]:
        alike = difflib.get_close_matches(unknown[0], dict.fromkeys(names), cutoff=0.5)
        hint = f"did you mean {listing(alike)}?" if alike else "`netbrew inspect` lists them"
        raise InputError(f"the model has no blob {listing(unknown)}; {hint}")


def _init_net(model: Model, used: Collection[str]) -> InitNet:
    """An init net that fills only the `used` blobs, keeping each in its stored form."""
    ops = list(model.init.outline.op)
    needed = set(map(id, operators_for(ops, used)))
    kept = [position for position, op in enumerate(ops) if id(op) in needed]
    if any(traits_of(ops[position].type).effect == "random" for position in kept):
        # Store the values: with fewer fills before it, a random fill would draw different ones.
        return init_net_of({n: x for n, x in weights_of(model).items() if n in used}, model.init)
    init = model.init.copy()
    del init.outline.op[:], init.outline.external_output[:]
    init.outline.op.extend(ops[position] for position in kept)
    init.tensors = {new: init.tensors[old] for new, old in enumerate(kept) if old in init.tensors}
    return init


def _update_extras(net: NetDef, whole: Signature, used: Collection[str]) -> None:
    stale = ["by_products"]
    if not all(name in used for name in whole.positional[:1]):
        stale += ["preprocessing", "baked_preprocessing"]
    if extras.get_extra(net, "labels") and not _scores_classes(whole.net, net.external_output[0]):
        stale.append("labels")
        message = f"the labels are left out: they do not name what {net.external_output[0]!r} holds"
        warnings.warn(message, stacklevel=3)
    for name in stale:
        set_argument(net, extras.PREFIX + name, None)
    for key in _OF_EACH_INPUT:
        if facts := extras.get_json(net, key):
            extras.set_json(net, key, {name: facts[name] for name in facts if name in used})
    mark_zero_weights(net, {name: x for name, x in whole.weights.items() if name in used})


def _scores_classes(net: NetDef, blob: str) -> bool:
    """Whether the blob is the net's first output, or comes just before it, as logits do."""
    name = next(iter(main_outputs(net)), "")
    for op in reversed(net.op):
        if name != blob and name in op.output[:1] and op.type in _KEEP_CLASSES:
            name = op.input[0]
        elif name in op.output:
            break
    return name == blob
