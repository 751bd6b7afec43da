"""The inputs and outputs of exported C, with the sizes that each axis may have."""

import math
import warnings
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from exporter.bundling import bundled_samples
from exporter.c.refusals import refuse_without_shapes
from netdef.errors import InputError, listing
from netdef.limits import check_size
from netdef.model import Model
from netdef.tensors import Shape
from predictor.conversion import ANY_INTEGER
from predictor.input_diagnosis import example_shape
from predictor.ir.graph import Quantisation
from predictor.signature import Signature, blobs_taken_as, main_outputs

Shapes: TypeAlias = Mapping[str, Sequence[int | range]]


class Port(NamedTuple):
    name: str
    dtype: np.dtype[Any]
    axes: tuple[range, ...]
    quantisation: Quantisation | None = None

    @property
    def smallest(self) -> Shape:
        return tuple(axis[0] for axis in self.axes)

    @property
    def largest(self) -> Shape:
        return tuple(axis[-1] for axis in self.axes)

    @property
    def varies(self) -> bool:
        return self.smallest != self.largest

    @property
    def size(self) -> int:
        """The number of elements in the largest shape."""
        return math.prod(self.largest)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    @property
    def spelled(self) -> str:
        return _spelled(self.axes)

    def takes(self, shape: Shape) -> bool:
        inside = (size in axis for size, axis in zip(shape, self.axes, strict=True))
        return len(shape) == len(self.axes) and all(inside)


def _spelled(axes: Sequence[range]) -> str:
    """A shape as it is written on the command line."""
    ends = ((axis.start, axis[-1] if axis else axis.stop - 1) for axis in axes)
    return f"[{', '.join(str(low) if low == high else f'{low}..{high}' for low, high in ends)}]"


def input_ports(
    model: Model, signature: Signature, shapes: Shapes, dtypes: Mapping[str, str]
) -> list[Port]:
    """Each required input, a detector's `im_info`, and any weight whose shape is given."""
    takes = [*(signature.inputs or signature.positional[:1]), *signature.image_info]
    takes, feedable = list(dict.fromkeys(takes)), [*signature.positional, *signature.weights]
    if unknown := [name for name in {**shapes, **dtypes} if name not in feedable]:
        raise InputError(f"the model has no input {listing(unknown)}; it takes {listing(takes)}")
    samples = bundled_samples(model)
    bundled = signature.bind(samples[0].inputs) if samples else {}
    known: dict[str, Sequence[int | range]] = {name: np.shape(x) for name, x in bundled.items()}
    known |= {**signature.stored_shapes, **shapes}
    names = [name for name in dict.fromkeys(feedable) if name in known or name in takes]
    if not names:
        raise InputError("the model has no input")

    guessed = {name: example_shape(signature, name) for name in names if name not in known}
    if missing := [name for name, shape in guessed.items() if shape is None]:
        refuse_without_shapes(model, signature, missing)
    for name, shape in guessed.items():
        known[name] = shape or ()
        message = f"{name!r} is taken to be {list(known[name])}; for another shape, give --shape"
        warnings.warn(message, stacklevel=4)

    likely = dict.fromkeys(blobs_taken_as("lengths", signature.net), np.dtype(np.int32))
    likely |= {name: x.dtype for name, x in bundled.items()}
    ports = []
    for name in names:
        dtype = _dtype(name, dtypes.get(name), signature.dtype(name), likely.get(name))
        ports.append(Port(name, dtype, _axes(name, known[name])))
        check_size(ports[-1].largest, dtype)
    return ports


def _dtype(
    name: str, given: str | None, needed: np.dtype[Any] | None, likely: np.dtype[Any] | None
) -> np.dtype[Any]:
    if given is None:
        is_open = needed is None or needed is ANY_INTEGER
        return np.dtype(((is_open and likely) or needed or np.dtype(np.float32)).name)
    try:
        return np.dtype(given)
    except TypeError:
        raise InputError(f"the type of {name!r} should be like 'int32', not {given!r}") from None


def _axes(name: str, shape: Sequence[int | range]) -> tuple[range, ...]:
    axes = tuple(size if isinstance(size, range) else range(size, size + 1) for size in shape)
    if not all(axis and 0 <= axis[0] <= axis[-1] > 0 for axis in axes):
        raise InputError(
            f"C needs sizes above 0, and ranges that rise; {name!r} is {_spelled(axes)}: "
            "give --shape"
        )
    return axes


def output_names(signature: Signature) -> list[str]:
    if not signature.outputs:
        raise InputError("the model has no output")
    names = main_outputs(signature.net)
    if spare := [name for name in signature.outputs if name not in names]:
        warnings.warn(f"the outputs leave out the by-products {listing(spare)}", stacklevel=4)
    return names
