"""Every operator, with each integer of its arguments and inputs in turn made extreme."""

import resource
import runpy
from pathlib import Path

import numpy as np
import pytest

from interpreter.executor import Environment, Program
from interpreter.registry import operators
from netdef.arguments import arguments_of, set_argument
from netdef.errors import NetbrewError
from netdef.limits import limits
from netdef.proto import NetDef

EXTREMES = (0, -9, 10**5, 2**31 - 1)
TENSOR_BYTES, SPARE_BYTES = 4 << 20, 512 << 20


@pytest.fixture
def capped(monkeypatch):
    """With low limits, an operator that does not ask them runs out of memory."""
    monkeypatch.setattr(limits, "tensor_bytes", TENSOR_BYTES)
    monkeypatch.setattr(limits, "iterations", 100)
    import scipy.special  # noqa: F401 (loading it takes address space)

    usual = resource.getrlimit(resource.RLIMIT_AS)
    used = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (used + SPARE_BYTES, usual[1]))
    yield
    resource.setrlimit(resource.RLIMIT_AS, usual)


def extremes_of(value):
    if isinstance(value, int):
        yield from EXTREMES
    elif isinstance(value, np.ndarray) and value.dtype.char in "ilq" and value.size:
        for extreme in EXTREMES:
            last = value.copy()
            last.flat[-1] = extreme
            yield from (last, np.full_like(value, extreme))


def edits_of(kind, cases):
    """What was changed, the net and its inputs. Each argument and input is changed in one case."""
    unset = {k.name: 0 for k in operators()[kind].schema.keywords if k.annotation is int}
    done = set()
    for case in cases:
        net, inputs = NetDef.FromString(case["net"]), case["inputs"]
        op = next((op for op in net.op if op.type == kind), None)
        if op is None or case["raises"] or not all(x.size for x in inputs.values()):
            continue
        for place, name in enumerate(op.input):
            for extreme in () if place in done else extremes_of(inputs.get(name)):
                done.add(place)
                yield f"input {place}", net, inputs | {name: extreme}
        given = arguments_of(op)
        for name, value in (unset | given).items():
            for extreme in () if name in done else extremes_of(value):
                done.add(name)
                set_argument(op, name, extreme)
                yield name, net, inputs
                set_argument(op, name, given.get(name))


def overreaches(net, inputs):
    environment = Environment(dict(inputs))
    try:
        Program(net).run(environment)
    except NetbrewError as error:
        return isinstance(error.__cause__, MemoryError)
    return any(getattr(blob, "nbytes", 0) > TENSOR_BYTES for blob in environment.blobs.values())


def test_each_gives_an_answer_or_an_error_within_the_limits(shared, capped):
    load = runpy.run_path(str(shared / "conformance" / "run.py"))["load"]
    faults, count = set(), 0
    for path in sorted((shared / "conformance" / "cases").glob("*.npz")):
        if path.stem not in operators():
            continue
        for changed, net, inputs in edits_of(path.stem, load(path)):
            count += 1
            if overreaches(net, inputs):
                faults.add(f"{path.stem}: {changed}")
    assert not faults
    assert count > 3000
