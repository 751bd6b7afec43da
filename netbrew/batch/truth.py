"""Ground truth: mapping a dataset's labels to the model's classes, where that is unambiguous."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

from netdef.errors import listing

Key = TypeVar("Key")

_WORDNET_ID = re.compile(r"n\d{8}\b")
_IMAGENET_CLASSES = 1000


class Tag(NamedTuple):
    """A record's class, as a number and names. The most reliable name comes first."""

    number: int | None
    names: tuple[str, ...]
    may_count_from_1: bool


@dataclass
class Truth:
    classes: Mapping[Any, int] = field(default_factory=dict)
    """The class of each folder name or tag that has an unambiguous one."""
    basis: str = ""
    doubts: Sequence[str] = ()
    """Why the other folders or tags have no class."""


@dataclass
class Classes:
    """The model's classes. Without labels, counting them takes a run of the net."""

    labels: Sequence[str] | None
    count_by_running: Callable[[], int]
    first: int | None = None
    """The number that the dataset gives the model's first class, if the user has said."""

    @cached_property
    def count(self) -> int:
        return len(self.labels) if self.labels else self.count_by_running()

    def named(self, name: str) -> Collection[int]:
        """The classes with this name. An exact match wins over a partial or loose one."""
        keys = (("whole", name), ("part", name), ("loose", _loosely(name)))
        return next((self._index[key] for key in keys if key in self._index), ())

    @cached_property
    def _index(self) -> Mapping[tuple[str, str], set[int]]:
        index = defaultdict(set)
        for number, label in enumerate(self.labels or ()):
            index["whole", label].add(number)
            synonyms = _WORDNET_ID.sub("", label, count=1).strip()
            for part in (label, *_WORDNET_ID.findall(label), synonyms, synonyms.split(",")[0]):
                index["part", part].add(number)
                index["loose", _loosely(part)].add(number)
        return index


def truth_of_folders(folders: Sequence[str], are_flat: bool, classes: Classes) -> Truth:
    """Map folders to classes. `are_flat` means that no image is in a subfolder of one."""
    matches = {name: classes.named(name) for name in folders}
    is_numbered = all(name.isdecimal() for name in folders)
    if is_numbered and (classes.first is not None or not any(matches.values())):
        return _by_number({name: int(name) for name in folders}, False, "folders", classes)
    if classes.labels:
        return _by_name(matches, str, "folders")
    if are_flat and len(folders) == classes.count:
        return Truth({name: i for i, name in enumerate(folders)}, "folders in sorted order")
    doubt = f"the model has no labels for the folders {listing(folders, 3)} to match; see --labels"
    return Truth(doubts=[doubt])


def truth_of_records(tags: Collection[Tag], classes: Classes) -> Truth:
    matches = {tag: next(filter(None, map(classes.named, tag.names)), ()) for tag in tags}
    # A number below zero marks a record that has no class.
    numbers = {tag: tag.number for tag in tags if tag.number is not None and tag.number >= 0}
    if not numbers or (any(matches.values()) and classes.first is None):
        named = {tag: found for tag, found in matches.items() if tag.names}
        return _by_name(named, lambda tag: tag.names[0], "records")
    is_imagenet = all(tag.names and _WORDNET_ID.match(tag.names[0]) for tag in numbers)
    if classes.first is None and is_imagenet and 0 not in numbers.values():
        # They count from 1, and a model with one class more has the background first.
        first = {_IMAGENET_CLASSES: 1, _IMAGENET_CLASSES + 1: 0}.get(classes.count)
        classes = replace(classes, first=first)
    return _by_number(numbers, any(tag.may_count_from_1 for tag in numbers), "records", classes)


def _by_name(
    matches: Mapping[Key, Collection[int]], name_of: Callable[[Key], str], what: str
) -> Truth:
    doubts = [
        f"{what} that match {how}: {listing(sorted(set(map(name_of, keys))), 3)}"
        for how, keys in (
            ("no label", [key for key, found in matches.items() if not found]),
            ("several labels", [key for key, found in matches.items() if len(found) > 1]),
        )
        if keys
    ]
    certain = {key: min(found) for key, found in matches.items() if len(found) == 1}
    return Truth(certain, f"{what} that are named like labels", doubts)


def _by_number(
    numbers: Mapping[Key, int], may_count_from_1: bool, what: str, classes: Classes
) -> Truth:
    low, high, first = min(numbers.values()), max(numbers.values()), classes.first
    span = f"the {what} number their classes from {low:,} to {high:,}"
    if first is None and low > 0 and high < classes.count and may_count_from_1:
        return Truth(doubts=[f"{span}, and may count from 0 or from 1; see --first-class"])
    if first is None:
        first = int(low > 0 and high == classes.count)
    if not first <= low <= high < first + classes.count:
        counted = f"has {classes.count:,}" + (f", counted from {first}" if first else "")
        return Truth(doubts=[f"{span}, but the model {counted}"])
    certain = {key: number - first for key, number in numbers.items()}
    return Truth(certain, f"the {what}' class numbers, counted from {first}")


def _loosely(name: str) -> str:
    return unicodedata.normalize("NFKC", name).casefold().replace("_", " ")
