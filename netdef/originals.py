"""Keeping a net's original operators inside its translation to Caffe2's own operators.

Caffe2 runs the translation. netbrew restores the originals, unless the file has been edited.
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
    """A CRC of the operators and the outputs: only declared outputs are sure to match."""
    checked = NetDef(op=net.op, external_output=net.external_output)
    return zlib.crc32(checked.SerializePartialToString())
