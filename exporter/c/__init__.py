"""A model as standalone C: the native back end's plan, and the kernels that it uses.

The modules that do the work are imported when they are needed, since they bring in the planner.
"""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from netdef.errors import InputError
from netdef.files import PathLike
from netdef.model import Model
from predictor.runtime.choice import MOST_THREADS

PREFIX = "model"
THREADS = 4


def export_c(
    model: Model,
    folder: PathLike,
    *,
    shapes: Mapping[str, Sequence[int]] | None = None,
    prefix: str = PREFIX,
    threads: int = THREADS,
    winograd: bool = True,
) -> None:
    """Write a folder of C, or else list the operators that have no kernel and write nothing.

    `shapes` fixes the inputs' shapes. They default to those that the model records, and then to
    those of its bundled inputs. `prefix` starts every name that the linker sees. `threads` is the
    most that the app may use for one call, each of which may need scratch memory in the arena.
    `winograd` is as for a Predictor.
    """
    from exporter.c.calls import lay_out
    from exporter.c.contents import contents_of
    from exporter.c.folder import write_folder
    from exporter.c.lowering import lower_model
    from exporter.c.samples import samples_for
    from exporter.shrinking.forms import precision_of
    from predictor.plan.builder import Options

    if not re.fullmatch("[a-z][a-z0-9_]{0,63}", prefix):
        raise InputError(
            f"the prefix should be a short name in a-z, 0-9 and _, like 'faces', not {prefix!r}"
        )
    if not 1 <= threads <= MOST_THREADS:
        raise InputError(f"threads should be from 1 to {MOST_THREADS}, not {threads}")
    lowered = lower_model(model, shapes or {}, Options(threads, winograd))
    calls = lay_out(lowered, precision_of(model.predict_net))
    samples = samples_for(model, lowered)
    write_folder(Path(folder), contents_of(model.predict_net, lowered, calls, samples, prefix))
