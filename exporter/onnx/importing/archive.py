"""PyTorch's old `ZIP_ARCHIVE` export: an ONNX model, and a member for each of its weights."""

from typing import BinaryIO
from zipfile import BadZipFile, ZipFile

import numpy as np
from google.protobuf.message import DecodeError

from exporter.onnx.library import proto
from netdef.errors import FormatError
from netdef.files import PathLike
from netdef.limits import check_size

_MODEL, _ELSEWHERE = "__MODEL_PROTO", b"__EXTERNAL"


def read_archive(file: PathLike | BinaryIO) -> proto.ModelProto:
    try:
        with ZipFile(file) as archive:
            check_size([sum(member.file_size for member in archive.infolist())], np.uint8)
            model = proto.ModelProto.FromString(archive.read(_MODEL))
            for tensor in model.graph.initializer:
                if tensor.raw_data == _ELSEWHERE:
                    tensor.raw_data = archive.read(tensor.name)
    except (BadZipFile, DecodeError, KeyError) as error:
        raise FormatError(f"{file} is not a whole archive of an ONNX model: {error}") from None
    return model
