"""`netbrew predict`."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer

from netbrew.batch.classifier import Answer, Setup
from netbrew.batch.examples import Features
from netbrew.batch.job import Job
from netbrew.batch.table import Tally
from netbrew.cli.images import ImageFlags, with_image_flags
from netbrew.cli.options import Backend, ModelFiles, NoWinograd, Threads
from netbrew.cli.terminal import escaped_lines
from netbrew.model import Model
from netdef.errors import InputError


@with_image_flags
def predict(
    model: ModelFiles,
    dataset: Annotated[
        Path,
        typer.Argument(
            metavar="DATASET",
            help="Images or TFRecords (a folder, a file or a quoted pattern), or an .npy.",
        ),
    ],
    out: Annotated[Path, typer.Option("--out", "-o", metavar="OUT.csv", help="The file to write.")],
    batch_size: Annotated[int, typer.Option(min=1, help="Inputs to a run of the net.")] = 8,
    workers: Annotated[int, typer.Option(min=1, help="Threads that decode images.")] = 2,
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Run on this Dask cluster.")
    ] = None,
    feature: Annotated[
        str | None, typer.Option(metavar="NAME", help="The TFRecord feature with the input.")
    ] = None,
    label_feature: Annotated[
        str | None, typer.Option(metavar="NAME", help="The TFRecord feature with the true class.")
    ] = None,
    first_class: Annotated[
        int | None,
        typer.Option(min=0, metavar="N", help="The dataset's number for the model's first class."),
    ] = None,
    backend: Backend = "auto",
    threads: Threads = None,
    no_winograd: NoWinograd = False,
    *,
    images: ImageFlags,
) -> None:
    """Classify a whole dataset into a CSV file. If it is interrupted, run it again to go on."""
    setup = Setup(images.apply_to(Model.load(*model)), backend, threads, not no_winograd)
    features = Features(feature, label_feature)
    job = Job(setup, dataset, out, features, batch_size, workers, scheduler, first_class)
    try:
        source = job.open()
        with _progress(source.size) as report:
            tally = job.run(source, report)
    except KeyboardInterrupt:
        print("Interrupted. Run the same command again to go on.", file=sys.stderr)
        raise typer.Exit(130) from None
    resumed = f", {tally.resumed:,} of them from an earlier run" if tally.resumed else ""
    print(f"Wrote {tally.rows:,} rows to {out}{resumed}; {tally.failed:,} failed")
    if tally.labelled:
        share = f"{tally.correct / tally.labelled:.2%} ({tally.correct:,} of {tally.labelled:,})"
        print(f"Accuracy: {share}, by {source.truth.basis}")
    for doubt in source.truth.doubts:
        print(f"{'Left out of the accuracy' if tally.labelled else 'No accuracy'}: {doubt}")
    if tally.failed == tally.rows:
        raise InputError(f"{dataset}: found nothing that could be classified")


@contextmanager
def _progress(total: int | None) -> Iterator[Callable[[Tally, Sequence[Answer]], None]]:
    """A bar on standard error, with each failure printed above it."""
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeRemainingColumn

    console = Console(stderr=True, markup=False, emoji=False, highlight=False, soft_wrap=True)
    columns = (BarColumn(), MofNCompleteColumn(), TimeRemainingColumn())
    with Progress(*columns, console=console, refresh_per_second=2) as bar:
        task = bar.add_task("", total=total)

        def report(tally: Tally, answers: Sequence[Answer]) -> None:
            for answer in answers:
                if answer.error:
                    console.print(f"{answer.name!r}: {escaped_lines(answer.error)}")
            bar.update(task, completed=tally.rows)

        yield report
