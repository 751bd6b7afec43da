"""Class labels, and the top-scoring classes or detections."""

import json
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from netdef import extras
from netdef.errors import FormatError, InputError
from netdef.proto import NetDef
from netdef.tensors import Tensor


class Guess(NamedTuple):
    number: int
    label: str
    score: float


def store_labels(net: NetDef, labels: Iterable[str] | None) -> None:
    if isinstance(labels, str | bytes | dict):
        raise InputError(f"labels should be a list of names in class order, not {labels!r:.60}")
    if labels is None:
        extras.set_extra(net, "labels", None)
    else:
        extras.set_json(net, "labels", [str(label) for label in labels])


def read_labels(path: Path) -> list[str]:
    """The names in a text file that has one on each line."""
    content = path.read_bytes()
    try:
        text = content.decode(json.detect_encoding(content))
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise FormatError(f"{path}, line {line}: not UTF-8 text; save the file as UTF-8") from None
    labels = [line.strip() for line in text.rstrip().splitlines()]
    if not labels or text.lstrip().startswith(("{", '["', "[\n", "[\r", "<!", "<html")):
        raise FormatError(f"{path}: expected one name on each line, found {text[:30]!r}")
    if "" in labels:
        raise FormatError(
            f"{path}, line {labels.index('') + 1}: it is blank, which leaves the number of every "
            "later class in doubt; remove it, or give that class a name"
        )
    return labels


def best_guesses(scores: Tensor, labels: Sequence[str] | None, count: int) -> list[Guess]:
    """The `count` highest-scoring classes for one input, best first."""
    if labels is not None and len(labels) != len(scores):
        raise InputError(
            f"there are {len(labels)} labels, but the model gives {len(scores)} scores an input"
        )
    best = np.argsort(-scores.astype(np.float64), kind="stable")[:count].tolist()
    return [Guess(i, labels[i] if labels else "", float(scores[i])) for i in best]


def detection_tables(net: NetDef) -> list[str]:
    """The blobs that hold an SSD's detections."""
    return [op.output[0] for op in net.op if op.type == "DetectionOutput" and op.output]


def best_detections(table: Tensor) -> Tensor:
    """An SSD's detections by descending score, without the rows that mean "nothing found"."""
    rows = table[0, 0][table[0, 0, :, 1] >= 0]
    return np.asarray(rows[np.argsort(-rows[:, 2], kind="stable")])
