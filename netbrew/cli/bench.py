"""`netbrew bench`."""

import time
from collections.abc import Callable, Mapping
from functools import partial
from statistics import median
from typing import Annotated, TypeVar

import typer

from netbrew.cli.inputs import InputFiles
from netbrew.cli.options import (
    Dtypes,
    ModelPath,
    NoWinograd,
    Shapes,
    Threads,
    parse_dtypes,
    parse_shapes,
    split_model,
    with_dtypes,
)
from netbrew.cli.tables import print_table
from netbrew.cli.trials import trial_inputs
from netbrew.model import Model
from netdef.tensors import Tensor
from predictor.predictor import Predictor
from predictor.profiling import LayerProfile
from predictor.runtime.choice import installed_backends

Result = TypeVar("Result")

_LEAST_RUNS, _MOST_PROFILES = 3, 25


def bench(
    model: ModelPath,
    inputs: InputFiles = None,
    shape: Shapes = None,
    dtype: Dtypes = None,
    backend: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="reference, numpy or native. By default, each in turn."),
    ] = None,
    threads: Threads = None,
    seconds: Annotated[float, typer.Option(min=0, help="How long to time each back end.")] = 1.0,
    no_winograd: NoWinograd = False,
) -> None:
    """Time a model on each back end, and profile the last of them by layer.

    Inputs that are not given are the model's bundled ones, or else random.
    """
    files, inputs = split_model(model, inputs)
    loaded = with_dtypes(Model.load(*files), parse_dtypes(dtype))
    feeds = trial_inputs(loaded, inputs, parse_shapes(shape))
    rows = []
    for name in backend or installed_backends():
        predictor = Predictor(loaded, backend=name, threads=threads, winograd=not no_winograd)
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


def _print_profile(profiles: list[list[LayerProfile]]) -> None:
    """Print each layer's minimum time, to exclude stalls. A loop's iterations are summed."""
    seconds: dict[LayerProfile, list[float]] = {}
    flops: dict[LayerProfile, int] = {}
    for run, layers in enumerate(profiles):
        for layer in layers:
            key = layer._replace(seconds=0.0, flops=0)
            seconds.setdefault(key, [0.0] * len(profiles))[run] += layer.seconds
            flops[key] = flops.get(key, 0) + (layer.flops if run == 0 else 0)
    least = {layer: min(filter(None, times), default=1e-9) for layer, times in seconds.items()}
    total = sum(least.values())
    rows = [
        [
            layer.name,
            "+".join(layer.operators),
            layer.kernel,
            _milliseconds(spent),
            f"{spent / total:.1%}",
            f"{flops[layer] / spent / 1e9:.1f}" if flops[layer] else "",
        ]
        for layer, spent in least.items()
    ]
    words, figures = ("layer", "operators", "kernel"), ("ms", "share", "GFLOP/s")
    print_table(dict.fromkeys(words, "<") | dict.fromkeys(figures, ">"), rows)


def _milliseconds(seconds: float) -> str:
    return f"{seconds * 1e3:.3f}"
