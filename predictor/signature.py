"""A model's inputs and outputs. Caffe2's files do not say which blobs are which."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import takewhile
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from interpreter.registry import operators, traits_of
from interpreter.weights import weights_of
from netdef import extras
from netdef.dataflow import all_operators, final_blobs, free_blobs, written_blobs
from netdef.errors import InputError, listing
from netdef.model import Model
from netdef.proto import NetDef, OperatorDef
from netdef.tensors import Blob
from predictor.conversion import convert, needed_types

Inputs = Sequence[ArrayLike] | Mapping[str, ArrayLike] | np.ndarray[Any, Any]

_TAKE_IMAGE_INFO = ("GenerateProposals", "GenerateProposalsCPP", "BBoxTransform")


class Signature:
    """A predict net's inputs and outputs, given the blobs that its init net has `filled`."""

    def __init__(self, net: NetDef, filled: Mapping[str, Blob]) -> None:
        self.net = net
        written = written_blobs(net.op)
        self.outputs = list(net.external_output) or final_results(net.op)
        read = dict.fromkeys([*free_blobs(net.op), *(n for n in self.outputs if n not in written)])
        declared = dict.fromkeys(net.external_input)
        placeholders = _placeholders(net, filled)
        self.weights = {name: blob for name, blob in filled.items() if name not in placeholders}
        self.inputs = [n for n in declared | read if n in read and n not in self.weights]
        """The inputs that a caller must give."""
        self.image_info = image_info_of(net)
        """A detector's `im_info`. It goes with the image, even where the init net fills it."""
        first = self.inputs or list(declared)[:1]
        self.positional = list(dict.fromkeys([*first, *self.image_info, *declared]))
        self.blobs = {*read, *declared, *filled, *written}
        self.feedable = {*read, *declared, *filled}
        self.stored_shapes = extras.input_shapes(net)
        self._types = needed_types(net, self.weights)

    def dtype(self, name: str) -> np.dtype[Any] | None:
        """The type that an input is converted to, if the net needs one."""
        return self._types.get(name)

    def bind(self, inputs: Inputs) -> dict[str, Blob]:
        """The caller's arrays by name, each converted to the type that the net needs."""
        named: Iterable[tuple[Any, Any]]
        if hasattr(inputs, "__array__"):
            inputs = [np.asarray(inputs)]
        if isinstance(inputs, Mapping):
            named = inputs.items()
        elif isinstance(inputs, str | bytes) or not isinstance(inputs, Collection):
            raise InputError(f"the inputs should be a list or a dict of arrays, not {inputs!r:.60}")
        elif len(inputs) <= len(self.positional):
            named = zip(self.positional, inputs, strict=False)
        else:
            raise InputError(f"{len(inputs)} inputs were given")
        feeds = {}
        for key, value in named:
            name = str(key)
            if name not in self.feedable:
                raise InputError(f"the model has no input {name!r}")
            feeds[name] = convert(name, value, self.dtype(name))
        if missing := [name for name in self.inputs if name not in feeds]:
            raise InputError(f"no value was given for the input {listing(missing)}")
        return feeds

    def wanted(self, outputs: Iterable[str] | str | None) -> tuple[str, ...]:
        """The blobs to return: those asked for, or else the model's outputs."""
        if outputs is None:
            return tuple(self.outputs)
        names = (outputs,) if isinstance(outputs, str) else tuple(map(str, outputs))
        if unknown := [name for name in names if name not in self.blobs]:
            raise InputError(
                f"the model has no blob {listing(unknown)}; its outputs are {listing(self.outputs)}"
            )
        return names


def signature_of(model: Model) -> Signature:
    """This runs the model's init net."""
    return Signature(model.predict_net, weights_of(model))


def image_info_of(net: NetDef) -> list[str]:
    """The blobs from which a detector takes its image's height, width and scale."""
    taken = {name for op in net.op if op.type in _TAKE_IMAGE_INFO for name in op.input[2:3]}
    return [name for name in free_blobs(net.op) if name in taken] if taken else []


def blobs_taken_as(parameter: str, net: NetDef) -> list[str]:
    """The blobs that any operator takes for a parameter whose name starts like this."""
    return [
        name
        for op in all_operators(net)
        if op.type in operators()
        for place, name in enumerate(op.input)
        if (taken := operators()[op.type].schema.input_at(place))
        and taken.name.startswith(parameter)
    ]


def final_results(ops: Iterable[OperatorDef]) -> list[str]:
    """The blobs that are written and not read again, except by-products such as Dropout's mask."""
    return [name for name, source in final_blobs(ops).items() if not is_auxiliary(*source)]


def main_outputs(net: NetDef) -> list[str]:
    """The outputs except by-products, which `mobile_exporter` declares before the rest."""
    names = list(net.external_output) or final_results(net.op)
    writers = {name: (op, i) for op in net.op for i, name in enumerate(op.output)}
    spare = {name for name in names if name in writers and is_auxiliary(*writers[name])}
    spare.update(extras.by_products(net))
    return [name for name in names if name not in spare] or names


def is_auxiliary(op: OperatorDef, position: int) -> bool:
    marked = traits_of(op.type).auxiliary
    return position in marked or position - len(op.output) in marked


def is_single_zero(blob: Blob) -> bool:
    return isinstance(blob, np.ndarray) and blob.size == 1 and blob.item() == 0


def mark_zero_weights(net: NetDef, weights: Mapping[str, Blob]) -> None:
    """Record the weights that are a single zero, so that none is taken for a placeholder."""
    extras.set_json(net, "zero_weights", [name for name, w in weights.items() if is_single_zero(w)])


def _placeholders(net: NetDef, filled: Mapping[str, Blob]) -> set[str]:
    """Exporters fill each input with a single zero, and declare it before every weight."""
    zero_weights = extras.get_json(net, "zero_weights", [])

    def is_input(name: str) -> bool:
        return name not in filled or (is_single_zero(filled[name]) and name not in zero_weights)

    return set(takewhile(is_input, net.external_input))
