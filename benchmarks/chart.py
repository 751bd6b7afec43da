"""Draws the README's chart, from the tables of docs/performance.md.

python -m benchmarks.chart
"""

import re
from pathlib import Path

from matplotlib import pyplot

DOCS = Path(__file__).resolve().parents[1] / "docs"
COLUMN = "1 thread"
GROUPS = {
    "Float models": "#2a6fb0",
    "Sizes that vary, loops and branches": "#d9822b",
    "Integers": "#3d9970",
}


def ratios(section: str) -> dict[str, float]:
    """Of each model in the section's tables: netbrew's time on one thread, over the best peer's."""
    found = {}
    for table in re.findall(r"(?:^\|.*\n)+", section, re.MULTILINE):
        head, _, *rows = ([c.strip() for c in row.split("|")[1:-1]] for row in table.splitlines())
        if COLUMN in head:
            column = head.index(COLUMN)
            found |= {row[0]: float(row[column].strip("*")) for row in rows if "**" not in row[0]}
    return found


def main() -> None:
    parts = re.split(r"^## (.*)\n", (DOCS / "performance.md").read_text("utf-8"), flags=re.M)
    sections = dict(zip(parts[1::2], parts[2::2], strict=True))
    figure, axes = pyplot.subplots(figsize=(8, 6), layout="constrained")
    for title, colour in GROUPS.items():
        bars = ratios(sections[title])
        drawn = axes.barh(list(bars), list(bars.values()), color=colour, label=title)
        axes.bar_label(drawn, fmt="%.2f", label_type="center", color="white")
    axes.axvline(1, color="black", linewidth=1)
    axes.invert_yaxis()
    axes.margins(x=0.08, y=0.01)
    axes.set_xlabel("netbrew's time ÷ the fastest peer's (lower is faster)")
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside upper center", ncols=len(GROUPS), frameon=False)
    figure.savefig(DOCS / "speed.png", dpi=90)


if __name__ == "__main__":
    main()
