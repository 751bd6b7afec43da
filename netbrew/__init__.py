"""Run Caffe2's models and scripts on today's Python, fast, and ship them to devices.

The names in `__all__`, in `netbrew.brew`, `netbrew.optimizer` and `netbrew.data`, and under
`caffe2`, are public and are kept for good. All others may change.
"""

import sys as _sys
from importlib import import_module as _import_module
from typing import TYPE_CHECKING

from netbrew import _hiding  # noqa: F401

# isort: split
from exporter.bundling import bundle_inputs
from exporter.inflatable import (
    InflatableArg,
    bundle_jpeg_image,
    bundle_large_tensor,
    bundle_randn,
)
from interpreter.gradients import gradient
from interpreter.registry import operator
from interpreter.workspace import Workspace
from netbrew.builder import brew, optimizer
from netbrew.builder.model_helper import ModelHelper
from netbrew.builder.net import Net
from netbrew.builder.references import BlobReference
from netbrew.builder.scopes import name_scope
from netbrew.model import Model, Predictor, export
from netdef.errors import FormatError, InputError, LimitError, NetbrewError, OperatorError
from netdef.limits import limits
from netdef.tensors import Tensor

__all__ = [
    "BlobReference",
    "FormatError",
    "InflatableArg",
    "InputError",
    "LimitError",
    "Model",
    "ModelHelper",
    "Net",
    "NetbrewError",
    "OperatorError",
    "Predictor",
    "Tensor",
    "Workspace",
    "brew",
    "bundle_inputs",
    "bundle_jpeg_image",
    "bundle_large_tensor",
    "bundle_randn",
    "data",
    "export",
    "export_c",
    "export_onnx",
    "gradient",
    "limits",
    "name_scope",
    "operator",
    "optimizer",
    "shrink",
]
__version__ = "0.1.0"
_sys.modules.update({"netbrew.brew": brew, "netbrew.optimizer": optimizer})  # for `from ... import`

# These are slow to import, so each waits for its first use.
if TYPE_CHECKING:
    from exporter.c import export_c
    from exporter.onnx import export_onnx
    from exporter.shrinking.shrink import shrink
    from netbrew import data
else:
    _HOMES = {
        "export_c": "exporter.c",
        "export_onnx": "exporter.onnx",
        "shrink": "exporter.shrinking.shrink",
    }

    def __getattr__(name):
        if name == "data":
            return _import_module("netbrew.data")
        if name in _HOMES:
            return getattr(_import_module(_HOMES[name]), name)
        raise AttributeError(f"module 'netbrew' has no attribute {name!r}")

    def __dir__():
        return sorted({*globals(), *__all__})
