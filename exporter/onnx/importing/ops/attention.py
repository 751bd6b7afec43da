"""Attention."""

from exporter.onnx.importing.arrays import reshape, transpose
from exporter.onnx.importing.graph import Value, call, shaped
from exporter.onnx.importing.table import SpelledOut, imports


@imports
def Attention(
    q: Value,
    k: Value,
    v: Value,
    mask: Value | None = None,
    *caches: Value | None,
    is_causal: int = 0,
    kv_num_heads: int = 0,
    left_window_size: int = -1,
    q_num_heads: int = 0,
    qk_matmul_output_mode: int = 0,
    right_window_size: int = -1,
    scale: float | None = None,
    softcap: float = 0.0,
    softmax_precision: int = 1,
    outputs: int,
) -> Value:
    is_plain = (
        not (caches or softcap or outputs > 1) and left_window_size == right_window_size == -1
    )
    if not is_plain or softmax_precision != 1 or (mask and mask.dtype not in (bool, q.dtype)):
        raise SpelledOut
    if has_no_heads := q.rank == 3:
        counts = zip((q, k, v), (q_num_heads, kv_num_heads, kv_num_heads), strict=True)
        q, k, v = (transpose(reshape(x, [0, 0, heads, -1]), 0, 2, 1, 3) for x, heads in counts)
    y = call("Attention", q, k, v, *filter(None, [mask]), is_causal=is_causal, scale=scale)
    y = shaped(y, (None,) * 4)
    return reshape(transpose(y, 0, 2, 1, 3), [0, 0, -1]) if has_no_heads else y
