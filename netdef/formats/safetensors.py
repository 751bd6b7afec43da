"""Safetensors files: the length of a JSON table, the table, then every tensor's bytes.

This reader memory-maps the tensors, whereas the format's own library copies them.
"""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from netdef.errors import FormatError
from netdef.files import mapped
from netdef.formats.blobs import from_bfloat16
from netdef.formats.stored import StoredBlobs
from netdef.tensors import Tensor
from netdef.wire import Chunk

_DTYPES = {
    **{f"F{8 * size}": np.dtype(f"<f{size}") for size in (2, 4, 8)},
    **{f"I{8 * size}": np.dtype(f"<i{size}") for size in (1, 2, 4, 8)},
    **{f"U{8 * size}": np.dtype(f"<u{size}") for size in (1, 2, 4, 8)},
    "BOOL": np.dtype(bool),
}
_NAMES = {dtype: name for name, dtype in _DTYPES.items()}
_ALIGNMENT = 64


def read(path: Path) -> Mapping[str, Tensor]:
    with path.open("rb") as file:
        return parse(mapped(file), str(path))


def parse(data: memoryview, name: str) -> Mapping[str, Tensor]:
    start = 8 + int.from_bytes(data[:8], "little")
    with _blaming(f"{name} is not a whole safetensors file"):
        if start > len(data):
            raise ValueError("it ends before its table does")
        table = json.loads(bytes(data[8:start]))
        table.pop("__metadata__", None)
        if sum(end - begin for begin, end in map(_span, table.values())) > len(data) - start:
            raise ValueError("it is cut short")

    def decode(key: str) -> Tensor:
        with _blaming(f"{name} has no weights for {key!r}"):
            return _tensor(data[start:], table[key])

    return StoredBlobs({key: partial(decode, key) for key in table})


def chunks(tensors: Mapping[str, Tensor]) -> Iterator[Chunk]:
    """The bytes of a file, in pieces that share memory with the arrays."""
    widest_first = sorted(tensors, key=lambda name: -tensors[name].itemsize)  # keeps all aligned
    table, offset = {}, 0
    for name in widest_first:
        tensor = tensors[name]
        span = [offset, offset := offset + tensor.nbytes]
        table[name] = {"dtype": _NAMES[tensor.dtype], "shape": tensor.shape, "data_offsets": span}
    text = json.dumps(table).encode()
    text += b" " * (-(8 + len(text)) % _ALIGNMENT)
    yield len(text).to_bytes(8, "little") + text
    for name in widest_first:
        yield np.ascontiguousarray(tensors[name]).reshape(-1).view(np.uint8).data


@contextmanager
def _blaming(complaint: str) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise FormatError(f"{complaint}: {error}") from None
    except (AttributeError, LookupError, TypeError, OverflowError, RecursionError):
        raise FormatError(f"{complaint}: its table is damaged") from None


def _span(entry: Mapping[str, Any]) -> tuple[int, int]:
    begin, end = entry["data_offsets"]
    if not 0 <= begin <= end:
        raise ValueError(f"a tensor lies from byte {begin} to byte {end}")
    return begin, end


def _tensor(data: memoryview, entry: Mapping[str, Any]) -> Tensor:
    stored = data[slice(*_span(entry))]
    if entry["dtype"] == "BF16":
        return from_bfloat16(np.frombuffer(stored, "<u2")).reshape(entry["shape"])
    if entry["dtype"] not in _DTYPES:
        raise ValueError(f"netbrew has no tensors of {entry['dtype']}")
    return np.frombuffer(stored, _DTYPES[entry["dtype"]]).reshape(entry["shape"])
