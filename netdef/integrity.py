"""Checking that an init net and a predict net are complete and belong together.

Real models are untidy: they fill blobs that nothing reads, declare others that nothing uses, and
may take a weight as an input. So a model is refused only for a combination of such signs.
"""

import math
import re
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from netdef import extras
from netdef.dataflow import all_operators, free_blobs
from netdef.errors import FormatError, listing
from netdef.init_net import InitNet
from netdef.proto import NetDef, OperatorDef

# _LAYER matches operators whose inputs after the first are weights, and _LOOKUP those whose first
# is a learned table. Names also cover operators that netbrew lacks. A test checks both patterns
# against the operators' traits.
_LAYER = re.compile(
    r"(Int8)?(Conv|FC)\w*|SpatialBN|Affine(Channel|ChannelNd|Nd)|ElementwiseLinear|PRelu"
    r"|(Instance|Layer|Group|RMS)Norm"
)
_LOOKUP = re.compile(r"SparseLengths(?!\w*SparseLookup)\w+")
# Elsewhere, as in a scale that is written as Mul and Add, only a blob's name can tell.
_NAMED_AS_WEIGHT = re.compile(r"[_./](w|b|weight|bias|table)$")
_GIVEN_FILL = re.compile(r"\w*Given\w+Fill")
_RANDOM_FILL = re.compile(r"(Xavier|MSRA|Gaussian|Uniform)Fill")
_BYTE_FILLS = ("GivenTensorByteStringToUInt8Fill", "Int8GivenTensorFill")


def check_pair(
    init: InitNet, predict: InitNet, stored: bool, unused_weights: Sequence[str] = ()
) -> None:
    """Raise a FormatError that names the faulty file, unless the nets form one whole model.

    `stored` says that the predict net was read from bytes, and so may have been cut short.
    `unused_weights` are those that came with the init net but are not in it.
    """
    read = free_blobs(predict.outline.op)
    _check_roles(init, predict, read)
    _check_counts(init)
    unread = _unread((*unused_weights, *_weights_in(init)), predict.outline, read)
    _check_belonging(init, predict, unread)
    if stored:
        _check_ending(init, predict, unread)
    _check_kernels(init, predict)


def missing_weights(init: InitNet, net: NetDef) -> list[str]:
    """The blobs that `net` uses as weights, but that are neither filled nor recorded as inputs."""
    if _loads_all(init):
        return []
    provided = {name for op in init.outline.op for name in op.output}
    provided.update(extras.input_shapes(net), extras.input_dtypes(net))
    return [name for name in layer_weights(net) if name not in provided]


class Fit(NamedTuple):
    """How well an init net matches a predict net."""

    share: float = 0
    """The fraction of the layers' weights that it fills; 0 if it is useless or another model's."""
    has_others: bool = False
    is_random: bool = False
    fault: FormatError | None = None


def fit_of(init: InitNet, predict: InitNet, unused_weights: Sequence[str] = ()) -> Fit:
    """Score `init` as the weights for `predict`. Only the outlines are used, not the values."""
    net, filled = predict.outline, _weights_in(init)
    read = set(free_blobs(net.op))
    unread = _unread(filled, net, read)
    try:
        _check_belonging(init, predict, [*unread, *_unread(unused_weights, net, read)])
        _check_kernels(init, predict)
    except FormatError as error:
        return Fit(fault=error)
    missing, needed = missing_weights(init, net), layer_weights(net)
    stands_in_for_all = read <= {name for op in init.outline.op for name in op.output}
    if read.isdisjoint(filled) and not (stands_in_for_all or _loads_all(init)):
        return Fit()
    random = (op for op in init.outline.op if _RANDOM_FILL.fullmatch(op.type))
    is_random = any(read.intersection(op.output) for op in random)
    return Fit(1 - len(missing) / max(len(needed), 1), bool(unread), is_random)


def _loads_all(init: InitNet) -> bool:
    """Whether it has a Load without outputs, which loads every blob in a file."""
    return any(op.type == "Load" and not op.output for op in init.outline.op)


def _unread(weights: Sequence[str], net: NetDef, read: Collection[str]) -> list[str]:
    wanted = {*read, *net.external_input, *net.external_output}
    wanted.update(name for op in net.op for name in op.output)
    return [name for name in weights if name not in wanted]


def _check_roles(init: InitNet, predict: InitNet, read: Collection[str]) -> None:
    needed = free_blobs(init.outline.op)
    filled = [list(op.output) for op in init.outline.op]
    if needed and not read:
        raise FormatError(
            f"the nets are swapped: {init.origin} reads {listing(needed, 3)}, as a predict net "
            f"does, and {predict.origin} only fills blobs; the init net comes first"
        )
    if needed:
        raise FormatError(
            f"{init.origin} reads {listing(needed, 3)}, which it never fills: "
            "it is a predict net, or an init net that has lost operators"
        )
    if filled and not read and filled == [list(op.output) for op in predict.outline.op]:
        raise FormatError(f"{predict.origin} is an init net, not a predict net: it only fills")


