"""Which blobs a net reads and writes."""

from collections.abc import Iterable, Iterator

from netdef.limits import check_limit
from netdef.proto import NetDef, OperatorDef

# These run their sub-nets on the blobs of the net around them.
_SHARE_BLOBS = frozenset({"If", "While"})


def sub_nets(op: OperatorDef) -> Iterator[NetDef]:
    for argument in op.arg:
        if argument.HasField("n"):
            yield argument.n
        yield from argument.nets


def all_operators(net: NetDef, depth: int = 0) -> Iterator[OperatorDef]:
    """The operators of a net and of every net inside it."""
    check_limit("nesting", depth, "the depth of nets inside nets")
    for op in net.op:
        yield op
        for inner in sub_nets(op):
            yield from all_operators(inner, depth + 1)


def reads(op: OperatorDef, depth: int = 0) -> list[str]:
    """An operator's inputs, and any other blob that its sub-nets take from outside."""
    names = list(op.input)
    if op.type in _SHARE_BLOBS:
        check_limit("nesting", depth + 1, "the depth of nets inside nets")
        names += [name for net in sub_nets(op) for name in free_blobs(net.op, depth + 1)]
    return names


def free_blobs(ops: Iterable[OperatorDef], depth: int = 0) -> list[str]:
    """The blobs that are read before they are written, in the order of their first use."""
    free: dict[str, None] = {}
    written: set[str] = set()
    for op in ops:
        free.update((name, None) for name in reads(op, depth) if name not in written)
        written.update(op.output)
    return list(free)


def final_blobs(ops: Iterable[OperatorDef]) -> dict[str, tuple[OperatorDef, int]]:
    """The blobs that nothing reads after their last write, each with its writer and position."""
    final: dict[str, tuple[OperatorDef, int]] = {}
    for op in ops:
        for name in (*reads(op), *op.output):
            final.pop(name, None)
        final.update((name, (op, position)) for position, name in enumerate(op.output))
    return final


def operators_for(ops: Iterable[OperatorDef], outputs: Iterable[str]) -> list[OperatorDef]:
    """Those of the operators on which the last values of `outputs` depend."""
    needed, kept = set(outputs), []
    for op in reversed(list(ops)):
        if needed.intersection(op.output):
            if op.type not in _SHARE_BLOBS:  # a branch that is not taken writes nothing
                needed.difference_update(op.output)
            needed.update(reads(op))
            kept.append(op)
    return kept[::-1]
