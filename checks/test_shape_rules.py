"""Every shape rule agrees with what Caffe2 computed, on every recorded case."""

import runpy

import numpy as np
import pytest

from interpreter.executor import Environment, Program
from interpreter.registry import operators
from interpreter.shapes import infer_step, phantom
from netdef.proto import NetDef
from netdef.tensors import Int8Tensor, describe

WITH_RULES = sorted(name for name, operator in operators().items() if operator.shape)


@pytest.fixture(scope="module")
def recorded(shared):
    """A function from an operator's name to those of its cases that Caffe2 ran."""
    load = runpy.run_path(str(shared / "conformance" / "run.py"))["load"]

    def cases(name):
        path = shared / "conformance" / "cases" / f"{name}.npz"
        return [case for case in load(path) if not case["raises"]] if path.exists() else []

    return cases


def hidden(blob, reveal_integers):
    """The blob without its values. Integers may be sizes, which some rules have to read."""
    if isinstance(blob, Int8Tensor):
        return Int8Tensor(hidden(blob.data, False), blob.scale, blob.zero_point)
    if not isinstance(blob, np.ndarray) or (reveal_integers and blob.dtype.kind == "i"):
        return blob
    return phantom(blob.shape, blob.dtype)


def comparisons(name, case):
    """What the rule says of each output, and what was recorded or, failing that, computed."""
    environment = Environment(dict(case["inputs"]))
    steps = Program(NetDef.FromString(case["net"])).steps
    for step in steps:
        inputs = [environment.blobs[blob] for blob in step.inputs]
        with np.errstate(all="ignore"):
            step.run(environment)
        if step.op.type != name:
            continue
        answers = {**environment.blobs, **(case["outputs"] if step is steps[-1] else {})}
        for reveal_integers in (False, True):
            inferred = infer_step(step, [hidden(blob, reveal_integers) for blob in inputs])
            for output, blob in zip(step.outputs, inferred or (), strict=False):
                yield describe(blob), describe(answers[output])


def test_every_rule_gives_the_recorded_shapes_and_types(recorded):
    wrong, compared = {}, 0
    for name in WITH_RULES:
        for case in recorded(name):
            for inferred, actual in comparisons(name, case):
                compared += 1
                if inferred != actual:
                    wrong.setdefault(name, f"{inferred}, not {actual}, for {case['text']}")
    assert not wrong, "\n".join(wrong.values())
    assert compared > 10_000
