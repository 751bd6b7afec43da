"""A model's predict net as the real Caffe2 can run it."""

import warnings

from interpreter.registry import NO_TYPE, traits_of
from interpreter.weights import weights_of
from netdef import extras, originals
from netdef.dataflow import all_operators
from netdef.model import Model
from netdef.proto import NetDef, OperatorDef

TYPES = f"{extras.PREFIX}types"
"""An argument that marks an operator which Caffe2 cannot run. It holds the input types, as JSON."""


def is_beyond_caffe2(op: OperatorDef) -> bool:
    return traits_of(op.type).caffe2_types == NO_TYPE or any(a.name == TYPES for a in op.arg)


def net_for_caffe2(model: Model) -> NetDef:
    """The net in Caffe2's own operators. If one has no equivalent, warn and keep the net as is."""
    if not any(map(is_beyond_caffe2, all_operators(model.predict_net))):
        return model.predict_net
    from exporter.onnx.forms.lowering import lowered

    net, refusals = lowered(model.predict_net, weights_of(model), is_beyond_caffe2)
    if refusals.errors:
        headline = "netbrew can run this net, but the real Caffe2 cannot:"
        warnings.warn("\n".join([headline, *refusals.lines()]), stacklevel=3)
        return model.predict_net
    originals.attach(net, model.predict_net)
    return net
