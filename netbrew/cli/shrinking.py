"""The flags of `netbrew export` that quantise a model, or shrink its weights."""

import warnings
from itertools import islice
from pathlib import Path
from typing import Annotated, Any, TypeAlias

import numpy as np
import typer

from exporter.quantize.quantize import quantize
from exporter.shrinking.forms import PRECISIONS, Precision
from exporter.shrinking.shrink import TOLERANCE, shrink
from netbrew.batch.examples import Features
from netbrew.batch.preparing import Preparer
from netbrew.batch.samples import open_source
from netbrew.cli.inputs import image_info_for, read_inputs
from netbrew.model import Model
from netdef.errors import InputError
from predictor.signature import Inputs, signature_of

_MOST_INPUTS = 256
_PANEL = "Smaller models"


def _flag(metavar: str, help: str, **options: Any) -> Any:
    return typer.Option(metavar=metavar, help=help, rich_help_panel=_PANEL, **options)


Quantize: TypeAlias = Annotated[
    bool,
    typer.Option(
        "--quantize",
        help="Store and compute in 8-bit integers. It needs --calibrate.",
        rich_help_panel=_PANEL,
    ),
]
Weights: TypeAlias = Annotated[
    str | None, _flag("|".join(PRECISIONS), "Only store the weights so. fp16 is for ONNX and C.")
]
Calibrate: TypeAlias = Annotated[
    Path | None,
    _flag("DATASET", "Tune and measure either on images, TFRecords, an .npy or an .npz."),
]
Tolerance: TypeAlias = Annotated[
    float | None,
    _flag("X", "The relative error past which layers stay in float.", min=0),
]


def checked_precision(
    weights: str | None, target: str, dataset: Path | None, quantizes: bool
) -> Precision | None:
    if quantizes and weights:
        raise typer.BadParameter(
            "it makes the weights int8, so give no --weights", param_hint="--quantize"
        )
    if quantizes and not dataset:
        raise typer.BadParameter(
            "it needs --calibrate DATASET: inputs like those that the model will meet",
            param_hint="--quantize",
        )
    name = weights and weights.lower()
    if name is not None and name not in PRECISIONS:
        problem = f"{weights!r} is not one of {', '.join(PRECISIONS)}"
    elif name == "fp16" and target == "netdef":
        problem = "Caffe2's files cannot hold fp16 values; use int8, or --to onnx or c"
    elif dataset and not quantizes and name in (None, "fp32"):
        problem = "--calibrate needs --weights int8 or fp16, or --quantize"
    else:
        return name
    raise typer.BadParameter(problem, param_hint="--weights")


def quantize_and_report(model: Model, dataset: Path, tolerance: float | None) -> Model:
    result = quantize(model, calibrate=_inputs_in(dataset, model), tolerance=tolerance)
    print(result)
    return result.model


def shrink_and_report(
    model: Model, precision: Precision, dataset: Path | None, tolerance: float | None
) -> Model:
    inputs = _inputs_in(dataset, model) if dataset else None
    tolerance = TOLERANCE if tolerance is None else tolerance
    result = shrink(model, precision, calibrate=inputs, tolerance=tolerance)
    if precision != "fp32":
        print(result)
    return result.model


def _inputs_in(dataset: Path, model: Model) -> list[Inputs]:
    """Calibration batches of one sample, spread evenly over the dataset if its size is known."""
    if dataset.suffix.lower() == ".npz":
        return [read_inputs([str(dataset)], signature_of(model).inputs, model)]
    source, prepare = open_source(dataset, None, Features()), Preparer(model)
    stride = -(-(source.size or 1) // _MOST_INPUTS)
    inputs: list[Inputs] = []
    for entry in islice(source.entries, 0, stride * _MOST_INPUTS, stride):
        sample = prepare(entry.read())
        if sample.error:
            warnings.warn(f"passed over {sample.name!r}: {sample.error}", stacklevel=1)
        else:
            batch = np.asarray(sample.content)[None]
            sizes = image_info_for(batch, model) if batch.ndim == 4 else {}
            inputs.append([batch, *sizes.values()])
    if not inputs:
        raise InputError(f"{dataset}: found nothing to calibrate with")
    return inputs
