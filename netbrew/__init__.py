"""Run Caffe2's models and scripts on today's Python, fast, and ship them to devices.

The names in `__all__`, in `netbrew.brew`, `netbrew.optimizer` and `netbrew.data`, and under
`caffe2`, are public and are kept for good. All others may change.
"""

import sys as _sys
from collections.abc import Iterable, Mapping

from netbrew import _hiding  # noqa: F401

# isort: split
from exporter import split as _split
from exporter.bundling import bundle_inputs
from exporter.c import export_c
from exporter.inflatable import (
    InflatableArg,
    bundle_jpeg_image,
    bundle_large_tensor,
    bundle_randn,
)
from exporter.onnx import export_onnx
from exporter.shrinking.shrink import shrink
from interpreter.gradients import gradient
from interpreter.registry import operator
from interpreter.workspace import HasProto, Workspace
from netbrew import data
from netbrew.builder import brew, optimizer
from netbrew.builder.model_helper import ModelHelper
from netbrew.builder.net import Net
from netbrew.builder.references import BlobReference
from netbrew.builder.scopes import device_scope, name_scope
from netbrew.model import Model
from netdef.errors import FormatError, InputError, LimitError, NetbrewError, OperatorError
from netdef.limits import limits
from netdef.proto import NetDef
from netdef.tensors import Blob, Tensor
from predictor.predictor import Predictor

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
    "device_scope",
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


def export(
    workspace: Mapping[str, Blob],
    net: NetDef | HasProto,
    inputs: Iterable[object] | None = None,
    outputs: Iterable[object] | None = None,
) -> Model:
    """A model of `net`, whose weights are copies of all that it reads apart from `inputs`.

    Without `inputs`, they are the blobs that the workspace lacks. With `outputs`, only the
    operators that they depend on are kept.
    """
    plain = _split.export(workspace, net, inputs, outputs)
    return Model(plain.init, plain.predict_net)
