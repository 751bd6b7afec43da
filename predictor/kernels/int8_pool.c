/* Max and average pooling of bytes. The plan ensures that every window holds a pixel. */
#pragma once

#include "levels.h"

typedef double doubles __attribute__((vector_size(8 * LANES)));

INLINE void int8_max(uint8_t *y, const uint8_t *x, const nb_image *image, idx rows, idx columns) {
    for (idx k = 0; k < image->channels; k += sizeof(bytes)) {
        bytes peak = {0};
        for (idx i = 0; i < rows; i++)
            for (idx j = 0; j < columns; j++)
                peak = larger_bytes(
                    peak, load_bytes(x + pixel_at(image, 0, i, j) + k, image->channels - k));
        store_bytes(y + k, peak, image->channels - k);
    }
}

/* An integer sum times a float is exact as a double, so the result is rounded only once. */
INLINE void int8_mean(uint8_t *y, const uint8_t *x, const nb_int8_pool *p, idx rows, idx columns) {
    const nb_image *image = &p->pool.x;
    idx area =
        p->pool.count_padding ? p->pool.window.height * p->pool.window.width : rows * columns;
    double ratio = p->x_scale / (p->y_scale * (float)area);
    if (p->halves_away) ratio *= 1 + 0x1p-50;
    for (idx k = 0; k < image->channels; k += LANES) {
        ivec sum = (ivec){0} - (int32_t)(rows * columns * p->x_zero_point);
        for (idx i = 0; i < rows; i++)
            for (idx j = 0; j < columns; j++)
                sum += load_levels(x + pixel_at(image, 0, i, j) + k, image->channels - k);
        doubles steps = __builtin_convertvector(sum, doubles) * ratio + 0x1.8p52 - 0x1.8p52;
        store_levels(y + k, nearest_level(__builtin_convertvector(steps, vec), p->requantize),
                     image->channels - k);
    }
}

INLINE void int8_pool(const nb_call *call, const int average) {
    const nb_int8_pool p = *(const nb_int8_pool *)call->parameters;
    const nb_window w = p.pool.window;
    span pixels = share(call, p.pool.y.batch * p.pool.y.height * p.pool.y.width);
    position at = position_of(&p.pool.y, pixels.begin);
    for (idx pixel = pixels.begin; pixel < pixels.end; pixel++, advance(&at, &p.pool.y, 1)) {
        idx top = at.y * w.stride_y - w.pad_top, left = at.x * w.stride_x - w.pad_left;
        span rows = taps_inside(top, w.height, 1, p.pool.x.height);
        span columns = taps_inside(left, w.width, 1, p.pool.x.width);
        uint8_t *y = (uint8_t *)call->operands[0] + pixel_at(&p.pool.y, at.n, at.y, at.x);
        const uint8_t *x = call->operands[1];
        x += pixel_at(&p.pool.x, at.n, top + rows.begin, left + columns.begin);
        if (average) int8_mean(y, x, &p, rows.end - rows.begin, columns.end - columns.begin);
        else int8_max(y, x, &p.pool.x, rows.end - rows.begin, columns.end - columns.begin);
    }
}

/* Operands: y, x. */
KERNEL(int8_max_pool) { int8_pool(call, 0); }
KERNEL(int8_mean_pool) { int8_pool(call, 1); }
