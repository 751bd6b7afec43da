"""Plain tables, which keep long names whole at any width of terminal."""

from collections.abc import Mapping, Sequence

from netbrew.cli.terminal import escaped


def print_table(columns: Mapping[str, str], rows: Sequence[Sequence[str]]) -> None:
    """`columns` maps each heading to its alignment, "<" or ">"."""
    lines = [list(map(escaped, row)) for row in (columns, *rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        cells = zip(line, columns.values(), widths, strict=True)
        print("  ".join(f"{cell:{align}{width}}" for cell, align, width in cells).rstrip())
