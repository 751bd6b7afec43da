"""Which blobs a net reads and writes."""

from collections.abc import Iterable, Iterator

from netdef.errors import FormatError
from netdef.limits import check_limit
from netdef.proto import NetDef, OperatorDef

STYLIZER_NOISE = "__CAFFE2_STYLIZER_NOISE__"
"""The blob in which the style nets' first operator keeps its noise, though no net names it."""

# These run their sub-nets on the blobs of the net around them.
_SHARE_BLOBS = frozenset({"If", "While"})
# The sub-nets of these see the blobs around them, but write only their own.
_SEE_BLOBS = frozenset({"ONNXWhile", "RecurrentNetwork"})


def sub_nets(op: OperatorDef) -> Iterator[NetDef]:
    """The nets that an operator runs. A recurrent net's backward step is never run."""
    for argument in op.arg:
        if argument.name == "step_net":
            yield step_net_of(argument.n if argument.HasField("n") else argument.s)
        elif argument.HasField("n") and argument.name != "backward_step_net":
            yield argument.n
        yield from argument.nets


def step_net_of(argument: object) -> NetDef:
    """A recurrent net's step, which early versions of Caffe2 stored as text."""
    if isinstance(argument, NetDef):
        return argument
    from google.protobuf import text_format

    try:
        return text_format.Parse(argument if isinstance(argument, bytes) else "?", NetDef())
    except (text_format.ParseError, UnicodeError, RecursionError):
        raise FormatError("the argument 'step_net' is not a net") from None


def all_operators(net: NetDef, depth: int = 0) -> Iterator[OperatorDef]:
    """The operators of a net and of every net inside it."""
    _check_depth(depth)
    for op in net.op:
        yield op
        for inner in sub_nets(op):
            yield from all_operators(inner, depth + 1)


def check_nesting(net: NetDef, depth: int) -> None:
    """Refuse a net that would pass the nesting limit if it were inside `depth` other nets."""
    for _ in all_operators(net, depth):
        pass


def reads(op: OperatorDef, depth: int = 0) -> list[str]:
    """An operator's inputs, and any other blob that its sub-nets take from outside."""
    names = list(op.input)
    if op.type in _SHARE_BLOBS or op.type in _SEE_BLOBS:
        _check_depth(depth + 1)
        for net in sub_nets(op):
            given = set(_given_to(net, op, depth + 1))
            names += [name for name in free_blobs(net.op, depth + 1) if name not in given]
    return names


def writes(op: OperatorDef, depth: int = 0) -> list[str]:
    """An operator's outputs, and any blob of the enclosing net that its sub-nets may write."""
    names = dict.fromkeys(op.output)
    if op.type in _SHARE_BLOBS:
        _check_depth(depth + 1)
        for net in sub_nets(op):
            names.update(written_blobs(net.op, depth + 1))
    elif op.type == "RecurrentNetwork":  # its step net may update a counter in the outer net
        read = reads(op, depth)[len(op.input) :]
        for net in sub_nets(op):
            names.update((name, None) for name in written_blobs(net.op, depth + 1) if name in read)
    return list(names)


def optional_reads(op: OperatorDef, depth: int = 0) -> list[str]:
    """The blobs that affect an operator's results if they exist, but that may be absent."""
    if op.type == "PackedInt8BGRANHWCToNCHWCStylizerPreprocess":
        return [STYLIZER_NOISE]
    # A sub-net that is skipped, or stops before it writes a blob, leaves the old value.
    names = writes(op, depth) if op.type in _SHARE_BLOBS or op.type == "Do" else []
    if op.type in _SHARE_BLOBS:
        inner = (inner for net in sub_nets(op) for inner in net.op)
        names += [name for each in inner for name in optional_reads(each, depth + 1)]
    return list(dict.fromkeys(names))


def free_blobs(ops: Iterable[OperatorDef], depth: int = 0) -> list[str]:
    """The blobs that are read before they are written, in the order of their first use."""
    free: dict[str, None] = {}
    written: set[str] = set()
    for op in ops:
        free.update((name, None) for name in reads(op, depth) if name not in written)
        written.update(writes(op, depth))
    return list(free)


def written_blobs(ops: Iterable[OperatorDef], depth: int = 0) -> dict[str, None]:
    """The blobs that the operators may write, as an ordered set."""
    return {name: None for op in ops for name in writes(op, depth)}


def final_blobs(ops: Iterable[OperatorDef]) -> dict[str, tuple[OperatorDef, int]]:
    """The blobs that nothing reads after their last write, each with its writer and position."""
    final: dict[str, tuple[OperatorDef, int]] = {}
    for op in ops:
        for name in (*reads(op), *op.output):
            final.pop(name, None)
        final.update((name, (op, position)) for position, name in enumerate(op.output))
    return final


def operators_for(ops: Iterable[OperatorDef], outputs: Iterable[str]) -> list[OperatorDef]:
    """The operators that are needed to compute the final values of `outputs`."""
    needed, kept = set(outputs), []
    for op in reversed(list(ops)):
        if needed.intersection(writes(op)):
            needed.difference_update(op.output)
            needed.update(reads(op), optional_reads(op))
            kept.append(op)
    return kept[::-1]


def _given_to(net: NetDef, op: OperatorDef, depth: int) -> list[str]:
    """The blobs that an operator makes for its sub-net."""
    arguments = {argument.name: argument for argument in op.arg}
    if "cond_net" in arguments and net != arguments["cond_net"].n:
        return list(written_blobs(arguments["cond_net"].n.op, depth))
    if op.type == "ONNXWhile":
        stated = arguments.get("num_loop_carried_deps")
        carried = stated.i if stated else -1
        return net.external_input[: len(op.input) if carried < 0 else 2 + carried]
    if op.type == "RecurrentNetwork":
        names = [arguments["timestep"].s if "timestep" in arguments else b"timestep"]
        names += arguments["link_internal"].strings if "link_internal" in arguments else []
        return [name.decode(errors="replace") for name in names]
    return []


def _check_depth(depth: int) -> None:
    check_limit("nesting", depth, "the depth of nets inside nets")
