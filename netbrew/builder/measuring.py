"""What scripts ask about their nets: the blobs' shapes, and the operators' times."""

import time
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from interpreter.executor import Program, Step
from interpreter.shapes import infer, phantom
from interpreter.workspace import Workspace, as_net
from netdef.proto import TensorProto
from netdef.tensors import Blob, array_of, code_of, dtype_of


def phantoms(shapes: Mapping[Any, Sequence[int]], types: Mapping[Any, int]) -> dict[str, Blob]:
    """Stand-ins for blobs of these shapes, which are float32 unless `types` has a code."""
    return {
        str(name): phantom(shape, dtype_of(types.get(name, TensorProto.FLOAT)))
        for name, shape in shapes.items()
    }


def shapes_and_types(
    nets: Iterable[Any], given: Mapping[str, Blob]
) -> tuple[dict[str, list[int]], dict[str, int]]:
    """The shape and type code of each blob that follows from `given`, without running the nets."""
    blobs = infer((op for net in nets for op in as_net(net).op), given)
    held = {name: array_of(b) for name, b in blobs.items()}
    tensors = {name: blob for name, blob in held.items() if isinstance(blob, np.ndarray)}
    return (
        {name: list(tensor.shape) for name, tensor in tensors.items()},
        {name: code_of(tensor.dtype) for name, tensor in tensors.items()},
    )


def benchmark(
    workspace: Workspace, program: Program, warmup_runs: int, runs: int, each_operator: bool
) -> list[float]:
    """Print and return the milliseconds per run: of the net, and then of each operator."""
    for _ in range(warmup_runs):
        workspace.run(program)
    spent = dict.fromkeys(program.steps, 0.0)
    last = time.perf_counter()

    def charge(step: Step) -> None:
        nonlocal last
        now = time.perf_counter()
        spent[step] += (now - last) * 1000 / runs
        last = now

    for _ in range(runs):
        program.run(workspace.environment, after=charge)
    total = sum(spent.values())
    print(f"{program.net.name}: {total:.3f} ms per run")
    if not each_operator:
        return [total]
    by_type: Counter[str] = Counter()
    for step, milliseconds in spent.items():
        by_type.update({step.op.type: milliseconds})
    for kind, milliseconds in by_type.most_common():
        print(f"{milliseconds:10.3f} ms  {kind}")
    return [total, *spent.values()]
