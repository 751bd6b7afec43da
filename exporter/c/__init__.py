"""A model as standalone C: the native back end's plan, and the kernels that it uses.

The modules that do the work are imported when they are needed, since they bring in the planner.
"""

import json
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from exporter.c.folder import MANIFEST, write_folder
from netdef.errors import InputError
from netdef.files import PathLike
from netdef.model import Model
from predictor.runtime.choice import MOST_THREADS

PREFIX = "model"
THREADS = 4
MEMORIES = ("default", "low")


def export_c(
    model: Model,
    folder: PathLike,
    *,
    shapes: Mapping[str, Sequence[int | range]] | None = None,
    prefix: str = PREFIX,
    threads: int = THREADS,
    winograd: bool = True,
    memory: str = MEMORIES[0],
    max_size: int | None = None,
    dtypes: Mapping[str, str] | None = None,
) -> None:
    """Write a folder of C, or else list the layers that have no kernel and write nothing.

    `shapes` has the inputs' sizes, each a number or a `range`. They default to those that the model
    records, and then to those of its bundled inputs. `max_size` bounds a size that depends on the
    data and has no limit of its own. `prefix` starts every name that the linker sees. `threads` is
    the most that the app may use for one call, each of which may need scratch memory in the arena.
    `winograd` is as for a Predictor. With `memory="low"` Winograd is off, and the weights are read
    in place, with no packed copy. `dtypes` names the inputs' types, where the model leaves them
    open.
    """
    from exporter.c.contents import contents_of
    from exporter.c.layout import lay_out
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
    if memory not in MEMORIES:
        raise InputError(f"memory should be {' or '.join(MEMORIES)}, not {memory!r}")
    if max_size is not None and max_size < 1:
        raise InputError(f"max_size should be 1 or more, not {max_size}")
    is_low = memory == "low"
    options = Options(threads, winograd and not is_low, keeps_packed=not is_low)
    lowered = lower_model(model, shapes or {}, dtypes or {}, options, max_size)
    layout = lay_out(lowered, precision_of(model.predict_net))
    samples = samples_for(model, lowered.signature, lowered.inputs, lowered.outputs)
    write_folder(Path(folder), contents_of(model, lowered, layout, samples, prefix))


def memory_report(folder: PathLike) -> str:
    """The memory that an app needs for an export, besides its inputs and outputs."""
    manifest = json.loads(Path(folder, MANIFEST).read_bytes())
    sizes = {name: manifest[f"{name}_bytes"] for name in ("weights", "packed", "arena")}
    parts = " + ".join(f"{name} {_amount(size)}" for name, size in sizes.items())
    return f"Memory: {parts} = {_amount(sum(sizes.values()))}"


def _amount(nbytes: int) -> str:
    return f"{nbytes / 1e6:.2f} MB" if nbytes >= 100_000 else f"{nbytes / 1e3:.1f} kB"
