"""Operators that call a script's own functions.

A net holds only a random token. The functions stay in the process that built the net, so no file
can name code to run.
"""

import secrets
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from interpreter.executor import Context
from interpreter.gradients import Backward, set_rule
from interpreter.handles import WorkspaceHandle
from interpreter.registry import operator
from netdef.arguments import arguments_of
from netdef.limits import check_size
from netdef.proto import OperatorDef, TensorProto
from netdef.tensors import Blob, Shape, Tensor, as_tensor, dtype_of


class TensorHandle:
    """A blob in a callback: read `data`, and write with `feed`, or with `reshape` and `data`."""

    def __init__(self, blob: Blob = None) -> None:
        self.data: Tensor = np.zeros(0, np.float32) if blob is None else np.array(blob)

    @property
    def shape(self) -> Shape:
        return self.data.shape

    def fetch(self) -> Tensor:
        return self.data.copy()

    def feed(self, value: ArrayLike) -> None:
        self.data = as_tensor(value).copy()

    def init(self, dims: Iterable[int], data_type: int = TensorProto.FLOAT) -> None:
        self.data = np.zeros(check_size(dims), dtype_of(data_type))

    def reshape(self, dims: Iterable[int]) -> None:
        self.data = np.resize(self.data, check_size(dims))


@dataclass(frozen=True)
class Callbacks:
    """Each callback is a function, or `(factory, args, kwargs)` to build one per operator."""

    forward: Any
    backward: Any
    pass_workspace: bool

    @classmethod
    def from_argument(cls, token: bytes) -> "Callbacks":
        if not isinstance(token, bytes) or token not in _CALLBACKS:
            raise ValueError("its function exists only in the process that built the net")
        return _CALLBACKS[token]

    def call(self, function: Any, inputs: Sequence[Blob], context: Context) -> list[Tensor]:
        if isinstance(function, tuple):
            if "function" not in context.memory:
                factory, args, kwargs = function
                context.memory["function"] = factory(*args, **kwargs)
            function = context.memory["function"]
        step = context.step
        handles = {name: TensorHandle(blob) for name, blob in zip(step.inputs, inputs, strict=True)}
        outputs = [handles.get(name) or TensorHandle() for name in step.outputs]
        extra = [WorkspaceHandle(context.environment)] if self.pass_workspace else []
        function([handles[name] for name in step.inputs], outputs, *extra)
        return [output.data for output in outputs]


_CALLBACKS: dict[bytes, Callbacks] = {}


def register_callbacks(
    forward: Any, backward: Any = None, pass_workspace: bool = False, wrapper: Any = None
) -> bytes:
    """Register the callbacks, and return their token.

    With a `wrapper`, they are the methods `forward` and `backward` of `wrapper(forward)`.
    """
    if wrapper:
        wrapped = wrapper(forward)
        forward, backward = wrapped.forward, wrapped.backward
    if not callable(forward[0] if isinstance(forward, tuple) else forward):
        raise TypeError(f"a Python operator needs a function, not {forward!r:.60}")
    token = secrets.token_hex(16).encode()
    _CALLBACKS[token] = Callbacks(forward, backward, pass_workspace)
    return token


@operator(effect="state")
def Python(*xs: Blob, token: Callbacks, context: Context) -> list[Tensor]:
    """Call the function that `net.Python` was given."""
    return token.call(token.forward, xs, context)


@operator(effect="state")
def PythonGradient(*blobs: Blob, token: Callbacks, context: Context) -> list[Tensor]:
    """Call its gradient function, with the inputs, the outputs and the outputs' gradients."""
    if token.backward is None:
        raise ValueError("net.Python was given no gradient function")
    return token.call(token.backward, blobs, context)


def _python_rule(op: OperatorDef, dys: Sequence[str], dxs: Sequence[str]) -> Backward:
    arguments = arguments_of(op)
    taken = arguments.get("grad_output_indices", range(len(dys)))
    given = arguments.get("grad_input_indices", range(len(dxs)))
    reads = [*op.input, *op.output, *(dys[i] for i in taken)]
    writes = {int(i): dxs[i] for i in given}
    backward = OperatorDef(type="PythonGradient", input=reads, output=writes.values(), arg=op.arg)
    return [backward], writes


set_rule(_python_rule, Python)
