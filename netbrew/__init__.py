"""Run Caffe2's models and scripts on today's Python, fast, and ship them to devices.

The names in `__all__`, in `netbrew.brew`, `netbrew.optimizer` and `netbrew.data`, and under
`caffe2`, are public and are kept for good. All others may change.
"""

from importlib import import_module as _import_module
from typing import TYPE_CHECKING

from netbrew import _hiding  # noqa: F401

# isort: split
from netbrew._naming import place_in as _place_in
from netdef.errors import (
    FallbackWarning,
    FormatError,
    InputError,
    LimitError,
    NetbrewError,
    OperatorError,
)
from netdef.limits import limits
from netdef.tensors import Tensor

__all__ = [
    "BlobReference",
    "FallbackWarning",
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
    "quantize",
    "shrink",
]
__version__ = "0.1.0"
_place_in(__name__, (FallbackWarning,))
_place_in(__name__, (FormatError, InputError, LimitError, NetbrewError, OperatorError))

# The other names are imported on first use, so that a program waits only for the parts it needs.
if TYPE_CHECKING:
    from exporter.inflatable import (
        InflatableArg,
        bundle_jpeg_image,
        bundle_large_tensor,
        bundle_randn,
    )
    from interpreter.gradients import gradient
    from interpreter.registry import operator
    from interpreter.workspace import Workspace
    from netbrew import brew, data, optimizer
    from netbrew.builder.model_helper import ModelHelper
    from netbrew.builder.net import Net
    from netbrew.builder.references import BlobReference
    from netbrew.builder.scopes import name_scope
    from netbrew.converting import bundle_inputs, export_c, export_onnx, quantize, shrink
    from netbrew.model import Model, Predictor, export
else:
    _HOMES = {
        "exporter.inflatable": "InflatableArg bundle_jpeg_image bundle_large_tensor bundle_randn",
        "interpreter.gradients": "gradient",
        "interpreter.registry": "operator",
        "interpreter.workspace": "Workspace",
        "netbrew.builder.model_helper": "ModelHelper",
        "netbrew.builder.net": "Net",
        "netbrew.builder.references": "BlobReference",
        "netbrew.builder.scopes": "name_scope",
        "netbrew.converting": "bundle_inputs export_c export_onnx quantize shrink",
        "netbrew.model": "Model Predictor export",
    }

    def __getattr__(name):
        if name in ("brew", "data", "optimizer"):
            return _import_module(f"netbrew.{name}")
        for home, names in _HOMES.items():
            if name in names.split():
                _place_in(__name__, [thing := getattr(_import_module(home), name)])
                return globals().setdefault(name, thing)
        raise AttributeError(f"module 'netbrew' has no attribute {name!r}")

    def __dir__():
        return sorted({*globals(), *__all__})
