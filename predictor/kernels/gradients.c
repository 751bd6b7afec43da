/* What training needs beyond the kernels of inference. */
#pragma once

#include "gemm.h"

enum { PIXELS_AT_ONCE = 96 }; /* so that a panel of dy stays in the level 1 cache */

/* Some pixels of dy, packed, and where the window of each starts in x. */
typedef struct {
    idx count, windows[PIXELS_AT_ONCE];
    vec dy[PIXELS_AT_ONCE * VECTORS];
} gradient_block;

INLINE void filter_tile(const gradient_block *block, const float *const *x, float *dw, idx step,
                        idx rows, idx outputs, int is_first, const int vectors) {
    vec sums[ROWS][VECTORS];
    EACH_SUM(ROWS, vectors) sums[i][j] = splat(0);
    for (idx p = 0; p < block->count; p++) {
        const idx window = block->windows[p];
        vec dy[VECTORS];
        UNROLL for (int j = 0; j < vectors; j++) dy[j] = block->dy[p * vectors + j];
        EACH_SUM(ROWS, vectors) sums[i][j] = add_product(sums[i][j], splat(x[i][window]), dy[j]);
    }
    vec spilled[ROWS][VECTORS];
    EACH_SUM(ROWS, vectors) spilled[i][j] = sums[i][j];
    for (idx i = 0; i < rows; i++)
        for (idx j = 0; j < vectors; j++) {
            float *to = dw + i * step + j * LANES;
            const idx left = outputs - j * LANES;
            store_some(to, is_first ? spilled[i][j] : spilled[i][j] + load_some(to, left), left);
        }
}

/* `y` describes dy. Every window lies inside x, which is padded already.
 * Operands: dw [row][column][input][output], x, dy. */
KERNEL(filter_gradient) {
    const nb_conv *c = call->parameters;
    const nb_window *w = &c->window;
    const idx inputs = c->x.channels / c->groups, outputs = c->y.channels / c->groups;
    const idx depth = w->height * w->width * inputs, strips = ceil_div(depth, ROWS);
    const idx panels = ceil_div(outputs, PANEL), pixels = c->y.batch * c->y.height * c->y.width;
    const span mine = share(call, c->groups * panels * strips);
    gradient_block block;
    for (idx item = mine.begin, end; item < mine.end; item = end) {
        const idx panel = item / strips, group = panel / panels, first = panel % panels * PANEL;
        const idx width = min(PANEL, outputs - first), vectors = ceil_div(width, LANES);
        const idx column = group * outputs + first;
        end = min(mine.end, (panel + 1) * strips);
        position at = {0, 0, 0};
        for (idx pixel = 0; pixel < pixels; pixel += block.count) {
            block.count = min(PIXELS_AT_ONCE, pixels - pixel);
            for (idx p = 0; p < block.count; p++, advance(&at, &c->y, 1)) {
                const float *dy = (float *)call->operands[2] + pixel_at(&c->y, at.n, at.y, at.x);
                block.windows[p] = pixel_at(&c->x, at.n, at.y * w->stride_y, at.x * w->stride_x);
                for (idx j = 0; j < vectors; j++)
                    block.dy[p * vectors + j] =
                        load_some(dy + column + j * LANES, width - j * LANES);
            }
            idx row = item % strips * ROWS, input = row % inputs;
            idx down = row / inputs / w->width, across = row / inputs % w->width;
            for (idx strip = item; strip < end; strip++, row += ROWS) {
                const idx rows = min(ROWS, depth - row), step = c->y.channels;
                const float *x[ROWS];
                for (idx i = 0; i < rows; i++) {
                    x[i] = (float *)call->operands[1] + group * inputs + input +
                           pixel_at(&c->x, 0, down * w->dilation_y, across * w->dilation_x);
                    if (++input < inputs) continue;
                    input = 0;
                    if (++across == w->width) across = 0, down++;
                }
                for (idx i = rows; i < ROWS; i++) x[i] = x[0];
                float *dw = (float *)call->operands[0] + row * step + column;
                UNROLL for (int v = 1; v <= VECTORS; v++)
                    if (v == vectors) filter_tile(&block, x, dw, step, rows, width, !pixel, v);
            }
        }
    }
}

