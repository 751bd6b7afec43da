/* Quantised operators on bytes, with QNNPACK's arithmetic to the bit.
 *
 * Inputs and weights lose their zero points and become int16, so padding is plain zero, and a lane
 * multiplies two of them at once. Sums are unsigned so that they may wrap, as QNNPACK's do. */
#pragma once

#include "gemm.h"
#include "integer.h"

/* Products need registers of their own here, so a tile is narrow on every processor. */
enum { INT8_VECTORS = 2, INT8_PANEL = INT8_VECTORS * LANES };

/* x / 2^shift with halves rounded away from zero, plus the zero point, clamped. */
INLINE void store_shifted(uint8_t *p, ivec x, const nb_requantize *r, idx count) {
    int32_t mask = (int32_t)((1u << r->shift) - 1);
    ivec rounded = (x >> (int)r->shift) - ((x & mask) + (x >> 31) > mask >> 1);
    bounds range = {(float)(r->low - r->zero_point), (float)(255 - r->zero_point)};
    vec clamped = clamp(__builtin_convertvector(rounded, vec), range);
    store_bytes(p, __builtin_convertvector(clamped, ivec) + (int32_t)r->zero_point, count);
}

/* (sum * multiplier + 2^30) >> 31 comes first. Adding 2^31 to the sum makes the product unsigned,
 * and adds exactly the multiplier to the result. */
INLINE void store_requantized(uint8_t *p, uvec sum, const nb_requantize *r, idx count) {
    uvec multiplier = (uvec){0} + (uint32_t)r->multiplier;
    longs raised = (longs)(sum + 0x80000000u);
    longs even = (low_products(raised, (longs)multiplier) + (1 << 30)) >> 31;
    longs odd = (low_products(raised >> 32, (longs)multiplier) + (1 << 30)) >> 31;
    store_shifted(p, (ivec)((uvec)((even & 0xffffffff) | odd << 32) - multiplier), r, count);
}

/* ---- Dense and grouped convolution ---- */

/* Operands: packed [group][panel][pair of (row, column, input)][INT8_PANEL][2], weights. */
KERNEL(pack_int8_conv) {
    const nb_filter *f = call->parameters;
    idx panels = ceil_div(f->outputs, INT8_PANEL), depth = f->height * f->width * f->inputs;
    idx panel_size = ceil_div(depth, 2) * 2 * INT8_PANEL;
    span mine = share(call, f->groups * panels);
    for (idx panel = mine.begin; panel < mine.end; panel++) {
        int16_t *packed = (int16_t *)call->operands[0] + panel * panel_size;
        idx first = panel % panels * INT8_PANEL, count = min(INT8_PANEL, f->outputs - first);
        memset(packed, 0, panel_size * sizeof *packed);
        for (idx k = 0; k < depth; k++) {
            idx tap = k / f->inputs;
            const uint8_t *w = call->operands[1];
            w += panel / panels * f->group_step + first * f->output_step +
                 tap / f->width * f->row_step + tap % f->width * f->column_step +
                 k % f->inputs * f->input_step;
            for (idx j = 0; j < count; j++)
                packed[(k / 2 * INT8_PANEL + j) * 2 + k % 2] =
                    w[j * f->output_step] - f->zero_point;
        }
    }
}

/* All that one output pixel reads of one group, in the order of the packed weights. */
static void widen_window(int16_t *out, const nb_int8_conv *c, const uint8_t *x, idx row,
                         idx column) {
    const nb_window window = c->window;
    const idx inputs = c->x.channels / c->groups;
    const int16_t zero_point = (int16_t)c->x_zero_point;
    for (idx i = 0; i < window.height; i++)
        for (idx j = 0; j < window.width; j++, out += inputs) {
            idx top = row * window.stride_y - window.pad_top + i * window.dilation_y;
            idx left = column * window.stride_x - window.pad_left + j * window.dilation_x;
            if (top < 0 || top >= c->x.height || left < 0 || left >= c->x.width) {
                memset(out, 0, inputs * sizeof *out);
                continue;
            }
            const uint8_t *pixel = x + pixel_at(&c->x, 0, top, left);
            idx k = 0;
            for (; k + 2 * LANES <= inputs; k += 2 * LANES) {
                shorts wide = bytes_as_shorts(pixel + k) - zero_point;
                memcpy(out + k, &wide, sizeof wide);
            }
            for (; k < inputs; k++) out[k] = pixel[k] - zero_point;
        }
}

