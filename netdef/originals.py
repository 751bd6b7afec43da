"""A net that is stored in Caffe2's own operators can carry those that it had before.

Caffe2 runs the former. netbrew takes the latter back, unless someone has changed the file.
"""

import zlib

from netdef import extras
from netdef.arguments import set_argument
from netdef.dataflow import free_blobs, written_blobs
from netdef.proto import NetDef

_OPERATORS, _CHECKSUM = "original_operators", "stored_operators_crc32"


def attach(stored: NetDef, original: NetDef) -> None:
    extras.set_extra(stored, _OPERATORS, NetDef(op=original.op))
    extras.set_extra(stored, _CHECKSUM, _checksum(stored))


def restore(net: NetDef, init_net: NetDef) -> None:
    original = extras.get_extra(net, _OPERATORS)
    if isinstance(original, NetDef) and extras.get_extra(net, _CHECKSUM) == _checksum(net):
        at_hand = {*free_blobs(net.op), *written_blobs(init_net.op)}
        if at_hand.issuperset(free_blobs(original.op)):  # an exporter may have dropped a weight
            del net.op[:]
            net.op.extend(original.op)
    for name in (_OPERATORS, _CHECKSUM):
        set_argument(net, extras.PREFIX + name, None)


def _checksum(net: NetDef) -> int:
    """The outputs count too, since only those that were declared are sure to be the same."""
    checked = NetDef(op=net.op, external_output=net.external_output)
    return zlib.crc32(checked.SerializePartialToString())
