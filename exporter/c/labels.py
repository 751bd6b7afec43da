"""The names of the classes, as C."""

import textwrap
from collections.abc import Sequence
from itertools import accumulate

from exporter.c.printing import quoted


def label_gaps(labels: Sequence[str] | None) -> dict[str, object]:
    """The values that fill in the template src/labels.h."""
    texts = [label.encode(errors="replace") + b"\0" for label in labels or ()]
    *starts, total = accumulate(map(len, texts), initial=0)
    return {
        "has_labels": bool(texts),
        "label_count": len(texts),
        "labels": "\n".join(f"    {quoted(text)}" for text in texts),
        "label_start_type": "uint16_t" if total <= 1 << 16 else "uint32_t",
        "label_starts": textwrap.indent(textwrap.fill(", ".join(map(str, starts)), 96), "    "),
    }
