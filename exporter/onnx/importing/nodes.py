"""ONNX's nodes as values of a Caffe2 net, one at a time."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from exporter.onnx.importing import functions, quantised
from exporter.onnx.importing.arrays import cast
from exporter.onnx.importing.graph import Value, constant, integers
from exporter.onnx.importing.old_pytorch import standard_inputs, typing_opset
from exporter.onnx.importing.reading import attributes_of, caffe2_dtype, read_tensor
from exporter.onnx.importing.scopes import STANDARD, Lost, Scope, opsets_of
from exporter.onnx.importing.sizes import partly_known
from exporter.onnx.importing.table import (
    UNCHECKED,
    SpelledOut,
    Subgraph,
    apply,
    check_attributes,
    imports,
)
from exporter.onnx.library import native, proto
from exporter.onnx.tables import FAILURES, Refusals, cached_signature, require
from exporter.onnx.type_inference import dims_of, infer_types, schema_for
from exporter.onnx.types import Dims, Unsupported
from exporter.onnx.values import serials, sources_of
from netdef.limits import check_limit
from netdef.tensors import Tensor

NEWEST_OPSET = 29
_STANDARD_OPSET = 13  # the opset that other domains' operators are expanded in
_HINTS = ("consumed_inputs", "output_sequence")  # old attributes that change no result
_UNTYPED = proto.TypeProto()


class Nodes:
    """`source` is the model's file, and `weights` are initialisers that were parsed separately."""

    def __init__(
        self, model: proto.ModelProto, source: Path | None, weights: Mapping[str, Tensor]
    ) -> None:
        self.refusals = Refusals()
        self.values: list[Value] = []
        """Every value that a node has read or written, in any scope."""
        self._source, self._weights = source, weights
        self._functions = functions.local_functions(model)
        self._repeated = 0
        """How many nodes were translated for function calls and for repeats of loop bodies."""

    def add(self, nodes: Iterable[proto.NodeProto], scope: Scope) -> None:
        check_limit("nesting", scope.depth, "the depth of functions and graphs inside each other")
        for node in nodes:
            since = next(serials)
            try:
                self._add(functions.with_attributes(node, scope.attributes), scope)
            except (Lost, *FAILURES) as error:
                if scope.is_hidden:
                    raise
                if not isinstance(error, Lost):
                    written = scope.prefix + next(filter(None, node.output), "")
                    self.refusals.add(kind_of(node), written, error, node.name)
                scope.lost.update(filter(None, node.output))
            if not scope.is_hidden:
                _sign_calls(node, scope, since)

    def read(self, name: str, scope: Scope) -> Value | None:
        if not name:
            return None
        home = scope.home_of(name)
        if name not in home.values:
            self.keep(name, constant(self.stored(name, home)), home)
        if value := home.values[name]:
            value.readers += 1
        return value

    def stored(self, name: str, scope: Scope) -> Tensor:
        lifted = None if scope.outer else self._weights.get(name)
        return read_tensor(scope.stored[name], self._source) if lifted is None else lifted

    def keep(self, name: str, value: Value, scope: Scope) -> None:
        if value.dtype == np.float16:  # Caffe2 stores these, but does not compute with them
            value = cast(value, np.float32)
            value.was_half = True
        if value.shape is None and name in scope.declared:
            declared = dims_of(scope.declared[name])  # use only the rank: the sizes are often stale
            value.shape = declared and (None,) * len(declared)
        value.name = value.name or scope.prefix + name
        scope.values[name] = value
        self.values.append(value)

    def _add(self, node: proto.NodeProto, scope: Scope) -> None:
        kind, domain = kind_of(node), "" if node.domain in STANDARD else node.domain
        opset = scope.opsets.get(domain, 0)
        schema = schema_for(node.op_type, opset, domain)
        own = self._functions.get(functions.key_of(node)) if self._functions else None
        translation = None if own else _translation_of(kind, domain)
        if translation:
            check_attributes(translation, (a.name for a in node.attribute if a.name not in _HINTS))
            require(domain or _is_known(kind, opset), f"its form in opset {opset}")
        elif not (own or functions.has_function(schema)):
            raise Unsupported("netbrew does not import this operator")
        inputs = standard_inputs(kind, [self.read(name, scope) for name in node.input])
        try:
            if not translation:
                raise SpelledOut
            results = self._translate(translation, node, inputs, scope)
        except SpelledOut:
            function = own or functions.function_of(schema, node, inputs)
            results = self._call(function, node, inputs, scope, is_hidden=not own)
        require(not any(node.output[len(results) :]), f"its output number {len(results) + 1}")
        for name, value in zip(node.output, results, strict=False):
            if name and value:
                self.keep(name, value, scope)

    def _translate(
        self,
        translation: Callable[..., Any],
        node: proto.NodeProto,
        inputs: list[Value | None],
        scope: Scope,
    ) -> Sequence[Value | None]:
        opset, is_checked = scope.opsets.get("", 0), translation not in UNCHECKED
        attributes = {
            name: self._subgraph(value, scope) if isinstance(value, proto.GraphProto) else value
            for name, value in attributes_of(node, self._source)
            if name not in _HINTS
        }
        types, operands, is_on_grid = {}, list(inputs), False
        if is_checked:
            given = {name: x for name, x in zip(node.input, inputs, strict=True) if x}
            require(not any(x.is_sequence for x in given.values()), "a sequence as its input")
            if schema_for(node.op_type, opset):
                types = infer_types(
                    _without_absent(node, given), typing_opset(node.op_type, opset), given
                )
            operands = [value and quantised.widened(value, node.op_type) for value in inputs]
            if is_on_grid := quantised.runs_on_a_grid(node.op_type, inputs, attributes):
                operands = [value and quantised.as_real(value) for value in inputs]
            self.values += (x for x, y in zip(operands, inputs, strict=True) if x and x is not y)
        while operands and operands[-1] is None:
            operands.pop()
        code = types.get(node.output[0], _UNTYPED).tensor_type.elem_type
        results = apply(
            translation,
            operands,
            attributes,
            opset=opset,
            outputs=len(node.output),
            gives=caffe2_dtype(code) if code else None,
            op_type=node.op_type,
            standard=partial(self._standard, translation, node, scope),
        )
        if is_on_grid:
            results[0] = quantised.as_bytes(results[0], caffe2_dtype(code))
        was_half = any(each.was_half for each in inputs if each)
        for i, (name, value) in enumerate(zip(node.output, results, strict=False)):
            value.was_half |= was_half
            if name and is_checked:
                value = _typed(value, types.get(name, _UNTYPED))
                if value.array is None and value.sizes is None:
                    value.sizes = partly_known(node.op_type, inputs, value)
                results[i] = _settled(value)
        return results

    def _standard(
        self,
        caller: Callable[..., Any],
        node: proto.NodeProto,
        scope: Scope,
        kind: str,
        *inputs: Value | None,
        opset: int = _STANDARD_OPSET,
    ) -> Value | None:
        """Translate a standard operator, passing on the attributes that `caller` does not take."""
        names = [f"x{i}" if x else "" for i, x in enumerate(inputs)]
        attributes = [
            a for a in node.attribute if a.name not in cached_signature(caller).parameters
        ]
        inner = proto.NodeProto(op_type=kind, input=names, output=["y"], attribute=attributes)
        self.values += filter(None, inputs)
        scope = replace(scope, opsets={"": opset})
        return self._translate(imports.entries[kind], inner, list(inputs), scope)[0]

    def _subgraph(self, graph: proto.GraphProto, outer: Scope) -> Subgraph:
        is_repeated = bool(outer.prefix)

        def translate(*inputs: Value) -> list[Value]:
            nonlocal is_repeated
            self._count(len(graph.node) if is_repeated else 0)
            is_repeated, scope = True, outer.inner()
            scope.declare(graph)
            if not len(inputs) <= len(graph.input) <= len(inputs) + len(scope.stored):
                raise ValueError(f"its graph takes {len(graph.input)} inputs, not {len(inputs)}")
            for info, value in zip(graph.input, inputs, strict=False):
                self.keep(info.name, value, scope)
            self.add(graph.node, scope)
            return [self.output(info.name, scope) for info in graph.output]

        return Subgraph(translate, len(graph.input))

    def output(self, name: str, scope: Scope) -> Value:
        if not (value := self.read(name, scope)):
            raise Unsupported(f"the output {name!r} has no value")
        return value

    def _call(
        self,
        function: proto.FunctionProto,
        node: proto.NodeProto,
        inputs: list[Value | None],
        outer: Scope,
        is_hidden: bool,
    ) -> Sequence[Value | None]:
        """Inline a function call, and return its outputs for the caller to name."""
        self._count(0 if is_hidden else len(function.node))
        if len(inputs) > len(function.input):
            raise ValueError(f"it takes {len(function.input)} inputs, but has {len(inputs)}")
        scope = Scope(
            {**outer.opsets, **opsets_of(function.opset_import)},
            outer,
            {each.name: each for each in (*function.attribute_proto, *node.attribute)},
            f"{outer.prefix}{next(filter(None, node.output), '')}/",
            is_hidden or outer.is_hidden,
            outer.depth + 1,
        )
        scope.values.update(dict.fromkeys(function.input))
        scope.values.update(zip(function.input, inputs, strict=False))
        scope.declared.update((info.name, info.type) for info in function.value_info)
        self.add(function.node, scope)
        pairs = zip(function.output, node.output, strict=False)
        results = [self.output(inner, scope) if name else None for inner, name in pairs]
        for value in results:
            if value and value.name.startswith(scope.prefix) and value not in inputs:
                value.name = ""
        return results

    def _count(self, nodes: int) -> None:
        self._repeated += nodes
        functions.check_expansion(self._repeated)


