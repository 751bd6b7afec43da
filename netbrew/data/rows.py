"""What flows through a dataset, and the iterators that hand it to the user."""

from __future__ import annotations

import secrets
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Generic, NamedTuple, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from netbrew.data import config
from netbrew.data.arguments import check_count
from netbrew.data.randomness import Key
from netdef.errors import InputError

Array: TypeAlias = NDArray[Any]
Item = TypeVar("Item")


class Row(NamedTuple):
    """One array for each column, and where they came from, for messages."""

    values: Sequence[Array]
    origin: str


Rows: TypeAlias = Callable[[Key], Iterator[Row]]
"""A function that makes one pass over a dataset. The key seeds all of its randomness."""


class Tensor(np.ndarray[Any, np.dtype[Any]]):
    """What iterators give without `output_numpy`: an array that also has MindSpore's `asnumpy`."""

    def asnumpy(self) -> Array:
        """The same data as a plain array."""
        return np.asarray(self)


def as_column(value: Any) -> Array:
    """`value` as a column's array. Bytes become uint8, as numpy's strings drop trailing zeros."""
    if isinstance(value, bytes):
        return np.frombuffer(value, np.uint8)
    if value is None:
        raise TypeError("got None in place of an array; is a `return` missing?")
    return np.asarray(value)


class Epochs(Generic[Item]):
    """An iterator that stops at the end of each pass, and then starts the next."""

    def __init__(
        self,
        rows: Rows,
        num_epochs: int,
        output_numpy: bool,
        arrange: Callable[[list[Any]], Item],
    ) -> None:
        seed = config.get_seed()
        self._seed = secrets.randbits(64) if seed is None else seed
        self._rows = rows
        self._num_epochs = num_epochs if num_epochs == -1 else check_count("num_epochs", num_epochs)
        self._array_type = np.ndarray if output_numpy else Tensor
        self._arrange = arrange
        self._epoch = 0
        self._pass: Iterator[Row] | None = None

    def __iter__(self) -> Epochs[Item]:
        return self

    def __next__(self) -> Item:
        if self._pass is None:
            if self._epoch == self._num_epochs:
                raise InputError(f"this iterator has made its {self._epoch} pass(es) (num_epochs)")
            self._pass = self._rows((self._seed, self._epoch))
            self._epoch += 1
        try:
            row = next(self._pass)
        except BaseException:
            self._pass = None
            raise
        owned = (value if value.flags.writeable else value.copy() for value in row.values)
        return self._arrange([value.view(self._array_type) for value in owned])
