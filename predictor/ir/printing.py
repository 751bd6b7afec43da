"""A graph as text, one node to a line."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import MISSING, fields
from itertools import count

from interpreter.window import Geometry
from predictor.ir import kinds
from predictor.ir.graph import Graph, Node, Value

_LONGEST_SIZE = 10  # characters; a longer expression gets a name


def printed(graph: Graph, kernels: Mapping[Node, Sequence[str]] | None = None) -> str:
    """`kernels` are those that may do each node's work."""
    return "\n".join(_Printer(kernels or {}).lines(graph, ""))


class _Printer:
    def __init__(self, kernels: Mapping[Node, Sequence[str]]) -> None:
        self._kernels = kernels
        self._names: dict[Value, str] = defaultdict(map("%{}".format, count()).__next__)
        self._long_sizes: dict[str, str] = {}
        self._definitions: list[str] = []

    def lines(self, graph: Graph, indent: str) -> Iterator[str]:
        for value in graph.inputs:
            yield from self._line(indent, f"{self._result(value)} = input {value.name!r}")
        for node in graph.nodes:
            yield from self._line(indent, self._node(node))
            for position, region in enumerate(node.kind.regions):
                if position:
                    yield f"{indent}else"
                yield from self.lines(region, indent + "    ")
        yield f"{indent}return {', '.join(map(self._operand, graph.outputs))}"

    def _line(self, indent: str, text: str) -> list[str]:
        lines, self._definitions = [*self._definitions, text], []
        return [indent + line for line in lines]

    def _node(self, node: Node) -> str:
        operands = ", ".join(map(self._operand, node.operands)).rstrip("-, ")
        kernels = ", ".join(dict.fromkeys(self._kernels.get(node, ())))
        if not isinstance(node.kind, kinds.Reference):
            call = " ".join([f"{node.kind.name}({operands})", *self._settings(node.kind)])
        else:
            call = f"Reference({operands}) because {node.kind.reason}"
        origin = "+".join(step.op.type for step in node.steps)
        if node.outputs:
            call = f"{', '.join(map(self._result, node.outputs))} = {call}"
            origin += f" {node.output.name!r}"
        return f"{call.rstrip()}  # {origin}{kernels and ', by ' + kernels}"

    def _result(self, value: Value) -> str:
        return f"{self._names[value]}: {self._type(value)}"

    def _operand(self, value: Value | None) -> str:
        if value is None or value.constant is None:
            return self._names[value] if value else "-"
        return f"{value.constant.ravel()[0]:g}" if value.constant.size == 1 else self._type(value)

    def _type(self, value: Value) -> str:
        grid = ""
        if value.quantisation:
            scale, zero_point, axis = value.quantisation
            grid = f" at {scale:g} from {zero_point}" if axis is None else f" by axis {axis}"
        return f"{value.dtype}{self._sizes(value.shape)}{grid}"

    def _sizes(self, sizes: Iterable[int]) -> str:
        texts = list(map(str, sizes))
        for text in texts:
            if len(text) > _LONGEST_SIZE and not text.isdigit() and text not in self._long_sizes:
                self._long_sizes[text] = f"n{len(self._long_sizes)}"
                self._definitions.append(f"{self._long_sizes[text]} = {text}")
        return f"[{', '.join(self._long_sizes.get(text, text) for text in texts)}]"

    def _settings(self, kind: kinds.Kind) -> Iterator[str]:
        """The settings that differ from their defaults."""
        for field in fields(kind):
            value = getattr(kind, field.name)
            if isinstance(value, Geometry):
                usual = {"kernel": None, "stride": 1, "dilation": 1, "before": 0, "after": 0}
                for name, size in usual.items():
                    if set(map(str, getattr(value, name))) != {str(size)}:
                        yield f"{name}={self._sizes(getattr(value, name))}"
            elif isinstance(value, kinds.Function):
                if value is not field.default:
                    given = f"({value.a:g}, {value.b:g})" if value.a or value.b else ""
                    yield f"then {value.name}{given}" if field.name == "activation" else given
            elif (
                not isinstance(value, Graph | bytes)
                and str(value) not in kind.name.split("_")
                and (field.default is MISSING or value != field.default)
            ):
                yield f"{field.name}={list(value) if isinstance(value, tuple) else value}"