def kind_of(node: proto.NodeProto) -> str:
    return node.op_type if node.domain in STANDARD else f"{node.domain}.{node.op_type}"


def _translation_of(kind: str, domain: str) -> Callable[..., Any] | None:
    """The operator's translation, or the wildcard one for its domain."""
    return imports.get(kind) or imports.get(f"{domain}.*")


@cache
def _is_known(kind: str, opset: int) -> bool:
    """Whether the translations cover the version of the operator that this opset has."""
    if not 0 < opset <= native.defs.schema_version_map()[""][1]:
        return False
    schema = schema_for(kind, opset)
    return not schema or schema.since_version <= NEWEST_OPSET


def _without_absent(node: proto.NodeProto, given: Mapping[str, Value]) -> proto.NodeProto:
    """The node with absent inputs blanked: a function's call may omit an optional input."""
    if all(name in given or not name for name in node.input):
        return node
    names = [name if name in given else "" for name in node.input]
    return proto.NodeProto(
        op_type=node.op_type, input=names, output=node.output, attribute=node.attribute
    )


def _typed(value: Value, inferred: proto.TypeProto) -> Value:
    """The value with the type that ONNX gives it, and all that is known of its shape."""
    code = inferred.tensor_type.elem_type
    if code and not (value.was_half and code == proto.TensorProto.FLOAT16):
        value = cast(value, caffe2_dtype(code))
    if value.array is None:
        value.shape = _merged(value.shape, dims_of(inferred))
    return value


def _settled(value: Value) -> Value:
    """Fold to a constant an empty tensor, or a shape vector whose sizes are all fixed."""
    if value.array is None and value.is_fixed() and 0 in value.dims:
        return constant(np.zeros(value.fixed(), value.dtype))
    if value.sizes is not None and all(isinstance(size, int) for size in value.sizes.flat):
        return integers(value.sizes)
    return value


def _merged(ours: Dims | None, theirs: Dims | None) -> Dims | None:
    if ours is None or theirs is None or len(ours) != len(theirs):
        return theirs if ours is None else ours
    pairs = zip(ours, theirs, strict=True)
    return tuple(a if isinstance(a, int) or b is None else b for a, b in pairs)


def _sign_calls(node: proto.NodeProto, scope: Scope, since: int) -> None:
    """Record the node in its operators' `debug_info`, so that error messages can name it."""
    written = next(filter(None, node.output), "")
    place = repr(node.name) if node.name else f"writing {scope.prefix + written!r}"
    for call in sources_of(filter(None, map(scope.values.get, node.output)), since):
        call.op.debug_info = call.op.debug_info or f"ONNX {kind_of(node)} {place}"
