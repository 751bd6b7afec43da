"""`netbrew inspect`."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import typer

from exporter.bundling import bundled_count, bundled_samples
from netbrew import preprocessing
from netbrew.cli.options import (
    Dtypes,
    ModelFiles,
    NoWinograd,
    Shapes,
    parse_dtypes,
    parse_shapes,
    with_dtypes,
)
from netbrew.cli.tables import print_table
from netbrew.cli.terminal import escaped, escaped_lines
from netbrew.cli.trials import trial_inputs
from netbrew.drawing import render
from netbrew.drawing.inspected import model_diagram
from netbrew.inspection import Inspection, inspect_model, inspect_onnx
from netbrew.model import Model
from netdef import extras
from netdef.errors import OperatorError, listing
from netdef.formats.folders import onnx_in
from netdef.model import explain_missing
from netdef.tensors import Shape, shape_of
from predictor.predictor import printed_plan
from predictor.signature import signature_of


def inspect(
    model: ModelFiles,
    shape: Shapes = None,
    dtype: Dtypes = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON instead.")] = False,
    draw: Annotated[
        Path | None,
        typer.Option(metavar="NET.svg", help="Also draw the net: .svg, .png, .pdf or .dot."),
    ] = None,
    plan: Annotated[
        bool,
        typer.Option("--plan", help="Print the optimised graph instead. This runs the model."),
    ] = False,
    no_winograd: NoWinograd = False,
) -> None:
    """Show a model's inputs, outputs and layers, and any operators that netbrew lacks."""
    if plan and (as_json or draw):
        raise typer.BadParameter("it does not go with --json or --draw", param_hint="--plan")
    try:
        loaded = with_dtypes(Model.load(*model), parse_dtypes(dtype))
    except OperatorError as error:
        if plan or draw or len(model) > 1 or not (file := onnx_in(model[0])):
            raise
        _print_refused(inspect_onnx(file), str(error), as_json)
        return
    if plan:
        feeds = trial_inputs(loaded, [], parse_shapes(shape))
        print("", escaped_lines(printed_plan(loaded, feeds, not no_winograd)), sep="\n")
        return
    shapes = parse_shapes(shape) or _bundled_shapes(loaded)
    found = inspect_model(loaded, shapes)
    if draw:
        render.save(model_diagram(loaded.predict_net, found), draw)
    if as_json:
        print(json.dumps(asdict(found) | _carried(loaded), indent=2))
    else:
        _print_layers(found)
        _print_totals(found, {*shapes, *extras.input_shapes(loaded.predict_net)})
        _print_carried(loaded)
        if found.missing_weights:
            print(explain_missing(loaded).strip())


def _print_refused(found: Inspection, refusal: str, as_json: bool) -> None:
    if as_json:
        print(json.dumps(asdict(found) | {"refusal": refusal}, indent=2))
        return
    _print_layers(found)
    print(f"\n{escaped(found.name) or 'The graph'}: {len(found.layers):,} nodes, ", end="")
    print(f"{found.parameters:,} parameters")
    _print_ports(found)
    print(escaped_lines(refusal))


def _print_ports(found: Inspection) -> None:
    for role, ports in (("input", found.inputs), ("output", found.outputs)):
        for port in ports:
            print(f"{role:<6} {escaped(port.name)}: {port}")


def _bundled_shapes(model: Model) -> dict[str, Shape]:
    """The shapes of the first bundled sample, unless the model records its input shapes."""
    if not bundled_count(model) or extras.input_shapes(model.predict_net):
        return {}
    signature = signature_of(model)
    sample = zip(signature.inputs, bundled_samples(model)[0].inputs, strict=False)
    return {name: shape_of(x) for name, x in sample}


def _print_layers(found: Inspection) -> None:
    rows = [
        (
            str(position),
            layer.type,
            *((layer.outputs[0].name, str(layer.outputs[0])) if layer.outputs else ("", "")),
            f"{layer.parameters:,}" if layer.parameters else "",
            "?" if layer.flops is None else f"{layer.flops:,}",
        )
        for position, layer in enumerate(found.layers)
    ]
    print_table(
        {"#": ">", "operator": "<", "output": "<", "shape": "<", "parameters": ">", "FLOPs": ">"},
        rows,
    )


def _print_totals(found: Inspection, shaped: set[str]) -> None:
    """`shaped` are the inputs whose shapes were given or stored."""
    unknown = sum(layer.flops is None for layer in found.layers)
    print(f"\n{escaped(found.name) or 'The net'}: {len(found.layers):,} operators, ", end="")
    print(f"{found.parameters:,} parameters, {found.flops:,} FLOPs", end="")
    print(f" (without {unknown:,} operators whose shapes are unknown or vary)" if unknown else "")
    _print_ports(found)
    if guessed := [p.name for p in found.inputs if p.shape is not None and p.name not in shaped]:
        print(f"The shape of {listing(guessed)} is a guess that fits; --shape gives another")
    if unshaped := [port.name for port in found.inputs if port.shape is None]:
        print(f"For more shapes, give one for each input: --shape {unshaped[0]}=...")
    if found.unsupported:
        print(f"Unsupported operators: {', '.join(found.unsupported)}")


def _carried(model: Model) -> dict[str, Any]:
    """The metadata that is stored with the model."""
    return {
        "preprocessing": preprocessing.described(model.preprocessing),
        "baked_preprocessing": preprocessing.described(model.baked_preprocessing),
        "labels": model.labels or [],
        "bundled_inputs": bundled_count(model),
    }


def _print_carried(model: Model) -> None:
    for title, steps in (
        ("Preprocessing, from an RGB image", model.preprocessing),
        ("Then, inside the net", model.baked_preprocessing),
    ):
        if steps:
            print(f"{title}:", *preprocessing.described(steps), sep="\n  ")
    if labels := model.labels:
        print(f"{len(labels):,} labels: {listing(labels, 3)}")
    if count := bundled_count(model):
        print(f"{count:,} bundled input(s)")
