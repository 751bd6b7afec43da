"""The inputs of a job, from a folder of images, from TFRecord files or from an .npy file."""

import re
import unicodedata
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

import numpy as np

from interpreter.images import IMAGE_SUFFIXES
from netbrew.data.records import Feature, Record, read_record_file
from netbrew.data.sources import class_folders, image_files
from netbrew.data.tfrecord import matching_files
from netdef.errors import FormatError, InputError, NetbrewError, listing
from netdef.files import head_of
from netdef.formats import foreign, npz
from netdef.tensors import Tensor, describe

_INPUT_FEATURES = ("image", "image/encoded", "image_raw", "encoded")
_LABEL_FEATURES = ("label", "image/class/label")
_RECORD_FILE = re.compile(r"[^.].*(\.tfrec|\.record|\.data$|\d-of-\d)", re.IGNORECASE)
_MAPPED_BYTES = 1 << 22


class Sample(NamedTuple):
    """An image file's bytes or an array, or else the reason why it could not be read."""

    name: str
    content: bytes | Tensor | None = None
    truth: int | None = None
    error: str = ""


class Entry(NamedTuple):
    """A sample that is not read yet, so that a resumed job can pass over it."""

    name: str
    file: Path
    fetch: Callable[[], tuple[bytes | Tensor, int | None]]

    def changed_after(self, nanoseconds: int) -> bool:
        try:
            return self.file.stat().st_ctime_ns > nanoseconds
        except OSError:
            return False  # such as a broken link, whose row already says so

    def read(self) -> Sample:
        try:
            return Sample(self.name, *self.fetch())
        except (NetbrewError, OSError) as error:
            return Sample(self.name, error=str(error))


@dataclass
class Source:
    entries: Iterator[Entry]
    size: int | None
    truth_from: str
    """Where the true classes come from, to be said beside the accuracy."""


@dataclass
class Features:
    """Which features of a TFRecord to read. By default, those with the usual names."""

    input: str | None = None
    label: str | None = None


def open_source(path: Path, labels: Sequence[str] | None, features: Features) -> Source:
    if path.is_dir():
        if images := list(image_files(path)):
            return _images(path, images, labels)
        files = sorted(file for file in path.iterdir() if _RECORD_FILE.match(file.name))
        if not files:
            raise InputError(f"{path}: found neither images nor TFRecord files in it")
    elif path.suffix.lower() == ".npy":
        return _rows(path)
    elif path.suffix.lower() == ".npz":
        raise InputError(f"{path}: give one array, with a row for each input, as an .npy")
    elif path.suffix.lower() in IMAGE_SUFFIXES:
        images = list(map(str, matching_files(path)))
        fixed = Path(*takewhile(lambda part: not re.search(r"[*?[]", part), path.parent.parts))
        return _images(path.parent if path.is_file() else fixed, images, labels)
    else:
        files = matching_files(path)
    entries = (entry for file in files for entry in _records(file, features))
    return Source(entries, None, "the records' labels")


def _images(root: Path, files: Sequence[str], labels: Sequence[str] | None) -> Source:
    classes, truth_from = _classes(class_folders(root), labels)

    def entry(file: Path) -> Entry:
        relative = file.relative_to(root)
        return Entry(
            relative.as_posix(), file, lambda: (file.read_bytes(), classes.get(relative.parts[0]))
        )

    return Source((entry(Path(file)) for file in files), len(files), truth_from)


def _classes(folders: Sequence[str], labels: Sequence[str] | None) -> tuple[dict[str, int], str]:
    """The class that each folder stands for, and how that was decided."""
    if labels is not None and (named := _named_by_labels(folders, labels)):
        return named, "folders that are named like labels"
    if all(name.isdecimal() for name in folders) and (
        labels is None or all(int(name) < len(labels) for name in folders)
    ):
        return {name: int(name) for name in folders}, "folders that are named by class number"
    if labels is None or len(labels) == len(folders):
        return {name: i for i, name in enumerate(folders)}, "folders as classes, in sorted order"
    return {}, ""


def _named_by_labels(folders: Sequence[str], labels: Sequence[str]) -> dict[str, int]:
    """A folder may have a label's whole name, its first synonym, or the WordNet id before it."""

    def plain(name: str) -> str:
        return unicodedata.normalize("NFKC", name).casefold().replace("_", " ")

    short = (re.sub(r"^n\d{8} |,.*", "", label) for label in labels)
    numbers = {plain(name): i for names in (short, labels) for i, name in enumerate(names)}
    numbers |= {label[:9]: i for i, label in enumerate(labels) if re.match(r"n\d{8} ", label)}
    return {name: numbers[plain(name)] for name in folders if plain(name) in numbers}


def _rows(path: Path) -> Source:
    whole = _mapped(path)
    count, step = len(whole), max(1, _MAPPED_BYTES * len(whole) // max(whole.nbytes, 1))

    def copied(row: Tensor) -> tuple[Tensor, None]:
        return np.array(row), None

    def entries() -> Iterator[Entry]:
        for start in range(0, count, step):
            # Mapped anew every so often, or the pages that were read would stay in memory.
            for number, row in enumerate(_mapped(path)[start : start + step], start):
                yield Entry(str(number), path, partial(copied, row))

    return Source(entries(), count, "")


def _mapped(path: Path) -> Tensor:
    foreign.check_download(head_of(path), str(path))
    try:
        array: Tensor = np.lib.format.open_memmap(path, "r")
    except npz.MALFORMED as error:
        raise FormatError(f"{path}: not a whole .npy file of numbers ({error})") from None
    if array.ndim == 0:
        raise InputError(f"{path}: expected a row for each input, found {describe(array)}")
    return array


def _records(path: Path, wanted: Features) -> Iterator[Entry]:
    number = 0
    try:
        for record in read_record_file(path):
            yield Entry(f"{path.name}:{number}", path, partial(_from_record, record, wanted))
            number += 1
    except NetbrewError as error:
        # Where the next record starts is unknown, so the rest of this file is lost.
        yield Entry(f"{path.name}:{number}", path, partial(_fail, error))


def _fail(error: Exception) -> tuple[bytes, None]:
    raise error


def _from_record(record: Record, wanted: Features) -> tuple[bytes | Tensor, int | None]:
    features = record.features()
    label_name = wanted.label or next((n for n in _LABEL_FEATURES if n in features), None)
    others = [name for name in features if name != label_name]
    usual = others if len(others) == 1 else [n for n in _INPUT_FEATURES if n in features]
    input_name = wanted.input or next(iter(usual), None)
    if input_name is None or input_name not in features or not len(features[input_name]):
        raise FormatError(f"its features are {listing(features)}; name the input with --feature")
    truth = None if label_name is None else _truth(features, label_name)
    values = features[input_name]
    return values[0] if isinstance(values, list) else values, truth


def _truth(features: Mapping[str, Feature], name: str) -> int:
    label = features.get(name)
    if not isinstance(label, np.ndarray) or label.dtype != np.int64 or label.size != 1:
        raise FormatError(f"its feature {name!r} is not one integer; see --label-feature")
    return int(label[0])
