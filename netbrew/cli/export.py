"""`netbrew export`."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Annotated

import typer

from exporter import c, onnx
from exporter.cutting import cut
from netbrew import preprocessing
from netbrew.cli import shrinking
from netbrew.cli.bundling import Bundle, with_bundled
from netbrew.cli.images import ImageFlags, with_image_flags
from netbrew.cli.options import (
    Dtypes,
    ModelFiles,
    NoWinograd,
    ShapesOrRanges,
    largest_shapes,
    parse_dtypes,
    parse_ranges,
    parse_shapes,
    with_dtypes,
)
from netbrew.inspection import inspect_model
from netbrew.model import Model, load_as_far_as
from netdef import extras
from netdef.dataflow import free_blobs
from netdef.formats.folders import is_model_file
from netdef.model import explain_missing
from netdef.tensors import Shape

TARGETS: dict[str, Callable[..., None]] = {
    "netdef": Model.save,
    "onnx": onnx.export_onnx,
    "c": c.export_c,
}


@with_image_flags
def export(
    model: ModelFiles,
    out: Annotated[Path, typer.Argument(metavar="OUT", help="The folder or file to write.")],
    to: Annotated[
        str | None,
        typer.Option(metavar="|".join(TARGETS), help="By default OUT's suffix, or else netdef."),
    ] = None,
    shape: ShapesOrRanges = None,
    dtype: Dtypes = None,
    outputs: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME,...", help="End at these blobs, and keep only what they need."),
    ] = None,
    bundle: Bundle = None,
    bake: Annotated[
        bool,
        typer.Option(
            "--bake", help="Move order, scale, mean and layout into the net: uint8 goes in."
        ),
    ] = False,
    prefix: Annotated[
        str | None,
        typer.Option(metavar="NAME", help=f"For C: how its names start. By default, {c.PREFIX}."),
    ] = None,
    threads: Annotated[
        int | None,
        typer.Option(metavar="N", help=f"For C: the most for one call. By default, {c.THREADS}."),
    ] = None,
    memory: Annotated[
        str | None,
        typer.Option(metavar="low", help="For C: use the weights where they lie, more slowly."),
    ] = None,
    max_size: Annotated[
        int | None,
        typer.Option(metavar="N", help="For C: bounds a size that only the data decides."),
    ] = None,
    quantize: shrinking.Quantize = False,
    weights: shrinking.Weights = None,
    calibrate: shrinking.Calibrate = None,
    tolerance: shrinking.Tolerance = None,
    no_winograd: NoWinograd = False,
    *,
    images: ImageFlags,
) -> None:
    """Write a model in another form, smaller, or with its preprocessing and labels."""
    suffix = out.suffix.lower().removeprefix(".")
    target = to.lower() if to else suffix if suffix in TARGETS else "netdef"
    if target not in TARGETS:
        raise typer.BadParameter(f"{to!r} is not one of {', '.join(TARGETS)}", param_hint="--to")
    options = {"prefix": prefix, "threads": threads, "winograd": False if no_winograd else None}
    options |= {"memory": memory, "max_size": max_size}
    for_c: dict[str, object] = {name: value for name, value in options.items() if value is not None}
    if for_c and target != "c":
        flag = f"--{min(for_c)}".replace("winograd", "no-winograd").replace("_", "-")
        raise typer.BadParameter("it is only for --to c", param_hint=flag)
    if len(model) == 1 and model[0].is_file() and out.is_file() and is_model_file(out):
        raise typer.BadParameter(f"it is missing, for {out} is a model's file", param_hint="OUT")
    precision = shrinking.checked_precision(weights, target, calibrate, quantize)
    dtypes, ranges = parse_dtypes(dtype), parse_ranges(shape)
    shapes = largest_shapes(ranges) if target == "c" else parse_shapes(shape)
    loaded, cut_off = _load(model, _parse_outputs(outputs), dtypes)
    for name in cut_off:
        dtypes.pop(name, None)
        shapes.pop(name, None)
    loaded = images.apply_to(loaded)
    if missing := explain_missing(loaded):
        warnings.warn(f"{missing.strip()}, so they become inputs", stacklevel=1)
    unshaped = images.has_steps or not extras.input_shapes(loaded.predict_net)
    _record_shapes(loaded, (_shape_of_images(loaded) if unshaped else {}) | shapes)
    images.check_labels(loaded)
    if bundle and not bake:  # first, so that shrinking is measured on them
        loaded = with_bundled(loaded, bundle, cut_off)
    if quantize and calibrate:
        loaded = shrinking.quantize_and_report(loaded, calibrate, tolerance)
    if precision:
        loaded = shrinking.shrink_and_report(loaded, precision, calibrate, tolerance)
    if bake:
        loaded = loaded.bake_preprocessing()
        loaded = with_bundled(loaded, bundle, cut_off) if bundle else loaded
    if varying := {name: ranges[name] for name in shapes if ranges[name] != shapes[name]}:
        for_c["shapes"] = varying
    TARGETS[target](loaded, out, **({"dtypes": dtypes} if target == "onnx" else for_c))
    print(f"Wrote {out}")
    if target == "onnx":
        print(onnx.comparison_report(loaded, out))
    if target == "c":
        print(c.memory_report(out))


def _parse_outputs(options: list[str] | None) -> list[str]:
    names = [name.strip() for option in options or () for name in option.split(",")]
    if not all(names):
        raise typer.BadParameter("give names with commas between", param_hint="--outputs")
    return list(dict.fromkeys(names))


def _load(
    files: Sequence[Path], outputs: Sequence[str], dtypes: dict[str, str]
) -> tuple[Model, set[str]]:
    """The model, and the inputs and weights that it lost by being cut."""
    whole = with_dtypes(load_as_far_as(files, outputs), dtypes)
    part = cut(whole, outputs) if outputs else whole
    return part, set(free_blobs(whole.predict_net.op)).difference(
        free_blobs(part.predict_net.op), outputs
    )


def _shape_of_images(model: Model) -> dict[str, Shape]:
    """The first input's shape, if the preprocessing fixes it."""
    shape = model.preprocessing and preprocessing.fixed_shape(model.preprocessing)
    return {port.name: shape for port in inspect_model(model, {}).inputs[:1]} if shape else {}


def _record_shapes(model: Model, shapes: Mapping[str, Shape]) -> None:
    if shapes:
        inspect_model(model, shapes)  # refuses shapes that the model cannot take
        net = model.predict_net
        extras.set_input_shapes(net, {**extras.input_shapes(net), **shapes})
