"""The messages that describe a model in a database."""

from netdef.proto.metanet_pb2 import *  # noqa: F403
from netdef.proto.metanet_pb2 import DESCRIPTOR as DESCRIPTOR
