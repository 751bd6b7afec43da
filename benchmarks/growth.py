"""How the cost of each step grows with the size of a net: python -m benchmarks.growth [SMALL]

Each figure is CPU time for ten times the operators over that for SMALL (2,000), so 10 is linear.
"""

import sys
import tempfile
import time
from collections.abc import Callable, Iterator

import numpy as np

import netbrew
from netbrew import brew
from netbrew.inspection import inspect_model
from netdef.dataflow import free_blobs
from predictor.runtime.choice import installed_backends

WIDTH = 4


def chain(model: netbrew.ModelHelper, count: int) -> object:
    """Layers, each with weights of its own."""
    top = "x"
    for index in range(count // 2):
        top = model.net.Tanh(brew.conv(model, top, f"conv{index}", WIDTH, WIDTH, kernel=1))
    return top


def in_place(model: netbrew.ModelHelper, count: int) -> object:
    """One blob, written again and again by operators that fuse, vanish or have no kernel."""
    top = model.net.Relu("x", "y")
    for _ in range(count // 4):
        model.net.Scale(top, top, scale=1.01)
        model.net.Relu(top, top)
        model.net.Copy(top, top)
        model.net.Softsign(top, top)
    return top


def wide(model: netbrew.ModelHelper, count: int) -> object:
    """Branches that are all alive at once."""
    branches = [model.net.Scale("x", scale=1 + index / count) for index in range(count)]
    joined, _ = model.net.Concat(branches, 2, axis=1)
    return model.net.Concat([joined, model.net.Sum(branches)], 2, axis=1)[0]


def many_inputs(model: netbrew.ModelHelper, count: int) -> object:
    """An input for each operator."""
    top = "x"
    for index in range(count):
        top = model.net.Add([top, f"x{index}"], f"sum{index}")
    return top


def steps(build: Callable[..., object], count: int, folder: str) -> Iterator[str]:
    """Does each step, and then yields its name."""
    x, helper = np.ones((1, WIDTH, 2, 2), np.float32), netbrew.ModelHelper("grown")
    output = build(helper, count)
    yield "build"
    workspace = netbrew.Workspace(seed=0)
    workspace.run(helper.param_init_net)
    feeds = {name: x for name in free_blobs(helper.net.Proto().op) if name not in workspace}
    workspace.update(feeds)
    workspace.run(helper.net)
    yield "workspace"
    model = netbrew.export(workspace, helper.net, inputs=feeds, outputs=[output])
    yield "export"
    model.save(folder)
    model = netbrew.Model.load(folder)
    yield "save and load"
    inspect_model(model, {})
    yield "inspect"
    for backend in installed_backends():
        predictor = netbrew.Predictor(model, backend=backend, threads=1)
        predictor.run(feeds)
        yield f"{backend}: first answer"
        predictor.run(feeds)
        yield f"{backend}: next answer"


def seconds(build: Callable[..., object], count: int) -> dict[str, float]:
    taken, start = {}, time.process_time()
    with tempfile.TemporaryDirectory() as folder:
        for name in steps(build, count, folder):
            taken[name], start = time.process_time() - start, time.process_time()
    return taken


def main(small: int = 2000) -> None:
    for build in (chain, in_place, wide, many_inputs):
        seconds(build, 8)  # imports
        few, many = seconds(build, small), seconds(build, 10 * small)
        print(build.__name__)
        for name, taken in many.items():
            print(
                f"  {name:<25}{few[name]:8.3f} s{taken:8.3f} s{taken / few[name]:7.1f}", flush=True
            )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
