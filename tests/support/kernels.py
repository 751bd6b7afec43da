"""Runs small nets on the C kernels and on the reference, under conditions that expose faults."""

import ctypes
import os
from pathlib import Path
from unittest import mock

import numpy as np
import pytest

from interpreter import executor
from interpreter.shapes import phantom
from interpreter.workspace import Workspace
from netdef.proto import NetDef
from netdef.tensors import Int8Tensor, array_of
from predictor.backends import native, native_library
from predictor.backends.native_library import ABSENT, Job, Place, StepTable, Team
from predictor.graph.optimise import static_graph
from predictor.plan import builder
from predictor.plan.lower import lower
from predictor.plan.steps import Step
from tests.support.nets import op


def _variants():
    if paths := os.environ.get("NETBREW_TEST_LIBRARIES"):  # checks/ builds others
        return [native_library.open_library(Path(path))[0] for path in paths.split(os.pathsep)]
    return [] if native.missing() else native_library.variants()


VARIANTS = _variants()
needs_library = pytest.mark.skipif(not VARIANTS, reason="the kernels are not built")


def normal(rng, *shape):
    return rng.standard_normal(shape, np.float32)


def _stand_in(blob):
    array = phantom(array_of(blob).shape, array_of(blob).dtype)
    return Int8Tensor(array, blob.scale, blob.zero_point) if isinstance(blob, Int8Tensor) else array


class Case:
    """A net whose result is the blob y."""

    def __init__(self, ops, inputs, weights=None, outputs=("y",)):
        weights = weights or {}
        self.arrays = [array_of(blob) for blob in inputs.values()]
        phantoms = {name: _stand_in(blob) for name, blob in inputs.items()}
        self.graph = static_graph(map(executor.Step, ops), weights, phantoms, outputs)

        workspace = Workspace()
        workspace.update({**inputs, **weights})
        workspace.run(NetDef(op=ops))
        self.expected = [array_of(workspace[name]) for name in outputs]

    def check(self, *kernels, tolerance=1e-5, winograd=True):
        """These kernels are used, and each variant matches the reference, whole and in parts."""
        with mock.patch.object(builder, "GRAIN", 1):
            plan = lower(self.graph, threads=3, winograd=winograd)
        assert all(isinstance(step, Step) for step in plan.steps)
        used = {step.kernel for step in plan.steps}
        assert used >= set(kernels)
        for variant in VARIANTS:
            for team in None, Team(variant.library, 1):
                self.compare(run_apart(plan, self.arrays, variant, team), tolerance, variant.name)
        return used

    def compare(self, results, tolerance=1e-5, note=""):
        for result, expected in zip(results, self.expected, strict=True):
            assert (result.shape, result.dtype) == (expected.shape, expected.dtype)
            np.testing.assert_allclose(result, expected, tolerance, tolerance, err_msg=note)


def run_apart(plan, inputs, variant, team):
    """Each buffer is an allocation of its own, so that a sanitizer sees any access beyond it, and
    starts as NaN, so that a read of what was never written shows in the result."""
    memory = {view.buffer: array.copy() for view, array in zip(plan.inputs, inputs, strict=True)}
    steps = plan.packing + plan.steps
    for view in (view for step in steps for view in step.operands if view):
        buffer = view.buffer
        if buffer.constant is not None:
            memory[buffer] = buffer.constant.copy()
        elif buffer not in memory:
            memory[buffer] = np.full(buffer.nbytes, 255, np.uint8).view(buffer.dtype)

    block = {buffer: index for index, buffer in enumerate(memory)}

    def place(view):
        return Place(block[view.buffer], view.offset * view.dtype.itemsize) if view else ABSENT

    table = StepTable(variant, len(steps))
    for index, step in enumerate(steps):
        table.put(index, step, list(map(place, step.operands)))
    blocks = (ctypes.c_void_p * len(memory))(*(array.ctypes.data for array in memory.values()))
    job = Job(variant.address, *map(ctypes.addressof, (table.steps, blocks)), team and team.address)
    done = 0
    while done < len(steps):
        done = variant.library.nb_run(ctypes.addressof(job), done, len(steps))
    return [memory[view.buffer].reshape(view.shape) for view in plan.outputs]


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
