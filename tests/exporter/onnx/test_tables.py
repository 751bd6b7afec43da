from pathlib import Path

import pytest

from exporter.onnx.exporting.table import exports
from exporter.onnx.importing.table import imports, imports_unchecked

PAGE = Path(__file__).parents[3] / "docs" / "onnx.md"


@pytest.mark.parametrize(
    ("heading", "names"),
    [
        ("Exported", {*exports.entries}),
        ("Imported", {*imports.entries, *imports_unchecked.entries}),
    ],
)
def test_the_manual_lists_every_operator(heading, names):
    section = PAGE.read_text("utf-8").split(f"### {heading}")[1].split("###")[0]
    last_paragraph = section.strip().split("\n\n")[-1]
    assert {name.strip().replace("\\", "") for name in last_paragraph.split(",")} == names
