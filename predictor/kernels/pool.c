/* Max and average pooling. The plan ensures that every window holds a pixel. */
#pragma once

#include "vector.h"

enum { POOL_VECTORS = 4 };

/* `vectors` vectors of channels over a window of rows x columns pixels. */
INLINE void pool_window(float *y, const float *x, const nb_image *image, idx rows, idx columns,
                        float scale, idx lanes, const int vectors, const int average) {
    vec results[POOL_VECTORS];
    UNROLL for (int v = 0; v < vectors; v++) results[v] = splat(average ? 0 : -INFINITY);
    for (idx i = 0; i < rows; i++) {
        vec row_sums[POOL_VECTORS] = {{0}}; /* summing by rows keeps a large window accurate */
        for (idx j = 0; j < columns; j++) {
            UNROLL for (int v = 0; v < vectors; v++) {
                vec input = load_some(x + pixel_at(image, 0, i, j) + v * LANES, lanes);
                if (average) row_sums[v] += input;
                else results[v] = larger(results[v], input);
            }
        }
        if (average) {
            UNROLL for (int v = 0; v < vectors; v++) results[v] += row_sums[v];
        }
    }
    UNROLL for (int v = 0; v < vectors; v++)
        store_some(y + v * LANES, average ? results[v] * scale : results[v], lanes);
}

INLINE void pool(const nb_call *call, const int average) {
    const nb_pool p = *(const nb_pool *)call->parameters;
    const idx wide = POOL_VECTORS * LANES;
    span lines = {0, p.y.batch * p.y.height}, blocks = {0, ceil_div(p.y.channels, wide)};
    if (lines.end >= call->parts) lines = share(call, lines.end);
    else blocks = share(call, blocks.end);
    idx end = min(blocks.end * wide, p.y.channels);

    for (idx line = lines.begin; line < lines.end; line++) {
        idx n = line / p.y.height, row = line % p.y.height;
        idx top = row * p.window.stride_y - p.window.pad_top;
        span rows = taps_inside(top, p.window.height, 1, p.x.height);
        for (idx column = 0; column < p.y.width; column++) {
            idx left = column * p.window.stride_x - p.window.pad_left;
            span columns = taps_inside(left, p.window.width, 1, p.x.width);
            idx height = rows.end - rows.begin, width = columns.end - columns.begin;
            idx area = p.count_padding ? p.window.height * p.window.width : height * width;

            float *y = (float *)call->operands[0] + pixel_at(&p.y, n, row, column);
            const float *x = call->operands[1];
            x += pixel_at(&p.x, n, top + rows.begin, left + columns.begin);
            float scale = 1 / (float)area;
            idx c = blocks.begin * wide;
            for (; c + wide <= end; c += wide)
                pool_window(y + c, x + c, &p.x, height, width, scale, LANES, POOL_VECTORS, average);
            for (; c < end; c += LANES)
                pool_window(y + c, x + c, &p.x, height, width, scale, end - c, 1, average);
        }
    }
}

/* Operands: y, x. */
KERNEL(max_pool) { pool(call, 0); }
KERNEL(mean_pool) { pool(call, 1); }
