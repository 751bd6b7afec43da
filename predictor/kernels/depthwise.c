/* Convolution in which each channel has a filter of its own: lanes are channels. */
#include "vector.h"

/* A segment is as many adjacent outputs as keep their inputs in the level 1 cache. */
enum { MAX_SIDE = 5, SEGMENT = 32 };

static const float zeros[LANES];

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

/* Any window. Operands: y, x, packed weights, bias or NULL. */
KERNEL depthwise(const nb_call *call) {
    const nb_conv c = *(const nb_conv *)call->numbers;
    const float *x = call->operands[1], *weights = call->operands[2], *bias = call->operands[3];
    span pixels = share(call, c.y.batch * c.y.height * c.y.width);
    position at = position_of(&c.y, pixels.begin);
    for (idx pixel = pixels.begin; pixel < pixels.end; pixel++, advance(&at, &c.y, 1)) {
        idx top = at.y * c.window.stride_y - c.window.pad_top;
        idx left = at.x * c.window.stride_x - c.window.pad_left;
        span rows = taps_inside(top, c.window.height, c.window.dilation_y, c.x.height);
        span columns = taps_inside(left, c.window.width, c.window.dilation_x, c.x.width);
        float *y = (float *)call->operands[0] + pixel_at(&c.y, at.n, at.y, at.x);
        for (idx channel = 0; channel < c.groups; channel += LANES) {
            idx lanes = c.groups - channel;
            vec sum = bias ? load_some(bias + channel, lanes) : splat(0);
            for (idx i = rows.begin; i < rows.end; i++) {
                vec row_sum = {0}; /* rows do not wait for each other */
                for (idx j = columns.begin; j < columns.end; j++) {
                    idx input = pixel_at(&c.x, at.n, top + i * c.window.dilation_y,
                                         left + j * c.window.dilation_x);
                    const float *tap = weights + (i * c.window.width + j) * c.groups;
                    row_sum = mul_add(load_some(x + input + channel, lanes),
                                      load_some(tap + channel, lanes), row_sum);
                }
                sum += row_sum;
            }
            store_some(y + channel, clamp(sum, c.range), lanes);
        }
    }
}

/* What the filter meets on its way along a segment. A row of padding has no step, and is zeros. */
typedef struct {
    const float *rows[MAX_SIDE];
    idx steps[MAX_SIDE];
    float *y;
    idx first_column, outputs;
    uintptr_t next_rows; /* what the segment below will need, fetched a little at each step */
} segment;

/* One vector of channels. The filter stays in registers, and each input is loaded once and added
 * to every output that it reaches. */
INLINE void slide(const nb_conv *c, segment *s, idx channel, const float *w, const float *bias,
                  const int side, const int stride) {
    const int open = (side + stride - 1) / stride; /* outputs that are begun and not finished */
    const float *rows[MAX_SIDE];
    vec taps[MAX_SIDE][MAX_SIDE], sums[MAX_SIDE] = {{0}};
    UNROLL for (int i = 0; i < side; i++) {
        rows[i] = s->rows[i] + (s->steps[i] ? channel : 0);
        UNROLL for (int j = 0; j < side; j++) taps[i][j] = load(w + (i * side + j) * c->groups);
    }

    idx column = s->first_column, y_at = channel;
    for (idx output = 1 - open; output < s->outputs; output++) {
        UNROLL for (int k = open - 1; k > 0; k--) sums[k] = sums[k - 1];
        sums[0] = load(bias);
        UNROLL for (int j = 0; j < stride; j++, column++) {
            if (stride > 1) __builtin_prefetch((const void *)(s->next_rows += 2 * sizeof(vec)), 0, 2);
            if (__builtin_expect((size_t)column >= (size_t)c->x.width, 0)) continue;
            UNROLL for (int i = 0; i < side; i++) {
                vec input = load(rows[i]);
                rows[i] += s->steps[i];
                UNROLL for (int k = 0; k < open; k++)
                    if (j + k * stride < side)
                        sums[k] = mul_add(input, taps[i][j + k * stride], sums[k]);
            }
        }
        if (__builtin_expect(output < 0, 0)) continue;
        store(s->y + y_at, clamp(sums[open - 1], c->range));
        y_at += c->y.pixel_step;
    }
}

INLINE void depthwise_square(const nb_call *call, const int side, const int stride) {
    const nb_conv c = *(const nb_conv *)call->numbers;
    const float *x = call->operands[1], *weights = call->operands[2], *bias = call->operands[3];
    span lines = share(call, c.y.batch * c.y.height);
    for (idx line = lines.begin; line < lines.end; line++) {
        idx n = line / c.y.height, row = line % c.y.height, top = row * stride - c.window.pad_top;
        segment s = {.next_rows = (uintptr_t)x + pixel_at(&c.x, n, top + side, 0) * sizeof(float)};
        for (idx column = 0; column < c.y.width; column += SEGMENT) {
            s.y = (float *)call->operands[0] + pixel_at(&c.y, n, row, column);
            s.first_column = column * stride - c.window.pad_left;
            s.outputs = min(SEGMENT, c.y.width - column);
            UNROLL for (int i = 0; i < side; i++) {
                int inside = top + i >= 0 && top + i < c.x.height && s.first_column < c.x.width;
                s.rows[i] = inside ? x + pixel_at(&c.x, n, top + i, max(s.first_column, 0)) : zeros;
                s.steps[i] = inside ? c.x.pixel_step : 0;
            }
            for (idx next = 0; next < c.groups; next += LANES) {
                idx channel = min(next, c.groups - LANES); /* the last overlaps the one before */
                slide(&c, &s, channel, weights + channel, bias ? bias + channel : zeros, side, stride);
            }
        }
    }
}

/* Named for the side and the stride of a square window with no dilation. They need at least LANES
 * channels, and a step between pixels. Operands as for `depthwise`. */
KERNEL depthwise_3_1(const nb_call *call) { depthwise_square(call, 3, 1); }
KERNEL depthwise_3_2(const nb_call *call) { depthwise_square(call, 3, 2); }
KERNEL depthwise_5_1(const nb_call *call) { depthwise_square(call, 5, 1); }
KERNEL depthwise_5_2(const nb_call *call) { depthwise_square(call, 5, 2); }
