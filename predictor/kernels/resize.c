/* Resizing an image by tables of taps: first between its rows, then along the row that
 * this gives. */
#pragma once

#include "vector.h"

/* Indices and weights are [taps, outputs]. With no weights there is one tap. */
typedef struct {
    const int64_t *indices;
    const float *weights;
    idx taps, outputs;
} table;

static int is_inside(table t, idx size) {
    for (idx i = 0; i < t.taps * t.outputs; i++)
        if (t.indices[i] < 0 || t.indices[i] >= size) return 0;
    return 1;
}

/* `count` adjacent floats of one output, whose taps are `step` apart in x. */
INLINE void blend(float *y, const float *x, idx step, idx count, table t, idx output) {
    const float *first = x + t.indices[output] * step;
    if (!t.weights) {
        for (idx c = 0; c < count; c += LANES)
            store_some(y + c, load_some(first + c, count - c), count - c);
    } else if (t.taps == 2) {
        const float *second = x + t.indices[t.outputs + output] * step;
        const vec a = splat(t.weights[output]), b = splat(t.weights[t.outputs + output]);
        for (idx c = 0; c < count; c += LANES) {
            vec sum =
                mul_add(load_some(second + c, count - c), b, load_some(first + c, count - c) * a);
            store_some(y + c, sum, count - c);
        }
    } else {
        for (idx c = 0; c < count; c += LANES) {
            vec sum = {0};
            for (idx tap = output; tap < t.taps * t.outputs; tap += t.outputs)
                sum = mul_add(load_some(x + t.indices[tap] * step + c, count - c),
                              splat(t.weights[tap]), sum);
            store_some(y + c, sum, count - c);
        }
    }
}

/* Operands: y, x, the indices and weights for rows, those for columns, a row of x as scratch. */
KERNEL(resize) {
    const nb_resize r = *(const nb_resize *)call->parameters;
    const table rows = {call->operands[2], call->operands[3], r.row_taps, r.y.height};
    const table columns = {call->operands[4], call->operands[5], r.column_taps, r.y.width};
    const idx channels = r.x.channels;
    if (!is_inside(rows, r.x.height) || !is_inside(columns, r.x.width)) {
        *call->failed = 1;
        return;
    }
    /* With few lines, parts divide the columns. */
    span lines = {0, r.y.batch * r.y.height}, across = {0, r.y.width};
    if (lines.end >= call->parts) lines = share(call, lines.end);
    else across = share(call, across.end);

    for (idx line = lines.begin; line < lines.end; line++) {
        idx n = line / r.y.height, row = line % r.y.height, step = r.x.pixel_step;
        const float *x = (const float *)call->operands[1] + n * r.x.batch_step;
        if (rows.weights) {
            float *blended = (float *)call->operands[6] + call->part * r.x.width * channels;
            for (idx i = 0; i < r.x.width; i++)
                blend(blended + i * channels, x + i * step, r.x.row_step, channels, rows, row);
            x = blended, step = channels;
        } else {
            x += (rows.taps ? rows.indices[row] : row) * r.x.row_step;
        }
        float *y = (float *)call->operands[0] + pixel_at(&r.y, n, row, 0);
        for (idx i = across.begin; i < across.end; i++)
            blend(y + i * r.y.pixel_step, x, step, channels, columns, i);
    }
}
