"""The CSV file of answers. Rows gather in a draft, from which an interrupted job goes on."""

import csv
import io
import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import BinaryIO

from netbrew.batch.classifier import Answer
from netbrew.batch.samples import Entry

COLUMNS = ("input", "class", "label", "score", "truth", "error")


@dataclass
class Tally:
    rows: int = 0
    resumed: int = 0
    failed: int = 0
    labelled: int = 0
    correct: int = 0

    def add(self, cells: list[str]) -> None:
        row = dict(zip(COLUMNS, cells, strict=True))
        self.rows += 1
        if row["error"]:
            self.failed += 1
        elif row["truth"]:
            self.labelled += 1
            self.correct += row["truth"] == row["class"]


class Table:
    """Use it in a `with`. The draft's name holds the job's, so that no other job resumes it."""

    def __init__(self, path: Path, job: str) -> None:
        self.path = path.resolve()  # a link is written through, never replaced
        self.draft = self.path.with_name(f"{self.path.name}.{job}.partial")
        self.tally = Tally()

    def __enter__(self) -> "Table":
        self.path.parent.mkdir(parents=True, exist_ok=True)
        self._file: BinaryIO = self.draft.open("a+b")
        return self

    def __exit__(self, error: object, *_: object) -> None:
        with self._file:
            self._file.flush()
            os.fsync(self._file.fileno())
        if error is None:
            self.draft.replace(self.path)
        elif self.draft.stat().st_size <= len(_line(COLUMNS)):
            self.draft.unlink()

    def resume(self, entries: Iterator[Entry]) -> Iterator[Entry]:
        """Keep the draft's rows for as long as they match `entries`, and give the entries left."""
        written = self.draft.stat().st_mtime_ns
        self._file.seek(0)
        header = self._file.readline()
        end = len(header) if header == _line(COLUMNS) else 0
        for entry in entries:
            cells = _cells(self._file.readline())
            matches = len(cells) == len(COLUMNS) and cells[0] == _as_text(entry.name)
            if not end or not matches or entry.changed_after(written):
                entries = chain([entry], entries)
                break
            self.tally.add(cells)
            end = self._file.tell()
        self._file.truncate(end)
        self._file.seek(end)
        if not end:
            self._file.write(_line(COLUMNS))
        self.tally.resumed = self.tally.rows
        return entries

    def write(self, answers: Iterable[Answer]) -> None:
        for answer in answers:
            cells = _row(answer)
            self._file.write(_line(cells))
            self.tally.add(cells)
        self._file.flush()


def _row(answer: Answer) -> list[str]:
    guess = ["", "", ""]
    if answer.guess:
        number, label, score = answer.guess
        guess = [str(number), _as_text(label), f"{score:.7g}"]
    truth = "" if answer.truth is None else str(answer.truth)
    return [_as_text(answer.name), *guess, truth, _as_text(answer.error)]


def _as_text(cell: str) -> str:
    """On one line, in UTF-8, and never a formula to a spreadsheet."""
    cell = re.sub(r"[\x00-\x1f]\s*", " ", cell).encode(errors="backslashreplace").decode()
    return f"'{cell}" if cell.lstrip().startswith(("=", "+", "-", "@")) else cell


def _line(cells: Iterable[str]) -> bytes:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerow(cells)
    return text.getvalue().encode()


def _cells(line: bytes) -> list[str]:
    """Nothing, if the line was torn."""
    try:
        return next(csv.reader([line.decode()])) if line.endswith(b"\n") else []
    except (csv.Error, UnicodeDecodeError):
        return []
