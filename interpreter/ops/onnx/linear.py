"""Attention, other products, and the Fourier transform."""

import math
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from interpreter.axes import axis_index
from interpreter.ops.onnx.shapes import items
from interpreter.registry import NO_TYPE, operator
from interpreter.schema import FloatTensor, IntTensor
from interpreter.shapes import phantom
from interpreter.symbolic.sizes import broadcast_shapes
from netdef.limits import check_size
from netdef.tensors import Tensor


def _attention_shape(q: Tensor, k: Tensor, v: Tensor, *mask: Tensor) -> Tensor:
    if not (q.ndim == k.ndim == v.ndim == 4 and k.shape[:3] == v.shape[:3]):
        raise ValueError("its inputs should be [batch, heads, length, width], with a value per key")
    if q.shape[0] != k.shape[0] or q.shape[3] != k.shape[3] or q.shape[1] % k.shape[1]:
        raise ValueError("its queries do not suit its keys")
    return phantom((*q.shape[:3], v.shape[3]), q.dtype)


@operator(
    shape=_attention_shape,
    terms=lambda q, k, v, *mask, **_: k.shape[2] * (k.shape[3] + v.shape[3]) // v.shape[3],
    caffe2_types=NO_TYPE,
)
def Attention(
    q: FloatTensor,
    k: FloatTensor,
    v: FloatTensor,
    mask: Tensor | None = None,
    *,
    scale: float | None = None,
    is_causal: bool = False,
) -> Tensor:
    """Scaled dot-product attention. A float mask is added to the scores; a bool one selects them.

    Several query heads may share one key head. A query whose keys are all masked gets zeros.
    """
    _attention_shape(q, k, v)
    check_size((*q.shape[:3], k.shape[2]), q.dtype)
    k, v = (x.repeat(q.shape[1] // k.shape[1], 1) for x in (k, v))
    scores = q @ k.swapaxes(2, 3) * (1 / math.sqrt(q.shape[3]) if scale is None else scale)
    if mask is not None:
        bias = np.where(mask, 0, -np.inf) if mask.dtype == np.bool_ else mask
        scores[..., : bias.shape[-1]] += bias
        scores[..., bias.shape[-1] :] = -np.inf  # a short mask hides the last keys
    if is_causal:
        scores[..., np.tri(q.shape[2], k.shape[2]) == 0] = -np.inf
    peak = scores.max(-1, keepdims=True, initial=np.finfo(q.dtype).min)
    weights = np.exp(scores - peak)
    return np.asarray(weights / weights.sum(-1, keepdims=True).clip(1) @ v, q.dtype)


def subscripts(equation: str, ranks: Sequence[int]) -> tuple[list[str], str]:
    """The subscripts of each input and of the result. An ellipsis expands to Greek letters."""
    given, arrow, result = equation.replace(" ", "").partition("->")
    terms = given.split(",")
    spare = [rank - len(term.replace("...", "")) for term, rank in zip(terms, ranks, strict=False)]
    dots = "".join(chr(ord("α") + axis) for axis in range(max(spare)))
    if not arrow:
        result = "..." + "".join(sorted(i for i in given if i.isalpha() and given.count(i) == 1))
    spelled = [t.replace("...", dots[len(dots) - n :]) for t, n in zip(terms, spare, strict=False)]
    result = result.replace("...", dots)
    is_sound = re.fullmatch(r"[A-Za-z,]*", given.replace("...", "")) and len(terms) == len(ranks)
    if not (is_sound and list(map(len, spelled)) == list(ranks)):
        raise ValueError(f"the equation {equation!r} does not suit its inputs")
    if len({*result}) < len(result) or not {*result} <= {*"".join(spelled)}:
        raise ValueError(f"the result of the equation {equation!r} does not suit its terms")
    return spelled, result


def _summed_shape(*xs: Tensor, equation: str) -> Tensor:
    terms, result = subscripts(equation, [x.ndim for x in xs])
    sizes: dict[str, int] = {}
    for term, x in zip(terms, xs, strict=True):
        for letter, size in zip(term, x.shape, strict=True):
            [sizes[letter]] = broadcast_shapes([sizes.get(letter, 1)], [size])
    return phantom([sizes[letter] for letter in result], xs[0].dtype)


@operator(shape=_summed_shape, caffe2_types=NO_TYPE)
def Einsum(*xs: Tensor, equation: str) -> Tensor:
    """Sums of products, in Einstein's notation."""
    _summed_shape(*xs, equation=equation)
    return np.asarray(np.einsum(equation, *xs, optimize=True), xs[0].dtype)


@operator(shape=lambda x: phantom(x.shape[:-2], x.dtype), caffe2_types=NO_TYPE)
def Det(x: FloatTensor) -> Any:
    """The determinant of each matrix."""
    return np.linalg.det(x)


def _spectrum_shape(
    x: Tensor, axis: Tensor, length: Tensor | None = None, *, inverse: bool, onesided: bool
) -> Tensor:
    along = axis_index(items(axis)[0], x.ndim)
    if along == x.ndim - 1 or x.shape[-1] not in (1, 2):
        raise ValueError("its last axis should hold a real part, and any imaginary one")
    is_real = inverse and onesided
    size = x.shape[along]
    size = items(length)[0] if length is not None else 2 * (size - 1) if is_real else size
    size = size // 2 + 1 if onesided and not inverse else size
    return phantom((*x.shape[:along], size, *x.shape[along + 1 : -1], 2 - is_real), x.dtype)


@operator(shape=_spectrum_shape, caffe2_types=NO_TYPE)
def DFT(
    x: FloatTensor,
    axis: IntTensor,
    length: IntTensor | None = None,
    *,
    inverse: bool = False,
    onesided: bool = False,
) -> Tensor:
    """The discrete Fourier transform. The last axis holds real and imaginary parts."""
    parts = _spectrum_shape(x, axis, length, inverse=inverse, onesided=onesided).shape[-1]
    signal = x[..., 0] + 1j * x[..., 1] if x.shape[-1] == 2 else x[..., 0]
    transform = getattr(np.fft, f"{'i' if inverse else ''}{'r' if onesided else ''}fft")
    y = transform(signal, None if length is None else length.item(), axis.item() % x.ndim)
    return np.stack([y.real, y.imag][:parts], -1).astype(x.dtype)
