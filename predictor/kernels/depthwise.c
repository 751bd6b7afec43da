/* Convolution in which each channel has a filter of its own: lanes are channels. */
#pragma once

#include "functions.h"

/* A segment is as many adjacent outputs as keep their inputs in the level 1 cache. */
enum { MAX_SIDE = 7, SEGMENT = 32 };

static const float zeros[LANES];

/* Operands: packed [row][column][channel], weights, scale per channel or NULL. */
KERNEL(pack_depthwise) {
    const nb_filter *f = call->parameters;
    const float *weights = call->operands[1], *scale = call->operands[2];
    float *packed = call->operands[0];
    span taps = share(call, f->height * f->width);
    for (idx tap = taps.begin; tap < taps.end; tap++) {
        const float *w = weights + tap / f->width * f->row_step + tap % f->width * f->column_step;
        for (idx c = 0; c < f->groups; c++)
            packed[tap * f->groups + c] = w[c * f->group_step] * (scale ? scale[c] : 1);
    }
}

/* `vectors` vectors of channels of one output, from the taps that lie inside the image. */
INLINE void depthwise_pixel(const nb_conv *c, float *y, const float *x, const float *w,
                            const float *bias, idx rows, idx columns, idx lanes,
                            const int vectors) {
    vec sums[4];
    UNROLL for (int v = 0; v < vectors; v++)
        sums[v] = bias ? load_some(bias + v * LANES, lanes) : splat(0);
    for (idx i = 0; i < rows; i++)
        for (idx j = 0; j < columns; j++) {
            const float *input =
                x + pixel_at(&c->x, 0, i * c->window.dilation_y, j * c->window.dilation_x);
            const float *tap = w + (i * c->window.width + j) * c->groups;
            UNROLL for (int v = 0; v < vectors; v++)
                sums[v] = mul_add(load_some(input + v * LANES, lanes),
                                  load_some(tap + v * LANES, lanes), sums[v]);
        }
    UNROLL for (int v = 0; v < vectors; v++)
        store_some(y + v * LANES, clamp(sums[v], bounds_of(&c->activation)), lanes);
}

/* Any window. Operands: y, x, packed weights, bias or NULL, NULL, slopes or NULL. */
KERNEL(depthwise) {
    const nb_conv c = *(const nb_conv *)call->parameters;
    const epilogue e = {&c.activation, call->operands[5], NULL};
    const float *bias = call->operands[3];
    span pixels = share(call, c.y.batch * c.y.height * c.y.width);
    position at = position_of(&c.y, pixels.begin);
    for (idx pixel = pixels.begin; pixel < pixels.end; pixel++, advance(&at, &c.y, 1)) {
        idx top = at.y * c.window.stride_y - c.window.pad_top;
        idx left = at.x * c.window.stride_x - c.window.pad_left;
        span down = taps_inside(top, c.window.height, c.window.dilation_y, c.x.height);
        span across = taps_inside(left, c.window.width, c.window.dilation_x, c.x.width);
        idx rows = down.end - down.begin, columns = across.end - across.begin, k = 0;
        float *y = (float *)call->operands[0] + pixel_at(&c.y, at.n, at.y, at.x);
        const float *x = call->operands[1], *w = call->operands[2];
        if (rows > 0 && columns > 0) {
            x += pixel_at(&c.x, at.n, top + down.begin * c.window.dilation_y,
                          left + across.begin * c.window.dilation_x);
            w += (down.begin * c.window.width + across.begin) * c.groups;
        }
        for (; k + 4 * LANES <= c.groups; k += 4 * LANES)
            depthwise_pixel(&c, y + k, x + k, w + k, bias ? bias + k : NULL, rows, columns, LANES,
                            4);
        for (; k < c.groups; k += LANES)
            depthwise_pixel(&c, y + k, x + k, w + k, bias ? bias + k : NULL, rows, columns,
                            c.groups - k, 1);
        if (has_more(&e)) finish_rows(&e, y, 0, 0, 0, 1, (span){0, c.groups});
    }
}

/* The inputs and outputs of one segment. A row of padding points at zeros, with a step of 0. */
typedef struct {
    const float *rows[MAX_SIDE];
    idx steps[MAX_SIDE];
    float *y;
    idx y_step, outputs;
    idx first_column, columns; /* the rows start at column 0, and padding comes before that */
    uintptr_t next_rows; /* the inputs of the segment below, prefetched a little at each step */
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

    const bounds range = bounds_of(&c->activation);
    idx column = s->first_column, y_at = channel;
    for (idx output = 1 - open; output < s->outputs; output++) {
        /* Shift the sums. Clang would turn a plainer loop into memmove, and keep them in memory. */
        vec newer = load(bias);
        UNROLL for (int k = 0; k < open; k++) {
            const vec older = sums[k];
            sums[k] = newer, newer = older;
        }
        UNROLL for (int j = 0; j < stride; j++, column++) {
            if (stride > 1)
                __builtin_prefetch((const void *)(s->next_rows += 2 * sizeof(vec)), 0, 2);
            if (__builtin_expect((size_t)column >= (size_t)s->columns, 0)) continue;
            UNROLL for (int i = 0; i < side; i++) {
                vec input = load(rows[i]);
                rows[i] += s->steps[i];
                UNROLL for (int k = 0; k < open; k++)
                    if (j + k * stride < side)
                        sums[k] = mul_add(input, taps[i][j + k * stride], sums[k]);
            }
        }
        if (__builtin_expect(output < 0, 0)) continue;
        store(s->y + y_at, clamp(sums[open - 1], range));
        y_at += s->y_step;
    }
}

