"""Where tracing starts: a net's weights become constants, and its inputs get symbolic sizes."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from interpreter.executor import Step
from interpreter.shapes import is_phantom
from interpreter.symbolic.scope import LARGEST
from netdef.limits import check_size
from netdef.tensors import Blob, array_of
from predictor.frontend.observations import Observations, holds_sizes, type_of
from predictor.frontend.tracer import Trace, Tracer, measures, value_of
from predictor.ir.graph import Graph, Value


class Traced(NamedTuple):
    graph: Graph
    inputs: list[str]
    outputs: list[str]
    """The names of the graph's inputs and outputs. Any other blob is in the run's environment."""


def trace(
    steps: Sequence[Step],
    weights: Mapping[str, Blob],
    inputs: Mapping[str, Blob],
    outputs: Sequence[str],
    observations: Observations | None = None,
    *,
    open_sizes: bool = True,
    ranges: Mapping[str, Sequence[range]] | None = None,
) -> Traced:
    """Trace a net. Raises an operator's own error if it refuses the inputs, which may be phantoms.

    With `open_sizes`, the inputs' sizes are only hints, except for zeros and the sizes of weights.
    With `ranges`, the graph is valid only for those sizes of each axis.
    """
    state = Trace(observations or Observations())
    tracer, symbols = Tracer(state), list[int]()
    tracer.blobs.update((name, value_of(w, name)) for name, w in weights.items() if type_of(w))
    tracer.blobs.update(dict.fromkeys(inputs))
    values: dict[str, Value] = {}
    for name, blob in inputs.items():
        if kind := type_of(blob):
            array = array_of(blob)
            is_open = open_sizes and name not in weights
            usual = [range(1, LARGEST + 1) if n and is_open else range(1) for n in array.shape]
            shape = [
                state.scope.symbol(size, low=axis[0], high=axis[-1]) if len(axis) > 1 else size
                for size, axis in zip(array.shape, ranges[name] if ranges else usual, strict=True)
            ]
            symbols += shape
            value = Value(check_size(shape, kind.dtype), kind.dtype, None, kind.quantisation, name)
            tracer.blobs[name] = values[name] = value
            if holds_sizes(blob) and not is_phantom(blob):
                state.examples[value] = array
    graph = Graph(state.scope, list(values.values()), tracer.nodes, guards=state.scope.guards)
    graph.measures, state.first_late = measures(symbols, graph.inputs), len(state.scope.atoms)
    with np.errstate(all="ignore"):
        tracer.run(steps, outputs)
    results = {name: result for name in outputs if (result := tracer[name])}
    graph.outputs = list(results.values())
    graph.ranks = [state.ranks.get(y, y.rank) for y in graph.outputs]
    return Traced(graph, list(values), list(results))
