"""A dataset over TFRecord files, and MindSpore's schema files that describe their columns."""

import enum
import json
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, cycle, islice
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from netbrew.data.arguments import Names, check_names, refuse_if_given
from netbrew.data.dataset import Dataset, check_workers, shuffled
from netbrew.data.paths import matching_paths
from netbrew.data.randomness import Key, generator_for
from netbrew.data.records import Feature, Record, read_record_file
from netbrew.data.rows import Array, Row
from netbrew.data.sources import Sampling
from netdef.errors import FormatError, InputError, listing
from netdef.files import PathLike

_SHUFFLE_BUFFER = 1024


class Shuffle(enum.Enum):
    """What `TFRecordDataset` shuffles: the files and their records, the files alone, or nothing."""

    GLOBAL = "global"
    FILES = "files"
    FALSE = "false"


class _Schema(Protocol):
    """MindSpore's Schema class."""

    def to_json(self) -> str: ...


@dataclass(frozen=True)
class _Column:
    """How a feature becomes an array. What the schema leaves out is taken from the feature."""

    dtype: np.dtype[Any] | None = None
    shape: tuple[int, ...] = (-1,)

    def read(self, feature: Feature) -> Array:
        if not isinstance(feature, list):
            values = self._converted(feature)
        elif self.dtype is not None and self.dtype.kind == "U":
            values = np.array([text.decode() for text in feature], str)
        else:
            # Several strings of bytes are padded with spaces to one length, as in MindSpore.
            longest = max(map(len, feature), default=0)
            joined = b"".join(part.ljust(longest) for part in feature)
            values = np.frombuffer(joined, self.dtype or np.uint8)
        return values.reshape(self.shape)

    def _converted(self, numbers: Array) -> Array:
        converted = numbers.astype(self.dtype or numbers.dtype)
        if converted.dtype.kind != "f" and not np.array_equal(converted, numbers):
            raise ValueError(f"its {numbers.dtype} values are not all {self.dtype}")
        return converted


class TFRecordDataset(Dataset):
    """The `tf.train.Example`s in TFRecord files. Without a schema, the first sets the columns."""

    def __init__(
        self,
        dataset_files: PathLike | Sequence[PathLike],
        schema: PathLike | _Schema | None = None,
        columns_list: Names | None = None,
        num_samples: int | None = None,
        num_parallel_workers: int | None = None,
        shuffle: bool | Shuffle = Shuffle.GLOBAL,
        num_shards: int | None = None,
        shard_id: int | None = None,
        shard_equal_rows: bool = False,
        cache: None = None,
        compression_type: str | None = None,
    ) -> None:
        refuse_if_given(cache=cache)
        check_workers(num_parallel_workers)  # Reading is too quick to gain from threads.
        if compression_type not in (None, "", "GZIP"):
            raise ValueError(f"compression_type must be 'GZIP' or None, got {compression_type!r}")
        if isinstance(shuffle, bool):
            shuffle = Shuffle.GLOBAL if shuffle else Shuffle.FALSE
        self._shuffle = Shuffle(getattr(shuffle, "value", shuffle))  # ours, or MindSpore's
        self._files = _matching_files(dataset_files)
        self._compressed, self._equal_rows = bool(compression_type), shard_equal_rows
        columns, num_rows = _read_schema(schema) if schema else (self._first_columns(), None)
        names = check_names("columns_list", columns_list or list(columns))
        if unknown := [name for name in names if name not in columns]:
            raise InputError(
                f"{schema or self._files[0]}: no column {listing(unknown)}; "
                f"there are {listing(columns)}"
            )
        self._schema = {name: columns[name] for name in names}
        self._sampling = Sampling(num_samples or num_rows, None, None, num_shards, shard_id)
        super().__init__(names, self._read)

    def _read(self, key: Key) -> Iterator[Row]:
        order = np.arange(len(self._files))
        if self._shuffle is not Shuffle.FALSE and not self._sampling.num_shards:
            generator_for(key).shuffle(order)
        records = self._records([self._files[i] for i in order])
        if self._equal_rows:
            records = _padded(records, self._sampling.num_shards or 1)
        rows = self._sampling.of_stream(_row(record, self._schema) for record in records)
        if self._shuffle is Shuffle.GLOBAL:
            return shuffled(rows, _SHUFFLE_BUFFER, (*key, 0))
        return rows

    def _records(self, files: Sequence[Path]) -> Iterator[Record]:
        for path in files:
            yield from read_record_file(path, self._compressed)

    def _first_columns(self) -> dict[str, _Column]:
        for record in self._records(self._files):
            if features := record.features():
                return dict.fromkeys(sorted(features), _Column())
            raise FormatError(f"{record.origin}: it has no features")
        raise FormatError(f"{listing(self._files)}: empty, so the columns are unknown")


def _matching_files(patterns: PathLike | Sequence[PathLike]) -> list[Path]:
    listed = [patterns] if isinstance(patterns, str | os.PathLike) else patterns
    matches = sorted(path for pattern in listed for path in matching_paths(pattern))
    return [path for path in matches if not path.is_dir()] or matches


def _padded(records: Iterator[Record], shards: int) -> Iterator[Record]:
    """The records, and then the first ones again until every shard has as many."""
    first, total = list(islice(records, shards)), 0
    for record in chain(first, records):
        total += 1
        yield record
    yield from islice(cycle(first), -total % shards)


def _row(record: Record, schema: Mapping[str, _Column]) -> Row:
    features = record.features()
    values = []
    for name, column in schema.items():
        if name not in features:
            raise FormatError(f"{record.origin}: no feature {name!r}; it has {listing(features)}")
        try:
            values.append(column.read(features[name]))
        except ValueError as error:
            raise FormatError(
                f"{record.origin}: {name!r} does not fit the schema: {error}"
            ) from None
    return Row(values, record.origin)


def _read_schema(source: PathLike | _Schema) -> tuple[dict[str, _Column], int | None]:
    """The columns that a schema declares, and how many rows it asks for."""
    text = Path(source).read_bytes() if isinstance(source, str | os.PathLike) else source.to_json()
    try:
        schema = json.loads(text)
        columns = schema["columns"]
        if isinstance(columns, list):
            columns = {column["name"]: column for column in columns}
        else:
            columns = dict(sorted(columns.items()))
        declared = {name: _declared(column) for name, column in columns.items()}
        return declared, max(int(schema.get("numRows") or 0), 0)
    except KeyError as error:
        raise FormatError(f"{source}: the schema lacks the key {error}") from None
    except (ValueError, TypeError, AttributeError, OverflowError) as error:
        raise FormatError(f"{source}: not a JSON schema of columns ({error})") from None


def _declared(column: Mapping[str, Any]) -> _Column:
    dtype = np.dtype({"string": "str", "bytes": "uint8"}.get(column["type"], column["type"]))
    shape = column.get("shape", [] if column.get("rank") == 0 else [-1])
    return _Column(dtype, tuple(map(int, shape)))
