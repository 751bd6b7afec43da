"""The docs' list of missing operators is true, and complete."""

import re
import subprocess
from fnmatch import fnmatchcase

from docs.list_operators import MISSING_HEADING, PAGE
from interpreter.registry import operators

LIST_THEM = """
import os, torch
from caffe2.python import dyndep, workspace
dyndep.InitOpsLibrary(os.path.join(torch.__path__[0], "lib", "libcaffe2_detectron_ops_gpu.so"))
print(*workspace.RegisteredOperators())
"""


def is_listed(name, patterns):
    return any(fnmatchcase(name, pattern) for pattern in patterns)


def test_it_names_every_operator_that_is_missing_and_none_that_is_here(oracle, tmp_path):
    section = PAGE.read_text("utf-8").split(MISSING_HEADING)[1]
    patterns = re.findall(r"`([\w*]{2,})`", section)
    printed = subprocess.check_output([oracle, "-Ic", LIST_THEM], cwd=tmp_path, text=True)
    real = {name.split("_ENGINE_")[0] for name in printed.splitlines()[-1].split()}
    missing = {name for name in real - set(operators()) if not name.endswith("Gradient")}
    assert missing and [name for name in missing if not is_listed(name, patterns)] == []
    assert [name for name in operators() if is_listed(name, patterns)] == []
