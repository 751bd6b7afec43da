"""A Caffe net as operators, one layer at a time."""

import inspect
from collections.abc import Callable, Mapping, Sequence

from exporter.caffe.builder import Blob, Builder, Call, Tops, require
from exporter.caffe.caffe_pb2 import LayerParameter, NetState, NetStateRule
from exporter.caffe.inputs import DATA_LAYERS, declared_inputs, inputs_of
from exporter.caffe.layers import TRANSLATIONS
from exporter.caffe.prototxt import Prototxt
from exporter.caffe.weights import Caffemodel, array_of
from exporter.caffe.writing import write_nets
from netdef.errors import FormatError, NetbrewError, OperatorError, listing
from netdef.init_net import InitNet
from netdef.proto import NetDef
from netdef.tensors import Tensor

_MOST_REASONS = 12
_JUDGES = {"ContrastiveLoss": 2, "MultiBoxLoss": 2, "HDF5Output": 1}
_NEVER_RUN, _UNKNOWN = "netbrew never runs a model's code", "netbrew has no such layer"
_UNKNOWN_SETTING = "netbrew does not know the setting"


def translate(
    prototxt: Prototxt,
    caffemodel: Caffemodel | None,
    custom: Mapping[str, Callable[..., Tops]] | None = None,
    outputs: Sequence[str] = (),
) -> tuple[InitNet, NetDef]:
    """The two nets, or one error that lists every problem. `custom` adds translations."""
    done = _Translation(prototxt, caffemodel, custom or {}, outputs)
    done.check()
    title = prototxt.net.name or "caffe"  # Caffe2 runs no net that lacks a name
    return write_nets(title, done.calls, done.inputs, done.blobs, done.ends)


class _Translation:
    def __init__(
        self,
        prototxt: Prototxt,
        caffemodel: Caffemodel | None,
        custom: Mapping[str, Callable[..., Tops]],
        outputs: Sequence[str],
    ) -> None:
        self._prototxt, self._caffemodel, self._custom = prototxt, caffemodel, custom
        self._types = {_key(kind): kind for kind in (*TRANSLATIONS, *DATA_LAYERS, *_JUDGES)}
        self.calls: list[Call] = []
        self.inputs = declared_inputs(prototxt)
        self.blobs = dict(self.inputs)
        """The latest blob of each name. A layer that works in place makes a new blob."""
        self._unread: dict[str, None] = {}
        self._lost: set[Blob] = set()  # the tops of refused layers, and all that depends on them
        self._shared: dict[str, Tensor] = {}
        self._taken: dict[str, int] = {}
        self._faults: list[tuple[LayerParameter, str]] = []
        self._unknown: dict[str, list[str]] = {}
        net = prototxt.net
        included = {i: layer for i, layer in enumerate(net.layer) if _is_in(layer, net.state)}
        # DummyData stands for the inputs of a net that has no others, and is otherwise a constant.
        real = {*DATA_LAYERS} - {"DummyData"}
        has_inputs = net.input or real.intersection(map(self._kind_of, included.values()))
        self._data_layers = real if has_inputs else DATA_LAYERS
        for position, layer in _needed_for(outputs, included).items():
            self._add(layer, position)
        self._unread.update((name, None) for name in outputs if name in self.blobs)

    @property
    def ends(self) -> list[str]:
        """The blobs that no layer reads. If all are silenced, the last one."""
        made = [name for name, blob in self.blobs.items() if blob is not self.inputs.get(name)]
        return list(self._unread) or made[-1:]

    def _kind_of(self, layer: LayerParameter) -> str:
        return self._types.get(_key(layer.type), layer.type)

    def _add(self, layer: LayerParameter, position: int) -> None:
        kind = self._kind_of(layer)
        builder = Builder(layer, lambda: self._weights(layer))
        bottoms = [self.blobs[name] for name in layer.bottom if name in self.blobs]
        judged, tops = 0 if layer.type in self._custom else _prediction_count(kind), None
        try:
            absent = [name for name in layer.bottom[: judged or None] if name not in self.blobs]
            require(not absent, f"no earlier layer of the test phase has the top {listing(absent)}")
            if layer.type in self._custom:
                tops = self._translated(self._custom[layer.type], builder, bottoms)
            elif kind in self._data_layers:
                self._add_inputs(kind, layer)
                return
            elif kind in TRANSLATIONS:
                if unknown := self._prototxt.unknown.get(position):
                    self._faults.append((layer, f"{_UNKNOWN_SETTING} {listing(unknown)}"))
                tops = self._translated(TRANSLATIONS[kind], builder, bottoms)
            elif judged:
                tops = []
            else:
                self._unknown.setdefault(kind, []).append(layer.name)
        except (ValueError, OverflowError, NetbrewError) as error:
            self._refuse(layer, bottoms, error)
        if builder.misfit:
            self._faults.append((layer, builder.misfit))
        for name in layer.bottom[judged:]:
            self._unread.pop(name, None)
        self.calls += builder.calls
        self._assign(layer, bottoms, tops)

    def check(self) -> None:
        lines = [
            f"{listing(names)} ({kind}): {_NEVER_RUN if kind == 'Python' else _UNKNOWN}"
            for kind, names in self._unknown.items()
        ]
        lines += [f"{x.name!r} ({x.type}): {reason}" for x, reason in self._faults[:_MOST_REASONS]]
        lines = [f"{line:.400}" for line in lines]
        if rest := [layer.name for layer, _ in self._faults[_MOST_REASONS:]]:
            lines.append(f"and also {listing(rest, len(rest))}")
        files = self._prototxt.origin + (f" with {m.origin}" if (m := self._caffemodel) else "")
        if lines:
            heading = f"{files} cannot be loaded, because of these layers:"
            error = OperatorError if self._unknown else FormatError
            raise error("\n  ".join([heading, *lines]))
        if not self.ends:
            raise FormatError(f"{files}: no layer of the test phase computes anything")

    def _add_inputs(self, kind: str, layer: LayerParameter) -> None:
        inputs = inputs_of(kind, layer, self._prototxt.net, self._caffemodel)
        self.inputs.update(inputs)
        self.blobs.update(inputs)

    def _translated(
        self, translation: Callable[..., Tops], builder: Builder, bottoms: list[Blob]
    ) -> list[Blob]:
        try:
            inspect.signature(translation).bind(builder, *bottoms)
        except TypeError:
            raise ValueError(f"it cannot have {len(bottoms)} bottoms") from None
        result = translation(builder, *bottoms)
        tops, named = [result] if isinstance(result, Blob) else list(result), builder.layer.top
        require(len(tops) == len(named), f"it should have {len(tops)} tops, but has {len(named)}")
        # Each top needs a distinct blob, so that it can have its own name.
        new = {blob for call in builder.calls for blob in call.outputs}
        for place, top in enumerate(tops):
            tops[place] = top if top in new else builder.op("Alias", top)
            new.discard(top)
        return tops

    def _assign(self, layer: LayerParameter, bottoms: list[Blob], tops: list[Blob] | None) -> None:
        if tops is None or self._lost.intersection(bottoms):
            tops = tops or [Blob(bottoms[0].rank if bottoms else 4) for _ in layer.top]
            self._lost.update(tops)
        for name, top in zip(layer.top, tops, strict=False):
            if name in self.inputs:  # the input keeps its name
                top.name = layer.name
            else:
                if earlier := self.blobs.get(name):
                    earlier.name = f"{name}/before_{layer.name}"
                top.name = name
            self.blobs[name], self._unread[name] = top, None

    def _refuse(self, layer: LayerParameter, bottoms: list[Blob], error: Exception) -> None:
        """Record an error, unless it may be due to ranks guessed after an earlier refusal."""
        if not self._lost.intersection(bottoms):
            shapes = [f"{x.name!r} is {list(x.shape)}" for x in bottoms[:4] if x.value is not None]
            where = f", where {', '.join(shapes)}" if shapes else ""
            self._faults.append((layer, f"{error.__cause__ or error}{where}"))

    def _weights(self, layer: LayerParameter) -> list[Tensor] | None:
        """A layer's weights: from the .caffemodel, a layer that shares them, or the .prototxt."""
        namesakes = self._caffemodel.layers.get(layer.name) if self._caffemodel else None
        turn = self._taken[layer.name] = self._taken.get(layer.name, -1) + 1
        shared = [self._shared[spec.name] for spec in layer.param if spec.name in self._shared]
        place = f"{self._prototxt.origin}: a blob of the layer {layer.name!r}"
        arrays = namesakes[min(turn, len(namesakes) - 1)] if namesakes else shared
        arrays = arrays or [array_of(blob, place) for blob in layer.blobs]
        owned = zip(layer.param, arrays, strict=False)
        self._shared.update((spec.name, array) for spec, array in owned if spec.name)
        return arrays if arrays or self._caffemodel else None


