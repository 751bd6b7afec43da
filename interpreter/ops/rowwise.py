"""Tables quantised row by row: each row's codes stand for `scale * code + bias`."""

from dataclasses import dataclass

import numpy as np

from interpreter.axes import as_matrix, check_rank
from interpreter.registry import operator
from interpreter.schema import ByteTensor, FloatTensor, Ints, IntTensor
from interpreter.segments import per_row, take_rows
from interpreter.shapes import phantom
from netdef.tensors import Tensor


@dataclass(frozen=True)
class Fused:
    """A row's layout: codes of `bits` each, lowest bits first, then the scale and the bias."""

    bits: int
    parameter: np.dtype[np.floating]

    @property
    def per_byte(self) -> int:
        return 8 // self.bits

    @property
    def trailer(self) -> int:
        """The bytes that the scale and the bias take."""
        return 2 * self.parameter.itemsize

    @property
    def shifts(self) -> Tensor:
        return np.arange(0, 8, self.bits, dtype=np.uint8)

    def encoded(self, x: Tensor) -> Tensor:
        """A phantom of what `encode` returns."""
        if not x.ndim or x.shape[-1] % self.per_byte:
            raise ValueError(f"the length of a row should be a multiple of {self.per_byte}")
        return phantom((*x.shape[:-1], x.shape[-1] // self.per_byte + self.trailer), np.uint8)

    def width(self, rows: Tensor) -> int:
        """How many values each of these rows of bytes holds."""
        if not rows.ndim or rows.shape[-1] < self.trailer:
            raise ValueError(f"each row should end in {self.trailer} bytes of scale and bias")
        return int(rows.shape[-1] - self.trailer) * self.per_byte

    def encode(self, codes: Tensor, scale: Tensor, bias: Tensor) -> Tensor:
        size = self.encoded(codes).shape[-1] - self.trailer
        grouped = codes.reshape(*codes.shape[:-1], size, self.per_byte)
        packed = (grouped << self.shifts).sum(-1, np.uint8)
        parameters = np.concatenate([scale, bias], -1).astype(self.parameter, order="C")
        return np.concatenate([packed, parameters.view(np.uint8)], -1)

    def decode(self, rows: Tensor) -> Tensor:
        shape = (*rows.shape[:-1], self.width(rows))
        codes, trailer = rows[..., : -self.trailer], rows[..., -self.trailer :]
        if self.per_byte > 1:
            codes = (codes[..., None] >> self.shifts & (2**self.bits - 1)).reshape(shape)
        parameters = trailer.copy().view(self.parameter).astype(np.float32)
        values: Tensor = codes * parameters[..., :1] + parameters[..., 1:]
        return values


FUSED = {
    8: Fused(8, np.dtype("<f4")),
    4: Fused(4, np.dtype("<f2")),
    2: Fused(2, np.dtype("<f2")),
}


def _quantize(x: Tensor, bits: int) -> tuple[Tensor, Tensor, Tensor]:
    """Codes, scales and biases. The order of the float32 steps decides how ties round."""
    x, top = np.atleast_1d(x.astype(np.float32)), np.float32(2**bits - 1)
    bias, high = x.min(-1, keepdims=True), x.max(-1, keepdims=True)
    if bits == 8:
        scale, inverse = (high - bias) / top, top / (high - bias + np.float32(1e-8))
    else:
        bias = _half_precision(bias)
        scale = _half_precision((high - bias) / top)
        scale[scale == 0] = 1
        inverse = 1 / scale
    return np.rint((x - bias) * inverse).clip(0, top).astype(np.uint8), scale, bias


def _half_precision(x: Tensor) -> Tensor:
    return x.astype(np.float16).astype(np.float32)


def _define_quantize(bits: int, layout: Fused, *names: str) -> None:
    def quantize(x: FloatTensor) -> Tensor:
        return layout.encode(*_quantize(x, bits))

    quantize.__doc__ = (
        f"Quantise each row to {bits} bits, stored in {layout.bits}, and append its scale and bias."
    )
    operator(*names, shape=lambda x: layout.encoded(x))(quantize)


def _define_dequantize(layout: Fused, dtype: type[np.floating], name: str) -> None:
    def dequantize(rows: ByteTensor) -> Tensor:
        return layout.decode(rows).astype(dtype, copy=False)

    def shape(rows: Tensor) -> Tensor:
        return phantom((*rows.shape[:-1], layout.width(rows)), dtype)

    dequantize.__doc__ = f"Turn rows of {layout.bits}-bit codes back into {dtype.__name__}."
    operator(name, shape=shape)(dequantize)


for _bits, _layout in FUSED.items():
    _form, _half = f"Fused{_bits}BitRowwiseQuantized", "HalfFloat" if _bits == 8 else "Half"
    _define_quantize(_bits, _layout, f"FloatTo{_form}", f"{_half}To{_form}")
    _define_dequantize(_layout, np.float32, f"{_form}ToFloat")
    _define_dequantize(_layout, np.float16, f"{_form}To{_half}")
_form, _layout = "Fused8BitRowwiseQuantizedHalfScaleBias", Fused(8, np.dtype("<f2"))
_define_quantize(8, _layout, f"FloatTo{_form}", f"HalfFloatTo{_form}")
_define_dequantize(_layout, np.float32, f"{_form}ToFloat")
_define_dequantize(_layout, np.float16, f"{_form}ToHalfFloat")
for _bits in (4, 2):
    _form = f"Fused{_bits}BitFakeRowwiseQuantized"
    _define_quantize(_bits, FUSED[8], f"FloatTo{_form}", f"HalfTo{_form}")


@operator(shape=lambda table, indices: phantom((indices.size, FUSED[8].width(table))))
def GatherFused8BitRowwise(table: ByteTensor, indices: IntTensor) -> Tensor:
    """Look rows up in a table of fused 8-bit rows, and turn them into floats."""
    check_rank(table, 2, "the table")
    check_rank(indices, 1, "the indices")
    return FUSED[8].decode(take_rows(table, indices))


@operator(shape=lambda x: (phantom(x.shape, np.uint8), phantom((len(x), 2))))
def FloatToRowwiseQuantized8Bits(x: FloatTensor) -> tuple[Tensor, Tensor]:
    """Quantise each row to 8 bits, and give the scales and biases as a second output."""
    rows = as_matrix(x, 1).astype(np.float32)
    bias = rows.min(1, keepdims=True)
    span = rows.max(1, keepdims=True) - bias
    scale = np.where(span < 1e-10, np.float32(1), span / 255)
    codes = np.floor(((rows - bias) * (1 / scale)).astype(np.float64) + 0.5)  # ties go up
    return codes.astype(np.uint8).reshape(x.shape), np.hstack([scale, bias])


@operator(shape=lambda codes, scale_bias: phantom(codes.shape, scale_bias.dtype))
def Rowwise8BitQuantizedToFloat(codes: ByteTensor, scale_bias: FloatTensor) -> Tensor:
    """Turn rows of 8-bit codes into floats, given each row's scale and bias."""
    if scale_bias.shape != (len(codes), 2):
        raise ValueError(f"the scales and biases should have the shape [{len(codes)}, 2]")
    values: Tensor = codes * per_row(scale_bias[:, 0], codes) + per_row(scale_bias[:, 1], codes)
    return values


def _stated_shape(codes: Tensor, *, shape: Ints) -> Tensor:
    return phantom(shape)


@operator(shape=_stated_shape)
def ByteWeightDequant(
    codes: Tensor, *, shape: Ints = (), min: float = -3.0, max: float = 3.0
) -> Tensor:
    """Dequantise bytes, or the bytes of one string, linearly to the range from min to max."""
    if codes.dtype == object:
        codes = np.frombuffer(codes.flat[0], np.uint8)
    elif codes.dtype != np.uint8:
        raise ValueError("its input should be uint8 or a string")
    return codes.reshape(shape).astype(np.float32) * np.float32((max - min) / 255) + np.float32(min)
