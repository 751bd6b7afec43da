"""Saving a model from the current workspace to one database, and loading it again."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from caffe2.python import core, workspace
from interpreter.workspace import as_net
from netdef.arguments import make_operator
from netdef.errors import InputError, listing
from netdef.files import PathLike
from netdef.formats.metanet import Keys, describe_model, key_for, lookup, parse_description
from netdef.proto import DeviceOption
from netdef.proto.metanet_pb2 import MetaNetDef


@dataclass
class PredictorExportMeta:
    """What to save. Inputs and outputs that `shapes` leaves out must be in the workspace."""

    predict_net: Any
    parameters: Sequence[Any]
    inputs: Sequence[Any]
    outputs: Sequence[Any]
    shapes: Mapping[Any, Sequence[int]] | None = None
    name: str = ""
    extra_init_net: Any = None
    global_init_net: Any = None
    net_type: str | None = None
    num_workers: int | None = None
    trainer_prefix: str | None = None

    def __post_init__(self) -> None:
        self.predict_net = as_net(self.predict_net)
        self.parameters = list(dict.fromkeys(map(str, self.parameters)))
        self.inputs, self.outputs = list(map(str, self.inputs)), list(map(str, self.outputs))
        self.shapes = {str(blob): shape for blob, shape in (self.shapes or {}).items()}
        if len(set(self.inputs)) < len(self.inputs):
            raise AssertionError(f"an input is named twice in {listing(self.inputs)}")
        if both := set(self.parameters) & {*self.inputs, *self.outputs}:
            raise AssertionError(f"a parameter cannot be an input or an output: {listing(both)}")

    def _replace(self, **changes: Any) -> "PredictorExportMeta":
        return replace(self, **changes)

    def inputs_name(self) -> str:
        return key_for(Keys.INPUTS_BLOB_TYPE, self.name)

    def outputs_name(self) -> str:
        return key_for(Keys.OUTPUTS_BLOB_TYPE, self.name)

    def parameters_name(self) -> str:
        return key_for(Keys.PARAMETERS_BLOB_TYPE, self.name)

    def global_init_name(self) -> str:
        return key_for(Keys.GLOBAL_INIT_NET_TYPE, self.name)

    def predict_init_name(self) -> str:
        return key_for(Keys.PREDICT_INIT_NET_TYPE, self.name)

    def predict_net_name(self) -> str:
        return key_for(Keys.PREDICT_NET_TYPE, self.name)


def get_meta_net_def(predictor_export_meta: PredictorExportMeta) -> MetaNetDef:
    export, blobs = predictor_export_meta, workspace.current()
    ends = [*export.inputs, *export.outputs]
    shapes = {name: blobs[name].shape for name in ends if hasattr(blobs.get(name), "shape")}
    shapes.update(export.shapes or {})
    if unknown := [name for name in ends if name not in shapes]:
        raise InputError(f"run the net first, or give `shapes` for {listing(unknown)}")
    meta = describe_model(
        export.predict_net, export.parameters, export.inputs, export.outputs, shapes, export.name
    )
    if export.global_init_net:
        lookup(meta.nets, export.global_init_name()).op.extend(as_net(export.global_init_net).op)
    if export.extra_init_net:
        lookup(meta.nets, export.predict_init_name()).op.extend(as_net(export.extra_init_net).op)
    net = lookup(meta.nets, export.predict_net_name())
    net.MergeFrom(type(net)(type=export.net_type, num_workers=export.num_workers))
    return meta


def set_model_info(
    meta_net_def: MetaNetDef, project_str: str, model_class_str: str, version: str
) -> None:
    info = meta_net_def.modelInfo
    info.project, info.modelClass, info.version = project_str, model_class_str, version


def save_to_db(
    db_type: str,
    db_destination: PathLike,
    predictor_export_meta: PredictorExportMeta,
    use_ideep: bool = False,
    **save_arguments: Any,
) -> None:
    """Save the nets, and the parameters as the workspace has them."""
    blobs = workspace.current()
    blobs[Keys.META_NET_DEF] = get_meta_net_def(predictor_export_meta).SerializeToString()
    names = [Keys.META_NET_DEF, *predictor_export_meta.parameters]
    place = {"db": os.fspath(db_destination), "db_type": db_type, "absolute_path": True}
    blobs.run(make_operator("Save", names, [], **place, **save_arguments))


def load_from_db(
    filename: PathLike, db_type: str, device_option: DeviceOption | None = None
) -> MetaNetDef:
    """The model's description. Its global init net then loads the parameters."""
    blobs, reader, path = workspace.current(), [Keys.PREDICTOR_DBREADER], os.fspath(filename)
    blobs.run(make_operator("CreateDB", [], reader, db=path, db_type=db_type))
    blobs.run(make_operator("Load", reader, [Keys.META_NET_DEF]))
    meta = parse_description(blobs[Keys.META_NET_DEF], path)
    if device_option is not None:
        for op in (op for entry in meta.nets for op in entry.value.op):
            op.device_option.CopyFrom(device_option)
    return meta


def prepare_prediction_net(
    filename: PathLike, db_type: str, device_option: DeviceOption | None = None
) -> core.Net:
    """Load the parameters into the workspace, and create the predict net there."""
    nets = load_from_db(filename, db_type, device_option).nets
    workspace.RunNetOnce(lookup(nets, Keys.GLOBAL_INIT_NET_TYPE))
    workspace.RunNetOnce(lookup(nets, Keys.PREDICT_INIT_NET_TYPE))
    net = core.Net(lookup(nets, Keys.PREDICT_NET_TYPE))
    workspace.CreateNet(net)
    return net
