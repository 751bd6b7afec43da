"""Runs small nets on the C kernels and on the reference, under conditions that expose faults."""

import os
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pytest

from interpreter import executor
from interpreter.workspace import Workspace
from netdef.proto import NetDef
from netdef.tensors import array_of
from predictor.frontend.observations import Observations
from predictor.frontend.tracing import trace
from predictor.passes.pipeline import optimise
from predictor.plan import builder
from predictor.plan.builder import Options
from predictor.plan.lower import lower
from predictor.runtime import library, native, packing
from predictor.runtime.native import NativeCompiler
from predictor.runtime.numpy_backend import NumpyExecutable
from predictor.runtime.running import Run
from tests.support.nets import op


def _variants():
    if paths := os.environ.get("NETBREW_TEST_LIBRARIES"):  # checks/ builds others
        return [library.open_library(Path(path))[0] for path in paths.split(os.pathsep)]
    return [] if library.missing() else library.variants()


VARIANTS = _variants()
needs_library = pytest.mark.skipif(not VARIANTS, reason="the kernels are not built")


def normal(rng, *shape):
    return rng.standard_normal(shape, np.float32)


def graph_of(ops, inputs, weights=None, outputs=("y",), open_sizes=True):
    steps = [executor.Step(each, position) for position, each in enumerate(ops)]
    return optimise(trace(steps, weights or {}, inputs, outputs, open_sizes=open_sizes).graph)


def names(graph):
    """The kinds of the nodes, less the changes of layout at the edges."""
    found = " ".join(node.kind.name for node in graph.nodes)
    return found.removeprefix("Transpose ").removesuffix(" Transpose")


def run(executable, arrays, timings=None):
    return executable.run(arrays, Run(executor.Environment(), Observations(), timings))


class Case:
    """A net whose result is the blob y."""

    def __init__(self, ops, inputs, weights=None, outputs=("y",)):
        self.arrays = [array_of(blob) for blob in inputs.values()]
        self.net = ops, inputs, weights, outputs
        workspace = Workspace()
        workspace.update({**inputs, **(weights or {})})
        workspace.run(NetDef(op=ops))
        self.expected = [array_of(workspace[name]) for name in outputs]

    @cached_property
    def graph(self):
        return graph_of(*self.net)

    def fixed_plan(self, threads=1):
        return lower(graph_of(*self.net, open_sizes=False), Options(threads))

    def executables(self, winograd=True):
        """One for each variant."""
        with mock.patch.object(builder, "GRAIN", 1):
            plan = lower_apart(self.graph, Options(3, winograd))
        with mock.patch.object(native, "lower", lambda *_: plan):
            return [NativeCompiler(Options(3, winograd), v)(self.graph) for v in VARIANTS]

    def check(self, *kernels, tolerance=1e-5, winograd=True):
        """These kernels are used, and each variant matches the reference, whole and in parts.
        So does the numpy back end."""
        timings = []
        with unwritten_memory_as_nan():
            for variant, executable in zip(VARIANTS, self.executables(winograd), strict=True):
                # With no team a call has one part. A team of one runs its parts in turn.
                for team in SimpleNamespace(address=None), library.Team(variant.library, 1):
                    executable.compiler.team, executable._idle = team, []
                    self.compare(run(executable, self.arrays, timings), tolerance, variant.name)
        self.compare(run(NumpyExecutable(self.graph), self.arrays), max(tolerance, 1e-5), "numpy")
        used = {timing.kernel for timing in timings}
        assert used >= set(kernels) and "reference" not in used
        return used

    def compare(self, results, tolerance=1e-5, note=""):
        for result, expected in zip(results, self.expected, strict=True):
            assert (result.shape, result.dtype) == (expected.shape, expected.dtype)
            np.testing.assert_allclose(result, expected, tolerance, tolerance, err_msg=note)


def lower_apart(graph, options):
    """Each buffer is an allocation of its own, so that a sanitizer sees any access beyond it."""
    plan = lower(graph, options)
    for buffer in plan.offsets:
        buffer.role = "variable"
    plan.offsets.clear()
    return plan


@contextmanager
def unwritten_memory_as_nan():
    def allocate(nbytes):
        return np.full(nbytes, 255, np.uint8)

    with (
        mock.patch.object(native, "allocate", allocate),
        mock.patch.object(packing.Packer, "take", staticmethod(allocate)),
    ):
        yield


def random_case(seed):
    """A small net that shares blobs, overwrites them, and splits and joins channels."""
    rng = np.random.default_rng(seed)
    x = normal(rng, rng.integers(1, 3), rng.integers(2, 20), *rng.integers(2, 12, 2))
    channels, ops, weights = {"x": x.shape[1]}, [], {}
    for index in range(12):
        a, b = rng.choice(list(channels), 2)
        name, count = str(rng.choice([a, f"v{index}", f"v{index}"])), channels[a]
        match rng.choice(["conv", "conv", "join", "join", "split", "pool", "unary", "sum"]):
            case "conv":
                count = int(rng.choice([channels[b], rng.integers(2, 30)]))
                side = rng.choice([1, 3])
                w = normal(rng, count, channels[a], side, side)
                weights[f"w{index}"] = w / w[0].size ** 0.5
                ops.append(op("Conv", f"{a} w{index}", name, kernel=side, pad=side // 2))
            case "join":
                count += channels[b]
                ops.append(op("Concat", f"{a} {b}", f"{name} sizes"))
            case "split" if count > 1:
                count = channels[a] // 2
                split = [channels[a] - count, count]
                ops.append(op("Split", a, f"rest {name}", split=split))
            case "pool":
                ops.append(op(rng.choice(["MaxPool", "AveragePool"]), a, name, kernel=3, pad=1))
            case "sum" if channels[b] == count:
                ops.append(op("Sum", f"{a} {b}", name))
            case _:
                ops.append(op(rng.choice(["Relu", "Tanh", "Softmax"]), a, name))
        channels[name] = count
    ops.append(op("Concat", " ".join(list(channels)[-3:]), "y sizes"))
    return Case(ops, {"x": x}, weights)
