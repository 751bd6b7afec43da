"""Writes docs/operators.md from the registry: `make docs`."""

import inspect
from collections import defaultdict
from pathlib import Path

from interpreter.gradients import rules
from interpreter.registry import Operator, operators
from interpreter.schema import REQUIRED
from predictor.frontend.control import TRACERS
from predictor.frontend.translation import translated_operators

PAGE = Path(__file__).with_name("operators.md")
MISSING_HEADING = "## Missing"
INTRODUCTION = """\
# Operators

`make docs` writes this page from the registry, as far as its last section. Inputs come before the
semicolon, and `?` marks an optional one; arguments follow it. ∂ marks an operator with a gradient.
ᶜ marks one that runs on the kernels, and so [goes to C](devices.md#what-is-left-out). Any operator does
if it reads only weights or sizes.

| Short for | Arguments |
|---|---|
| `window` | `kernel`, `stride`, `dilation` and `pad`, each also as a list (`pads`) or by axis (`kernel_h`, `pad_t`); `legacy_pad`; `global_pooling` |
| `broadcast` | `broadcast`, `axis`, `axis_str`, `order` |
| `extent` | `shape`, `extra_shape`, `input_as_shape` |
| `grid` | `Y_scale`, `Y_zero_point` |
"""  # noqa: E501


def signature(operator: Operator) -> str:
    schema = operator.schema
    inputs = [f"{p.name}?" if p.optional else p.name for p in schema.inputs]
    inputs += [f"*{schema.variadic.name}"] if schema.variadic else []
    arguments = [
        k.name + (f"={k.default:.6g}" if isinstance(k.default, float) else f"={k.default}")
        if isinstance(k.default, int | float | str) and k.default is not REQUIRED
        else k.name
        for k in schema.keywords
        if k.name != "context"
    ]
    return ", ".join(inputs) + (f"; {', '.join(arguments)}" if arguments else "")


def marked(name: str) -> str:
    return f"{name}ᶜ" if name in TRACERS or name in translated_operators() else name


def page() -> str:
    families = defaultdict(lambda: defaultdict(list))
    for name, operator in sorted(operators().items()):
        if "Grad" not in name or name == "StopGradient":
            family = operator.function.__module__.split(".")[2]
            families[family][operator.function].append(operator)
    lines = [INTRODUCTION]
    for family, functions in sorted(families.items()):
        lines += [
            f"## {family.replace('_', ' ').capitalize()}\n",
            "| Operator | Takes | Gives |",
            "|---|---|---|",
        ]
        for function, (first, *others) in functions.items():
            names = ", ".join(marked(op.name) for op in (first, *others))
            names += " ∂" if first.name in rules() else ""
            summary = inspect.getdoc(function).split("\n\n")[0].replace("\n", " ")
            summary = summary.replace("|", "\\|").replace("*", "\\*")
            takes = signature(first)
            lines.append(f"| {names} | {f'`{takes}`' if takes else ''} | {summary} |")
        lines.append("")
    return "\n".join([*lines, MISSING_HEADING]) + PAGE.read_text("utf-8").split(MISSING_HEADING)[1]


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
