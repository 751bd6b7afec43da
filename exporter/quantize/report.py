"""A quantised model, and what was gained and lost."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from exporter.shrinking.report import Shrunk
from netdef.errors import listing
from netdef.model import AnyModel

_LAYERS_SHOWN = 5


@dataclass(frozen=True)
class Quantised(Shrunk[AnyModel]):
    """`print` it for a report."""

    def _lines(self) -> Iterator[str]:
        yield self._size_line()
        before, after = 1000 * np.median(self._effect.seconds, axis=0)
        times = f"{before:.2f} ms before, {after:.2f} ms after"
        yield f"Time for one input on this machine: {times} ({before / after:.1f}× the speed)"
        yield f"On {self._effect.inputs:,} {self._source}:"
        yield from self._agreement_lines()
        yield from self._change_lines()
        kept = f"; {len(self.kept)} in float: {listing(self.kept, _LAYERS_SHOWN)}"
        yield f"{self._layers} layer(s) in int8{kept if self.kept else ''}"
