"""Rules that fuse a node into the kernel before it or after it."""

from dataclasses import replace

import numpy as np

from interpreter.symbolic.sizes import same, surely
from predictor.ir import kinds
from predictor.ir.functions import UNARY
from predictor.ir.graph import FLOAT32, Node, Value
from predictor.ir.kinds import IDENTITY, Linear, LinearOperands
from predictor.passes.patterns import constant, op, value
from predictor.passes.rewriting import Rewriter, Rules

fuse = Rules("fuse")
x = value("x")

_LINEAR = "Conv ConvTranspose Dense"
_ARITHMETIC = "add sub mul div max min prelu pow"


def _operands(layer: Node) -> LinearOperands:
    return LinearOperands(*layer.operands)  # type: ignore[arg-type]


def _is_plain(node: Node) -> bool:
    """Whether the node gives floats and has no activation yet, so more can be fused into it."""
    has_slopes = isinstance(node.kind, Linear) and _operands(node).slopes
    is_float = node.output.dtype == FLOAT32
    return getattr(node.kind, "activation", None) == IDENTITY and is_float and not has_slopes


def _per_channel(w: Rewriter, values: Value, node: Node) -> Value | None:
    """Values as a vector with one number for each of a node's output channels."""
    *pixels, channels = node.output.shape or (1,)
    fits = same(values.shape[:-1], [1] * len(pixels)) and isinstance(channels, int)
    if not fits or not same(node.output.shape, w.root.output.shape):
        return None
    return w.expanded(w.flat(values), (channels,))


# ---- Scales and biases ----

_layer, _number = op(f"{_LINEAR} Affine LayerNorm GroupNorm", name="layer"), constant("number")


@fuse.on(_layer * _number | _layer / _number | _layer + _number | _layer - _number)
def _arithmetic(w: Rewriter, layer: Node, number: Value) -> Value | None:
    """Fold a constant into a layer. Other arithmetic keeps its rounding, as `Floor` may follow."""
    if not _is_plain(w.root):
        return None
    match w.root.kind.name:
        case "mul":
            return _affine(w, layer, number, None)
        case "div":
            return _affine(w, layer, w.unary("reciprocal", number), None)
        case "add":
            return _affine(w, layer, None, number)
    return _affine(w, layer, None, w.unary("negative", number))


@fuse.on(op("Affine", _layer, constant("scale"), constant("bias")))
def _affine(w: Rewriter, layer: Node, scale: Value | None, bias: Value | None) -> Value | None:
    is_linear = isinstance(layer.kind, Linear)
    operands = list(_operands(layer) if is_linear else layer.operands)
    at = 2 if is_linear else 1  # where the layer's own scale is, and then its bias
    if not (_is_plain(layer) and _is_plain(w.root)) or (is_linear and _operands(layer).residual):
        return None
    if not isinstance(layer.kind, kinds.Affine):
        vectors = [given and _per_channel(w, given, layer) for given in (scale, bias)]
        if list(map(bool, vectors)) != list(map(bool, (scale, bias))):
            return None
        scale, bias = vectors
    own_scale, own_bias = operands[at : at + 2]
    if scale:
        own_scale = w.binary("mul", own_scale, scale) if own_scale else scale
        own_bias = own_bias and w.binary("mul", own_bias, scale)
    if bias:
        own_bias = w.binary("add", own_bias, bias) if own_bias else bias
    for vector in filter(None, (scale and own_scale, own_bias)):
        # Folding an infinite scale into the weights could give NaN where scaling the sum would not.
        if vector.constant is None or not np.isfinite(vector.constant).all():
            return None
    operands[at : at + 2] = own_scale, own_bias
    return w.like(layer, *operands)


@fuse.on(op(_LINEAR, name="layer") * value("scale"))
def _scale_of_sums(w: Rewriter, layer: Node, scale: Value) -> Value | None:
    """An integer layer scales its sums anyway, so the scale need not be known beforehand."""
    given = _operands(layer)
    if not (given.x.quantisation and _is_plain(layer) and _is_plain(w.root)):
        return None
    if given.scale or given.bias or given.residual or scale is layer.output:
        return None
    vector = _per_channel(w, scale, layer)
    return vector and w.like(layer, *given._replace(scale=vector))


# ---- Residuals and activations ----


@fuse.on(op(_LINEAR, name="layer") + value("residual"))
def _residual(w: Rewriter, layer: Node, residual: Value) -> Value | None:
    operands, kind = _operands(layer), layer.kind
    if operands.residual or residual is layer.output or not _is_plain(w.root):
        return None
    if isinstance(kind, kinds.ConvTranspose) or not same(
        residual.shape[-1:], layer.output.shape[-1:]
    ):
        return None
    if not same(layer.output.shape, w.root.output.shape):
        return None
    return w.like(layer, *operands._replace(residual=residual), residual_last=not _is_plain(layer))


_activated = op(f"{_LINEAR} {_ARITHMETIC} Affine LayerNorm GroupNorm", name="layer")


@fuse.on(op(" ".join(UNARY), _activated))
def _activation(w: Rewriter, layer: Node) -> Value | None:
    assert isinstance(w.root.kind, kinds.Unary)
    return w.like(layer, activation=w.root.kind.function) if _is_plain(layer) else None


@fuse.on(op("prelu", op(_LINEAR, name="layer"), constant("slopes")))
def _prelu(w: Rewriter, layer: Node, slopes: Value) -> Value | None:
    vector = _per_channel(w, slopes, layer)
    if not (vector and _is_plain(layer) and _is_plain(w.root)):
        return None
    return w.like(layer, *_operands(layer)._replace(slopes=vector))


# ---- What comes before a convolution ----


@fuse.on(op("Conv", op("mul", x, value("gate"), name="scaling"), name="layer"))
def _gate(w: Rewriter, x: Value, gate: Value, scaling: Node, layer: Node) -> Value | None:
    """Squeeze-and-excite scales each channel of each image, just before a 1×1 convolution."""
    assert isinstance(layer.kind, kinds.Conv)
    g, operands = layer.kind.geometry, _operands(layer)
    is_pointwise = layer.kind.group == 1 and x.rank <= 4 and all(size == 1 for size in g.kernel)
    is_unpadded = all(surely(pad == 0) for pad in g.before + g.after)
    is_gate = same(gate.shape[1:], (*[1] * (x.rank - 2), x.shape[-1]))
    if not (is_pointwise and is_unpadded and is_gate and _is_plain(scaling)) or operands.gate:
        return None
    if not same(x.shape, scaling.output.shape) or same(x.shape, gate.shape):
        return None
    return w.like(layer, *operands._replace(x=x, gate=gate))


@fuse.on(op("Conv", op("Pad", x, name="padding"), name="layer"))
def _padding(w: Rewriter, x: Value, padding: Node, layer: Node) -> Value | None:
    assert isinstance(layer.kind, kinds.Conv) and isinstance(padding.kind, kinds.Pad)
    pad, padded, g = padding.kind, padding.output.shape, layer.kind.geometry
    is_spatial = same((x.shape[0], x.shape[-1]), (padded[0], padded[-1]))
    if not (is_spatial and pad.mode == "constant" and pad.value == 0) or _operands(layer).gate:
        return None
    before = [own + more for own, more in zip(g.before, pad.before[1:], strict=False)]
    ends = zip(g.after, padded[1:], x.shape[1:], pad.before[1:], strict=False)
    after = [own + whole - size - head for own, whole, size, head in ends]
    geometry = replace(g, before=tuple(before), after=tuple(after))
    return w.like(layer, x, *layer.operands[1:], geometry=geometry)
