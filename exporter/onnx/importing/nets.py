"""Writing calls out as the operators of a NetDef."""

from collections import Counter
from collections.abc import Iterable, Sequence

from exporter.onnx.importing.graph import Body, Call, Value
from exporter.onnx.types import Names
from netdef.proto import NetDef
from netdef.tensors import Tensor


class NetWriter:
    """Gives each value a blob of its own, and gathers the weights that are used."""

    def __init__(self, names: Names) -> None:
        self.names = names
        self.weights: dict[str, Tensor] = {}

    def write(self, calls: Iterable[Call], net: NetDef) -> None:
        for call in calls:
            op = net.op.add(
                type=call.op.type, arg=call.op.arg, debug_info=call.op.debug_info or None
            )
            if call.op.HasField("device_option"):
                op.device_option.CopyFrom(call.op.device_option)
            op.input.extend(map(self.read, call.inputs))
            op.output.extend(self.names.of(value, op.type) for value in call.outputs)
            for name, body in call.bodies.items():
                inner = op.arg.add(name=name).n
                inner.name = f"{op.output[0]}_{name}"
                self._write_body(body, inner, op.output if op.type == "If" else ())

    def _write_body(self, body: Body, net: NetDef, results: Sequence[str]) -> None:
        """A branch writes the `results` of its operator, and a loop's body declares its own."""
        if not results:
            net.external_input.extend(self.names.of(value, "carried") for value in body.inputs)
            net.external_input.extend(map(self.read, dict.fromkeys(body.captured())))
            results = [self.names.of(Value(value.dtype), "next") for value in body.outputs]
            net.external_output.extend(results)
        self.write(body.sources(), net)
        for value, result in zip(body.outputs, results, strict=True):
            copy = "SequenceCopy" if value.is_sequence else "Copy"
            net.op.add(type=copy, input=[self.read(value)], output=[result])

    def read(self, value: Value) -> str:
        name = self.names.of(value, "constant")
        if (array := value.default if value.array is None else value.array) is not None:
            self.weights[name] = array
        return name


def direct_reads(calls: Iterable[Call]) -> Counter[Value]:
    reads = Counter[Value]()
    for call in calls:
        reads.update(() if call.bodies else call.inputs)
        for body in call.bodies.values():
            reads.update(direct_reads(body.sources()))
    return reads
