"""A graph as text, one node to a line."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import MISSING, fields
from itertools import count

from interpreter.window import Geometry
from predictor.ir import kinds
from predictor.ir.graph import Graph, Node, Value


def printed(graph: Graph) -> str:
    names: dict[Value, str] = defaultdict(map("%{}".format, count()).__next__)
    return "\n".join(_lines(graph, names, ""))


def _type(value: Value) -> str:
    grid = " at {:g} from {}".format(*value.quantisation) if value.quantisation else ""
    return f"{value.dtype}{list(value.shape)}{grid}"


def _lines(graph: Graph, names: dict[Value, str], indent: str) -> Iterator[str]:
    def operand(value: Value | None) -> str:
        if value is None or value.constant is None:
            return names[value] if value else "-"
        return f"{value.constant.ravel()[0]:g}" if value.constant.size == 1 else _type(value)

    for value in graph.inputs:
        yield f"{indent}{names[value]}: {_type(value)} = input {value.name!r}"
    for node in graph.nodes:
        operands = ", ".join([*map(operand, node.operands)]).rstrip("-, ")
        results = ", ".join(f"{names[y]}: {_type(y)}" for y in node.outputs)
        call = f"{node.kind.name}({operands}) {' '.join(_settings(node.kind))}".rstrip()
        yield f"{indent}{results and results + ' = '}{call}  # {_origin(node)}"
        for position, region in enumerate(node.kind.regions):
            if position:
                yield f"{indent}else"
            yield from _lines(region, names, indent + "    ")
    yield f"{indent}return {', '.join(map(operand, graph.outputs))}"


def _origin(node: Node) -> str:
    operators = "+".join(step.op.type for step in node.steps)
    return f"{operators} {node.output.name!r}" if node.outputs else operators


def _settings(kind: kinds.Kind) -> Iterator[str]:
    """Those that are not as usual."""
    if isinstance(kind, kinds.Reference):
        yield f"because {kind.reason}"
        return
    for field in fields(kind):
        value = getattr(kind, field.name)
        if isinstance(value, Geometry):
            usual = {"kernel": None, "stride": 1, "dilation": 1, "before": 0, "after": 0}
            for name, size in usual.items():
                if set(map(str, getattr(value, name))) != {str(size)}:
                    yield f"{name}={list(getattr(value, name))}"
        elif isinstance(value, kinds.Function):
            if value is not field.default:
                parameters = f"({value.a:g}, {value.b:g})" if value.a or value.b else ""
                yield f"then {value.name}{parameters}" if field.name == "activation" else parameters
        elif (
            not isinstance(value, Graph)
            and str(value) not in kind.name.split("_")
            and (field.default is MISSING or value != field.default)
        ):
            yield f"{field.name}={list(value) if isinstance(value, tuple) else value}"
