"""Caffe2's converter of Caffe's models. It needs no Caffe: `caffe_pb2` here stands in for that.

python -m caffe2.python.caffe_translator deploy.prototxt weights.caffemodel
"""

import argparse
import io
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, ClassVar, TypeVar

from google.protobuf import text_format

from exporter.caffe import caffe_pb2
from exporter.caffe.builder import Blob, Builder, Call
from exporter.caffe.loading import read_caffe
from exporter.caffe.prototxt import parse_prototxt
from exporter.caffe.translate import translate
from exporter.caffe.weights import Caffemodel, parse_caffemodel
from interpreter.executor import Step
from interpreter.shapes import infer, phantom
from interpreter.weights import weights_of
from netdef import extras
from netdef.arguments import arguments_of, make_argument, make_operator, set_argument
from netdef.errors import InputError, NetbrewError
from netdef.files import write_files
from netdef.formats.blobs import from_tensor_proto, to_tensor_proto
from netdef.init_net import InitNet
from netdef.model import Model
from netdef.proto import NetDef, OperatorDef
from netdef.proto.caffe2_pb2 import TensorProtos
from netdef.tensors import Tensor

__all__ = [
    *("AddArgument", "BaseTranslate", "ConvertTensorProtosToInitNet", "TranslateModel"),
    *("TranslatorRegistry", "caffe_pb2"),
]

Translator = TypeVar("Translator", bound=Callable[..., Any])


class TranslatorRegistry:
    """Custom layer translators, which override netbrew's. Messages may be of any Caffe fork."""

    registry_: ClassVar[dict[str, Callable[..., Any]]] = {}

    @classmethod
    def Register(cls, op_name: str) -> Callable[[Translator], Translator]:
        """Register `f(layer, pretrained_blobs, is_test)`, which returns operators and weights."""

        def register(func: Translator) -> Translator:
            cls.registry_[op_name] = func
            return func

        return register

    @classmethod
    def TranslateLayer(
        cls, layer: Any, pretrained_blobs: Sequence[Tensor], is_test: bool, **kwargs: Any
    ) -> tuple[list[OperatorDef], list[Any]]:
        """One layer's operators and weights. Its bottoms are assumed to be images."""
        if layer.type in cls.registry_:
            ops, params = cls.registry_[layer.type](layer, pretrained_blobs, is_test, **kwargs)
            return [ops] if isinstance(ops, OperatorDef) else list(ops or ()), params
        inputs = caffe_pb2.NetParameter(input=dict.fromkeys(layer.bottom))
        prototxt = parse_prototxt(f"{inputs} layer {{ {layer} }}", "the layer")
        weights = Caffemodel({layer.name: [list(pretrained_blobs)]}, "its blobs")
        init, net = translate(prototxt, weights)
        tops = dict(zip(net.external_output, layer.top, strict=False))
        for op in net.op:
            op.output[:] = [tops.get(name, name) for name in op.output]
        net, params = _as_caffe2_gives(init, net, is_test)
        return list(net.op), list(params.protos)

    @classmethod
    def TranslateModel(
        cls,
        caffe_net: Any,
        pretrained_net: Any,
        is_test: bool = False,
        net_state: Any = None,
        remove_legacy_pad: bool = False,
        input_dims: Sequence[int] | None = None,
    ) -> tuple[NetDef, TensorProtos]:
        """A net, which declares no inputs or outputs, and its weights."""
        prototxt = parse_prototxt(text_format.MessageToString(caffe_net), "caffe_net")
        if net_state is not None:
            prototxt.net.state.ParseFromString(net_state.SerializeToString())
        stored = pretrained_net.SerializePartialToString()
        weights = Caffemodel({}, "pretrained_net")
        if stored:
            weights = parse_caffemodel(io.BytesIO(stored), weights.origin)
        own = partial(_by_registry, {each.name: each for each in caffe_net.layer}, is_test)
        init, net = translate(prototxt, weights, dict.fromkeys(cls.registry_, own))
        if remove_legacy_pad:
            _remove_legacy_pad(init, net, input_dims)
        return _as_caffe2_gives(init, net, is_test)


TranslateModel = TranslatorRegistry.TranslateModel


def ConvertTensorProtosToInitNet(net_params: TensorProtos, input_name: str) -> NetDef:
    """An init net that fills the weights, and a placeholder for the input."""
    blobs = {tensor.name: from_tensor_proto(tensor) for tensor in net_params.protos}
    init = InitNet.from_blobs(blobs)
    init.outline.op.append(make_operator("ConstantFill", [], [input_name], shape=[1]))
    return init.to_proto()


def BaseTranslate(layer: Any, caffe2_type: str) -> OperatorDef:
    """An operator from the layer's bottoms to its tops."""
    return make_operator(caffe2_type, layer.bottom, layer.top)


