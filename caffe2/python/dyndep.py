"""Caffe2 loaded further operators from shared libraries. netbrew's are all built in."""

import re
import sys
import warnings
from pathlib import Path

# Detectron looks for lib/libcaffe2_detectron_ops_gpu.so under each folder of sys.path.
sys.path.append(str(Path(__file__).with_name("_libraries")))

_BUILT_IN = re.compile("libcaffe2_detectron_|nccl")
_imported: set[str] = set()


def InitOpsLibrary(name: str, trigger_lazy: bool = True) -> None:
    """Warn unless the library is built in, or is a build target (`@/`), as Caffe2 ignores those."""
    if _BUILT_IN.search(name):
        _imported.add(name)
    elif not name.startswith("@/"):
        warnings.warn(
            f"{name} is not loaded: if a net needs its operators, add them with netbrew.operator",
            stacklevel=2,
        )


def GetImportedOpsLibraries() -> set[str]:
    return _imported
