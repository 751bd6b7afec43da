"""Which arrays may be written to, because nobody could see them change."""

import sys
import threading
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import numpy as np

from netdef.tensors import Blob, Tensor

_lent: ContextVar[frozenset[int]] = ContextVar("lent", default=frozenset())
UPDATING = threading.RLock()
"""Held while tables are updated, so that no thread's update is lost to another's."""


def _references(holder: Any, key: object) -> int:
    return sys.getrefcount(holder[key])


_OF_A_HOLDER = _references([object()], 0)  # what the count itself adds differs between Pythons


def other_references(holder: Any, key: object) -> int:
    """How many references there are to `holder[key]` besides that one. A view makes one."""
    return _references(holder, key) - _OF_A_HOLDER


def owns(blobs: Mapping[str, Blob], name: str) -> bool:
    """Whether a blob is an array whose memory can be reached only by this name."""
    # Any other mapping may show the blobs of an outer scope.
    if type(blobs) is not dict or type(blobs.get(name)) is not np.ndarray:
        return False
    return not other_references(blobs, name) and blobs[name].flags.owndata


@contextmanager
def lending(blobs: Mapping[str, Blob], names: Iterable[str]) -> Iterator[None]:
    """Let `writable` give out those of these blobs that nothing else holds."""
    with UPDATING:
        token = _lent.set(frozenset(id(blobs[name]) for name in names if owns(blobs, name)))
        try:
            yield
        finally:
            _lent.reset(token)


def writable(table: Tensor) -> Tensor:
    """An input to change and return: a copy, unless its operator is `in_place` and was lent it."""
    return table if id(table) in _lent.get() and table.flags.carray else table.copy()


def freeze(blobs: Mapping[str, Blob], name: str, holders: int) -> bool:
    """Make an array read-only, if only `holders` references reach it besides its name.

    Says whether it is read-only, so that what is made from it may be kept. Whoever wants to
    change such a blob gets a copy, from `writable` or from the workspace.
    """
    if type(blobs) is dict and other_references(blobs, name) <= holders:
        bases = [blobs[name].base]
        is_whole = type(bases[0]) is np.ndarray and bases[0].flags.owndata
        if bases[0] is None or (is_whole and other_references(bases, 0) <= 1):
            blobs[name].flags.writeable = False
    return not blobs[name].flags.writeable