def _needed_for(
    outputs: Sequence[str], layers: dict[int, LayerParameter]
) -> dict[int, LayerParameter]:
    """The layers needed for `outputs` or for shared weights; all, if the outputs are not tops."""
    if not outputs or not {top for layer in layers.values() for top in layer.top} >= {*outputs}:
        return layers
    blobs, weights, needed = set(outputs), set[str](), {}
    for position, layer in reversed(layers.items()):
        shared = {spec.name for spec in layer.param if spec.name}
        if blobs.intersection(layer.top) or weights & shared:
            blobs.update(layer.bottom)
            weights |= shared
            needed[position] = layer
    return dict(reversed(needed.items()))


def _key(kind: str) -> str:
    """Normalise a layer type, since the old format spells InnerProduct as INNER_PRODUCT."""
    return kind.replace("_", "").lower()


def _prediction_count(kind: str) -> int:
    """How many bottoms of a loss or metric layer are predictions; 0 for any other layer."""
    return _JUDGES.get(kind, _key(kind).endswith(("loss", "accuracy", "evaluate")))


def _is_in(layer: LayerParameter, state: NetState) -> bool:
    if layer.include:
        return any(_meets(state, rule) for rule in layer.include)
    return not any(_meets(state, rule) for rule in layer.exclude)


def _meets(state: NetState, rule: NetStateRule) -> bool:
    return (
        (not rule.HasField("phase") or rule.phase == state.phase)
        and (not rule.HasField("min_level") or state.level >= rule.min_level)
        and (not rule.HasField("max_level") or state.level <= rule.max_level)
        and all(stage in state.stage for stage in rule.stage)
        and not any(stage in state.stage for stage in rule.not_stage)
    )
