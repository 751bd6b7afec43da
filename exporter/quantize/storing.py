"""Rebuilding a model with new operators and weights, keeping everything else."""

from collections.abc import Iterable, Mapping

from exporter.quantize.flow import Flow
from exporter.shrinking.storing import blobs_in_use, init_net_of
from netdef import extras
from netdef.dataflow import free_blobs
from netdef.model import Model, editable_copy
from netdef.proto import OperatorDef
from netdef.tensors import Tensor
from predictor.signature import mark_zero_weights


def rebuilt(flow: Flow, ops: Iterable[OperatorDef], added: Mapping[str, Tensor]) -> Model:
    """The model with these operators and added weights, without constants that are now unused."""
    model = editable_copy(flow.model)
    net = model.predict_net
    before = set(free_blobs(net.op))
    del net.op[:]
    net.op.extend(ops)
    net.external_output[:] = flow.signature.outputs
    unused = {*before, *added}.difference(free_blobs(net.op), net.external_output)
    blobs = {n: x for n, x in {**blobs_in_use(flow.model), **added}.items() if n not in unused}
    declared = dict.fromkeys([*(net.external_input or flow.signature.inputs), *blobs])
    net.external_input[:] = [name for name in declared if name not in unused]
    model.init = init_net_of(blobs, model.init)
    weights = (name for name in blobs if name in added or name in flow.signature.weights)
    mark_zero_weights(net, {name: blobs[name] for name in weights})
    extras.set_json(net, "weights", "fp32")
    return model