def _check_counts(init: InitNet) -> None:
    for position, op in enumerate(init.outline.op):
        if position in init.tensors or op.input or not _GIVEN_FILL.fullmatch(op.type):
            continue
        shape, count = _integers(op, "shape"), _count_values(op)
        if 0 < len(shape) <= 32 and min(shape) >= 0 and count != math.prod(shape):
            raise FormatError(
                f"{init.origin} has {count:,} values for {listing(op.output)} ({op.type}), "
                f"whose shape {shape} holds {math.prod(shape):,}"
            )


def _check_belonging(init: InitNet, predict: InitNet, unread: Sequence[str]) -> None:
    missing = missing_weights(init, predict.outline)
    if missing and unread and 2 * len(missing) > len(layer_weights(predict.outline)):
        raise FormatError(
            f"{init.origin} holds another model's weights: {predict.origin} needs "
            f"{listing(missing, 3)}, but it has {listing(unread, 3)}"
        )


def _check_ending(init: InitNet, predict: InitNet, unread: Sequence[str]) -> None:
    """Detect a truncated predict net. Its declarations are stored last, so they are lost first."""
    net = predict.outline
    if net.external_input or net.external_output:
        return
    if not net.op:
        raise FormatError(f"{predict.origin} is empty, or is cut short: it has no operators")
    if unread:
        sign = f"never reads the weights {listing(unread, 3)} of {init.origin}"
    elif any(op.output == net.op[0].input[:1] for op in _placeholders(init).values()):
        sign = f"{init.origin} comes from an exporter, which would have declared them"
    else:
        return
    raise FormatError(
        f"{predict.origin} is cut short after {len(net.op)} operators: "
        f"it declares no inputs or outputs, and {sign}"
    )


def _check_kernels(init: InitNet, predict: InitNet) -> None:
    """Check Conv weights' shapes against their kernels, since two models may share weight names."""
    shapes = {
        name: _integers(op, "shape") if _GIVEN_FILL.fullmatch(op.type) else []
        for op in init.outline.op
        for name in op.output
    }
    for op in predict.outline.op:
        shape = shapes.get(op.input[1], []) if op.type == "Conv" and len(op.input) > 1 else []
        kernel = _integers(op, "kernel") if len(shape) == 4 else []
        if kernel and kernel[0] > 0 and kernel * 2 not in (shape[2:], shape[1:3]):
            raise FormatError(
                f"{init.origin} may hold another model's weights: {op.input[1]!r} has shape "
                f"{shape}, but its Conv in {predict.origin} has kernel={kernel[0]}"
            )
        for name in op.output:
            shapes.pop(name, None)


def layer_weights(net: NetDef) -> list[str]:
    """The blobs that are surely weights. A net may have others."""
    free = set(free_blobs(net.op))
    return [name for name in dict.fromkeys(_learned_inputs(net)) if name in free]


def _learned_inputs(net: NetDef) -> Iterator[str]:
    for op in all_operators(net):
        if _LAYER.fullmatch(op.type):
            yield from op.input[1:]
        elif _LOOKUP.fullmatch(op.type):
            yield from op.input[:1]
        elif op.type == "Gather" or _integers(op, "broadcast") == [1]:
            yield from filter(_NAMED_AS_WEIGHT.search, op.input)


def _weights_in(init: InitNet) -> list[str]:
    """The blobs that an init net fills, except placeholders and intermediate results."""
    ops, placeholders = init.outline.op, _placeholders(init)
    steps = {name for op in ops for name in op.input if name not in op.output}
    kept = (op for position, op in enumerate(ops) if position not in placeholders)
    return [name for op in kept for name in op.output if name not in steps]


def _placeholders(init: InitNet) -> dict[int, OperatorDef]:
    """The fills of a single zero, which exporters use as placeholders for inputs, by position."""
    return {
        position: op
        for position, op in enumerate(init.outline.op)
        if op.type in ("ConstantFill", "GivenTensorFill")
        and not (op.input or set(_integers(op, "shape")) - {1})
        and not any(a.f or a.i or any(a.floats) for a in op.arg if a.name in ("value", "values"))
        and not (position in init.tensors and init.tensors[position].any())
    }


def _integers(op: OperatorDef, name: str) -> list[int]:
    for argument in op.arg:
        if argument.name == name:
            return [argument.i] if argument.HasField("i") else list(argument.ints)
    return []


def _count_values(op: OperatorDef) -> int:
    for values in op.arg:
        if values.name == "values" and op.type in _BYTE_FILLS:
            return len(values.s) + sum(map(len, values.strings))
        if values.name == "values":
            single = values.HasField("f") or values.HasField("i") or values.HasField("s")
            return len(values.floats) + len(values.ints) + len(values.strings) + single
    return 0
