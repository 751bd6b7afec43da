"""Programs as the tables that `machine.h` reads, for the templates of plan.h and variant.h."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from ctypes import sizeof
from typing import Any

from exporter.c.layout import Layout
from exporter.c.printing import initialiser, quoted
from interpreter.symbolic.sizes import Size
from predictor.plan import catalog
from predictor.plan.program import ABSENT, Invocation, MachineCode
from predictor.plan.views import ALIGNMENT
from predictor.runtime import library

# Exported C does not retry without Winograd, so a NaN that its tiles have spread is left as it is.
_FAILURES = {"refused": "NB_REFUSED", "not_finite": "NB_DONE"}
_PER_LINE = 6
_SHORT = 2**15 - 1


def kernels_of(layout: Layout) -> list[str]:
    programs = layout.packing, *layout.running
    return sorted({each.call.kernel for program in programs for each in program.invocations})


def variant(layout: Layout, files: Sequence[str]) -> dict[str, str]:
    names = enumerate(kernels_of(layout))
    structures = [each.call.parameters for p in layout.running for each in p.invocations]
    for outer in structures:  # the list grows until it has every nested structure
        structures += [inner for inner in outer.values() if isinstance(inner, Mapping)]
    functions = {each["activation"]["name"] for each in structures if "activation" in each}
    operations = {each["operation"] for each in structures if "operation" in each}
    return {
        "functions": _bits(functions),
        "operations": _bits(operations),
        "includes": "\n".join(f'#include "{name}"' for name in files),
        "entries": "\n".join(f"    kernels[{i}].kernel = {name}_kernel;" for i, name in names),
    }


def _bits(constants: set[str]) -> str:
    return " | ".join([*(f"1ull << {initialiser(name)}" for name in sorted(constants)), "0ull"])


def plan(layout: Layout) -> dict[str, str]:
    """The programs are concatenated in each table. The first packs the weights, with calls only."""
    tables = _Tables()
    for program in layout.packing, *layout.running:
        tables.add(program)
    tables.lines["invocations"].append(f"{{0, 0, 0, 0, 0, {tables.firsts()}}},")
    for (structure, text), field in tables.fields.items():
        tables.lines["fields"].append(f"{structure} {field};")
        tables.lines["parameters"].append(f".{field} = {text},")
    magic, version, size, checksum, identity = layout.weights.header
    return {
        **{
            name: "\n".join(f"    {line}" for line in lines) for name, lines in tables.lines.items()
        },
        "place_type": "int16_t" if tables.last_place() <= _SHORT else "int32_t",
        "alignment": str(ALIGNMENT),
        "register_bytes": str(layout.register_bytes),
        "kernels": "".join(f"{name}_, " for name in kernels_of(layout)),
        "header": f"{initialiser(tuple(magic))}, {version}, {size}u, {checksum}u,\n"
        f"    {initialiser(tuple(identity))}",
    }


class _Tables:
    def __init__(self) -> None:
        names = (
            "programs instructions invocations operands patches registers axes fields parameters"
        )
        self.lines: dict[str, list[str]] = {name: [] for name in names.split()}
        self.last_block = 0
        self.counts = dict.fromkeys(self.lines, 0)
        self.fields: dict[tuple[str, str], str] = {}
        """The field for each distinct set of parameters, so that equal ones are stored once."""

    def add(self, program: MachineCode) -> None:
        starts = [
            self.counts[name] for name in ("instructions", "invocations", "registers", "axes")
        ]
        self._rows("programs", [initialiser((*starts, len(program.registers)))])
        instructions = program.instructions if self.counts["programs"] > 1 else []
        self._rows("instructions", (initialiser((f"do_{o}", *rest)) for o, *rest in instructions))
        self._rows("registers", map(str, program.registers))
        inputs = {(position, axis): register for register, position, axis in program.measures}
        for position, view in enumerate(program.plan.inputs):
            self._rows("axes", (str(inputs.get((position, i), -1)) for i in range(len(view.shape))))
        for output in program.outputs:
            self._rows("axes", map(str, output.shape))
        for invocation in program.invocations:
            self._invoke(invocation)

    def last_place(self) -> int:
        """An upper bound on the indices in operands and invocations, for a 64-bit target."""
        parameter_bytes = 8 + sum(sizeof(library.structure(name)) for name, _ in self.fields)
        return max(*self.counts.values(), self.last_block, parameter_bytes)

    def firsts(self) -> str:
        return f"{self.counts['operands']}, {self.counts['patches']}"

    def _invoke(self, invocation: Invocation) -> None:
        call, structure = invocation.call, catalog.kernels()[invocation.call.kernel].structure
        text = initialiser(call.parameters)
        field = self.fields.setdefault((structure, text), f"n{len(self.fields)}")
        row = f"{call.kernel}_, {_FAILURES[call.failure]}, sizeof({structure}), {invocation.parts}"
        origin = f" /* {quoted(call.node.output.name)} */" if call.node.outputs else ""
        self._rows("invocations", [f"{{{row}, AT({field}), {self.firsts()}}}"])
        self.lines["invocations"][-1] += origin
        places = list(invocation.operands)
        while places[-1] is None:
            places.pop()
        self.last_block = max(self.last_block, *(place[0] for place in places if place))
        self._rows("operands", (initialiser(place or ABSENT) for place in places))
        patches = ((path, invocation.registers[size.key]) for path, size in _sizes(call.parameters))
        self._rows("patches", (f"{{offsetof({structure}, {at[1:]}), {r}}}" for at, r in patches))

    def _rows(self, table: str, rows: Iterable[str]) -> None:
        cells = [f"{row}," for row in rows]
        self.counts[table] += len(cells)
        for start in range(0, len(cells), _PER_LINE):
            self.lines[table].append(" ".join(cells[start : start + _PER_LINE]))


def _sizes(value: Any, path: str = "") -> Iterator[tuple[str, Size]]:
    """Each symbolic size among some parameters, with the C member path that leads to it."""
    if isinstance(value, Size):
        yield path, value
    elif isinstance(value, Mapping):
        for name, item in value.items():
            yield from _sizes(item, f"{path}.{name}")
    elif isinstance(value, tuple):
        for index, item in enumerate(value):
            yield from _sizes(item, f"{path}[{index}]")
