"""Where a diagram's nodes and arrows go: in ranks, after Sugiyama, Tagawa and Toda (1981)."""

from dataclasses import dataclass, field
from itertools import accumulate, pairwise
from operator import add
from statistics import fmean
from typing import TypeAlias

from netbrew.drawing.diagram import Diagram, Node

Point: TypeAlias = tuple[float, float]

FONT_SIZE, LINE_HEIGHT = 12, 15
_CHARACTER_WIDTH = 0.61 * FONT_SIZE
_RANK_GAP, _NODE_GAP, _MARGIN = 22, 16, 16
_SWEEPS = 4
_WAYPOINTS_PER_NODE = 20  # past this, the longest arrows go straight, so that cost stays linear


@dataclass(frozen=True)
class Box:
    node: Node
    centre: Point
    size: Point


@dataclass(frozen=True)
class Arrow:
    points: list[Point]
    has_head: bool


@dataclass(frozen=True)
class Layout:
    size: Point
    boxes: list[Box]
    arrows: list[Arrow]


@dataclass(eq=False)
class _Slot:
    """A node's place in its rank, or that of an arrow which passes through the rank."""

    rank: int = 0
    length: float = 0  # along the flow
    breadth: float = 0
    offset: float = 0  # of its centre, across the flow
    before: list["_Slot"] = field(default_factory=list, repr=False)
    after: list["_Slot"] = field(default_factory=list, repr=False)


def lay_out(diagram: Diagram) -> Layout:
    sideways = diagram.direction in ("LR", "RL")
    slots = {name: _slot_for(node, sideways) for name, node in diagram.nodes.items()}
    edges = [edge for edge in dict.fromkeys(diagram.edges) if edge[0] != edge[1]]
    links = [(slots[source], slots[target]) for source, target in edges]
    _assign_ranks(list(slots.values()), links)
    routes = _routes(links, budget=_WAYPOINTS_PER_NODE * len(slots))
    ranks = _grouped([*slots.values(), *(slot for route in routes for slot in route)])
    breadth = _spread(ranks)

    lengths = [max((slot.length for slot in rank), default=0) for rank in ranks]
    starts = list(accumulate(map(add, lengths, _gaps(ranks)), initial=_MARGIN))
    length = starts[-1] + _MARGIN

    def at(slot: _Slot, along: float) -> Point:
        along += starts[slot.rank] + lengths[slot.rank] / 2
        along = length - along if diagram.direction in ("BT", "RL") else along
        return (along, slot.offset) if sideways else (slot.offset, along)

    def trace(route: list[_Slot]) -> list[Point]:
        source, target = route[0], route[-1]
        half = 0.5 if source.rank < target.rank else -0.5
        stops = [at(slot, end * lengths[slot.rank]) for slot in route for end in (-half, half)]
        stops[0], stops[-1] = at(source, half * source.length), at(target, -half * target.length)
        return [stops[0], *(point for ends in pairwise(stops) for point in _bend(*ends, sideways))]

    boxes = [Box(node, at(slots[name], 0), _size(node)) for name, node in diagram.nodes.items()]
    heads = (not diagram.nodes[target].is_text for _, target in edges)
    arrows = list(map(Arrow, map(trace, routes), heads))
    return Layout((length, breadth) if sideways else (breadth, length), boxes, arrows)


def _size(node: Node) -> Point:
    lines, padding = node.lines, 2 if node.is_text else 10
    return max(map(len, lines)) * _CHARACTER_WIDTH + 2 * padding, len(lines) * LINE_HEIGHT + padding


def _slot_for(node: Node, sideways: bool) -> _Slot:
    width, height = _size(node)
    return _Slot(length=width, breadth=height) if sideways else _Slot(length=height, breadth=width)


def _assign_ranks(slots: list[_Slot], links: list[tuple[_Slot, _Slot]]) -> None:
    """Rank each node after its linked predecessors, and each source just before its first use."""
    order = {slot: place for place, slot in enumerate(slots)}
    forwards = [(a, b) if order[a] < order[b] else (b, a) for a, b in links]
    for earlier, later in sorted(forwards, key=lambda link: order[link[1]]):
        later.rank = max(later.rank, earlier.rank + 1)
    targets = {later for _, later in forwards}
    for earlier, later in sorted(forwards, key=lambda link: -link[1].rank):
        if earlier not in targets:
            earlier.rank = later.rank - 1