OUTLINE void int8_tile(uvec result[ROWS][INT8_VECTORS], const int16_t *x, const uint32_t *w,
                       idx pairs) {
    uvec sums[ROWS][INT8_VECTORS] = {{{0}}};
    for (idx k = 0; k < pairs; k++, w += INT8_PANEL) {
        UNROLL for (int i = 0; i < ROWS; i++) {
            int32_t pair;
            memcpy(&pair, x + (i * pairs + k) * 2, sizeof pair);
            UNROLL for (int j = 0; j < INT8_VECTORS; j++)
                sums[i][j] +=
                    (uvec)dot_pairs((ivec){0} + pair, (ivec)load_words(w + j * LANES, LANES));
        }
    }
    UNROLL for (int i = 0; i < ROWS; i++) {
        UNROLL for (int j = 0; j < INT8_VECTORS; j++) result[i][j] = sums[i][j];
    }
}

/* Operands: y, x, packed weights, bias, scratch of ROWS * pairs words for each part. */
KERNEL(int8_conv) {
    const nb_int8_conv c = *(const nb_int8_conv *)call->parameters;
    idx inputs = c.x.channels / c.groups, outputs = c.y.channels / c.groups;
    idx pairs = ceil_div(c.window.height * c.window.width * inputs, 2);
    int16_t *windows = (int16_t *)call->operands[4] + call->part * c.scratch_step * 2;
    memset(windows, 0, ROWS * pairs * 2 * sizeof *windows);

    span pixels = share(call, c.y.batch * c.y.height * c.y.width);
    for (idx group = 0; group < c.groups; group++) {
        const uint8_t *x = (const uint8_t *)call->operands[1] + group * inputs;
        const uint32_t *bias = (const uint32_t *)call->operands[3] + group * outputs;
        position at = position_of(&c.y, pixels.begin);
        for (idx pixel = pixels.begin; pixel < pixels.end; pixel += ROWS) {
            idx rows = min(ROWS, pixels.end - pixel);
            uint8_t *y[ROWS];
            for (idx i = 0; i < rows; i++, advance(&at, &c.y, 1)) {
                y[i] = (uint8_t *)call->operands[0] + pixel_at(&c.y, at.n, at.y, at.x) +
                       group * outputs;
                widen_window(windows + i * pairs * 2, &c, x + at.n * c.x.batch_step, at.y, at.x);
            }
            const uint32_t *w = call->operands[2];
            w += group * ceil_div(outputs, INT8_PANEL) * INT8_PANEL * pairs;
            for (idx first = 0; first < outputs; first += INT8_PANEL, w += INT8_PANEL * pairs) {
                uvec sums[ROWS][INT8_VECTORS];
                int8_tile(sums, windows, w, pairs);
                for (idx j = 0, k = first; j < INT8_VECTORS && k < outputs; j++, k += LANES) {
                    uvec offset = load_words(bias + k, outputs - k);
                    for (idx i = 0; i < rows; i++)
                        store_requantized(y[i] + k, sums[i][j] + offset, &c.requantize,
                                          outputs - k);
                }
            }
        }
    }
}

/* ---- Depthwise convolution ---- */

