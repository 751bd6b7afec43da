"""A dataset is named columns and a way to stream their rows. Each method returns a new one."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import count as count_up
from itertools import repeat, starmap
from typing import Any

from netbrew.data import config
from netbrew.data.arguments import Names, check_count, check_names, refuse_if_given
from netbrew.data.batching import BatchInfo, groups_of, stacked
from netbrew.data.compose import Compose, Operation, spread
from netbrew.data.parallel import map_ahead
from netbrew.data.randomness import Key, drawing_from, generator_for
from netbrew.data.rows import Epochs, Row, Rows, as_column
from netdef.errors import InputError, NetbrewError, listing


class Dataset:
    """Rows of named columns, computed as they are asked for."""

    def __init__(
        self, columns: Sequence[str], rows: Rows, size: Callable[[], int] | None = None
    ) -> None:
        self._columns = check_names("the dataset", columns)
        self._rows = rows
        self._size = size or (lambda: sum(1 for _ in rows((0, 0))))
        # Each step appends its number to the random key, so that no two steps share a stream.
        self._next_step = 1

    def map(
        self,
        operations: Operation | Sequence[Operation],
        input_columns: Names | None = None,
        output_columns: Names | None = None,
        num_parallel_workers: int | None = None,
        *,
        python_multiprocessing: bool = False,  # Workers are threads, so these three do nothing.
        max_rowsize: object = None,
        offload: bool | None = None,
        cache: None = None,
        callbacks: None = None,
    ) -> Dataset:
        """Replace `input_columns` (the first, by default) by what `operations` make of them.

        If the number of columns changes, the new ones come first.
        """
        refuse_if_given(cache=cache, callbacks=callbacks)
        transform = Compose(operations if isinstance(operations, Sequence) else [operations])
        inputs = self._positions("input_columns", input_columns or self._columns[0])
        outputs = check_names("output_columns", output_columns or self._named(inputs))
        order = _arrangement(len(self._columns), inputs, len(outputs))
        workers = check_workers(num_parallel_workers)

        def convert(row: Row, key: Key) -> Row:
            with drawing_from(key), _blaming(row.origin):
                results = list(map(as_column, spread(transform, (row.values[i] for i in inputs))))
            _check_results(results, outputs, row.origin)
            old_and_new = [*row.values, *results]
            return Row([old_and_new[i] for i in order], row.origin)

        def rows(key: Key) -> Iterator[Row]:
            jobs = ((row, (*key, self._next_step, n)) for n, row in enumerate(self._rows(key)))
            return in_parallel(lambda job: convert(*job), jobs, workers)

        names = (*self._columns, *outputs)
        return self._then([names[i] for i in order], rows, self._size)

    def project(self, columns: Names) -> Dataset:
        """Keep only `columns`, in that order."""
        kept = self._positions("columns", columns)

        def rows(key: Key) -> Iterator[Row]:
            return (Row([row.values[i] for i in kept], row.origin) for row in self._rows(key))

        return self._then(self._named(kept), rows, self._size)

    def shuffle(self, buffer_size: int) -> Dataset:
        """Draw each row at random from the next `buffer_size`."""
        check_count("buffer_size", buffer_size)

        def rows(key: Key) -> Iterator[Row]:
            return shuffled(self._rows(key), buffer_size, (*key, self._next_step))

        return self._then(self._columns, rows, self._size)

    def batch(
        self,
        batch_size: int | Callable[[BatchInfo], int],
        drop_remainder: bool = False,
        num_parallel_workers: int | None = None,
        *,
        per_batch_map: Operation | None = None,
        input_columns: Names | None = None,
        output_columns: Names | None = None,
        python_multiprocessing: bool = False,  # Workers are threads, so these two do nothing.
        max_rowsize: object = None,
    ) -> Dataset:
        """Stack every `batch_size` rows along a new first axis.

        Before that, `per_batch_map` replaces `input_columns` (all, by default). It takes a list of
        arrays for each of them, and then a BatchInfo.
        """
        if not callable(batch_size):
            check_count("batch_size", batch_size)
        if per_batch_map is None and (input_columns or output_columns):
            raise ValueError("input_columns and output_columns need a per_batch_map")
        check_workers(num_parallel_workers)  # Stacking is too quick to gain from threads.
        inputs = self._positions("input_columns", input_columns or self._columns)
        outputs = check_names("output_columns", output_columns or self._named(inputs))
        order = _arrangement(len(self._columns), inputs, len(outputs))
        names = (*self._columns, *outputs)

        def joined(group: list[Row], info: BatchInfo) -> Row:
            origins = [row.origin for row in group]
            origin = f"the batch that starts with {origins[0]}"
            columns = [list(column) for column in zip(*(row.values for row in group), strict=True)]
            results = [columns[i] for i in inputs]
            if per_batch_map:
                with _blaming(origin):
                    mapped = spread(Compose([per_batch_map]), [*results, info])
                    results = [list(map(as_column, column)) for column in mapped]
                _check_results(results, outputs, origin)
            columns += results
            return Row([stacked(names[i], columns[i], origins) for i in order], origin)

        def groups(key: Key) -> Iterator[tuple[list[Row], BatchInfo]]:
            return groups_of(self._rows(key), batch_size, drop_remainder, epoch=key[1])

        def size() -> int:
            if callable(batch_size):
                stand_ins = repeat(Row((), ""), self._size())
                return sum(1 for _ in groups_of(stand_ins, batch_size, drop_remainder, 0))
            return (self._size() + (0 if drop_remainder else batch_size - 1)) // batch_size

        return self._then([names[i] for i in order], lambda key: starmap(joined, groups(key)), size)

    def repeat(self, count: int | None = None) -> Dataset:
        """Go through the rows `count` times, or without end, with new random draws each time."""
        times = None if count in (None, -1) else check_count("count", count)

        def rows(key: Key) -> Iterator[Row]:
            for turn in count_up() if times is None else range(times):
                row = None
                for row in self._rows((*key, 0, turn)):
                    yield row
                if row is None:
                    return

        return self._then(self._columns, rows, lambda: self._size() * (times or 1))

    def create_dict_iterator(
        self, num_epochs: int = -1, output_numpy: bool = False, do_copy: bool = False
    ) -> Epochs[dict[str, Any]]:
        """Rows as dictionaries. Each loop over the iterator is one epoch."""
        columns = self._columns
        return Epochs(
            self._rows, num_epochs, output_numpy, lambda row: dict(zip(columns, row, strict=True))
        )

    def create_tuple_iterator(
        self,
        columns: Names | None = None,
        num_epochs: int = -1,
        output_numpy: bool = False,
        do_copy: bool = False,
    ) -> Epochs[list[Any]]:
        """Rows as lists, in the order of the columns. Each loop over the iterator is one epoch."""
        chosen = self if columns is None else self.project(columns)
        return Epochs(chosen._rows, num_epochs, output_numpy, list)

    def __iter__(self) -> Iterator[list[Any]]:
        return self.create_tuple_iterator(num_epochs=1)

    def get_col_names(self) -> list[str]:
        """The names of the columns."""
        return list(self._columns)

    def get_dataset_size(self) -> int:
        """The number of rows. Where the source does not say, this takes one pass.

        As in MindSpore, a repeat without end counts once.
        """
        return self._size()

    def _then(self, columns: Sequence[str], rows: Rows, size: Callable[[], int]) -> Dataset:
        dataset = Dataset(columns, rows, size)
        dataset._next_step = self._next_step + 1
        return dataset

    def _positions(self, argument: str, columns: Names) -> list[int]:
        names = check_names(argument, columns)
        if unknown := [name for name in names if name not in self._columns]:
            raise InputError(
                f"{argument}: no column {listing(unknown)}; there are {listing(self._columns)}"
            )
        return [self._columns.index(name) for name in names]

    def _named(self, positions: Iterable[int]) -> list[str]:
        return [self._columns[i] for i in positions]


def check_workers(num_parallel_workers: int | None) -> int:
    """The number of threads for a step."""
    if num_parallel_workers is None:
        return config.get_num_parallel_workers()
    return check_count("num_parallel_workers", num_parallel_workers)


def in_parallel(make: Callable[[Any], Row], jobs: Iterable[Any], workers: int) -> Iterator[Row]:
    """A row for each job, in order. One worker is the caller's own thread."""
    return map(make, jobs) if workers == 1 else map_ahead(make, jobs, workers, ahead=2 * workers)


