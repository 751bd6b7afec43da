"""`netbrew run`."""

import zipfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated

import numpy as np
import typer

from netbrew.cli.inputs import InputFiles, read_inputs
from netbrew.cli.options import Backend, ModelPath, Threads
from netbrew.model import Model
from netdef.files import replacing
from netdef.tensors import Blob, Int8Tensor, Tensor, describe
from predictor.predictor import Predictor

_SHOWN_VALUES, _SHOWN_ROWS, _TOP = 8, 4, 5


def run(
    model: ModelPath,
    inputs: InputFiles = None,
    out: Annotated[
        Path | None, typer.Option("--out", "-o", metavar="OUT.npz", help="Save the outputs here.")
    ] = None,
    blob: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="Give this blob instead of the outputs."),
    ] = None,
    backend: Backend = "auto",
    threads: Threads = None,
) -> None:
    """Run a model once, and summarise its outputs."""
    predictor = Predictor(Model.load(model), backend=backend, threads=threads)
    names = blob or predictor.outputs
    values = predictor.run(read_inputs(inputs or [], predictor.inputs), names)
    results = dict(zip(names, map(_as_array, values), strict=True))
    if out:
        _save(out, results)
    for name, result in results.items():
        print(f"{name}: {describe(result)}", *_summary(result), sep="\n  ")


def _as_array(blob: Blob) -> Tensor:
    if isinstance(blob, Int8Tensor):
        return (blob.data.astype(np.float32) - blob.zero_point) * np.float32(blob.scale)
    return np.asarray(blob)


def _summary(result: Tensor) -> Iterator[str]:
    if result.size <= _SHOWN_VALUES or result.dtype.kind not in "iuf":
        more = " ..." * (result.size > _SHOWN_VALUES)
        yield np.array2string(result.reshape(-1)[:_SHOWN_VALUES], precision=6) + more
    else:
        yield f"min {result.min():.6g}, mean {result.mean(dtype=float):.6g}, max {result.max():.6g}"
    if _is_scores(result):
        rows = result.reshape(len(result), -1)
        for number, row in enumerate(rows[:_SHOWN_ROWS]):
            yield f"top {min(_TOP, row.size)}" + f" of row {number}" * (len(rows) > 1) + ":"
            yield from (f"  {i:>5}  {row[i]:.6g}" for i in np.argsort(-row, kind="stable")[:_TOP])


def _is_scores(result: Tensor) -> bool:
    """Whether an output looks like a classifier's: for each row of a batch, one list of numbers."""
    lists = [size for size in result.shape[1:] if size != 1]
    return result.dtype.kind == "f" and result.size > 0 and len(lists) == 1


def _save(path: Path, results: Mapping[str, Tensor]) -> None:
    # np.savez takes names as keywords, so it cannot save a blob called "file".
    with replacing(path) as file, zipfile.ZipFile(file, "w") as archive:
        for name, result in results.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, result.astype(bytes) if result.dtype == object else result)
