"""Splitting a net and its workspace into an init net and a predict net."""

from collections.abc import Iterable, Mapping, Sequence
from copy import deepcopy

import numpy as np

from exporter.deploy_net import in_test_mode, is_training, predicting_operators, training_inputs
from interpreter.workspace import HasProto, Workspace, as_net
from netdef import extras
from netdef.arguments import set_argument
from netdef.dataflow import final_blobs, free_blobs, optional_reads, written_blobs
from netdef.errors import InputError, listing
from netdef.init_net import InitNet
from netdef.model import Model
from netdef.proto import NetDef
from netdef.tensors import Blob, as_tensor, detached
from predictor.signature import final_results, is_single_zero, main_outputs

_STATISTICS = slice(3, 5)  # SpatialBN's running mean and variance, among its inputs


def export(
    workspace: Mapping[str, Blob],
    net: NetDef | HasProto,
    inputs: Iterable[object] | None = None,
    outputs: Iterable[object] | None = None,
) -> Model:
    """What `netbrew.export` does, as a plain Model."""
    predict_net = deepcopy(as_net(net))
    training = is_training(predict_net.op)
    results = _names(outputs) or list(predict_net.external_output)
    if training and not results:
        raise InputError("this is a training net: name the outputs that the model should predict")
    if training and inputs is None:
        inputs = _data_of(workspace, predict_net, results)
    if training or outputs is not None:
        _keep_only(predict_net, _names(inputs), results)
    results = results or final_results(predict_net.op)
    read = dict.fromkeys(free_blobs(predict_net.op))
    given = [name for name in read if name not in workspace] if inputs is None else _names(inputs)
    if unread := [name for name in given if name not in read]:
        raise InputError(f"the net has no input {listing(unread)}; it reads {listing(read)}")

    _drop_stale_extras(predict_net, as_net(net), given, results)
    fed = {name: _blob(workspace, name) for name in given}
    if samples := {name: x for name, x in fed.items() if _is_sample(x)}:
        extras.set_input_shapes(predict_net, {name: x.shape for name, x in samples.items()})
        extras.set_input_dtypes(predict_net, {name: x.dtype for name, x in samples.items()})
    weights = read.keys() - given
    return _split(workspace, predict_net, given, [n for n in read if n in weights], results)


def export_parameters(
    workspace: Mapping[str, Blob], net: NetDef | HasProto, parameters: Iterable[object]
) -> Model:
    """As Caffe2's mobile exporter: all that is not among `parameters` is an input.

    Batch norm's running statistics, which `model.params` leaves out, are parameters too.
    """
    predict_net = deepcopy(as_net(net))
    read = dict.fromkeys(free_blobs(predict_net.op))
    norms = (op for op in predict_net.op if op.type == "SpatialBN")
    statistics = [n for op in norms for n in op.input[_STATISTICS] if n in read and n in workspace]
    weights = dict.fromkeys([*_names(parameters), *statistics])
    inputs = [name for name in read if name not in weights]
    return _split(workspace, predict_net, inputs, list(weights), list(final_blobs(predict_net.op)))


def _split(
    workspace: Mapping[str, Blob],
    net: NetDef,
    inputs: Sequence[str],
    weights: Sequence[str],
    outputs: Sequence[str],
) -> Model:
    if absent := [name for name in weights if workspace.get(name) is None]:
        raise InputError(
            f"the workspace has no value for {listing(absent)}, which the net reads: "
            "run the param_init_net first, or name it as an input"
        )
    written = written_blobs(net.op)
    kept = [n for op in net.op for n in optional_reads(op) if n in workspace and n not in written]
    blobs = {name: detached(_blob(workspace, name)) for name in (*weights, *kept)}
    if zeros := [name for name in weights[:1] if is_single_zero(blobs[name])]:
        extras.set_json(net, "zero_weights", zeros)  # or it is taken for a placeholder
    # Caffe2 creates a net only if all its inputs exist.
    placeholders = {name: np.zeros((1, 1), np.float32) for name in inputs}
    net.external_input[:] = [*inputs, *weights]
    net.external_output[:] = outputs
    return Model(InitNet.from_blobs(blobs | placeholders), net)


def _blob(workspace: Mapping[str, Blob], name: str) -> Blob:
    """The blob, with a numpy scalar (which arithmetic gives) converted to a 0-d array."""
    blob = workspace.get(name)
    return as_tensor(blob) if isinstance(blob, np.generic) else blob


def _is_sample(blob: Blob) -> bool:
    """Whether this is an input as it was fed, and not the placeholder from an init net."""
    return isinstance(blob, np.ndarray) and not (blob.dtype == np.float32 and is_single_zero(blob))


def _drop_stale_extras(
    net: NetDef, original: NetDef, inputs: Sequence[str], outputs: Sequence[str]
) -> None:
    """Remove the extras that a net taken from another model has, where they no longer apply."""
    stale = ["bundled_inputs"]  # their answers came from the old weights
    if not set(main_outputs(original)[:1]) <= set(outputs):
        stale.append("labels")
    if not set(inputs) <= set(free_blobs(original.op)):
        stale += ["preprocessing", "baked_preprocessing", "input_shapes", "input_dtypes"]
    for name in stale:
        set_argument(net, extras.PREFIX + name, None)


def _data_of(workspace: Mapping[str, Blob], net: NetDef, outputs: Sequence[str]) -> list[str]:
    """A training net's inputs, which the workspace still holds from the last batch."""
    fed = workspace.fed if isinstance(workspace, Workspace) else workspace
    absent = (name for name in free_blobs(net.op) if name not in workspace)
    return training_inputs(net.op, outputs, {*fed, *absent})


def _keep_only(net: NetDef, inputs: Sequence[str], outputs: Sequence[str]) -> None:
    written = written_blobs(map(in_test_mode, net.op))
    if unknown := [name for name in outputs if name not in written]:
        raise InputError(f"the net does not write {listing(unknown)}")
    kept = NetDef(op=predicting_operators(net.op, inputs, outputs))
    del net.op[:]
    net.op.extend(kept.op)


def _names(blobs: Iterable[object] | None) -> list[str]:
    return [blobs] if isinstance(blobs, str) else list(dict.fromkeys(map(str, blobs or ())))
