"""Datasets made from arrays, from Python objects and from folders of images."""

from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import dataclass
from enum import Enum
from functools import partial
from itertools import islice, tee
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from interpreter.images import IMAGE_SUFFIXES, decode_pixels
from netbrew.data import config
from netbrew.data.arguments import Names, as_dtype, check_count, check_names, refuse_if_given
from netbrew.data.dataset import Dataset, check_workers, in_parallel
from netbrew.data.paths import class_folders, image_files
from netbrew.data.randomness import Key, generator_for
from netbrew.data.rows import Array, Row, as_column
from netdef.errors import InputError, NetbrewError, listing
from netdef.files import PathLike


@dataclass
class Sampling:
    """Which rows of a source a pass takes, and in what order."""

    num_samples: int | None
    shuffle: bool | None
    sampler: Iterable[int] | None
    num_shards: int | None
    shard_id: int | None

    def __post_init__(self) -> None:
        if self.num_samples is not None:
            check_count("num_samples", self.num_samples, least=0)
        if self.num_shards is not None or self.shard_id is not None:
            shards = check_count("num_shards", self.num_shards)
            if check_count("shard_id", self.shard_id, least=0) >= shards:
                raise ValueError(f"shard_id must be below {shards}, got {self.shard_id}")
        if isinstance(self.shuffle, Enum):
            self.shuffle = self.shuffle.name != "FALSE"
        self.shuffle = None if self.shuffle is None else bool(self.shuffle)
        is_iterable = hasattr(self.sampler, "__iter__") or hasattr(self.sampler, "__getitem__")
        if self.sampler is not None and not is_iterable:
            raise TypeError(f"sampler must be an iterable of indices, got {self.sampler!r}")
        if self.sampler is not None and (self.shuffle or self.num_shards):
            raise ValueError("a sampler sets the order: give neither shuffle nor shards with it")

    def indices(self, size: int, key: Key) -> list[int]:
        """The rows of one pass over a source that can be indexed."""
        if self.sampler is not None:
            return list(islice(self.sampler, self.num_samples or None))
        if self.num_shards:
            key = (config.get_seed() or 0, *key[1:])  # Every shard must shuffle alike.
        order = np.arange(size) if self.shuffle is False else generator_for(key).permutation(size)
        if self.num_shards:
            # Every shard has the same length, so the last ones wrap round.
            order = np.resize(order, size + -size % self.num_shards)
        chosen: list[int] = order[self.shard_id :: self.num_shards].tolist()
        return chosen[: self.num_samples or None]

    def of_stream(self, rows: Iterable[Row]) -> Iterator[Row]:
        """The rows of one pass over a source that can only be read in order."""
        return islice(islice(rows, self.shard_id, None, self.num_shards), self.num_samples or None)


class _IndexedDataset(Dataset):
    """A dataset whose rows can be fetched in any order."""

    def _index(
        self,
        columns: Sequence[str],
        fetch: Callable[[int], Row],
        size: int,
        sampling: Sampling,
        num_parallel_workers: int | None,
    ) -> None:
        workers = check_workers(num_parallel_workers)
        super().__init__(
            columns,
            lambda key: in_parallel(fetch, sampling.indices(size, key), workers),
            lambda: len(sampling.indices(size, (0, 0))),
        )


class NumpySlicesDataset(_IndexedDataset):
    """The slices of arrays along their first axis. A tuple or a dictionary is several columns."""

    def __init__(
        self,
        data: Any,
        column_names: Names | None = None,
        num_samples: int | None = None,
        num_parallel_workers: int = 1,
        shuffle: bool | None = None,
        sampler: Iterable[int] | None = None,
        num_shards: int | None = None,
        shard_id: int | None = None,
    ) -> None:
        if not isinstance(data, Mapping):
            parts = data if isinstance(data, tuple) else (data,)
            data = {f"column_{i}": part for i, part in enumerate(parts)}
        names = check_names("column_names", column_names or list(data))
        columns = list(data.values())
        if len(names) != len(columns):
            raise ValueError(f"{len(columns)} column(s) of data, but names {listing(names)}")
        sizes = [_length_of(column, "the data") for column in columns]
        if len(set(sizes)) > 1:
            raise ValueError(f"the columns {listing(names)} differ in length: {sizes}")

        def fetch(index: int) -> Row:
            return _row([column[index] for column in columns], names, f"row {index}")

        sampling = Sampling(num_samples, shuffle, sampler, num_shards, shard_id)
        self._index(names, fetch, sizes[0], sampling, num_parallel_workers)


