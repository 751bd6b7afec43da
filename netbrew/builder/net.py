"""A NetDef under construction."""

import difflib
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from exporter.inference import forward_operators
from interpreter.gradients import GradientSlice
from interpreter.ops.python import register_callbacks
from interpreter.registry import operators
from netbrew.builder.backward import add_backward_pass
from netbrew.builder.naming import BlobIndex, Numbering, UniqueNames
from netbrew.builder.references import (
    BlobName,
    BlobReference,
    Blobs,
    create_operator,
    listed,
    reference,
    references,
)
from netbrew.builder.scopes import current_device, require, scoped
from netdef.arguments import make_argument
from netdef.dataflow import free_blobs, sub_nets
from netdef.fills import fill_operators
from netdef.proto import DeviceOption, NetDef, OperatorDef
from netdef.proto.caffe2_pb2 import PROTO_CUDA, PROTO_IDEEP, PROTO_MKLDNN
from netdef.tensors import as_tensor

_net_names = UniqueNames()


class Net:
    """Every operator is a method: `net.Relu("x", "y")` adds one and returns its output.

    The outputs may be names, a count, or left out. A blob that is read before it is written
    becomes an external input. Each net of a process gets a name of its own.
    """

    def __init__(self, name_or_proto: str | NetDef, inplace: bool = False) -> None:
        self._proto = NetDef()
        if not isinstance(name_or_proto, NetDef):
            self._proto.name = name_or_proto
        elif inplace:
            self._proto = name_or_proto
        else:
            self._proto.CopyFrom(name_or_proto)
        self._proto.name = _net_names.claim(self._proto.name)
        self._known: BlobIndex | None = None
        self._numbering = Numbering()
        self._reserved: set[str] = set()

    def Proto(self) -> NetDef:
        """The message itself. Edits to it count."""
        self._known = None
        return self._proto

    def Name(self) -> str:
        return self._proto.name

    def __str__(self) -> str:
        return self._proto.name

    # Adding operators

    def __getattr__(self, kind: str) -> Callable[..., Any]:
        if kind.startswith("_"):
            raise AttributeError(kind)
        if kind not in operators():
            similar = " or ".join(difflib.get_close_matches(kind, operators()))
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
        self, f: Any, grad_f: Any = None, *, pass_workspace: bool = False, **arguments: Any
    ) -> Callable[..., Any]:
        """An operator that calls `f(inputs, outputs)`. It runs in this process only."""
        token = register_callbacks(f, grad_f, pass_workspace)
        return partial(self._add, "Python", token=token, **arguments)

    def LogInfo(self, *msg_or_blobs: str | BlobReference) -> None:
        for item in msg_or_blobs:
            self.Print(item if isinstance(item, BlobReference) else self.Const(item), [])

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
            refer(name): refer(found)
            if isinstance(found, str)
            else GradientSlice(*map(refer, found))
            for name, found in add_backward_pass(self.Proto(), seeds, skip).items()
        }

    def DeduplicateGradientSlices(self, g: GradientSlice, aggregator: str = "sum") -> GradientSlice:
        """The same sparse gradient with each index once, by the "sum" or the "mean"."""
        if aggregator.lower() not in ("sum", "mean"):
            raise ValueError(f"the aggregator should be 'sum' or 'mean', not {aggregator!r}")
        indices, places = self.Unique(g.indices, 2)
        [values] = listed(self._add(f"UnsortedSegment{aggregator.title()}", [g.values, places], 1))
        return GradientSlice(indices, values)

    # Names

    @property
    def _index(self) -> BlobIndex:
        self._known = self._known or BlobIndex(self._proto)
        return self._known

    def BlobIsDefined(self, blob: object) -> bool:
        return str(blob) in self._index.defined

    def UsedBlobNames(self) -> set[str]:
        return self._index.defined.union(name for op in self._proto.op for name in op.input)

    def UsesBlob(self, blob: object) -> bool:
        name = str(blob)
        return name in self._index.inputs or any(name in op.input for op in self._proto.op)

    def GetBlobRef(self, blob_name: object) -> BlobReference:
        if not self.BlobIsDefined(blob_name):
            raise KeyError(f"the net {self.Name()!r} has no blob {str(blob_name)!r}")
        return BlobReference(blob_name, self)

    def NextName(self, prefix: str | None = None, output_id: int | None = None) -> str:
        """A name, not yet scoped, that no blob of this net has."""
        if not prefix:
            return self._reserve(f"{self}_blob_", lambda n: f"{self}_blob_{n}")
        stem, end = f"{self}/{prefix}", "" if output_id is None else f":{output_id}"
        return self._numbering.free(
            scoped(stem + end),
            lambda n: f"{stem}_{n + 1}{end}" if n else stem + end,
            lambda name: self.BlobIsDefined(scoped(name)),
        )

    def NextBlob(self, prefix: object = "unnamed") -> BlobReference:
        """A new blob: `prefix`, or `prefix_auto_0` and so on if that is taken."""
        stem = str(prefix)
        return BlobReference(self._reserve(stem, lambda n: f"{stem}_auto_{n - 1}" if n else stem))

    def NextScopedBlob(self, prefix: str = "unnamed") -> BlobReference:
        return self.NextBlob(scoped(prefix))

    def _reserve(self, stem: str, spell: Callable[[int], str]) -> str:
        name = self._numbering.free(
            stem, spell, lambda name: name in self._reserved or self.BlobIsDefined(name)
        )
        self._reserved.add(name)
        return name

    # External inputs and outputs

    @property
    def external_inputs(self) -> list[BlobReference]:
        return [BlobReference(name, self) for name in self._proto.external_input]

    @property
    def external_outputs(self) -> list[BlobReference]:
        return [BlobReference(name, self) for name in self._proto.external_output]

    def is_external_input(self, blob: object) -> bool:
        return str(blob) in self._index.inputs

    def _declare(self, names: Iterable[str]) -> None:
        for name in names:
            self._index.inputs.add(name)
            self._index.defined.add(name)
            self._proto.external_input.append(name)

    def AddExternalInput(self, *inputs: object) -> Any:
        for blob in inputs:
            require(not self.is_external_input(blob), f"{str(blob)!r} is an input already")
            self._declare([str(blob)])
        declared = [BlobReference(blob, self) for blob in inputs]
        return declared[0] if len(declared) == 1 else declared

    def AddExternalOutput(self, *outputs: object) -> None:
        for blob in outputs:
            require(self.BlobIsDefined(blob), f"the net has no blob {str(blob)!r} to output")
        self._proto.external_output.extend(map(str, outputs))

    AddExternalInputs = AddExternalInput
    AddExternalOutputs = AddExternalOutput

    def AddScopedExternalInputs(self, *inputs: str) -> Any:
        return self.AddExternalInput(*map(reference, inputs))

    def AddScopedExternalOutputs(self, *outputs: str) -> None:
        self.AddExternalOutput(*map(reference, outputs))

    # Whole nets

    def AppendNet(self, net: "Net", device_option: DeviceOption | None = None) -> "Net":
        """Add another net's operators, with its inputs and outputs."""
        other = NetDef()
        other.CopyFrom(net._proto)
        self._declare(name for name in other.external_input if not self.BlobIsDefined(name))
        outputs = dict.fromkeys([*self._proto.external_output, *other.external_output])
        self._proto.external_output[:] = list(outputs)
        for op in other.op if device_option else ():
            op.device_option.CopyFrom(device_option or DeviceOption())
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
        copy = NetDef()
        copy.CopyFrom(self._proto)
        copy.name = name
        if op_id_mask is not None:
            del copy.op[:]
            copy.op.extend(self._proto.op[position] for position in op_id_mask)
        rename_blobs(copy, {str(old): str(new) for old, new in (blob_remap or {}).items()})
        if update_external_list:
            written = {name for op in copy.op for name in op.output}
            copy.external_input[:] = free_blobs(copy.op)
            copy.external_output[:] = [name for name in copy.external_output if name in written]
        return Net(copy, inplace=True)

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
        ops = forward_operators(self._proto.op, names, wanted)
        part = NetDef(name=name, op=ops, external_input=free_blobs(ops), external_output=wanted)
        inner = {blob: f"{name}/{blob}" for op in ops for blob in op.output if name}
        rename_blobs(part, inner | names)
        clone = Net(part, inplace=True)
        return clone, clone.external_outputs

    # Hints, which are recorded for real Caffe2

    def RunAllOnGPU(self, gpu_id: int = 0, use_cudnn: bool = False) -> None:
        self._proto.device_option.CopyFrom(DeviceOption(device_type=PROTO_CUDA, device_id=gpu_id))
        for op in self._proto.op if use_cudnn else ():
            op.engine = "CUDNN"

    def RunAllOnMKL(self) -> None:
        self._proto.device_option.CopyFrom(DeviceOption(device_type=PROTO_MKLDNN))

    def RunAllOnIDEEP(self) -> None:
        self._proto.device_option.CopyFrom(DeviceOption(device_type=PROTO_IDEEP))

    def set_rand_seed(
        self, seed: int = 100, sequence_seed: bool = True, seed_on_op_def: bool = False
    ) -> None:
        """Seed the operators added so far: each differently, unless not `sequence_seed`."""
        for position, op in enumerate(self._proto.op):
            op.device_option.random_seed = seed + position * (sequence_seed or seed_on_op_def)


def rename_blobs(net: NetDef, names: Mapping[str, str]) -> None:
    """Rename blobs wherever the net, or a branch or loop in it, mentions them."""
    lists = [net.external_input, net.external_output]
    for op in net.op:
        lists += [op.input, op.output, op.control_input]
        for inner in sub_nets(op) if op.type in ("If", "While") else ():
            rename_blobs(inner, names)
    for blobs in lists:
        blobs[:] = [names.get(name, name) for name in blobs]