def AddArgument(op: OperatorDef, key: str, value: Any) -> None:
    op.arg.append(make_argument(key, value))


@TranslatorRegistry.Register("SoftmaxWithLoss")
def _softmax_with_loss(layer: Any, *_: Any, **__: Any) -> tuple[list[OperatorDef], list[Any]]:
    """Unlike `Model.load`, scripts keep a net's loss and accuracy."""
    scores, labels = layer.bottom
    softmax, losses = (f"{scores}_translator_autogen_{step}" for step in ("softmax", "xent"))
    return [
        make_operator("Softmax", [scores], [softmax]),
        make_operator("LabelCrossEntropy", [softmax, labels], [losses]),
        make_operator("AveragedLoss", [losses], layer.top),
    ], []


@TranslatorRegistry.Register("Accuracy")
def _accuracy(layer: Any, *_: Any, **__: Any) -> tuple[OperatorDef, list[Any]]:
    return make_operator("Accuracy", layer.bottom, layer.top, top_k=layer.accuracy_param.top_k), []


def _by_registry(layers: dict[str, Any], is_test: bool, b: Builder, *bottoms: Blob) -> list[Blob]:
    layer = layers.get(b.layer.name, b.layer)
    ops, params = TranslatorRegistry.TranslateLayer(layer, b.trained() or [], is_test)
    blobs = dict(zip(layer.bottom, bottoms, strict=True))
    for tensor in params:
        array = from_tensor_proto(tensor)
        blobs[tensor.name] = Blob(array.ndim, array, tensor.name, is_stored=True)
    for op in ops:  # no shape inference, since they may take other types than floats
        inputs = [blobs[name] for name in op.input]
        outputs = [
            Blob(inputs[0].rank if inputs else 4, None, n, made_by=op.type) for n in op.output
        ]
        b.calls.append(Call(op, inputs, outputs))
        blobs.update(zip(op.output, outputs, strict=True))
    return [blobs[name] for name in layer.top]


def _as_caffe2_gives(init: InitNet, net: NetDef, is_test: bool) -> tuple[NetDef, TensorProtos]:
    weights = weights_of(Model(init, net))
    for op in () if is_test else net.op:
        if op.type in ("Dropout", "SpatialBN"):
            set_argument(op, "is_test", 0)
            top, statistics = op.output[0], op.input[3:]
            saved = [f"{top}_saved_mean", f"{top}_saved_var"]
            op.output.extend([*statistics, *saved] if statistics else [f"_{top}_mask"])
    protos = [to_tensor_proto(weight, name) for name, weight in weights.items()]
    return NetDef(name=net.name, op=net.op), TensorProtos(protos=protos)


def _remove_legacy_pad(init: InitNet, net: NetDef, input_dims: Sequence[int] | None) -> None:
    """Replace legacy_pad with explicit pads that match Caffe's rounding, for one input size."""
    shapes = extras.input_shapes(net)
    shapes |= {net.external_input[0]: tuple(input_dims)} if input_dims else {}
    inputs = {name: phantom(shape) for name, shape in shapes.items()}
    blobs = infer(net.op, {**weights_of(Model(init, net)), **inputs})
    for op in net.op:
        if "legacy_pad" in arguments_of(op):
            if op.input[0] not in blobs:
                raise InputError("give input_dims to remove legacy_pad")
            window = Step(op).arguments["window"].on(blobs[op.input[0]].shape[2:])
            set_argument(op, "legacy_pad", None)
            set_argument(op, "pads", window.before + window.after)


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description="Convert a trained Caffe model to Caffe2's files.")
    parser.add_argument("prototext", type=Path)
    parser.add_argument("caffemodel", type=Path)
    parser.add_argument("--init_net", type=Path, default="init_net.pb")
    parser.add_argument("--predict_net", type=Path, default="predict_net.pb")
    parser.add_argument("--remove_legacy_pad", action="store_true", help="fix pooling's pads")
    parser.add_argument("--input_dims", type=int, nargs="+", help="the size to fix them for")
    given = parser.parse_args(arguments)
    try:
        init, net = read_caffe(given.prototext, given.caffemodel)
        if given.remove_legacy_pad:
            _remove_legacy_pad(init, net, given.input_dims)
        for name in extras.input_dtypes(net):
            init.outline.op.append(make_operator("ConstantFill", [], [name], shape=[1]))
        write_files(
            {
                given.init_net: init.chunks(),
                given.predict_net: [net.SerializeToString()],
                Path(f"{given.predict_net}txt"): [str(net).encode()],
            }
        )
    except (NetbrewError, OSError) as error:
        raise SystemExit(f"error: {error}") from None


if __name__ == "__main__":
    main()
