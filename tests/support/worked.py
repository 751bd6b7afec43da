"""Cases of one operator each, whose answers are worked out by hand."""

import numpy as np
import pytest

from interpreter.executor import Environment, Step
from interpreter.shapes import infer_step, phantom
from netdef.arguments import make_operator
from netdef.errors import LimitError, OperatorError
from netdef.tensors import as_tensor, read_only

_NARROWED = {"d": np.float32, "l": np.int32, "q": np.int32}


def tensor(value):
    """Python's floats become float32, and its integers int32. Arrays keep their type."""
    array = as_tensor(value)
    if not isinstance(value, np.ndarray | np.generic):
        array = array.astype(_NARROWED.get(array.dtype.char, array.dtype))
    return read_only(array)


def step(kind, inputs, outputs, arguments):
    names = [f"x{i}" for i in range(len(inputs))], [f"y{i}" for i in range(outputs)]
    return Step(make_operator(kind, *names, **arguments))


def compute(kind, *inputs, outputs=1, **arguments):
    with np.errstate(all="ignore"):
        return step(kind, inputs, outputs, arguments).compute([*map(tensor, inputs)], Environment())


def case(kind, *inputs, gives, **arguments):
    """`gives` is the output, or a tuple of them."""
    outputs = gives if isinstance(gives, tuple) else (gives,)
    return pytest.param((kind, inputs, outputs, arguments), id=kind)


def check(worked):
    """The operator gives those outputs, and its shape rule, if it can tell, their shapes."""
    kind, inputs, outputs, arguments = worked
    results = compute(kind, *inputs, outputs=len(outputs), **arguments)
    for result, expected in zip(results, map(tensor, outputs), strict=True):
        assert (result.dtype, result.shape) == (expected.dtype, expected.shape)
        if expected.dtype.kind == "f":
            np.testing.assert_allclose(result, expected, rtol=1e-5, atol=1e-6)
        else:
            np.testing.assert_array_equal(result, expected)
    phantoms = [phantom(x.shape, x.dtype) for x in map(tensor, inputs)]
    inferred = infer_step(step(kind, inputs, len(outputs), arguments), phantoms)
    for guess, result in zip(inferred or (), results, strict=False):
        assert (guess.dtype, guess.shape) == (result.dtype, result.shape)


def mistake(kind, *inputs, says, **arguments):
    return pytest.param((kind, inputs, says, arguments), id=f"{kind}: {says}")


def check_refused(worked):
    kind, inputs, says, arguments = worked
    with pytest.raises((OperatorError, LimitError), match=says):
        compute(kind, *inputs, **arguments)


def do(workspace, kind, inputs="", outputs="", **arguments):
    """Run one operator on the blobs of those names, and list what it wrote."""
    workspace.run(make_operator(kind, inputs.split(), outputs.split(), **arguments))
    written = [workspace[name] for name in outputs.split()]
    return [blob.tolist() if isinstance(blob, np.ndarray) else blob for blob in written]
