"""`netbrew check`."""

from typing import Annotated

import typer

from exporter import bundled_answers
from exporter.bundled_answers import QUANTISED_TOLERANCE, TOLERANCE
from exporter.bundling import bundled_samples
from netbrew.cli.options import ModelFiles, NoWinograd
from netbrew.model import Model
from netdef.errors import InputError
from netdef.model import explain_missing
from predictor.runtime import library


def check(
    model: ModelFiles,
    tolerance: Annotated[
        float | None,
        typer.Option(
            min=0,
            help="How far a value may be off, as a share of its output's largest. By default "
            f"{TOLERANCE}, or {QUANTISED_TOLERANCE} if the model is quantised.",
        ),
    ] = None,
    no_winograd: NoWinograd = False,
) -> None:
    """Run a model's bundled inputs on every back end, and fail if any answer differs."""
    loaded = Model.load(*model)
    samples = bundled_samples(loaded)
    if not samples:
        raise InputError(
            f"{model[-1]} has no bundled inputs to check; add some with `netbrew export --bundle` "
            "or netbrew.bundle_inputs" + explain_missing(loaded)
        )
    failed = False
    for backend in ("reference", "numpy", "native"):
        if backend == "native" and (reason := library.missing()):
            print(f"{backend:<10} skipped: {reason}")
            continue
        verdicts = list(bundled_answers.check(loaded, samples, backend, tolerance, not no_winograd))
        faults = [
            f"input {i}: {verdict.fault}" for i, verdict in enumerate(verdicts) if verdict.fault
        ]
        worst = max(verdict.error for verdict in verdicts)
        passed = f"ok: {len(samples)} input(s), largest difference {worst:.2g}"
        print(f"{backend:<10} {'DIFFERS' if faults else passed}", *faults, sep="\n  ")
        failed |= bool(faults)
    raise typer.Exit(int(failed))
