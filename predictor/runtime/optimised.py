"""For the numpy and native back ends: tracing a net once, and again if a guard fails."""

import warnings
from collections.abc import Callable, Mapping
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from interpreter.executor import Environment, Program
from interpreter.shapes import phantom
from netdef.errors import FallbackWarning
from netdef.limits import limits
from netdef.tensors import Blob, array_of
from predictor.frontend.observations import Observations, holds_sizes, type_of
from predictor.frontend.tracing import Traced, trace
from predictor.ir.graph import Graph
from predictor.passes.pipeline import optimise
from predictor.profiling import LayerProfile, Timing, layers_of
from predictor.runtime.reference import Reference, result_in
from predictor.runtime.running import Executable, OtherSizes, Refused, Run

KINDS_OF_CALL_KEPT = 8
"""Calls are of one kind if they feed and want the same blobs, with the same types and ranks."""
GRAPHS_KEPT = 8
"""For each kind of call. More than one is needed only if the net's behaviour depends on sizes."""

_MOST_ATTEMPTS = 4
_MOST_LESSONS = 16


class _Compiled(NamedTuple):
    traced: Traced
    executable: Executable


class _Cache:
    """The graphs for one kind of call, most recently used first."""

    def __init__(self, *kind: object) -> None:
        self.observations = Observations()
        self.graphs: tuple[_Compiled, ...] = ()
        self.lessons = 0
        self.example: Mapping[str, Blob] | None = None
        """Stand-ins for the feeds of the observed call, whose sizes match the observations."""

    def put_first(self, compiled: _Compiled) -> None:
        others = (each for each in self.graphs if each is not compiled)
        self.graphs = (compiled, *others)[:GRAPHS_KEPT]

    def learn_since(self, version: int) -> bool:
        """Drop the graphs if new observations allow better ones. Returns whether it did."""
        if self.observations.version == version or self.lessons >= _MOST_LESSONS:
            return False
        self.graphs, self.lessons = (), self.lessons + 1
        return True


def _stand_in(blob: Blob) -> Blob:
    if not isinstance(blob, np.ndarray):
        return blob
    return blob.copy() if holds_sizes(blob) else phantom(blob.shape, blob.dtype)


class Optimised:
    def __init__(
        self,
        program: Program,
        weights: Mapping[str, Blob],
        folder: Path | None,
        compiler: Callable[[Graph], Executable],
    ) -> None:
        self._program, self._weights, self._folder = program, weights, folder
        self._loose = {name: blob for name, blob in weights.items() if not type_of(blob)}
        self._compiler = compiler
        self._cache_for = lru_cache(KINDS_OF_CALL_KEPT)(_Cache)

    def run(
        self,
        feeds: Mapping[str, Blob],
        wanted: tuple[str, ...],
        layers: list[LayerProfile] | None = None,
    ) -> list[Blob]:
        timings: list[Timing] | None = None if layers is None else []
        try:
            results = self._run(self._cache(feeds, wanted), feeds, wanted, timings)
            if layers is not None:
                layers += layers_of(timings or ())
            return results
        except Exception as error:
            if isinstance(error, Refused) and error.step in self._program.steps and error.__cause__:
                raise error.__cause__ from error.__cause__.__cause__
            reason = f"{type(error).__name__}: {error}"
        # Nearly always the inputs are at fault, and the reference says how.
        results = Reference(self._program, self._weights, self._folder).run(feeds, wanted, layers)
        message = f"this call ran on the reference, since it could not be optimised ({reason})"
        warnings.warn(message, FallbackWarning, stacklevel=3)
        return results

    def printed(self, feeds: Mapping[str, Blob], wanted: tuple[str, ...]) -> str:
        """This call's graph as text. The call runs first, to learn what shape rules cannot tell."""
        from predictor.ir.printing import printed

        cache = self._cache(feeds, wanted)
        self._run(cache, feeds, wanted, [])
        traced, executable = cache.graphs[0]
        return printed(traced.graph, executable.kernel_names())

    def observed(self, feeds: Mapping[str, Blob], wanted: tuple[str, ...]) -> Observations:
        """Run the call, and return what it shows that shape rules cannot tell. Raises Refused."""
        cache = self._cache(feeds, wanted)
        self._run(cache, feeds, wanted, [])
        return cache.observations

    def _cache(self, feeds: Mapping[str, Blob], wanted: tuple[str, ...]) -> _Cache:
        """The cache for this kind of call. Weights' sizes and empty axes are part of the key."""
        kind = []
        for name, blob in feeds.items():
            shape = getattr(array_of(blob), "shape", ())
            is_fixed = 0 in shape or name in self._weights
            given = is_fixed and tuple(
                [size if name in self._weights else size > 0 for size in shape]
            )
            kind.append((name, type_of(blob), given))
        return self._cache_for(wanted, limits.tensor_bytes, limits.iterations, *kind)

    def _trace(self, cache: _Cache, feeds: Mapping[str, Blob], wanted: tuple[str, ...]) -> Traced:
        traced = trace(self._program.steps, self._weights, feeds, wanted, cache.observations)
        return traced._replace(graph=optimise(traced.graph))

    def _run(
        self,
        cache: _Cache,
        feeds: Mapping[str, Blob],
        wanted: tuple[str, ...],
        timings: list[Timing] | None,
    ) -> list[Blob]:
        observations, candidates, attempts = cache.observations, cache.graphs, 0
        while candidates or attempts < _MOST_ATTEMPTS:
            if candidates:
                compiled, candidates = candidates[0], candidates[1:]
            else:
                attempts += 1
                observations.loops_misbehave |= attempts == _MOST_ATTEMPTS
                example, cache.example = cache.example, None
                traced = self._trace(cache, feeds if example is None else example, wanted)
                compiled = _Compiled(traced, self._compiler(traced.graph))
            if not cache.graphs or cache.graphs[0] is not compiled:
                cache.put_first(compiled)
            version = observations.version
            if timings:
                timings.clear()
            try:
                results = self._results(compiled, feeds, wanted, observations, timings)
            except OtherSizes as other:
                observations.note_symbols(compiled.traced.graph.scope, other.symbols)
                cache.learn_since(version)
                continue
            if cache.learn_since(version):
                cache.example = {name: _stand_in(blob) for name, blob in feeds.items()}
                if timings is not None:  # profile the graph that later calls will use
                    candidates, attempts = (), 0
                    continue
            return results
        raise RuntimeError("its sizes change in ways that no graph holds")

    def _results(
        self,
        compiled: _Compiled,
        feeds: Mapping[str, Blob],
        wanted: tuple[str, ...],
        observations: Observations,
        timings: list[Timing] | None,
    ) -> list[Blob]:
        graph, inputs, outputs = compiled.traced
        blobs = {**self._loose, **feeds}
        arrays = [array_of(blobs.pop(name)) for name in inputs]
        run = Run(Environment(blobs, folder=self._folder), observations, timings)
        results = compiled.executable.run(arrays, run)
        own = {
            name: y.as_blob(x) for name, y, x in zip(outputs, graph.outputs, results, strict=True)
        }
        returned = []
        for name in wanted:
            returned.append(own.pop(name) if name in own else result_in(blobs, name))
            blobs[name] = returned[-1]
        return returned
