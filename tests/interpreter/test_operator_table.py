import ast
from collections import Counter
from pathlib import Path

import interpreter.ops
from interpreter.registry import operators


def test_every_operator_has_a_one_line_summary():
    for name, operator in operators().items():
        if operator.function.__module__.startswith("interpreter.ops."):
            summary = (operator.function.__doc__ or "").split("\n")[0]
            assert summary.endswith(".") and "{}" not in summary, name


def test_no_operator_is_defined_twice():
    """The later one would silently take the name."""
    counts = Counter(
        node.name
        for path in Path(interpreter.ops.__file__).parent.rglob("*.py")
        for node in ast.parse(path.read_bytes()).body
        if isinstance(node, ast.FunctionDef) and node.name in operators()
    )
    assert [name for name, count in counts.items() if count > 1] == []
