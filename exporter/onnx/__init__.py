"""ONNX export and import. The `onnx` package is imported only when one of these is called."""

import sys
from collections.abc import Mapping, Sequence
from importlib.util import find_spec
from pathlib import Path

from exporter.shrinking.forms import precision_of
from netdef.errors import NetbrewError
from netdef.files import PathLike
from netdef.init_net import InitNet
from netdef.model import Model
from netdef.proto import NetDef


def export_onnx(
    model: Model,
    path: PathLike,
    *,
    shapes: Mapping[str, Sequence[int]] | None = None,
    dtypes: Mapping[str, str] | None = None,
) -> None:
    """Write a model as an ONNX file, or else say what cannot be converted and write nothing.

    `shapes` fixes the sizes of inputs, apart from the batch and any that is -1. `dtypes` names
    their types. Both default to what the model records, and then to what its operators imply.
    """
    require_onnx()
    from exporter.onnx.exporting.compacting import with_small_weights
    from exporter.onnx.exporting.model import convert

    document = convert(model, shapes or {}, dtypes or {})
    with_small_weights(document, precision_of(model.predict_net)).save(Path(path))


def comparison_report(model: Model, path: PathLike) -> str:
    """A report of how far ONNX Runtime's results for an exported file are from the reference's."""
    if not find_spec("onnxruntime"):
        return "It was not run beside the reference, which needs: pip install onnxruntime"
    from exporter.onnx.runtime_check import compare, report

    return report(compare(model, Path(path)))


def read_onnx(path: PathLike, outputs: Sequence[str] = ()) -> tuple[InitNet, NetDef]:
    """An ONNX file as an init net and a predict net, or else a list of what cannot be imported.

    Any tensors that are named as `outputs` are blobs of that net, which may then end at them.
    """
    require_onnx()
    from exporter.onnx.importing.translate import translate_file
    from exporter.onnx.importing.writing import write_nets

    return write_nets(translate_file(Path(path), outputs), str(path))


def require_onnx() -> None:
    if "onnx" not in sys.modules and not find_spec("onnx"):  # find_spec would load lazy onnx
        raise NetbrewError("ONNX files need the onnx package: pip install 'netbrew[onnx]'")
