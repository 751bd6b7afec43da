"""A tensor of every type that a model can hold, with the values that are easiest to lose."""

import numpy as np

_INTEGERS = ("int8", "int16", "int32", "int64", "uint8", "uint16")
_TENSORS = {
    **{t: np.array([[np.iinfo(t).min, 1, np.iinfo(t).max]], t) for t in _INTEGERS},
    **{t: np.array([[0.1, -np.inf, np.nan]], t) for t in ("float16", "float32", "float64")},
    "bool": np.array([[True, False]]),
    "string": np.array([[b"a\0\xff", b""]], object),
}
EVERY_TYPE = {
    **_TENSORS,
    **{f"scalar_{name}": x[0, 0, ...] for name, x in _TENSORS.items()},
    **{f"empty_{name}": x[:0] for name, x in _TENSORS.items()},
}