/* The same, where each channel has a filter of its own. */
KERNEL(depthwise_filter_gradient) {
    const nb_conv c = *(const nb_conv *)call->parameters;
    const nb_window w = c.window;
    const span mine = share(call, ceil_div(c.groups, LANES));
    for (idx line = 0; line < c.y.batch * c.y.height; line++)
        for (idx k = mine.begin * LANES; k < mine.end * LANES; k += LANES)
            for (idx tap = 0; tap < w.height * w.width; tap++) {
                const idx n = line / c.y.height, row = line % c.y.height, left = c.groups - k;
                const float *dy = (float *)call->operands[2] + pixel_at(&c.y, n, row, 0) + k;
                const float *x = (float *)call->operands[1] + k +
                                 pixel_at(&c.x, n, row * w.stride_y + tap / w.width * w.dilation_y,
                                          tap % w.width * w.dilation_x);
                vec sum = splat(0);
                for (idx i = 0; i < c.y.width; i++)
                    sum = mul_add(load_some(x + i * w.stride_x * c.x.pixel_step, left),
                                  load_some(dy + i * c.y.pixel_step, left), sum);
                float *dw = (float *)call->operands[0] + tap * c.groups + k;
                store_some(dw, line ? sum + load_some(dw, left) : sum, left);
            }
}

/* Each maximum of a window gets all of its gradient; without x, each pixel gets an equal share.
 * Operands: dx, dy, then x and y or NULL. All are dense. */
KERNEL(pool_gradient) {
    const nb_pool p = *(const nb_pool *)call->parameters;
    const float *dy = call->operands[1], *x = call->operands[2], *y = call->operands[3];
    float *dx = call->operands[0];
    const idx size = p.x.height * p.x.width * p.x.channels;
    const int overlaps = p.window.height > p.window.stride_y || p.window.width > p.window.stride_x;
    const span images = share(call, p.y.batch);
    for (position at = {images.begin, 0, 0}; at.n < images.end; advance(&at, &p.y, 1)) {
        if (!at.y && !at.x) memset(dx + at.n * size, 0, size * sizeof *dx);
        const idx top = at.y * p.window.stride_y - p.window.pad_top;
        const idx left = at.x * p.window.stride_x - p.window.pad_left;
        const span rows = taps_inside(top, p.window.height, 1, p.x.height);
        const span columns = taps_inside(left, p.window.width, 1, p.x.width);
        const idx area = p.count_padding ? p.window.height * p.window.width
                                         : (rows.end - rows.begin) * (columns.end - columns.begin);
        for (idx k = 0; k < p.x.channels; k += LANES) {
            const idx from = pixel_at(&p.y, at.n, at.y, at.x) + k, count = p.x.channels - k;
            const vec given = load_some(dy + from, count) / (float)(x ? 1 : area);
            const vec most = x ? load_some(y + from, count) : given;
            for (idx i = rows.begin; i < rows.end; i++)
                for (idx j = columns.begin; j < columns.end; j++) {
                    const idx to = pixel_at(&p.x, at.n, top + i, left + j) + k;
                    const vec own =
                        x ? choose(load_some(x + to, count) == most, given, splat(0)) : given;
                    store_some(dx + to, overlaps ? load_some(dx + to, count) + own : own, count);
                }
        }
    }
}

/* Each channel's sum of (a - a's centre) * (b - b's centre). Operands: y, a, a's centre, b, b's
 * centre; the last three may be NULL. The rows of a and of b are `x_step` apart. */
KERNEL(channel_sums) {
    enum { ROWS_AT_ONCE = 64, BLOCKS_AT_ONCE = 64 }; /* sums of sums round less */
    const nb_rows r = *(const nb_rows *)call->parameters;
    const float *a = call->operands[1], *a_centres = call->operands[2];
    const float *b = call->operands[3], *b_centres = call->operands[4];
    float *y = call->operands[0];
    const span mine = share(call, ceil_div(r.channels, LANES));
    for (idx first = 0; first < r.rows; first += ROWS_AT_ONCE * BLOCKS_AT_ONCE)
        for (idx k = mine.begin * LANES; k < mine.end * LANES; k += LANES) {
            const idx left = r.channels - k;
            const idx end = min(r.rows, first + ROWS_AT_ONCE * BLOCKS_AT_ONCE);
            const vec a_centre = a_centres ? load_some(a_centres + k, left) : splat(0);
            const vec b_centre = b_centres ? load_some(b_centres + k, left) : splat(0);
            vec total = splat(0);
            for (idx block = first; block < end; block += ROWS_AT_ONCE) {
                vec sum = splat(0);
                for (idx row = block; row < min(end, block + ROWS_AT_ONCE); row++) {
                    const vec term = load_some(a + row * r.x_step + k, left) - a_centre;
                    sum += b ? term * (load_some(b + row * r.x_step + k, left) - b_centre) : term;
                }
                total += sum;
            }
            store_some(y + k, first ? total + load_some(y + k, left) : total, left);
        }
}
