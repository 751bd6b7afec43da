"""Operators that call a script's own functions.

A net holds only a random token. The functions stay in the process that built the net, so no file
can name code to run.
"""

import math
import secrets
from collections.abc import Iterable, MutableMapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from interpreter.executor import Context
from interpreter.gradients import Backward, set_rule
from interpreter.handles import WorkspaceHandle
from interpreter.ownership import UPDATING
from interpreter.registry import operator
from netdef.arguments import arguments_of
from netdef.limits import check_size
from netdef.proto import OperatorDef, TensorProto
from netdef.tensors import Blob, Shape, Tensor, as_tensor, dtype_of


class TensorHandle:
    """A blob in a callback. A write through `data`, `feed` or `reshape` changes the blob itself."""

    def __init__(self, blobs: MutableMapping[str, Blob], name: str) -> None:
        self._blobs, self._name = blobs, name
        self._own: Tensor | None = None  # the copy that the callback may write to
        self._original: Tensor | None = None

    @property
    def data(self) -> Tensor:
        with UPDATING:
            blob = self._blobs.get(self._name)
            if blob is not None and not isinstance(blob, np.ndarray):
                return np.array(blob)
            if self._own is None or blob is not self._own:
                # Other blobs, or a caller, may share the array's memory.
                self._store(self.fetch())
                self._original = blob
            assert self._own is not None
            return self._own

    @data.setter
    def data(self, value: ArrayLike) -> None:
        self.feed(value)

    @property
    def shape(self) -> Shape:
        return self._read().shape

    def fetch(self) -> Tensor:
        return self._read().copy()

    def feed(self, value: ArrayLike) -> None:
        self._store(as_tensor(value).copy())

    def init(self, dims: Iterable[int], data_type: int = TensorProto.FLOAT) -> None:
        if self._read().dtype == dtype_of(data_type):
            self.reshape(dims)
        else:
            self._store(np.zeros(check_size(dims), dtype_of(data_type)))

    def reshape(self, dims: Iterable[int]) -> None:
        shape, data = check_size(dims), self.data
        fits = math.prod(shape) == data.size
        self._store(data.reshape(shape) if fits else np.resize(data, shape))

    def _read(self) -> Tensor:
        blob = self._blobs.get(self._name)
        return np.zeros(0, np.float32) if blob is None else np.asarray(blob)

    def _store(self, tensor: Tensor) -> None:
        with UPDATING:
            self._own = self._blobs[self._name] = tensor
        self._original = None

    def _release(self) -> None:
        """Put back an array that was only read, so that what is cached for it stays valid."""
        with UPDATING:
            own, original = self._own, self._original
            if own is None or original is None:
                return
            if np.array_equal(own, original) and self._blobs.get(self._name) is own:
                self._blobs[self._name] = original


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
        step, blobs = context.step, context.environment.blobs
        for name, blob in zip(step.inputs, inputs, strict=True):
            blobs.setdefault(name, blob)
        for name in step.created:
            if not isinstance(blobs.get(name), np.ndarray):
                blobs[name] = np.zeros(0, np.float32)
        handles = {name: TensorHandle(blobs, name) for name in (*step.inputs, *step.outputs)}
        extra = [WorkspaceHandle(context.environment)] if self.pass_workspace else []
        function([handles[x] for x in step.inputs], [handles[y] for y in step.outputs], *extra)
        for handle in handles.values():
            handle._release()
        return [blobs[name] for name in step.outputs]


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
