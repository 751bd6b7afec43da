"""Softmax over a tree of words. Each node scores its branches with a range of weight rows."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from google.protobuf.empty_pb2 import Empty
from google.protobuf.message import DecodeError
from google.protobuf.unknown_fields import UnknownFieldSet

from interpreter.axes import as_matrix
from interpreter.gradients import gradient
from interpreter.ops.activations import Softmax
from interpreter.ops.linear import FC
from interpreter.registry import operator
from interpreter.schema import FloatTensor, IntTensor
from interpreter.segments import blank
from netdef.tensors import Tensor

_LEAST_CHANCE = 1e-20


def _fields(message: bytes) -> defaultdict[int, list[Any]]:
    """The values of a protobuf message, by field number."""
    try:
        fields: Any = UnknownFieldSet(Empty.FromString(message))
    except (DecodeError, TypeError):
        raise ValueError("its tree of words is not a protobuf message") from None
    found = defaultdict(list)
    for field in fields:
        found[field.field_number].append(field.data)
    return found


@dataclass(frozen=True)
class Hierarchy:
    """A HierarchyProto. Each node on a word's path is (first row, branches, the branch taken)."""

    paths: dict[int, list[tuple[int, ...]]]

    @staticmethod
    def from_argument(message: bytes) -> "Hierarchy":
        paths = {}
        for path in map(_fields, _fields(message)[2]):
            nodes = map(_fields, path[2])
            paths[sum(path[1])] = [tuple(sum(node[i]) for i in (1, 2, 3)) for node in nodes]
        return Hierarchy(paths)


@dataclass(frozen=True)
class Node:
    """A NodeProto. Its branches are its children, and then its words."""

    name: bytes
    first_row: int
    children: list["Node"]
    words: list[int]

    @staticmethod
    def from_argument(tree: bytes) -> "Node":
        return Node.parse(b"".join(_fields(tree)[1]))

    @staticmethod
    def parse(message: bytes) -> "Node":
        node = _fields(message)
        return Node(b"".join(node[4]), sum(node[3]), list(map(Node.parse, node[1])), node[2])


def _branches(x: Tensor, w: Tensor, b: Tensor, first: int, count: int) -> tuple[Tensor, Tensor]:
    """For one sample at one node: each branch's score and probability."""
    if first + count > len(w):
        raise ValueError(f"a node needs {first + count} rows of weights, but there are {len(w)}")
    scores = FC(x[None], w[first : first + count], b[first : first + count])
    return scores[0], Softmax(scores)[0]


def _cost(chances: Tensor) -> Tensor:
    return np.asarray(-np.log(chances.clip(_LEAST_CHANCE)))


@operator(auxiliary=(1,))
def HSoftmax(
    x: FloatTensor, w: FloatTensor, b: FloatTensor, labels: IntTensor, *, hierarchy: Hierarchy
) -> tuple[Tensor, Tensor]:
    """Each label's negative log probability; then the scores and probabilities along its path."""
    samples = as_matrix(x, min(x.ndim - 1, 1))
    if labels.size != len(samples):
        raise ValueError(f"it needs {len(samples)} labels, one for each row")
    costs, passed = np.zeros(len(samples), x.dtype), [np.empty(0, x.dtype)]
    for i, label in enumerate(labels.ravel().tolist()):
        if label not in hierarchy.paths:
            raise ValueError(f"the label {label} is not in the hierarchy")
        for first, count, taken in hierarchy.paths[label]:
            scores, chances = _branches(samples[i], w, b, first, count)
            costs[i] += _cost(chances)[taken]
            passed += scores, chances
    return costs, np.concatenate(passed)


@gradient(HSoftmax, gives="x w b")
def HSoftmaxGradient(
    x: Tensor, w: Tensor, b: Tensor, labels: Tensor, dy: Tensor, *, hierarchy: Hierarchy
) -> list[Tensor]:
    rows = as_matrix(x, min(x.ndim - 1, 1))
    dx, dw, db = map(np.zeros_like, (rows, w, b))
    for row, drow, label, dloss in zip(rows, dx, labels.flat, dy.flat, strict=True):
        for first, count, taken in hierarchy.paths[label]:
            slopes = _branches(row, w, b, first, count)[1] - (np.arange(count) == taken)
            node = slice(first, first + count)
            drow += dloss * slopes @ w[node]
            dw[node] += np.outer(dloss * slopes, row)
            db[node] += dloss * slopes
    return [dx.reshape(x.shape), dw, db]


@operator
def HSoftmaxSearch(
    x: FloatTensor, w: FloatTensor, b: FloatTensor, *, tree: Node, beam: float = 0.01, topN: int = 5
) -> tuple[Tensor, Tensor]:
    """The names and costs of the likeliest nodes and words, by steps that cost below `beam`."""

    def search(sample: Tensor, node: Node, spent: float) -> Iterator[tuple[bytes, float]]:
        names = [child.name for child in node.children] + [b"%d" % word for word in node.words]
        steps = _cost(_branches(sample, w, b, node.first_row, len(names))[1])
        near = np.flatnonzero(steps < beam)
        yield from ((names[i], spent + steps[i]) for i in near)
        for i in near[near < len(node.children)]:
            yield from search(sample, node.children[i], spent + steps[i])

    samples = as_matrix(x, min(x.ndim - 1, 1))
    names, costs = (blank((len(samples), topN), like) for like in (np.empty(0, object), x))
    for i, sample in enumerate(samples):
        found = sorted(search(sample, tree, 0), key=lambda pair: pair[1])
        for rank, pair in enumerate(found[:topN]):
            names[i, rank], costs[i, rank] = pair
    return names, costs