def shuffled(rows: Iterable[Row], buffer_size: int, key: Key) -> Iterator[Row]:
    """`rows` in random order, holding at most `buffer_size` of them."""
    random = generator_for(key)
    buffer: list[Row] = []
    for row in rows:
        buffer.append(row)
        if len(buffer) == buffer_size:
            drawn = random.integers(buffer_size)
            buffer[drawn], buffer[-1] = buffer[-1], buffer[drawn]
            yield buffer.pop()
    yield from (buffer[i] for i in random.permutation(len(buffer)))


def _arrangement(columns: int, inputs: Sequence[int], outputs: int) -> list[int]:
    """The columns after a map, as positions among the old columns followed by the new."""
    new = range(columns, columns + outputs)
    if len(inputs) == outputs:
        replaced = dict(zip(inputs, new, strict=True))
        return [replaced.get(i, i) for i in range(columns)]
    return [*new, *(i for i in range(columns) if i not in inputs)]


@contextmanager
def _blaming(origin: str) -> Iterator[None]:
    try:
        yield
    except NetbrewError as error:
        raise type(error)(f"{origin}: {error}") from error
    except Exception as error:
        raise InputError(f"{origin}: {type(error).__name__}: {error}") from error


def _check_results(results: Sequence[object], outputs: Sequence[str], origin: str) -> None:
    if len(results) != len(outputs):
        raise InputError(
            f"{origin}: the operations gave {len(results)} column(s) for "
            f"{listing(outputs)}; name each of them in output_columns"
        )
