"""A NetDef under construction."""

import inspect
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from interpreter.backward import add_backward_pass
from interpreter.gradients import GradientSlice
from interpreter.registry import operators
from netbrew.builder.cloning import copy_of, part_of, refresh_declarations, rename_blobs
from netbrew.builder.net_records import NetRecords
from netbrew.builder.references import (
    BlobName,
    BlobReference,
    Blobs,
    create_operator,
    listed,
    references,
)
from netbrew.builder.scopes import current_device, require
from netdef.arguments import make_argument
from netdef.dataflow import sub_nets
from netdef.fills import fill_operators
from netdef.proto import DeviceOption, OperatorDef
from netdef.proto.caffe2_pb2 import PROTO_CUDA, PROTO_IDEEP, PROTO_MKLDNN
from netdef.tensors import as_tensor

_BUILDERS = ("netbrew", "netbrew.builder", "netbrew.builder.layers", "caffe2.python")


class Net(NetRecords):
    """Every operator is a method: `net.Relu("x", "y")` adds one and returns its output.

    The outputs may be names, a count, or left out. A blob that is read before it is written
    becomes an external input. Each net of a process gets a name of its own.
    """

    # Adding operators

    def __getattr__(self, kind: str) -> Callable[..., Any]:
        if kind.startswith("_"):
            raise AttributeError(kind)
        if kind not in operators():
            from difflib import get_close_matches

            similar = " or ".join(get_close_matches(kind, operators()))
            advice = f"; did you mean {similar}?" if similar else ""
            raise AttributeError(f"netbrew has no operator {kind!r}{advice}")
        return partial(self._add, kind)

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *operators()]

    def _add(
        self, kind: str, /, inputs: Blobs, outputs: Blobs | int | None = None, **kw: Any
    ) -> Any:
        if outputs is None:
            outputs = self.NextName(kind)
        elif isinstance(outputs, int):
            outputs = [self.NextName(kind, position) for position in range(outputs)]
        op = create_operator(kind, inputs, outputs, **kw)
        self._declare(name for name in op.input if not self.BlobIsDefined(name))
        self._origins[len(self._proto.op)] = _calling_line()
        self.extend_ops([op])
        results = tuple(BlobReference(name, self) for name in op.output)
        return results if len(results) > 1 else results[0] if results else None

    def extend_ops(self, new_ops: Iterable[OperatorDef]) -> None:
        for op in new_ops:
            self._index.defined.update(op.output)
            self._proto.op.append(op)

    def Const(
        self, array: ArrayLike, blob_out: Blobs | None = None, dtype: DTypeLike | None = None
    ) -> BlobReference:
        """A blob with these values. Floating point is float32 unless `dtype` says otherwise."""
        tensor = as_tensor(np.asarray(array, dtype))
        if dtype is None and tensor.dtype.kind == "f":
            tensor = tensor.astype(np.float32)
        [name] = references(blob_out or self.NextName("GivenTensorFill", 0))
        for op in fill_operators(str(name), tensor):
            op.MergeFrom(OperatorDef(device_option=current_device()))
            self.extend_ops([op])
        return BlobReference(name, self)

    def Python(
        self,
        f: Any,
        grad_f: Any = None,
        python_func_type: Any = None,
        pass_workspace: bool = False,
        **arguments: Any,
    ) -> Callable[..., Any]:
        """An operator that calls `f(inputs, outputs)`. It runs in this process only."""
        from interpreter.ops.python import register_callbacks

        token = register_callbacks(f, grad_f, pass_workspace, python_func_type)
        return partial(self._add, "Python", token=token, **arguments)

    def LogInfo(self, *msg_or_blobs: str | BlobReference) -> None:
        for item in msg_or_blobs:
            self.Print(item if isinstance(item, BlobReference) else self.Const(item), [])

    def PopulateProtoWithFileName(self) -> None:
        """Name each operator after the line that added it, as `file:line:function`."""
        for position, op in enumerate(self._proto.op):
            op.name = self._origins.get(position, op.name)

    def AddArgument(self, arg_name: str, arg_value: Any) -> None:
        self._proto.arg.append(make_argument(arg_name, arg_value))

    def AddGradientOperators(
        self, ys: Blobs | Mapping[BlobName, BlobName | None], skip: int = 0
    ) -> dict[BlobReference, Any]:
        """Add the backward pass from `ys`, and return each blob's gradient.

        `ys` are losses, or map outputs to the blobs that hold their gradients. The first `skip`
        operators are left out.
        """
        given = ys if isinstance(ys, Mapping) else dict.fromkeys(listed(ys))
        seeds = {str(y): None if dy is None else str(dy) for y, dy in given.items()}
        refer = partial(BlobReference, net=self)
        return {
            refer(name): refer(dx) if isinstance(dx, str) else GradientSlice(*map(refer, dx))
            for name, dx in add_backward_pass(self.Proto(), seeds, skip).items()
        }

    def DeduplicateGradientSlices(self, g: GradientSlice, aggregator: str = "sum") -> GradientSlice:
        """The same sparse gradient, with repeated indices merged by "sum" or "mean"."""
        if aggregator.lower() not in ("sum", "mean"):
            raise ValueError(f"the aggregator should be 'sum' or 'mean', not {aggregator!r}")
        indices, places = self.Unique(g.indices, 2)
        [values] = listed(self._add(f"UnsortedSegment{aggregator.title()}", [g.values, places], 1))
        return GradientSlice(indices, values)

    # Whole nets

    def AppendNet(self, net: "Net", device_option: DeviceOption | None = None) -> "Net":
        """Add another net's operators, with its inputs and outputs."""
        other = copy_of(net._proto)
        self._declare(name for name in other.external_input if not self.BlobIsDefined(name))
        outputs = dict.fromkeys([*self._proto.external_output, *other.external_output])
        self._proto.external_output[:] = list(outputs)
        if device_option:
            for op in other.op:
                op.device_option.CopyFrom(device_option)
        self.extend_ops(other.op)
        return self

    def Clone(
        self,
        name: str,
        blob_remap: Mapping[Any, Any] | None = None,
        op_id_mask: Iterable[int] | None = None,
        *,
        keep_schema: bool = True,
        update_external_list: bool = False,
    ) -> "Net":
        """A copy, with blobs renamed and only the operators at the positions in `op_id_mask`."""
        copy = copy_of(self._proto, op_id_mask)
        copy.name = name
        names = {str(old): str(new) for old, new in (blob_remap or {}).items()}
        rename_blobs(copy, names)
        if update_external_list:
            refresh_declarations(copy)
        clone = Net(copy, inplace=True)
        if keep_schema:
            clone._copy_records(self, names)
        return clone

    def ClonePartial(
        self,
        name: str,
        inputs: Mapping[BlobName, BlobName] | Iterable[Any],
        outputs: Iterable[BlobName],
    ) -> tuple["Net", list[BlobReference]]:
        """The part from `inputs`, which may map to new names, to `outputs`, under `name/`."""
        pairs = inputs.items() if isinstance(inputs, Mapping) else map(listed, inputs)
        names = {str(pair[0]): str(pair[-1]) for pair in pairs}
        wanted = list(map(str, outputs))
        for output in wanted:
            require(self.BlobIsDefined(output), f"the net has no blob {output!r} to output")
        clone = Net(part_of(self._proto, name, names, wanted), inplace=True)
        return clone, clone.external_outputs

    def reroute_tensor(
        self, tensor: BlobName, new_producer: OperatorDef, can_modify: Iterable[OperatorDef]
    ) -> None:
        """Insert an operator, whose first output those in `can_modify` read instead of `tensor`."""
        ops, readers = self.Proto().op, list(can_modify)
        feeds = [i for i, op in enumerate(ops) if set(op.output) & set(new_producer.input)]
        for op in (op for op in ops if op in readers):
            op.input[:] = [new_producer.output[0] if tensor == x else x for x in op.input]
        ops.insert(max(feeds, default=-1) + 1, new_producer)

    # Hints, which are recorded for real Caffe2

    def RunAllOnGPU(self, gpu_id: int = 0, use_cudnn: bool = False) -> None:
        recurrent = [op for op in self._proto.op if op.type == "RecurrentNetwork"]
        for net in (self._proto, *(step for op in recurrent for step in sub_nets(op))):
            net.device_option.CopyFrom(DeviceOption(device_type=PROTO_CUDA, device_id=gpu_id))
            for op in net.op if use_cudnn else ():
                op.engine = "CUDNN"

    def RunAllOnMKL(self) -> None:
        self._proto.device_option.CopyFrom(DeviceOption(device_type=PROTO_MKLDNN))

    def RunAllOnIDEEP(self) -> None:
        self._proto.device_option.CopyFrom(DeviceOption(device_type=PROTO_IDEEP))

    def set_rand_seed(
        self, seed: int = 100, sequence_seed: bool = True, seed_on_op_def: bool = False
    ) -> None:
        """Seed the operators added so far, each differently if `sequence_seed` is set."""
        for position, op in enumerate(self._proto.op):
            op.device_option.random_seed = seed + position * (sequence_seed or seed_on_op_def)


def _calling_line() -> str:
    """The `file:line:function` of the nearest caller outside netbrew."""
    frame: Any = inspect.currentframe()
    while frame.f_back and frame.f_globals.get("__package__") in _BUILDERS:
        frame = frame.f_back
    return f"{frame.f_code.co_filename}:{frame.f_lineno}:{frame.f_code.co_name}"
