/* Convolution in which each channel has a filter of its own: lanes are channels. */
#include "vector.h"

enum { PIXELS = 8 }; /* adjacent outputs that are summed at once */

/* Operands: packed [row][column][channel], weights, scale per channel or NULL. */
KERNEL pack_depthwise(const nb_call *call) {
    const nb_filter *f = call->numbers;
    const float *weights = call->operands[1], *scale = call->operands[2];
    float *packed = call->operands[0];
    span taps = share(call, f->height * f->width);
    for (idx tap = taps.begin; tap < taps.end; tap++) {
        const float *w = weights + tap / f->width * f->row_step + tap % f->width * f->column_step;
        for (idx c = 0; c < f->groups; c++)
            packed[tap * f->groups + c] = w[c * f->group_step] * (scale ? scale[c] : 1);
    }
}

/* One row of the filter, where its width and stride are constants: each input is loaded once.
 * Bit j of `inside` says whether the j-th input from `first` on lies in the image. */
INLINE void slide_filter(vec *sums, const float *x, idx first, idx step, uint32_t inside,
                         const float *w, idx channels, const int width, const int stride) {
    vec taps[5];
    UNROLL for (int k = 0; k < width; k++) taps[k] = load(w + k * channels);
    UNROLL for (int j = 0; j < (PIXELS - 1) * stride + width; j++, first += step) {
        if (__builtin_expect(!(inside >> j & 1), 0)) continue;
        vec input = load(x + first);
        UNROLL for (int k = 0; k < width; k++) {
            int i = (j - k) / stride;
            if (j >= k && (j - k) % stride == 0 && i < PIXELS)
                sums[i] = mul_add(input, taps[k], sums[i]);
        }
    }
}

/* One row of any filter, for `lanes` channels. */
INLINE void apply_filter(vec *sums, const nb_conv *c, const float *row, idx left, const float *w,
                         idx lanes) {
    for (idx k = 0; k < c->window.width; k++) {
        vec tap = load_some(w + k * c->x.channels, lanes);
        UNROLL for (int i = 0; i < PIXELS; i++) {
            idx column = left + i * c->window.stride_x + k * c->window.dilation_x;
            if (column >= 0 && column < c->x.width)
                sums[i] = mul_add(load_some(row + column * c->x.pixel_step, lanes), tap, sums[i]);
        }
    }
}

/* PIXELS outputs from (n, row, column) on. A `width` of 0 stands for any window. */
INLINE void depthwise_pixels(const nb_call *call, idx n, idx row, idx column, const int width,
                             const int stride) {
    const nb_conv c = *(const nb_conv *)call->numbers;
    float *y = (float *)call->operands[0] + pixel_at(&c.y, n, row, column);
    const float *x = call->operands[1], *weights = call->operands[2], *bias = call->operands[3];
    idx channels = c.x.channels, count = c.y.width - column;
    idx top = row * c.window.stride_y - c.window.pad_top;
    idx left = column * c.window.stride_x - c.window.pad_left;
    span rows = taps_inside(top, c.window.height, c.window.dilation_y, c.x.height);
    span columns = taps_inside(left, 31, 1, c.x.width);
    uint32_t inside = columns.begin < columns.end ? (1u << columns.end) - (1u << columns.begin) : 0;
    idx lanes = width ? LANES : min(channels, LANES);

    for (idx next = 0; next < channels; next += LANES) {
        idx channel = min(next, channels - lanes); /* the last vector overlaps the one before */
        vec sums[PIXELS], start = bias ? load_some(bias + channel, lanes) : splat(0);
        UNROLL for (int i = 0; i < PIXELS; i++) sums[i] = start;
        for (idx k = rows.begin; k < rows.end; k++) {
            const float *line = x + pixel_at(&c.x, n, top + k * c.window.dilation_y, 0) + channel;
            const float *w = weights + k * c.window.width * channels + channel;
            if (width)
                slide_filter(sums, line, left * c.x.pixel_step, c.x.pixel_step, inside, w,
                             channels, width, stride);
            else apply_filter(sums, &c, line, left, w, lanes);
        }
        UNROLL for (int i = 0; i < PIXELS; i++)
            if (i < count)
                store_some(y + i * c.y.pixel_step + channel, clamp(sums[i], c.range), lanes);
    }
}

INLINE void depthwise_rows(const nb_call *call, const int width, const int stride) {
    const nb_image *y = &((const nb_conv *)call->numbers)->y;
    span rows = share(call, y->batch * y->height);
    for (idx row = rows.begin; row < rows.end; row++)
        for (idx column = 0; column < y->width; column += PIXELS)
            depthwise_pixels(call, row / y->height, row % y->height, column, width, stride);
}

/* Operands: y, x, packed weights, bias or NULL. */
KERNEL depthwise(const nb_call *call) {
    const nb_conv *c = call->numbers;
    idx width = c->window.dilation_x == 1 && c->x.channels >= LANES ? c->window.width : 0;
    idx stride = c->window.stride_x;
    if (width == 3 && stride == 1) depthwise_rows(call, 3, 1);
    else if (width == 3 && stride == 2) depthwise_rows(call, 3, 2);
    else if (width == 5 && stride == 1) depthwise_rows(call, 5, 1);
    else if (width == 5 && stride == 2) depthwise_rows(call, 5, 2);
    else depthwise_rows(call, 0, 0);
}
