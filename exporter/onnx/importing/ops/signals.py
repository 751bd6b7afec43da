"""Fourier transforms of signals."""

import numpy as np

from exporter.onnx.importing.arrays import arange, cast, concat, reshape, size, unsqueeze
from exporter.onnx.importing.graph import Value, call, constant, integers, shaped
from exporter.onnx.importing.table import imports
from netdef.limits import check_size


@imports
def DFT(
    x: Value,
    dft_length: Value | None = None,
    axis: Value | None = None,
    *,
    inverse: int = 0,
    onesided: int = 0,
    opset: int,
) -> Value:
    settings = axis or integers(1 if opset < 20 else -2), *filter(None, [dft_length])
    y = call("DFT", x, *settings, inverse=inverse, onesided=onesided)
    return shaped(y, x.shape and (None,) * x.rank)


@imports
def STFT(
    signal: Value,
    frame_step: Value,
    window: Value | None = None,
    frame_length: Value | None = None,
    *,
    onesided: int = 1,
) -> Value:
    total = size(signal, 1)
    length = cast(frame_length, np.int64) if frame_length else size(window, 0) if window else total
    starts = arange((total - length) / cast(frame_step, np.int64) + 1) * cast(frame_step, np.int64)
    frames = call("Gather", signal, unsqueeze(starts, 1) + arange(length), axis=1)
    frames = reshape(frames, concat([integers([0, 0]), reshape(length, [1]), integers([-1])], 0))
    frames = frames * unsqueeze(window, 1) if window else frames
    return shaped(call("DFT", frames, integers(2), onesided=onesided), (None, None, None, 2))


@imports
def MelWeightMatrix(
    bands: Value,
    dft_length: Value,
    rate: Value,
    low: Value,
    high: Value,
    *,
    output_datatype: int = 1,
) -> Value:
    """Triangular filters, with corners evenly spaced in mels and rounded down to DFT bins."""
    rows, columns = check_size([dft_length.item() // 2 + 1, bands.item()], np.float64)
    ends = np.log1p(np.array([low.item(), high.item()]) / 700)
    hertz = 700 * np.expm1(np.linspace(ends[0], ends[1], columns + 2, endpoint=False))
    corners, bins = (dft_length.item() + 1) * hertz // rate.item(), np.arange(rows)[:, None]
    left, peak, right = corners[:-2], corners[1:-1], corners[2:]
    rising, falling = (bins - left) / (peak - left).clip(1), (right - bins) / (right - peak).clip(1)
    return constant(np.where(bins == peak, 1, np.where(bins < peak, rising, falling).clip(0)))