/* One row of outputs, and the input rows under its filter, with NULL for a row of padding. */
typedef struct {
    const nb_conv *c;
    const float *rows[MAX_SIDE], *weights, *bias, *slopes;
    float *y;
    uintptr_t next_rows;
} depthwise_line;

typedef void line_kernel(const depthwise_line *line);

/* With a dilation of d, every d-th column forms an undilated image of its own. */
INLINE void slide_along(const depthwise_line *l, const int side, const int stride) {
    const nb_conv *c = l->c;
    const epilogue e = {&c->activation, l->slopes, NULL};
    const idx apart = stride == 1 ? c->window.dilation_x : 1;
    segment s = {.y_step = apart * c->y.pixel_step, .next_rows = l->next_rows};
    for (idx phase = 0; phase < min(apart, c->y.width); phase++)
        for (idx column = phase; column < c->y.width; column += SEGMENT * apart) {
            idx start = column * stride - c->window.pad_left;
            idx padding = ceil_div(max(0, -start), apart), inside = start + padding * apart;
            s.y = l->y + column * c->y.pixel_step;
            s.first_column = -padding;
            s.columns = ceil_div(max(0, c->x.width - inside), apart);
            s.outputs = min(SEGMENT, ceil_div(c->y.width - column, apart));
            UNROLL for (int i = 0; i < side; i++) {
                int meets = l->rows[i] && s.columns;
                s.rows[i] = meets ? l->rows[i] + inside * c->x.pixel_step : zeros;
                s.steps[i] = meets ? apart * c->x.pixel_step : 0;
            }
            for (idx next = 0; next < c->groups; next += LANES) {
                idx channel = min(next, c->groups - LANES); /* the last overlaps the one before */
                const float *bias = l->bias ? l->bias + channel : zeros;
                slide(c, &s, channel, l->weights + channel, bias, side, stride);
            }
            if (has_more(&e)) finish_rows(&e, s.y, s.y_step, 0, 0, s.outputs, (span){0, c->groups});
        }
}

/* Named for the side and the stride of a square window. A stride above 1 allows no dilation. They
 * need at least LANES channels, and a pixel step that is not zero. */
OUTLINE void line_3_1(const depthwise_line *line) { slide_along(line, 3, 1); }
OUTLINE void line_3_2(const depthwise_line *line) { slide_along(line, 3, 2); }
OUTLINE void line_5_1(const depthwise_line *line) { slide_along(line, 5, 1); }
OUTLINE void line_5_2(const depthwise_line *line) { slide_along(line, 5, 2); }
OUTLINE void line_7_1(const depthwise_line *line) { slide_along(line, 7, 1); }
OUTLINE void line_7_2(const depthwise_line *line) { slide_along(line, 7, 2); }

/* Points a line at the input rows under one output row's window. */
HELPER void aim_at(depthwise_line *l, const float *image, idx row) {
    const nb_conv *c = l->c;
    idx source = row * c->window.stride_y - c->window.pad_top;
    for (idx i = 0; i < c->window.height; i++, source += c->window.dilation_y)
        l->rows[i] = source >= 0 && source < c->x.height ? image + source * c->x.row_step : NULL;
    l->next_rows = (uintptr_t)image + source * c->x.row_step * sizeof(float);
}

OUTLINE void by_lines(const nb_call *call, line_kernel *kernel) {
    const nb_conv *c = call->parameters;
    const float *x = call->operands[1];
    depthwise_line l = {.c = c,
                        .weights = call->operands[2],
                        .bias = call->operands[3],
                        .slopes = call->operands[5]};
    span lines = share(call, c->y.batch * c->y.height);
    for (idx line = lines.begin; line < lines.end; line++) {
        idx n = line / c->y.height, row = line % c->y.height;
        aim_at(&l, x + n * c->x.batch_step, row);
        l.y = (float *)call->operands[0] + pixel_at(&c->y, n, row, 0);
        kernel(&l);
    }
}

/* Operands as for `depthwise`. */
KERNEL(depthwise_3_1) { by_lines(call, line_3_1); }
KERNEL(depthwise_3_2) { by_lines(call, line_3_2); }
KERNEL(depthwise_5_1) { by_lines(call, line_5_1); }
KERNEL(depthwise_5_2) { by_lines(call, line_5_2); }
KERNEL(depthwise_7_1) { by_lines(call, line_7_1); }
KERNEL(depthwise_7_2) { by_lines(call, line_7_2); }
