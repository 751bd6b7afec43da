"""Programs that were written against the released commit keep working.

released/ has the examples of its docs, which are never edited. The files that it stored are in the
folders called `stored` under tests/.
"""

from pathlib import Path

import pytest

from tests.test_docs import ROOT, examples_of, python

PAGES = sorted(Path(__file__).with_name("released").iterdir())


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_its_examples_run_unchanged(page, tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    assert examples_of(page)
    result = python("-c", "\n".join(examples_of(page)), cwd=tmp_path)
    assert result.returncode == 0, result.stderr
