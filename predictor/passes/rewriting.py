"""Replaces the nodes that match a pattern with what its rule writes."""

from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, TypeAlias, TypeVar

from interpreter.symbolic.sizes import same
from predictor.ir.graph import Graph, Node, Value
from predictor.ir.writer import Writer
from predictor.passes.dead_code import must_run
from predictor.passes.patterns import Bindings, Pattern

Rule: TypeAlias = Callable[..., Value | None]
AnyRule = TypeVar("AnyRule", bound=Rule)

_MOST_STEPS = 32  # merged into one node; each folded constant keeps the last one alive


@dataclass(kw_only=True)
class Rewriter(Writer):
    root: Node
    """The last of the nodes that matched."""

    def like(self, node: Node, *operands: Value | None, **changes: Any) -> Value:
        """A copy of `node` to replace the root, with any new operands and changed fields."""
        kind, y = replace(node.kind, **changes), self.root.output
        given = operands or node.operands
        return self.node(kind, *given, shape=y.shape, dtype=y.dtype, grid=y.quantisation)


class Rules:
    """A pass. Use it as a decorator: `@rules.on(pattern)`.

    A rule takes a `Rewriter`, and each name in its pattern as a keyword. It returns the value that
    replaces the match, or None. If a node inside the match has other readers, the rule applies only
    if it `shares`.
    """

    def __init__(self, name: str) -> None:
        self.__name__ = name
        self._by_root: dict[str, list[tuple[Pattern, Rule, bool]]] = defaultdict(list)

    def on(self, pattern: Pattern, shares: bool = False) -> Callable[[AnyRule], AnyRule]:
        def register(rule: AnyRule) -> AnyRule:
            for root in pattern.roots:
                self._by_root[root].append((pattern, rule, shares))
            return rule

        return register

    def __call__(self, graph: Graph) -> Graph:
        uses, makers, nodes = graph.uses(), dict[Value, Node](), list[Node]()
        replaced: dict[Value, Value] = {}

        def current(value: Value) -> Value:
            while value in replaced:
                value = replaced[value]
            return value

        waiting = graph.nodes[::-1]
        while waiting:
            node = waiting.pop()
            node.operands = [value and current(value) for value in node.operands]
            makers.update(dict.fromkeys(node.outputs, node))
            if found := self._rewritten(node, makers, uses):
                result, new = found
                replaced[node.output] = result
                uses[result] += uses.pop(node.output, 0)
                uses.update(value for each in new for value in each.inputs)
                _release(node, makers, uses)
                waiting += new[::-1]  # they may match in their turn
            else:
                nodes.append(node)
        return replace(graph, nodes=nodes, outputs=list(map(current, graph.outputs)))

    def _rewritten(
        self, root: Node, makers: dict[Value, Node], uses: Counter[Value]
    ) -> tuple[Value, list[Node]] | None:
        for pattern, rule, shares in self._by_root.get(root.kind.name, ()):
            for bound in pattern.matches(root.output, makers, {}):
                matched = [key for key in reversed(bound) if isinstance(key, Node)]
                owned = matched if _are_private(matched, root, uses) else [root]
                steps = list(dict.fromkeys(step for node in owned for step in node.steps))
                if (len(owned) < len(matched) and not shares) or len(steps) > _MOST_STEPS:
                    continue
                steps.sort(key=lambda step: step.position or 0)
                writer = Rewriter(steps, root.output.name, root=root)
                result = rule(writer, **_named(bound))
                if result and same(result.shape, root.output.shape):
                    return result, writer.nodes
        return None


def _named(bound: Bindings) -> dict[str, Any]:
    return {key: found for key, found in bound.items() if isinstance(key, str)}


def _are_private(nodes: list[Node], root: Node, uses: Counter[Value]) -> bool:
    """Whether the intermediate results of a match are read only inside the match."""
    reads = Counter([value for node in nodes for value in node.inputs])
    return all(node is root or reads[node.output] == uses[node.output] for node in nodes)


def _release(dead: Node, makers: dict[Value, Node], uses: Counter[Value]) -> None:
    """Forget a node's reads, and those of the nodes that only it needed."""
    waiting = [dead]
    while waiting:
        for value in waiting.pop().inputs:
            uses[value] -= 1
            maker = makers.get(value)
            if not uses[value] and maker and len(maker.outputs) == 1 and not must_run(maker):
                waiting.append(maker)
