"""Which arrays may be updated in place, because nothing else refers to them."""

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
"""Held from an update's read to its store, so that no thread's update is lost to another's."""


def _references(holder: Any, key: object) -> int:
    return sys.getrefcount(holder[key])


_OF_A_HOLDER = _references([object()], 0)  # the baseline, which differs between Pythons


def other_references(holder: Any, key: object) -> int:
    """How many references there are to `holder[key]` besides that one. A view counts as one."""
    return _references(holder, key) - _OF_A_HOLDER


def owns(blobs: Mapping[str, Blob], name: str) -> bool:
    """Whether a blob is an array whose memory can be reached only by this name."""
    # Any other mapping may expose the blobs of an outer scope.
    if type(blobs) is not dict or type(blobs.get(name)) is not np.ndarray:
        return False
    return not other_references(blobs, name) and blobs[name].flags.owndata


@contextmanager
def lending(blobs: Mapping[str, Blob], names: Iterable[str]) -> Iterator[None]:
    """Within the block, let `writable` skip the copy for those named blobs that are not shared."""
    with UPDATING:
        token = _lent.set(frozenset(id(blobs[name]) for name in names if owns(blobs, name)))
        try:
            yield
        finally:
            _lent.reset(token)


def writable(table: Tensor) -> Tensor:
    """The input itself if `lending` allows an update in place, or else a copy."""
    return table if id(table) in _lent.get() and table.flags.carray else table.copy()


def freeze(blobs: Mapping[str, Blob], name: str, holders: int) -> bool:
    """Make an array read-only, if it has at most `holders` references besides its name.

    Returns whether it is read-only, so that values derived from it may be cached. Whoever wants to
    change such a blob gets a copy, from `writable` or from the workspace.
    """
    if type(blobs) is dict and other_references(blobs, name) <= holders:
        bases = [blobs[name].base]
        is_whole = type(bases[0]) is np.ndarray and bases[0].flags.owndata
        if bases[0] is None or (is_whole and other_references(bases, 0) <= 1):
            blobs[name].flags.writeable = False
    return not blobs[name].flags.writeable