class GeneratorDataset(_IndexedDataset):
    """Rows from a generator function, an iterable, or an object with an index and a length.

    Only the last kind can be shuffled at the source, and it is unless `shuffle` is False. A
    generator object can be read only once, so its rows are kept for later passes.
    """

    def __init__(
        self,
        source: Any,
        column_names: Names,
        column_types: Sequence[DTypeLike] | None = None,
        schema: None = None,
        num_samples: int | None = None,
        num_parallel_workers: int = 1,
        shuffle: bool | None = None,
        sampler: Iterable[int] | None = None,
        num_shards: int | None = None,
        shard_id: int | None = None,
        python_multiprocessing: bool = False,  # Workers are threads, so these two do nothing.
        max_rowsize: object = None,
        batch_sampler: None = None,
        collate_fn: None = None,
    ) -> None:
        refuse_if_given(schema=schema, batch_sampler=batch_sampler, collate_fn=collate_fn)
        types = column_types and list(map(as_dtype, column_types))
        names = check_names("column_names", column_names)
        sampling = Sampling(num_samples, shuffle, sampler, num_shards, shard_id)
        if isinstance(source, Generator | map | zip | filter):
            source = partial(copy, tee(source, 1)[0])

        def row(index: int, item: Any) -> Row:
            values = item if isinstance(item, tuple | list) else [item]
            return _row(values, names, f"row {index}", types)

        def stream(_: Key) -> Iterator[Row]:
            items = source() if callable(source) else source
            return sampling.of_stream(row(index, item) for index, item in enumerate(items))

        can_stream = callable(source) or isinstance(source, Iterable)
        if hasattr(source, "__getitem__") and (hasattr(source, "__len__") or not can_stream):
            size = _length_of(source, "a source with __getitem__")
            self._index(names, lambda i: row(i, source[i]), size, sampling, num_parallel_workers)
        elif not can_stream:
            raise TypeError(f"source must be callable, iterable or indexable, got {source!r}")
        elif sampler is not None:
            raise ValueError("a sampler needs a source with __getitem__ and __len__")
        else:
            super().__init__(names, stream)


class ImageFolderDataset(_IndexedDataset):
    """Columns `image` and `label`, from a folder that has one folder of images for each class."""

    def __init__(
        self,
        dataset_dir: PathLike,
        num_samples: int | None = None,
        num_parallel_workers: int | None = None,
        shuffle: bool | None = None,
        sampler: Iterable[int] | None = None,
        extensions: Iterable[str] | None = None,
        class_indexing: Mapping[str, int] | None = None,
        decode: bool = False,
        num_shards: int | None = None,
        shard_id: int | None = None,
        cache: None = None,
        decrypt: Callable[[str], bytes] | None = None,
    ) -> None:
        refuse_if_given(cache=cache)
        root = Path(dataset_dir)
        if not root.is_dir():
            raise InputError(f"{root}: no such folder")
        folders = class_folders(root)
        self._classes = dict(class_indexing or {name: i for i, name in enumerate(folders)})
        files = [
            (path, self._classes[name])
            for name in folders
            if name in self._classes
            for path in image_files(root / name, extensions or IMAGE_SUFFIXES)
        ]
        if not files:
            raise InputError(f"{root}: found no images; expected {root / 'CLASS' / 'NAME.jpg'}")

        def fetch(index: int) -> Row:
            path, label = files[index]
            encoded = decrypt(path) if decrypt else Path(path).read_bytes()
            return Row([_as_image(encoded, decode, path), np.array(label, np.int32)], path)

        sampling = Sampling(num_samples, shuffle, sampler, num_shards, shard_id)
        self._index(("image", "label"), fetch, len(files), sampling, num_parallel_workers)

    def get_class_indexing(self) -> dict[str, int]:
        """The label of each class."""
        return dict(self._classes)

    def num_classes(self) -> int:
        """How many classes there are."""
        return len(self._classes)


def _length_of(source: Any, role: str) -> int:
    if not hasattr(source, "__len__"):
        raise TypeError(f"{role} must have __len__, and this {type(source).__name__} has none")
    return len(source)


def _as_image(encoded: bytes, decode: bool, path: str) -> Array:
    try:
        return decode_pixels(encoded) if decode else as_column(encoded)
    except NetbrewError as error:
        raise type(error)(f"{path}: {error}") from error


def _row(
    values: Sequence[Any],
    names: Sequence[str],
    origin: str,
    types: Sequence[DTypeLike] | None = None,
) -> Row:
    """Copy the user's values, so that a transform that works in place leaves the source alone."""
    if len(values) != len(names):
        raise InputError(f"{origin}: the source gave {len(values)} value(s) for {listing(names)}")
    arrays = [as_column(value) for value in values]
    typed = zip(arrays, types or [array.dtype for array in arrays], strict=True)
    return Row([array.astype(dtype) for array, dtype in typed], origin)
