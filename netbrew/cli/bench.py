"""`netbrew bench`."""

import time
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from statistics import median
from typing import Annotated, TypeVar

import numpy as np
import typer

from exporter.bundling import bundled_samples
from netbrew.cli.inputs import InputFiles, read_inputs
from netbrew.cli.options import ModelPath, Shapes, Threads, parse_shapes, split_model
from netbrew.cli.tables import print_table
from netbrew.inspection import input_phantoms
from netbrew.model import Model
from netdef.dataflow import free_blobs
from netdef.errors import InputError, listing
from netdef.model import explain_missing
from netdef.tensors import Shape, Tensor, describe
from predictor.predictor import Predictor
from predictor.profiling import Layer
from predictor.runtime.choice import installed_backends
from predictor.signature import signature_of

Result = TypeVar("Result")

_LEAST_RUNS, _MOST_PROFILES = 3, 25


def bench(
    model: ModelPath,
    inputs: InputFiles = None,
    shape: Shapes = None,
    backend: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="reference, numpy or native. By default, each in turn."),
    ] = None,
    threads: Threads = None,
    seconds: Annotated[float, typer.Option(min=0, help="How long to time each back end.")] = 1.0,
) -> None:
    """Time a model on each back end, and profile the last of them by layer.

    Inputs that are not given are the model's bundled ones, or else random.
    """
    files, inputs = split_model(model, inputs)
    loaded = Model.load(*files)
    feeds = _feeds(loaded, inputs, parse_shapes(shape))
    rows = []
    for name in backend or installed_backends():
        predictor = Predictor(loaded, backend=name, threads=threads)
        first = _time(predictor, feeds)
        times = _repeat(partial(_time, predictor, feeds), seconds)
        figures = map(_milliseconds, (median(times), min(times), first))
        rows.append([predictor.backend, *figures, str(len(times))])
    headings = ("median ms", "best ms", "first ms", "runs")
    print()
    print_table({"back end": "<"} | dict.fromkeys(headings, ">"), rows)

    on = f"{predictor.threads} thread(s)" if predictor.backend == "native" else "BLAS's threads"
    print(f"\nBy layer, on the {predictor.backend} back end and {on}:")
    profiles = _repeat(partial(predictor.profile, feeds), seconds, _MOST_PROFILES)
    _print_profile(profiles)


def _feeds(model: Model, files: Sequence[str], shapes: Mapping[str, Shape]) -> dict[str, Tensor]:
    """A value for every input. Prints where each came from."""
    signature = signature_of(model)
    given = read_inputs(files, signature.inputs, model)
    samples = [] if given else bundled_samples(model)
    bundled = dict(zip(signature.positional, samples[0].inputs, strict=False)) if samples else {}
    bundled = {name: array for name, array in bundled.items() if name not in shapes}
    phantoms = input_phantoms(signature, shapes)
    random = {n: _random(x) for n, x in phantoms.items() if n not in given and n not in bundled}

    feeds = given | bundled | random
    if missing := [name for name in signature.inputs if name not in feeds]:
        raise InputError(
            f"the shape of the input {listing(missing)} is not known: give a file, or "
            f"--shape {missing[0]}=SIZES{explain_missing(model)}"
        )
    # With nothing fed, the whole net would be a constant, which is worked out only once.
    first = [] if feeds else free_blobs(signature.net.op)[:1]
    stored = {name: signature.weights[name] for name in first}
    for source, arrays in (
        ("given", given),
        ("bundled", bundled),
        ("random", random),
        ("stored", stored),
    ):
        for name, array in arrays.items():
            print(f"{name}: {describe(array)}, {source}")
    return feeds | stored


def _random(like: Tensor) -> Tensor:
    """Floats and pixels are uniform. Other integers are zero, since they may be indices."""
    values = np.random.default_rng(0).random(like.shape, np.float32)
    return (values * 256 if like.dtype == np.uint8 else values).astype(like.dtype)


def _time(predictor: Predictor, feeds: Mapping[str, Tensor]) -> float:
    start = time.perf_counter()
    predictor.run(feeds)
    return time.perf_counter() - start


def _repeat(action: Callable[[], Result], seconds: float, most: int = 100_000) -> list[Result]:
    results: list[Result] = []
    end = time.perf_counter() + seconds
    while len(results) < _LEAST_RUNS or (time.perf_counter() < end and len(results) < most):
        results.append(action())
    return results


def _print_profile(profiles: list[list[Layer]]) -> None:
    """Each layer's median over the profiles. The turns of a loop are added up."""
    seconds: dict[Layer, list[float]] = {}
    flops: dict[Layer, int] = {}
    for run, layers in enumerate(profiles):
        for layer in layers:
            key = layer._replace(seconds=0.0, flops=0)
            seconds.setdefault(key, [0.0] * len(profiles))[run] += layer.seconds
            flops[key] = flops.get(key, 0) + (layer.flops if run == 0 else 0)
    medians = {layer: max(median(times), 1e-9) for layer, times in seconds.items()}
    total = sum(medians.values())
    rows = [
        [
            layer.name,
            "+".join(layer.operators),
            layer.kernel,
            _milliseconds(spent),
            f"{spent / total:.1%}",
            f"{flops[layer] / spent / 1e9:.1f}" if flops[layer] else "",
        ]
        for layer, spent in medians.items()
    ]
    words, figures = ("layer", "operators", "kernel"), ("ms", "share", "GFLOP/s")
    print_table(dict.fromkeys(words, "<") | dict.fromkeys(figures, ">"), rows)


def _milliseconds(seconds: float) -> str:
    return f"{seconds * 1e3:.3f}"
