"""Saving, loading and running the nets that were converted from an ONNX model."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from google.protobuf import text_format
from onnx.backend.base import namedtupledict

from caffe2.python.onnx.workspace import Workspace
from netdef.files import PathLike, write_files
from netdef.formats.nets import read_net
from netdef.proto import NetDef
from netdef.tensors import Tensor


def c2_native_run_net(
    init_net: NetDef | None, predict_net: NetDef, inputs: Mapping[str, Tensor] | Sequence[Tensor]
) -> tuple[Workspace, Any]:
    """A list of inputs goes to the external inputs that the init net leaves empty."""
    own = Workspace()
    own.RunNetOnce(init_net or NetDef())
    if not isinstance(inputs, Mapping):
        empty = [name for name in predict_net.external_input if not own.HasBlob(name)]
        inputs = dict(zip(empty, inputs, strict=True))
    own.current().update(inputs)
    own.RunNetOnce(predict_net)
    outputs = predict_net.external_output
    return own, namedtupledict("Outputs", outputs)(*own.FetchBlobs(outputs))


def load_caffe2_net(file: PathLike) -> NetDef:
    return read_net(file).to_proto()


def save_caffe2_net(net: NetDef, file: PathLike, output_txt: bool = False) -> None:
    """Save a net. With `output_txt`, also save its text form, with "txt" added to the name."""
    text = {Path(f"{file}txt"): [text_format.MessageToBytes(net)]} if output_txt else {}
    write_files({Path(file): [net.SerializeToString()], **text})
