"""A whole model in one database: its parameters, and a MetaNetDef that holds its nets."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from google.protobuf.message import DecodeError

from netdef import extras
from netdef.arguments import make_operator
from netdef.dataflow import free_blobs, reads
from netdef.errors import FormatError, listing
from netdef.formats.nets import check_names
from netdef.formats.weights import add_stored
from netdef.init_net import InitNet
from netdef.proto import NetDef
from netdef.proto.metanet_pb2 import MetaNetDef
from netdef.tensors import Blob


@dataclass(frozen=True)
class Keys:
    """The names under which Caffe2 keeps the parts."""

    META_NET_DEF: str = "!!META_NET_DEF"
    PREDICTOR_DBREADER: str = "!!PREDICTOR_DBREADER"
    PARAMETERS_BLOB_TYPE: str = "PARAMETERS_BLOB_TYPE"
    INPUTS_BLOB_TYPE: str = "INPUTS_BLOB_TYPE"
    OUTPUTS_BLOB_TYPE: str = "OUTPUTS_BLOB_TYPE"
    GLOBAL_INIT_NET_TYPE: str = "GLOBAL_INIT_NET_TYPE"
    PREDICT_INIT_NET_TYPE: str = "PREDICT_INIT_NET_TYPE"
    PREDICT_NET_TYPE: str = "PREDICT_NET_TYPE"
    SINGLE_PREDICTOR: str = "SINGLE_PREDICTOR"
    MULTI_PREDICTOR: str = "MULTI_PREDICTOR"
    TRAIN_INIT_PLAN_TYPE: str = "TRAIN_INIT_PLAN_TYPE"
    TRAIN_PLAN_TYPE: str = "TRAIN_PLAN_TYPE"
    SHAPE_INFO_BLOB: str = "SHAPE_INFO_BLOB"


def key_for(kind: str, name: str) -> str:
    """The key of one part of the model called `name`; a database may hold several."""
    return f"{kind}_{name}" if name else kind


def lookup(entries: Iterable[Any], key: str, default: Any = None) -> Any:
    """The value for `key` in one of a MetaNetDef's lists."""
    return next((entry.value for entry in entries if entry.key == key), default)


def describe_model(
    net: NetDef,
    parameters: Sequence[str],
    inputs: Sequence[str],
    outputs: Sequence[str],
    shapes: Mapping[str, Sequence[int]],
    name: str = "",
) -> MetaNetDef:
    """The three nets that load the parameters, zero the inputs and outputs, and predict."""
    load = make_operator("Load", [Keys.PREDICTOR_DBREADER], parameters)
    zeros = [
        make_operator("ConstantFill", [], [blob], shape=shapes[blob], value=0.0)
        for blob in (*inputs, *outputs)
    ]
    nets = {
        Keys.PREDICT_INIT_NET_TYPE: NetDef(
            name="predict-init", op=zeros, external_input=[*inputs, *outputs]
        ),
        Keys.GLOBAL_INIT_NET_TYPE: NetDef(
            name="global-init", op=[load], external_input=load.input, external_output=parameters
        ),
        Keys.PREDICT_NET_TYPE: NetDef(
            name=net.name or "predict",
            op=net.op,
            arg=net.arg,
            partition_info=net.partition_info,
            external_input=[*inputs, *parameters],
            external_output=outputs,
        ),
    }
    meta = MetaNetDef()
    for kind, part in nets.items():
        meta.nets.add(key=key_for(kind, name), value=part)
    meta.blobs.add(key=key_for(Keys.PARAMETERS_BLOB_TYPE, name), value=parameters)
    meta.blobs.add(key=key_for(Keys.INPUTS_BLOB_TYPE, name), value=inputs)
    meta.blobs.add(key=key_for(Keys.OUTPUTS_BLOB_TYPE, name), value=outputs)
    return meta


def parse_description(stored: Blob, source: str) -> MetaNetDef:
    try:
        meta = MetaNetDef.FromString(stored)
    except (DecodeError, TypeError):
        raise FormatError(f"{source} holds a damaged {Keys.META_NET_DEF}") from None
    for entry in meta.nets:
        check_names(entry.value, source)
    return meta


def unpack_model(blobs: Mapping[str, Blob], source: str) -> tuple[InitNet, NetDef]:
    """Extract an init net and a predict net that no longer depend on the database."""
    meta = parse_description(blobs[Keys.META_NET_DEF], source)
    name = _model_name(meta, source)
    net: NetDef = lookup(meta.nets, key_for(Keys.PREDICT_NET_TYPE, name))
    inputs = set(lookup(meta.blobs, key_for(Keys.INPUTS_BLOB_TYPE, name), ()))
    results = set(net.external_output).difference(free_blobs(net.op))
    read = {name for entry in meta.nets for op in entry.value.op for name in reads(op)}
    init, shapes = InitNet(origin=source), {}
    for op in lookup(meta.nets, key_for(Keys.GLOBAL_INIT_NET_TYPE, name), NetDef()).op:
        if op.type != "Load" or op.input != [Keys.PREDICTOR_DBREADER]:
            init.outline.op.append(op)
            continue
        if missing := [blob for blob in op.output if blob not in blobs]:
            raise FormatError(f"{source} lacks the weights {listing(missing)}: is it cut short?")
        for blob in op.output:
            add_stored(init, blob, blobs, blob, is_read=blob in read)
    for op in lookup(meta.nets, key_for(Keys.PREDICT_INIT_NET_TYPE, name), NetDef()).op:
        zeroed = op.output[0] if op.type == "ConstantFill" and op.output else None
        if zeroed in inputs:  # keep only its shape: zeros must not stand in for an input
            shapes[op.output[0]] = [n for arg in op.arg if arg.name == "shape" for n in arg.ints]
        elif zeroed not in results:
            init.outline.op.append(op)
    extras.set_input_shapes(net, shapes)
    return init, net


def _model_name(meta: MetaNetDef, source: str) -> str:
    keys = [str(entry.key) for entry in meta.nets]
    keys = [key for key in keys if f"{key}_".startswith(f"{Keys.PREDICT_NET_TYPE}_")]
    if Keys.PREDICT_NET_TYPE in keys:
        return ""
    names = [key.removeprefix(f"{Keys.PREDICT_NET_TYPE}_") for key in keys]
    if len(names) != 1 or not names[0]:
        raise FormatError(f"{source} should hold one predict net, but has {listing(keys)}")
    return names[0]
