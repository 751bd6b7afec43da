"""The links of a recurrent net, which tie its step net's blobs to rows of the sequences."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from netdef.arguments import make_operator
from netdef.dataflow import free_blobs, writes
from netdef.proto import NetDef, OperatorDef


@dataclass(frozen=True)
class Link:
    """At step t, the step net's blob `inner` is rows t + offset onwards of the blob `outer`."""

    inner: str
    outer: str
    offset: int
    window: int

    def rows(self, step: int) -> slice:
        return slice(step + self.offset, step + self.offset + self.window)

    def overlaps(self, other: "Link") -> bool:
        near = -other.window < other.offset - self.offset < self.window
        return near and self.outer == other.outer and self.inner != other.inner


def with_shared_rows(net: NetDef, links: Sequence[Link]) -> NetDef:
    """The step net, with operators added that copy a write through one link to overlapping ones.

    In Caffe2, links to the same rows are the same memory.
    """
    shared = [link for link in links if any(map(link.overlaps, links))]
    ops = [make_operator("Copy", [link.inner], [_rows(link)]) for link in shared]
    for position, op in enumerate(net.op):
        ops.append(op)
        for link in (link for link in links if link.inner in writes(op)):
            if link.outer != link.inner and link.outer in free_blobs(net.op[position + 1 :]):
                raise ValueError(f"its step net should read {link.outer!r} only through links")
            if link in shared:
                ops.append(make_operator("ResizeLike", [link.inner, _rows(link)], [_rows(link)]))
                ops += [x for other in filter(link.overlaps, links) for x in _shown(link, other)]
    return NetDef(op=ops) if len(ops) > len(net.op) + len(shared) else net


def _rows(link: Link) -> str:
    """The name of a blob that holds the link's rows in their original shape."""
    return f"_{link.inner}_rows"


def _shown(written: Link, other: Link) -> Iterator[OperatorDef]:
    own, new = other.rows(0), written.rows(0)
    start, stop = max(own.start, new.start), min(own.stop, new.stop)
    pieces: list[str] = []
    for link, *ends in (other, own.start, start), (written, start, stop), (other, stop, own.stop):
        first, end = (row - link.offset for row in ends)
        if first < end:
            pieces.append(f"{_rows(other)}_{len(pieces)}")
            yield make_operator("Slice", [_rows(link)], pieces[-1:], starts=[first], ends=[end])
    yield make_operator("Concat", pieces, [_rows(other), f"{_rows(other)}_sizes"], axis=0)
    yield make_operator("ResizeLike", [_rows(other), other.inner], [other.inner])
