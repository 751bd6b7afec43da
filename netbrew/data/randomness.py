"""Where random transforms get their numbers.

In a dataset every row has a stream of its own, named by a key: the seed, the epoch, the step and
the row's position. What a row draws therefore does not depend on which thread gets to it first.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cached_property
from typing import TypeAlias

import numpy as np

Key: TypeAlias = tuple[int, ...]


class _Stream:
    """A lazily created generator, since most rows draw no random numbers."""

    def __init__(self, key: Key) -> None:
        self._key = key

    @cached_property
    def generator(self) -> "np.random.Generator":
        return generator_for(self._key)


_outside_datasets = _Stream(())
_of_this_row: ContextVar[_Stream | None] = ContextVar("stream", default=None)


def generator_for(key: Key) -> "np.random.Generator":
    """The stream that `key` names. The empty key gives an unpredictable one."""
    seed = np.random.SeedSequence(key[0], spawn_key=key[1:]) if key else None
    return np.random.default_rng(seed)


def restart(seed: int | None) -> None:
    """Seed the transforms that are called directly."""
    global _outside_datasets
    _outside_datasets = _Stream(() if seed is None else (seed,))


def random() -> "np.random.Generator":
    """The generator that a transform should draw from now."""
    return (_of_this_row.get() or _outside_datasets).generator


@contextmanager
def drawing_from(key: Key) -> Iterator[None]:
    """Make `random()` give the stream of `key` in this block."""
    token = _of_this_row.set(_Stream(key))
    try:
        yield
    finally:
        _of_this_row.reset(token)
