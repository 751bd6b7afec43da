import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def examples_of(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE)


def python(*arguments, cwd):
    """Runs in a process of its own, so that one page's operators and workspace are its alone."""
    code = [sys.executable, *arguments]
    return subprocess.run(code, cwd=cwd, capture_output=True, text=True, check=False)


@pytest.mark.parametrize("page", list(filter(examples_of, PAGES)), ids=lambda page: page.name)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    result = python("-c", "\n".join(examples_of(page)), cwd=tmp_path)
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:|#)([\w./-]+)[^)]*\)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_list_of_operators_is_current():
    check = "from docs.list_operators import *; assert page() == PAGE.read_text('utf-8')"
    assert python("-c", check, cwd=ROOT).returncode == 0, "run `make docs`"