def _routes(links: list[tuple[_Slot, _Slot]], budget: int) -> list[list[_Slot]]:
    """Each arrow's slot in every rank on its way. Arrows from one node share theirs."""
    waypoints: dict[tuple[_Slot, int], _Slot] = {}
    routes = {}
    for source, target in sorted(links, key=lambda link: link[1].rank - link[0].rank):
        crossed = range(source.rank + 1, target.rank)
        budget -= len(crossed)
        visited = crossed if budget >= 0 else ()
        between = [waypoints.setdefault((source, rank), _Slot(rank)) for rank in visited]
        routes[source, target] = [source, *between, target]
    for earlier, later in dict.fromkeys(hop for link in links for hop in pairwise(routes[link])):
        earlier.after.append(later)
        later.before.append(earlier)
    return [routes[link] for link in links]


def _grouped(slots: list[_Slot]) -> list[list[_Slot]]:
    ranks: list[list[_Slot]] = [[] for _ in range(max((s.rank + 1 for s in slots), default=0))]
    for slot in dict.fromkeys(slots):
        ranks[slot.rank].append(slot)
    return ranks


def _spread(ranks: list[list[_Slot]]) -> float:
    """Move each slot towards its neighbours, down and up in turn. Returns the room needed."""
    for sweep in range(2 * _SWEEPS + 1):
        for rank in reversed(ranks) if sweep % 2 else ranks:
            wishes = {}
            for slot in rank:
                neighbours = (slot.after if sweep % 2 else slot.before) or slot.after + slot.before
                wishes[slot] = fmean(other.offset for other in neighbours or [slot])
            rank.sort(key=wishes.__getitem__)
            _pack(rank, [wishes[slot] for slot in rank])
    slots = [slot for rank in ranks for slot in rank]
    left = min((slot.offset - slot.breadth / 2 for slot in slots), default=0) - _MARGIN
    for slot in slots:
        slot.offset -= left
    return max((slot.offset + slot.breadth / 2 for slot in slots), default=0) + _MARGIN


def _pack(rank: list[_Slot], wishes: list[float]) -> None:
    """Place slots in order, as near their desired offsets as fits (pool adjacent violators)."""
    steps = ((a.breadth + b.breadth) / 2 + _NODE_GAP for a, b in pairwise(rank))
    tight = list(accumulate(steps, initial=0.0))
    pools: list[tuple[float, int]] = []  # the mean shift from `tight` of a run of slots
    for wish, place in zip(wishes, tight, strict=False):
        shift, count = wish - place, 1
        while pools and pools[-1][0] > shift:
            other, others = pools.pop()
            shift, count = (shift * count + other * others) / (count + others), count + others
        pools.append((shift, count))
    shifts = (shift for shift, count in pools for _ in range(count))
    for slot, place, shift in zip(rank, tight, shifts, strict=False):
        slot.offset = place + shift


def _gaps(ranks: list[list[_Slot]]) -> list[float]:
    """The room after each rank: more where arrows have far to go sideways."""
    swerves = ([abs(s.offset - t.offset) for s in rank for t in s.after] for rank in ranks)
    return [_RANK_GAP + min(max(far, default=0) / 8, 2 * _RANK_GAP) for far in swerves]


def _bend(start: Point, end: Point, sideways: bool) -> list[Point]:
    """The points after `start` on a curve that leaves and arrives along the flow."""
    (x, y), dx, dy = start, end[0] - start[0], end[1] - start[1]
    if min(abs(dx), abs(dy)) < 0.5:
        return [end] if start != end else []
    curve = ((t, t * t * (3 - 2 * t)) for t in (step / 10 for step in range(1, 11)))
    return [(x + dx * (t if sideways else s), y + dy * (s if sideways else t)) for t, s in curve]
