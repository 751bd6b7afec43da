"""Grouping rows into batches, and stacking each batch into one row."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import count, islice

import numpy as np

from netbrew.data.arguments import check_count
from netbrew.data.rows import Array, Row
from netdef.errors import InputError


@dataclass
class BatchInfo:
    """Where in the data a batch is, for the functions that `Dataset.batch` takes."""

    _batch: int
    _epoch: int

    def get_batch_num(self) -> int:
        return self._batch

    def get_epoch_num(self) -> int:
        return self._epoch


def groups_of(
    rows: Iterator[Row], size: int | Callable[[BatchInfo], int], drop_remainder: bool, epoch: int
) -> Iterator[tuple[list[Row], BatchInfo]]:
    for number in count():
        info = BatchInfo(number, epoch)
        wanted = check_count("batch_size", size(info)) if callable(size) else size
        group = list(islice(rows, wanted))
        if len(group) < (wanted if drop_remainder else 1):
            return
        yield group, info


def stacked(name: str, values: Sequence[Array], origins: Sequence[str]) -> Array:
    """One column of a batch."""
    for value, origin in zip(values, origins, strict=False):
        if value.shape != values[0].shape:
            raise InputError(
                f"cannot batch column {name!r}: {origins[0]} has shape {list(values[0].shape)} "
                f"and {origin} has {list(value.shape)}; resize or pad them first"
            )
    return np.stack(values)
