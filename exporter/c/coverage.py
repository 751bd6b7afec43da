"""Finds the sizes that fail a plan's guards, for which a model may need another plan."""

from collections.abc import Iterator, Sequence

from exporter.c.ports import Port
from interpreter.symbolic.sizes import Size, key_of, simplified
from netdef.tensors import Shape
from predictor.plan.steps import Block, Branch, KernelPlan, Repeat

Point = dict[str, Shape]
"""A shape for each input."""

_TRIED_AT_EACH_END, _TRIED_BETWEEN = 160, 97
_ODD_COUNTS = (7, 0, 1, 2)


def sweeps(ports: Sequence[Port], plan: KernelPlan) -> Iterator[list[Point]]:
    """Sweep the axes from largest to smallest: first those that must be equal, then each alone."""
    tied: dict[object, list[tuple[int, int]]] = {}
    for symbol, position, axis in plan.measures:
        tied.setdefault(key_of(simplified(symbol)), []).append((position, axis))
    together = [group for group in tied.values() if len(group) > 1]
    for group in [*together, *([measure[1:]] for measure in plan.measures)]:
        position, axis = group[0]
        for ends in [port.largest for port in ports], [port.smallest for port in ports]:
            shapes, points = [list(shape) for shape in ends], []
            for size in _some_of(ports[position].axes[axis][::-1]):
                for each, along in group:
                    shapes[each][along] = size
                point = {p.name: tuple(s) for p, s in zip(ports, shapes, strict=True)}
                if all(port.takes(point[port.name]) for port in ports):
                    points.append(point)
            yield points


def halfway(a: Point, b: Point) -> Point:
    return {name: tuple((m + n) // 2 for m, n in zip(a[name], b[name], strict=True)) for name in a}


def is_usual(point: Point, ports: Sequence[Port]) -> bool:
    """Whether each size is a power of two or an end of its range, as strict models often need."""
    axes = (pair for port in ports for pair in zip(point[port.name], port.axes, strict=True))
    return all(size in (axis[0], axis[-1]) or size.bit_count() == 1 for size, axis in axes)


def _some_of(sizes: range) -> Sequence[int]:
    """A sample that is dense at both ends, where thresholds and periodic guards show up."""
    between = sizes[:: max(len(sizes) // _TRIED_BETWEEN, 1)]
    return list(
        dict.fromkeys([*sizes[:_TRIED_AT_EACH_END], *between, *sizes[-_TRIED_AT_EACH_END:]])
    )


class Guards:
    def __init__(self, plan: KernelPlan) -> None:
        self._plan, self._inputs = plan, {measure.symbol.newest for measure in plan.measures}
        regions = (step for step in plan.body.walk() if isinstance(step, Branch | Repeat))
        blocks = [plan.body, *(each for step in regions for each in step if type(each) is Block)]
        guards = [guard for block in blocks for guard in block.guards]
        self._early = [guard for guard in guards if guard.symbols <= self._inputs]
        self._late: list[Size] = [g for g in guards if len(g.symbols - self._inputs) == 1]

    def admit(self, point: Point) -> bool:
        shapes = list(point.values())
        values = {symbol.newest: shapes[at][axis] for symbol, at, axis in self._plan.measures}
        return all(self._plan.scope.evaluate(guard, values) >= 0 for guard in self._early)

    def odd_counts(self) -> list[tuple[object, int]]:
        """Small values of data-dependent sizes that fail a guard, as (origin, value) pairs."""
        scope, found = self._plan.scope, dict[tuple[object, int], None]()
        for guard in self._late:
            origin = scope.atoms[guard.newest].origin
            hints = {symbol: scope.atoms[symbol].hint for symbol in guard.symbols}
            for count in _ODD_COUNTS if origin is not None else ():
                if scope.evaluate(guard, {**hints, guard.newest: count}) < 0:
                    found[origin, count] = None
        return list(found)
