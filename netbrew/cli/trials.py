"""Inputs on which to try a model, when its answers do not matter."""

from collections.abc import Mapping, Sequence

from exporter.bundling import bundled_samples
from exporter.made_up import made_up_inputs
from netbrew.cli.inputs import read_inputs
from netbrew.cli.terminal import escaped
from netbrew.inspection import input_phantoms
from netbrew.model import Model
from netdef import extras
from netdef.dataflow import free_blobs
from netdef.errors import InputError, listing
from netdef.model import explain_missing
from netdef.tensors import Shape, Tensor, describe
from predictor.signature import signature_of

_OPEN_SIZE = 64  # for an axis, other than the batch, that the model leaves open


def trial_inputs(
    model: Model, files: Sequence[str], shapes: Mapping[str, Shape]
) -> dict[str, Tensor]:
    """A value for every input. Prints where each came from."""
    signature = signature_of(model)
    given = read_inputs(files, signature.inputs, model)
    samples = [] if given else bundled_samples(model)
    bundled = dict(zip(signature.positional, samples[0].inputs, strict=False)) if samples else {}
    bundled = {name: array for name, array in bundled.items() if name not in shapes}
    open_shapes = extras.open_shapes(signature.net).items()
    closed = {name: _closed(shape) for name, shape in open_shapes if name in signature.inputs}
    phantoms = input_phantoms(signature, {**closed, **shapes})
    random = made_up_inputs(signature, {**phantoms, **bundled, **given})
    random = {name: x for name, x in random.items() if name not in given and name not in bundled}

    feeds = given | bundled | random
    if missing := [name for name in signature.inputs if name not in feeds]:
        raise InputError(
            f"the shape of the input {listing(missing)} is not known: give a file, or "
            f"--shape {missing[0]}=SIZES{explain_missing(model)}"
        )
    # With no input fed, the whole net would be folded to a constant and computed only once.
    first = [] if feeds else free_blobs(signature.net.op)[:1]
    stored = {name: signature.weights[name] for name in first}
    for source, arrays in (
        ("given", given),
        ("bundled", bundled),
        ("random", random),
        ("stored", stored),
    ):
        for name, array in arrays.items():
            print(f"{escaped(name)}: {describe(array)}, {source}")
    return feeds | stored


def _closed(shape: Shape) -> Shape:
    return tuple(n if n >= 0 else _OPEN_SIZE if axis else 1 for axis, n in enumerate(shape))
