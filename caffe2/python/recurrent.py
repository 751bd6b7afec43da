"""Running a net of your own along a sequence."""

from collections.abc import Mapping, Sequence
from typing import Any

from netbrew.builder.cloning import copy_of
from netbrew.builder.net import Net
from netbrew.builder.references import BlobName, BlobReference
from netdef.dataflow import free_blobs


def recurrent_net(
    net: Net,
    cell_net: Net,
    inputs: Sequence[tuple[BlobName, BlobName]],
    initial_cell_inputs: Sequence[tuple[BlobName, BlobName]],
    links: Mapping[Any, Any],
    timestep: BlobName | None = None,
    scope: str | None = None,
    **training_hints: Any,
) -> tuple[BlobReference, ...]:
    """Run `cell_net` along sequences, and return each state's whole history and its last value.

    `inputs` and `initial_cell_inputs` pair a blob of the cell with the sequence or the initial
    value that feeds it. `links` maps each state to the blob that holds its next value.
    """
    prefix = f"{scope or net.Name()}/"
    following = {str(state): str(new) for state, new in links.items()}
    sequences = {str(inner): str(outer) for inner, outer in inputs}
    histories = {str(state): f"{prefix}{state!s}_states" for state, _ in initial_cell_inputs}
    ties, results = [(inner, outer, 0) for inner, outer in sequences.items()], []
    for state, history in histories.items():
        new = following[state]
        ties += [(state, history, 0), (new, history, 1)]
        results += [(history, f"{new}_all", 1), (history, f"{new}_last", -1)]
    internal, external, offsets = zip(*ties, strict=True)
    sources, outputs, rows = zip(*results, strict=True)

    step_net, clock = copy_of(cell_net.Proto()), str(timestep or "timestep")
    shared = [name for name in free_blobs(step_net.op) if name not in (*internal, clock)]
    step_net.external_input[:] = [*sequences, clock, *histories, *shared]
    reads = [*sequences.values(), *(first for _, first in initial_cell_inputs), *shared]
    *found, _ = net.RecurrentNetwork(
        list(map(BlobReference, reads)),
        [*map(BlobReference, outputs), f"{prefix}step_workspaces"],
        step_net=step_net,
        timestep=clock,
        recurrent_states=list(histories.values()),
        initial_recurrent_state_ids=range(len(sequences), len(sequences) + len(histories)),
        link_internal=internal,
        link_external=external,
        link_offset=offsets,
        alias_src=sources,
        alias_dst=outputs,
        alias_offset=rows,
    )
    return tuple(found)
