"""Caffe2's protobuf messages. The *_pb2 modules are generated from the .proto files."""

from netdef.proto.caffe2_pb2 import Argument, DeviceOption, NetDef, OperatorDef, TensorProto

__all__ = ["Argument", "DeviceOption", "NetDef", "OperatorDef", "TensorProto"]
