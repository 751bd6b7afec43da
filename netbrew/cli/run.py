"""`netbrew run`."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Annotated

import numpy as np
import typer

from exporter.metrics import class_scores
from netbrew import preprocessing
from netbrew.cli.images import ImageFlags, with_image_flags
from netbrew.cli.inputs import InputFiles, is_image, one_run_each, read_inputs
from netbrew.cli.options import Backend, ModelPath, NoWinograd, Threads, split_model
from netbrew.cli.terminal import escaped
from netbrew.labels import best_detections, best_guesses, detection_tables
from netbrew.model import Model
from netdef.errors import InputError, listing
from netdef.files import replacing
from netdef.formats import npz
from netdef.tensors import Tensor, describe, values_of
from predictor.predictor import Predictor
from predictor.signature import image_info_of, main_outputs

_SHOWN_VALUES, _SHOWN_ROWS, _TOP = 8, 4, 5


@with_image_flags
def run(
    model: ModelPath,
    inputs: InputFiles = None,
    out: Annotated[
        Path | None,
        typer.Option(
            "--out", "-o", metavar="OUT.npz", help="Save the outputs here, or one in an .npy."
        ),
    ] = None,
    blob: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="Give this blob instead of the outputs."),
    ] = None,
    plot: Annotated[
        Path | None,
        typer.Option(
            metavar="OUT.png",
            help="Draw a detector's boxes and masks, or an output that is an image.",
        ),
    ] = None,
    backend: Backend = "auto",
    threads: Threads = None,
    no_winograd: NoWinograd = False,
    *,
    images: ImageFlags,
) -> None:
    """Run a model, and summarise its outputs."""
    files, inputs = split_model(model, inputs)
    if images.has_steps and not any(is_image(Path(file)) for file in inputs):
        raise InputError("the flags that prepare images do nothing to arrays; no input is an image")
    loaded = images.apply_to(Model.load(*files))
    predictor = Predictor(loaded, backend=backend, threads=threads, winograd=not no_winograd)
    names = blob or predictor.outputs
    meant, runs = (
        blob or main_outputs(loaded.predict_net),
        one_run_each(inputs, len(predictor.inputs)),
    )
    if len(runs) > 1 and (out or plot):
        raise InputError(
            f"{'--out' if out else '--plot'} is for one run, but the images make {len(runs)}: "
            "give one, or use `netbrew predict`"
        )
    for arguments in runs:
        feeds = read_inputs(arguments, predictor.inputs, loaded)
        results = dict(zip(names, map(values_of, predictor.run(feeds, names)), strict=True))
        if out:
            _save(out, results)
        if len(runs) > 1:
            print(f"== {escaped(' '.join(arguments))}")
        _print(loaded, results, meant)
    if plot:
        from netbrew.drawing.results import plot as draw

        bgr = not preprocessing.gives_rgb(loaded.preprocessing)
        drawn = {name: results[name] for name in meant}
        print(f"{plot}: {draw(plot, loaded.predict_net, feeds, drawn, loaded.labels or (), bgr)}")


def _print(model: Model, results: Mapping[str, Tensor], meant: Sequence[str]) -> None:
    net = model.predict_net
    for name, result in results.items():
        labels = model.labels if name in main_outputs(net)[:1] else None
        best = _best(result, labels) if name in meant and not image_info_of(net) else []
        if name in detection_tables(net):
            best = _detections(result, model.labels or ())
        print(f"{escaped(name)}: {describe(result)}", *_summary(result), *best, sep="\n  ")


def _summary(result: Tensor) -> Iterator[str]:
    if result.size <= _SHOWN_VALUES or result.dtype.kind not in "iuf":
        more = " ..." if result.size > _SHOWN_VALUES else ""
        yield np.array2string(result.reshape(-1)[:_SHOWN_VALUES], precision=6) + more
    else:
        yield f"min {result.min():.6g}, mean {result.mean(dtype=float):.6g}, max {result.max():.6g}"


def _best(result: Tensor, labels: Sequence[str] | None) -> Iterator[str]:
    """The highest scores, if the output looks like a classifier's."""
    rows = class_scores(result)
    if rows is None or rows.dtype.kind != "f" or rows.shape[1] == 1:
        return
    for number, row in enumerate(rows[:_SHOWN_ROWS]):
        place = f" of row {number}" if len(rows) > 1 else ""
        yield f"top {min(_TOP, row.size)}{place}:"
        for guess in best_guesses(row, labels, _TOP):
            yield f"  {guess.number:>5}  {guess.score:<11.6g}  {escaped(guess.label)}".rstrip()


def _detections(table: Tensor, labels: Sequence[str]) -> Iterator[str]:
    rows = best_detections(table)
    yield f"best {min(_TOP, len(rows))} of {len(rows)} (class, score, left, top, right, bottom):"
    for _, number, score, *box in rows[:_TOP].tolist():
        label = labels[int(number)] if number < len(labels) else ""
        edges = " ".join(f"{edge:6.3f}" for edge in box)
        yield f"  {number:>5.0f}  {score:.3f}  {edges}  {escaped(label)}".rstrip()


def _save(path: Path, results: Mapping[str, Tensor]) -> None:
    arrays = {name: x.astype(bytes) if x.dtype == object else x for name, x in results.items()}
    if path.suffix.lower() == ".npy":
        if len(arrays) != 1:
            raise InputError(f"{path} can hold only one of {listing(arrays)}: use .npz, or --blob")
        with replacing(path) as file:
            np.save(file, arrays.popitem()[1])
        return
    if path.suffix.lower() not in (".npz", ""):
        raise InputError(f"{path} should end in .npz or .npy; for a picture, use --plot")
    npz.write(path, arrays)
