"""The inputs of a job, from a folder of images, from TFRecord files or from an .npy file."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from interpreter.images import IMAGE_SUFFIXES
from netbrew.batch.examples import Features, input_of, tag_of
from netbrew.batch.truth import Classes, Tag, Truth, truth_of_folders, truth_of_records
from netbrew.data.paths import class_folders, fixed_part, image_files, matching_paths
from netbrew.data.records import Record, read_record_file
from netdef.errors import FormatError, InputError, NetbrewError
from netdef.files import head_of
from netdef.formats import foreign, npz
from netdef.tensors import Tensor, describe

_RECORD_FILE = re.compile(r"[^.].*(\.tfrec|\.record|\.data$|\d-of-\d)", re.IGNORECASE)
_MAPPED_BYTES = 1 << 22


class Sample(NamedTuple):
    """An image file's bytes or an array, or else the reason why it could not be read."""

    name: str
    content: bytes | Tensor | None = None
    truth: int | None = None
    error: str = ""


class Entry(NamedTuple):
    """A sample that is not read yet."""

    name: str
    file: Path
    fetch: Callable[[], tuple[bytes | Tensor, int | None]]

    def read(self) -> Sample:
        try:
            return Sample(self.name, *self.fetch())
        except (NetbrewError, OSError) as error:
            return Sample(self.name, error=str(error))


@dataclass
class Source:
    entries: Iterator[Entry]
    size: int | None
    truth: Truth = field(default_factory=Truth)


def open_source(path: Path, classes: Classes | None, features: Features) -> Source:
    """Open a dataset. Without `classes`, no sample gets a true class."""
    if path.is_dir():
        if images := list(map(Path, image_files(path))):
            return _images(path, images, classes)
        files = sorted(file for file in path.iterdir() if _RECORD_FILE.match(file.name))
        if not files:
            raise InputError(f"{path}: found neither images nor TFRecord files in it")
        return _records(path, files, classes, features)
    if path.suffix.lower() == ".npy":
        return _rows(path)
    if path.suffix.lower() == ".npz":
        raise InputError(f"{path}: give one array, with a row for each input, as an .npy")
    root, matches = fixed_part(path), matching_paths(path)
    found = (image for match in matches for image in _images_at(match, _is_image(path)))
    if images := sorted(set(found)):
        return _images(root, images, classes)
    return _records(root, [file for file in matches if not file.is_dir()], classes, features)


def _is_image(path: Path) -> bool:
    return path.suffix.lower() in IMAGE_SUFFIXES


def _images_at(path: Path, files_only: bool) -> list[Path]:
    if path.is_dir():
        return [] if files_only else list(map(Path, image_files(path)))
    return [path] if _is_image(path) else []


def _images(root: Path, files: Sequence[Path], classes: Classes | None) -> Source:
    places = [file.relative_to(root).parts for file in files]
    truth = Truth()
    if classes and (used := {parts[0] for parts in places if len(parts) > 1}):
        are_flat = all(len(parts) <= 2 for parts in places)
        # Unmatched folders count too: they affect the sorted order and the first class number.
        folders = sorted(used if classes.labels else {*used, *class_folders(root)})
        truth = truth_of_folders(folders, are_flat, classes)

    def entry(file: Path, parts: tuple[str, ...]) -> Entry:
        return Entry(
            "/".join(parts), file, lambda: (file.read_bytes(), truth.classes.get(parts[0]))
        )

    return Source(map(entry, files, places), len(files), truth)


def _rows(path: Path) -> Source:
    whole = _mapped(path)
    count, step = len(whole), max(1, _MAPPED_BYTES * len(whole) // max(whole.nbytes, 1))

    def copied(row: Tensor) -> tuple[Tensor, None]:
        return np.array(row), None

    def entries() -> Iterator[Entry]:
        for start in range(0, count, step):
            # Remap the file every few megabytes, or the pages that were read would stay resident.
            for number, row in enumerate(_mapped(path)[start : start + step], start):
                yield Entry(str(number), path, partial(copied, row))

    return Source(entries(), count)


def _mapped(path: Path) -> Tensor:
    foreign.check_download(head_of(path), str(path))
    try:
        array: Tensor = np.lib.format.open_memmap(path, "r")
    except npz.MALFORMED as error:
        raise FormatError(f"{path}: not a whole .npy file of numbers ({error})") from None
    if array.ndim == 0:
        raise InputError(f"{path}: expected a row for each input, found {describe(array)}")
    return array


def _records(
    root: Path, files: Sequence[Path], classes: Classes | None, wanted: Features
) -> Source:
    truth = Truth()
    if classes and all(map(Path.is_file, files)):
        truth = truth_of_records(_tags_in(files, wanted), classes)
    elif classes:
        truth = Truth(doubts=["a pipe cannot be read ahead to see how it numbers its classes"])

    def fetch(record: Record) -> tuple[bytes | Tensor, int | None]:
        features = record.features()
        return input_of(features, wanted), truth.classes.get(tag_of(features, wanted))

    def entries(file: Path) -> Iterator[Entry]:
        name, number = file.relative_to(root).as_posix(), 0
        try:
            for record in read_record_file(file):
                yield Entry(f"{name}:{number}", file, partial(fetch, record))
                number += 1
        except NetbrewError as error:
            # Where the next record starts is unknown, so the rest of this file is lost.
            yield Entry(f"{name}:{number}", file, partial(_fail, error))

    return Source((entry for file in files for entry in entries(file)), None, truth)


def _tags_in(files: Sequence[Path], wanted: Features) -> set[Tag]:
    """Every record's tag, to see how classes are numbered. Bad records are reported later."""
    tags = set()
    for file in files:
        with suppress(NetbrewError):
            for record in read_record_file(file):
                with suppress(NetbrewError):
                    tags.add(tag_of(record.features(), wanted))
    return tags


def _fail(error: Exception) -> tuple[bytes, None]:
    raise error
