"""The inputs to calibrate with: finite, different from each other, and enough."""

import hashlib
import os
from collections.abc import Iterable, Mapping

import numpy as np

from exporter.shrinking.calibration import bound, held_apart
from exporter.shrinking.measuring import Feeds
from netdef.errors import InputError, NetbrewError
from netdef.model import Model
from netdef.tensors import values_of
from predictor.signature import Inputs, signature_of

_LEAST = 4
_MOST_ROWS = 256
_MOST_TO_TUNE = 64


def samples_of(model: Model, calibrate: Iterable[Inputs] | None) -> tuple[list[Feeds], list[Feeds]]:
    """Split the inputs into those for calibration, and a quarter or more for evaluation."""
    if calibrate is None:
        raise InputError(
            "quantising needs inputs to calibrate with, like those the model will meet"
        )
    if isinstance(calibrate, str | os.PathLike):
        raise InputError(
            "calibrate takes inputs, not a path; `netbrew export --calibrate` reads one"
        )
    given = [calibrate] if isinstance(calibrate, Mapping) else list(calibrate)
    signature = signature_of(model)
    feeds = bound(model, signature, given, runs=len(given) >= _LEAST)
    for number, each in enumerate(feeds):
        for name, x in each.items():
            if values_of(x).dtype.kind == "f" and not np.isfinite(x).all():
                raise InputError(
                    f"{name!r} has NaN or infinity in input {number} to calibrate with"
                )
    if len(feeds) < _LEAST:
        rows = [row for batch in feeds for row in _rows(batch)]
        try:
            feeds = bound(model, signature, rows[:: -(-len(rows) // _MOST_ROWS) or 1])
        except NetbrewError:  # the model may take only whole batches
            feeds = bound(model, signature, given)
    feeds = list({_digest(each): each for each in feeds}.values())
    if len(feeds) < _LEAST:
        raise InputError(
            f"quantising needs at least {_LEAST} different inputs to calibrate with, and 100 are "
            f"better, but got {len(feeds)}"
        )
    judging, tuning = held_apart(feeds, max(len(feeds) // 4, len(feeds) - _MOST_TO_TUNE))
    return tuning, judging


def _rows(batch: Feeds) -> list[Feeds]:
    """A batch as batches of one."""
    lengths = {np.shape(x)[:1] for x in batch.values()}
    if len(lengths) != 1 or lengths == {()}:
        return [batch]
    return [{name: x[i : i + 1] for name, x in batch.items()} for i in range(*lengths.pop())]


def _digest(feeds: Feeds) -> tuple[bytes, ...]:
    return tuple(hashlib.sha256(values_of(x).tobytes()).digest() for x in feeds.values())
