"""Getting and adding the parts of a MetaNetDef."""

from collections.abc import Iterable
from typing import Any

from netdef.formats.metanet import key_for, lookup
from netdef.proto.caffe2_pb2 import Argument, NetDef, PlanDef
from netdef.proto.metanet_pb2 import MetaNetDef

get_comp_name = key_for


def GetNet(meta_net_def: MetaNetDef, key: str) -> Any:
    return lookup(meta_net_def.nets, key)


def GetPlan(meta_net_def: MetaNetDef, key: str) -> Any:
    return lookup(meta_net_def.plans, key)


def GetBlobs(meta_net_def: MetaNetDef, key: str) -> Any:
    return lookup(meta_net_def.blobs, key, [])


def GetBlobsByTypePrefix(meta_net_def: MetaNetDef, blob_type_prefix: str) -> list[str]:
    lists = (entry.value for entry in meta_net_def.blobs if entry.key.startswith(blob_type_prefix))
    return list(dict.fromkeys(name for names in lists for name in names))


def GetApplicationSpecificInfo(meta_net_def: MetaNetDef, key: str) -> Any:
    return lookup(meta_net_def.applicationSpecificInfo, key)


def GetArgumentByName(net_def: NetDef, arg_name: str) -> Argument | None:
    return next((argument for argument in net_def.arg if argument.name == arg_name), None)


def AddNet(meta_net_def: MetaNetDef, net_name: str, net_def: NetDef) -> None:
    meta_net_def.nets.add(key=net_name, value=net_def)


def AddPlan(meta_net_def: MetaNetDef, plan_name: str, plan_def: PlanDef) -> None:
    meta_net_def.plans.add(key=plan_name, value=plan_def)


def AddBlobs(meta_net_def: MetaNetDef, blob_name: str, blob_def: Iterable[object]) -> None:
    if lookup(meta_net_def.blobs, blob_name) is None:
        meta_net_def.blobs.add(key=blob_name)
    GetBlobs(meta_net_def, blob_name).extend(map(str, blob_def))


def ReplaceBlobs(meta_net_def: MetaNetDef, blob_name: str, blob_def: Iterable[object]) -> None:
    names = list(blob_def)
    del GetBlobs(meta_net_def, blob_name)[:]
    AddBlobs(meta_net_def, blob_name, names)
