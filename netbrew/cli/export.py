"""`netbrew export`."""

from pathlib import Path
from typing import Annotated

import typer

from netbrew.cli.options import ModelPath, Shapes, parse_shapes
from netbrew.inspection import inspect_model
from netbrew.model import Model
from netdef import extras


def export(
    model: ModelPath,
    out: Annotated[Path, typer.Argument(metavar="OUT", help="The folder to write.")],
    shape: Shapes = None,
) -> None:
    """Write a model in another form."""
    loaded = Model.load(model)
    if shapes := parse_shapes(shape):
        inspect_model(loaded, shapes)  # refuses shapes that the model cannot take
        extras.set_input_shapes(
            loaded.predict_net, extras.input_shapes(loaded.predict_net) | shapes
        )
    loaded.save(out)
    print(f"Wrote {out}")
