"""The CSV file of answers. Rows are appended to a draft, from which an interrupted job resumes.

The draft has one more column: a digest of the sample, which shows whether the row is still valid.
"""

import csv
import hashlib
import io
import os
import re
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import BinaryIO

import numpy as np

from netbrew.batch.classifier import Answer
from netbrew.batch.samples import Entry, Sample
from netdef.errors import InputError
from netdef.files import blaming, hidden_beside, replacing
from netdef.limits import limits
from netdef.locks import locked
from netdef.tensors import describe

COLUMNS = ("input", "class", "label", "score", "truth", "error")
_HEADER = f"{','.join(COLUMNS)}\n".encode()


@dataclass
class Tally:
    rows: int = 0
    resumed: int = 0
    failed: int = 0
    labelled: int = 0
    correct: int = 0

    def add(self, row: dict[str, str]) -> None:
        self.rows += 1
        if row["error"]:
            self.failed += 1
        elif row["truth"]:
            self.labelled += 1
            self.correct += row["truth"] == row["class"]


@contextmanager
def open_table(path: Path, job: str) -> Iterator["Table"]:
    """Open the draft. Its name includes the job's fingerprint, so that no other job resumes it."""
    target = path.resolve()  # a link is written through, never replaced
    draft = target.with_name(f"{target.name}.{job}.partial")
    target.parent.mkdir(parents=True, exist_ok=True)
    with blaming(path), _alone_at(path):
        with draft.open("a+b") as file:
            table = Table(file)
            try:
                yield table
            except BaseException:
                if not table.has_rows():
                    with suppress(OSError):  # on a full disk, even the header fails
                        file.close()
                    draft.unlink()
                raise
            with replacing(path) as finished:
                finished.writelines(table.lines())
        draft.unlink()


@contextmanager
def _alone_at(path: Path) -> Iterator[None]:
    with ExitStack() as stack:
        try:
            stack.enter_context(locked(hidden_beside(path, ".job.lock"), wait=False))
        except BlockingIOError:
            raise InputError(
                f"another netbrew predict is writing {path}: wait for it, end it, "
                "or give another output"
            ) from None
        yield


class Table:
    def __init__(self, draft: BinaryIO) -> None:
        self._draft, self.tally = draft, Tally()
        self._digests: deque[str] = deque()
        """The digests of the samples that were handed out and have no row yet."""

    def resume(self, entries: Iterator[Entry]) -> Iterator[Sample]:
        """Keep the draft's leading rows that still match `entries`; return the other samples."""
        written = os.fstat(self._draft.fileno()).st_mtime_ns
        self._draft.seek(0)
        end = len(_HEADER) if self._draft.readline() == _HEADER else 0
        unanswered = []
        for entry in entries:
            row, sample = _row_in(self._draft.readline()), entry.read()
            if not (end and _is_still_right(row, sample, entry, written)):
                unanswered.append(sample)
                break
            self.tally.add(row)
            end = self._draft.tell()
        self._draft.truncate(end)
        self._draft.seek(end)
        if not end:
            self._draft.write(_HEADER)
        self.tally.resumed = self.tally.rows
        return map(self._noted, chain(unanswered, map(Entry.read, entries)))

    def write(self, answers: Iterable[Answer]) -> None:
        """Answers come in the order of their samples."""
        for answer in answers:
            row = _row_of(answer)
            self._draft.write(_line([*row.values(), self._digests.popleft()]))
            self.tally.add(row)
        self._draft.flush()

    def has_rows(self) -> bool:
        return os.fstat(self._draft.fileno()).st_size > len(_HEADER)

    def lines(self) -> Iterator[bytes]:
        """The lines of the finished file, without the digests."""
        self._draft.seek(0)
        for row in map(_row_in, self._draft):
            yield _line(row[column] for column in COLUMNS)

    def _noted(self, sample: Sample) -> Sample:
        self._digests.append(_digest(sample))
        return sample


def _digest(sample: Sample) -> str:
    name, content, truth, error = sample
    digest = hashlib.sha256(ascii((name, describe(content), truth, error, limits)).encode())
    digest.update(content.tobytes() if isinstance(content, np.ndarray) else content or b"")
    return digest.hexdigest()[:16]


def _is_still_right(row: dict[str, str], sample: Sample, entry: Entry, written: int) -> bool:
    if "digest" in row:
        return row["digest"] == _digest(sample)
    # netbrew 0.1 wrote no digest, so compare the change times of the file and its folders.
    then = _row_of(Answer(sample.name, None, sample.truth))
    places = (entry.file, *entry.file.parents[: sample.name.count("/")])
    return (
        all(row.get(column) == then[column] for column in ("input", "truth", "error"))
        and row["score"] not in ("nan", "inf", "-inf")
        and sample.content is not None
        and all(max(p.stat().st_ctime_ns, p.lstat().st_ctime_ns) <= written for p in places)
    )


def _row_of(answer: Answer) -> dict[str, str]:
    guess = ["", "", ""]
    if answer.guess:
        number, label, score = answer.guess
        guess = [str(number), _as_text(label), f"{score:.7g}"]
    truth = "" if answer.truth is None else str(answer.truth)
    cells = (_as_text(answer.name), *guess, truth, _as_text(answer.error))
    return dict(zip(COLUMNS, cells, strict=True))


def _as_text(cell: str) -> str:
    """Make a cell one line of valid UTF-8 that no spreadsheet will take for a formula."""
    cell = re.sub(r"[\x00-\x1f]\s*", " ", cell).encode(errors="backslashreplace").decode()
    return f"'{cell}" if cell.lstrip().startswith(("=", "+", "-", "@")) else cell


def _line(cells: Iterable[str]) -> bytes:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerow(cells)
    return text.getvalue().encode()


def _row_in(line: bytes) -> dict[str, str]:
    """Parse one line of the draft. An incomplete or damaged line gives an empty dict."""
    try:
        cells = next(csv.reader([line.decode()])) if line.endswith(b"\n") else []
    except (csv.Error, UnicodeDecodeError):
        return {}
    return dict(zip((*COLUMNS, "digest"), cells, strict=False))
