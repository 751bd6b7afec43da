"""A shrunk model, and what was gained and lost."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Generic

from exporter.shrinking.measuring import Effect
from netdef.model import AnyModel

_OUTPUTS_SHOWN = 8


@dataclass(frozen=True)
class Shrunk(Generic[AnyModel]):
    """`print` it for a report."""

    model: AnyModel
    size_before: int
    """The bytes of the weights, unshrunk."""
    size_after: int
    kept: dict[str, str]
    """The weights that stay in float, each with the reason."""
    _layers: int
    _effect: Effect
    _source: str

    @property
    def agreement(self) -> float | None:
        """The fraction of inputs whose top class is unchanged, or None if there are no classes."""
        return self._effect.same_class / self._effect.rows if self._effect.rows else None

    @property
    def changes(self) -> dict[str, float]:
        """The largest change in each output, as a fraction of its largest value."""
        return {name: max(changes) for name, changes in self._effect.changes.items()}

    def __str__(self) -> str:
        return "\n".join(self._lines())

    def _lines(self) -> Iterator[str]:
        yield f"{self._size_line()}; {self._layers} layer(s) shrunk"
        yield from (f"{name!r} stays in float: {reason}" for name, reason in self.kept.items())
        if not self._effect.inputs:
            yield "The outputs were not compared: bundle some inputs, or give some to calibrate"
            return
        yield f"On {self._effect.inputs:,} {self._source}:"
        yield from self._change_lines()
        yield from self._agreement_lines()

    def _size_line(self) -> str:
        share = self.size_after / self.size_before if self.size_before else 1
        sizes = f"{size_in_words(self.size_before)} before, {size_in_words(self.size_after)} after"
        return f"Size of the weights: {sizes} ({share:.1%})"

    def _change_lines(self) -> Iterator[str]:
        for name, changes in list(self._effect.changes.items())[:_OUTPUTS_SHOWN]:
            yield f"  {name!r} {_change_in_words(changes)}"

    def _agreement_lines(self) -> Iterator[str]:
        if self._effect.rows:
            count = f"{self._effect.same_class:,} of {self._effect.rows:,}"
            yield f"  top class agreement: {self.agreement:.1%} ({count})"


def size_in_words(size: int) -> str:
    return f"{size / 1e6:,.2f} MB" if size >= 1e6 else f"{size / 1e3:.1f} kB"


def _change_in_words(changes: list[float]) -> str:
    finite = [change for change in changes if math.isfinite(change)]
    parts = [f"changes by at most {max(finite):.2%} of its largest value"] if finite else []
    if others := len(changes) - len(finite):
        parts.append(f"has another shape, or other whole numbers, for {others:,} input(s)")
    return ", and ".join(parts)
