"""The flag of `netbrew export` that bundles photos and arrays with a model."""

from collections.abc import Container, Iterator, Sequence
from pathlib import Path
from typing import Annotated, Any, TypeAlias

import typer
from typer.core import TyperCommand

from exporter.bundling import bundle_inputs
from exporter.inflatable import compact
from netbrew.cli.inputs import is_image, read_inputs
from netbrew.model import Model
from netdef.errors import InputError, NetbrewError, listing
from netdef.tensors import Tensor
from predictor.input_diagnosis import summary
from predictor.predictor import Predictor
from predictor.signature import Signature, signature_of

_FLAG = "--bundle"

Bundle: TypeAlias = Annotated[
    list[str] | None,
    typer.Option(
        _FLAG,
        metavar="FILE...",
        help="Store these inputs and their answers, for checks: images, .npy or .npz files.",
    ),
]


class CommandWithBundle(TyperCommand):
    """Lets the flag take all the files that follow it, which Typer's options cannot do."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        words: list[str] = []
        for word in args:
            follows = _FLAG in words[-2:-1] or "".join(words[-1:]).startswith(f"{_FLAG}=")
            is_input = is_image(Path(word)) or word.lower().endswith((".npy", ".npz"))
            words += [_FLAG, word] if follows and is_input and word[0] != "-" else [word]
        return super().parse_args(ctx, words)


def with_bundled(model: Model, files: Sequence[str], cut_off: Container[str]) -> Model:
    """A copy with the files bundled as sample inputs. Inputs in `cut_off` are ignored."""
    signature, reference = signature_of(model), Predictor(model, backend="reference")
    samples = []
    for group, arrays in _samples(files, model, signature):
        given = {name: x for name, x in arrays.items() if name not in cut_off}
        try:
            reference.run(given)  # raises a clear error for a bad input
        except NetbrewError as error:
            raise type(error)(f"{_FLAG} {' '.join(group)}: {error}") from error
        samples.append([compact(x) for x in _in_order(signature.bind(given), signature)])
    return bundle_inputs(model, samples)


def _samples(
    files: Sequence[str], model: Model, signature: Signature
) -> Iterator[tuple[list[str], dict[str, Tensor]]]:
    """Group the files into samples, with their arrays. A sample ends when every input is given."""
    optional = set(signature.positional) - set(signature.inputs or signature.positional[:1])
    group: list[str] = []
    for file, following in zip(files, [*files[1:], ""], strict=True):
        group.append(file)
        arrays = read_inputs(group, signature.inputs, model)
        wanted = {*signature.inputs, *(() if file.endswith(".npz") else signature.image_info)}
        is_whole = arrays.keys() >= wanted and following.partition("=")[0] not in optional
        if is_whole or not following:
            yield group, arrays
            group = []


def _in_order(feeds: dict[str, Tensor], signature: Signature) -> list[Tensor]:
    """The feeds in positional order. A weight declared before a given input is included too."""
    if undeclared := feeds.keys() - {*signature.positional}:
        raise InputError(f"cannot bundle the weight {listing(undeclared)}; {summary(signature)}")
    count = max(map(signature.positional.index, feeds), default=-1) + 1
    return [(signature.weights | feeds)[name] for name in signature.positional[:count]]