/* Operands: packed [row][column][channel] of pairs whose second half is zero, weights. */
KERNEL(pack_int8_depthwise) {
    const nb_filter *f = call->parameters;
    uint32_t *packed = call->operands[0];
    span taps = share(call, f->height * f->width);
    for (idx tap = taps.begin; tap < taps.end; tap++) {
        const uint8_t *w = call->operands[1];
        w += tap / f->width * f->row_step + tap % f->width * f->column_step;
        for (idx c = 0; c < f->groups; c++)
            packed[tap * f->groups + c] = (uint16_t)(w[c * f->group_step] - f->zero_point);
    }
}

/* `vectors` vectors of channels from `channel` on, for one output pixel. */
INLINE void int8_depthwise_pixel(const nb_call *call, const nb_int8_conv *c, position at,
                                 idx channel, idx lanes, const int vectors) {
    const uint8_t *x = (const uint8_t *)call->operands[1] + channel;
    const uint32_t *weights = call->operands[2], *bias = call->operands[3];
    idx top = at.y * c->window.stride_y - c->window.pad_top;
    idx left = at.x * c->window.stride_x - c->window.pad_left;
    span rows = taps_inside(top, c->window.height, c->window.dilation_y, c->x.height);
    span columns = taps_inside(left, c->window.width, c->window.dilation_x, c->x.width);

    uvec sums[4];
    UNROLL for (int v = 0; v < vectors; v++)
        sums[v] = load_words(bias + channel + v * LANES, lanes);
    for (idx i = rows.begin; i < rows.end; i++)
        for (idx j = columns.begin; j < columns.end; j++) {
            const uint8_t *pixel = x + pixel_at(&c->x, at.n, top + i * c->window.dilation_y,
                                                left + j * c->window.dilation_x);
            const uint32_t *w = weights + (i * c->window.width + j) * c->groups + channel;
            UNROLL for (int v = 0; v < vectors; v++) {
                uvec input = load_bytes(pixel + v * LANES, lanes) - (uint32_t)c->x_zero_point;
                sums[v] += (uvec)dot_pairs((ivec)input, (ivec)load_words(w + v * LANES, lanes));
            }
        }
    uint8_t *y = (uint8_t *)call->operands[0] + pixel_at(&c->y, at.n, at.y, at.x) + channel;
    UNROLL for (int v = 0; v < vectors; v++)
        store_requantized(y + v * LANES, sums[v], &c->requantize, lanes);
}

/* Operands: y, x, packed weights, bias. */
KERNEL(int8_depthwise) {
    const nb_int8_conv c = *(const nb_int8_conv *)call->parameters;
    const nb_call own = *call; /* the compiler cannot tell that writing bytes leaves *call alone */
    span pixels = share(call, c.y.batch * c.y.height * c.y.width);
    position at = position_of(&c.y, pixels.begin);
    for (idx pixel = pixels.begin; pixel < pixels.end; pixel++, advance(&at, &c.y, 1)) {
        idx channel = 0;
        for (; channel + 4 * LANES <= c.groups; channel += 4 * LANES)
            int8_depthwise_pixel(&own, &c, at, channel, LANES, 4);
        for (; channel < c.groups; channel += LANES)
            int8_depthwise_pixel(&own, &c, at, channel, c.groups - channel, 1);
    }
}

/* ---- Sum ---- */

/* Operands: y, a, b. */
KERNEL(int8_sum) {
    const nb_int8_sum s = *(const nb_int8_sum *)call->parameters;
    uint8_t *y = call->operands[0];
    const uint8_t *a = call->operands[1], *b = call->operands[2];
    span mine = share(call, s.size);
    for (idx i = mine.begin; i < mine.end; i += LANES) {
        uvec sum = load_bytes(a + i, mine.end - i) * (uint32_t)s.a_multiplier +
                   load_bytes(b + i, mine.end - i) * (uint32_t)s.b_multiplier;
        store_shifted(y + i, (ivec)(sum + (uint32_t)s.offset), &s.requantize, mine.end - i);
    }
}
