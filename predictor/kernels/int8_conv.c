/* Dense and grouped convolution of bytes, as a matrix product with exact 32-bit sums.
 *
 * x and w are the stored bytes, shifted to the signedness that the processor multiplies.
 * The true factors are x + e and w + d. So the sum over a window is
 *
 *     sum(x * w) + d * sum(x) + e * sum(w + d),
 *
 * where sum(w + d) is packed with the weights, and sum(x) is rarely needed, as d is usually 0. */
#pragma once

#include "functions.h"
#include "gemm.h"
#include "levels.h"

/* A panel is a row of sum(w + d), a row of d, and then a row for each four inputs. After the last
 * panel comes a panel of ones, which is one vector wide and has only the rows for the inputs. */
enum { TOTALS, SHIFTS, QUADS };
enum { FINISHED_AT_ONCE = 4 * ROWS }; /* pixels, whose sums stay in the level 1 cache */

INLINE idx panel_rows(idx depth) { return QUADS + ceil_div(depth, 4); }

/* Operands: packed [group][panel][row][output], weights, and each output's zero point and centre.
 * The centre is subtracted to fit the weights in int8. With no weights, it writes only the ones. */
KERNEL(pack_int8_conv) {
    const nb_filter f = *(const nb_filter *)call->parameters;
    const int32_t *zero_points = call->operands[2], *centres = call->operands[3];
    const idx panels = ceil_div(f.outputs, PANEL), taps = f.height * f.width;
    const idx depth = taps * f.inputs, rows = panel_rows(depth);
    span mine = share(call, f.groups * panels);
    for (idx panel = mine.begin; call->operands[1] && panel < mine.end; panel++) {
        idx group = panel / panels, first = panel % panels * PANEL;
        idx width = panel_width(f.outputs - first);
        int32_t *packed = call->operands[0];
        packed += (group * whole_vectors(f.outputs) + first) * rows;
        memset(packed, 0, rows * width * sizeof *packed);
        for (idx j = 0; j < min(PANEL, f.outputs - first); j++) {
            const int32_t centre = centres[group * f.outputs + first + j];
            const int32_t shift = centre - zero_points[group * f.outputs + first + j];
            int8_t *column = (int8_t *)(packed + QUADS * width + j);
            uint32_t total = (uint32_t)(shift * depth);
            for (size_t tap = 0, k = 0; tap < (size_t)taps; tap++) {
                const uint8_t *w = call->operands[1];
                w += group * f.group_step + (first + j) * f.output_step +
                     (idx)tap / f.width * f.row_step + (idx)tap % f.width * f.column_step;
                for (idx i = 0; i < f.inputs; i++, k++)
                    total += column[k / 4 * 4 * width + k % 4] =
                        (int8_t)(w[i * f.input_step] - centre);
            }
            packed[TOTALS * width + j] = (int32_t)total, packed[SHIFTS * width + j] = shift;
        }
    }
    int32_t *ones = (int32_t *)call->operands[0] + f.groups * whole_vectors(f.outputs) * rows;
    for (idx k = 0; call->part == 0 && k < depth; k += 4, ones += LANES)
        store_words(ones, (ivec){0} + (0x01010101 >> 8 * max(0, k + 4 - depth)), LANES);
}

/* A block of adjacent output pixels, each with a row of one group's inputs under its window. */
typedef struct {
    const nb_int8_conv *c;
    int method, zero_point;
    idx inputs, depth, count;
    position first;
    const uint8_t *rows[NB_INT8_BLOCK + ROWS];
    int32_t sums[NB_INT8_BLOCK];
} pixel_block;

/* ---- Gathering the windows ---- */

enum { SHORT_RUN = 32 }; /* bytes */

/* Copies in whole vectors, but never reads past `end`. */
INLINE void copy_run(uint8_t *out, const uint8_t *x, idx count, const uint8_t *end) {
    for (idx k = 0; k < count; k += sizeof(bytes))
        store_bytes(out + k, load_bytes(x + k, end - x - k), sizeof(bytes));
}

INLINE void fill_run(uint8_t *out, int level, idx count) {
    for (idx k = 0; k < count; k += sizeof(bytes))
        store_bytes(out + k, (bytes){0} + (uint8_t)level, sizeof(bytes));
}

/* Gathers the windows of a run of pixels in one line. Padding is the zero point. */
OUTLINE void gather_windows(uint8_t *staged, const pixel_block *b, const uint8_t *x,
                            const uint8_t *end, position at, idx run) {
    const nb_window w = b->c->conv.window;
    const nb_image image = b->c->conv.x;
    const idx inputs = b->inputs, pitch = b->c->pitch, tap_step = w.dilation_x * image.pixel_step;
    const int zero_point = b->zero_point;
    for (idx i = 0; i < w.height; i++) {
        idx top = at.y * w.stride_y - w.pad_top + i * w.dilation_y;
        idx left = at.x * w.stride_x - w.pad_left, line = pixel_at(&image, at.n, top, 0);
        /* A window that starts before this column lies wholly in the image. */
        idx inside = top >= 0 && top < image.height ? image.width : 0;
        idx whole = max(0, inside - (w.width - 1) * w.dilation_x);
        uint8_t *out = staged + i * w.width * inputs;
        const int is_short = w.width * inputs <= SHORT_RUN &&
                             end - x - line - image.width * image.pixel_step >= SHORT_RUN;
        if (tap_step != inputs) whole = 0;
        for (idx k = 0; k < run; k++, left += w.stride_x, out += pitch) {
            if (is_short && (size_t)left < (size_t)whole) { /* as in a net's first layer */
                memcpy(out, x + line + left * image.pixel_step, SHORT_RUN);
                continue;
            }
            if ((size_t)left < (size_t)whole) {
                copy_run(out, x + line + left * image.pixel_step, w.width * inputs, end);
                continue;
            }
            for (idx j = 0, column = left; j < w.width; j++, column += w.dilation_x) {
                if ((size_t)column >= (size_t)inside)
                    fill_run(out + j * inputs, zero_point, inputs);
                else copy_run(out + j * inputs, x + line + column * image.pixel_step, inputs, end);
            }
        }
    }
}

/* Converts a row in place to the form that its method multiplies. It works backwards, since
 * widening grows the row: each four bytes become their even ones and then their odd ones. */
INLINE void prepare_row(uint8_t *row, idx depth, int method) {
    for (idx k = (depth - 1) & -(idx)sizeof(ivec); k >= 0; k -= sizeof(ivec)) {
        ivec quads = (ivec)(load_bytes(row + k, sizeof quads) ^ INPUT_SHIFT);
        if (method != BY_WIDENING) {
            store((void *)(row + k), (vec)quads);
            continue;
        }
        ivec even = input_half(quads, 0), odd = input_half(quads, 1);
        store((void *)(row + 2 * k), (vec)INTERLEAVE(even, odd, 0));
        store((void *)(row + 2 * k + sizeof quads), (vec)INTERLEAVE(even, odd, LANES / 2));
    }
}

/* Rows are read in place if they can be, and otherwise copied to `staged`. */
static void gather_block(pixel_block *b, const uint8_t *x, const uint8_t *end, uint8_t *staged) {
    const nb_conv *c = &b->c->conv;
    const int needs_work = INPUT_SHIFT != 0 || b->method == BY_WIDENING;
    const int in_place = b->c->is_pointwise && b->depth % 4 == 0 && !needs_work;
    const idx step = in_place ? c->window.stride_x * c->x.pixel_step : b->c->pitch;
    position at = b->first;
    for (idx i = 0, run; i < b->count; i += run, advance(&at, &c->y, run)) {
        run = min(b->count - i, c->y.width - at.x);
        const uint8_t *row = staged + i * b->c->pitch;
        if (in_place)
            row = x + pixel_at(&c->x, at.n, at.y * c->window.stride_y, at.x * c->window.stride_x);
        else gather_windows(staged + i * step, b, x, end, at, run);
        for (idx k = 0; k < run; k++) b->rows[i + k] = row + k * step;
    }
    for (idx i = 0; needs_work && i < b->count; i++) prepare_row(staged + i * step, b->depth, b->method);
    for (idx i = 0; i < ROWS; i++) b->rows[b->count + i] = b->rows[b->count - 1];
}

/* ---- Multiplying ---- */

typedef struct {
    const uint8_t *const *rows;
    const int32_t *weights;
    idx count, quads;
    uintptr_t next_weights, next_weights_step; /* fetched a little at each step */
    ivec starts[VECTORS], sums[FINISHED_AT_ONCE][VECTORS];
} byte_product;

INLINE ivec word_at(const void *p) {
    int32_t word;
    memcpy(&word, p, sizeof word);
    return (ivec){0} + word;
}

INLINE void multiply_strips(byte_product *p, const int method, const int vectors) {
    const int halves = method == BY_WIDENING ? 2 : 1;
    const idx quads = p->quads, ahead = p->next_weights_step;
    uintptr_t next = p->next_weights;
    for (idx first = 0; first < p->count; first += ROWS) {
        const float *x[ROWS];
        ivec sums[ROWS][VECTORS], w[VECTORS];
        UNROLL for (int i = 0; i < ROWS; i++) x[i] = (const void *)p->rows[first + i];
        EACH_SUM(ROWS, vectors) sums[i][j] = p->starts[j];
        const int32_t *weights = p->weights;
        idx k = 0;
#ifdef NB_NEON
        vec bits[ROWS][VECTORS];
        if (method == BY_DOT) k = quads & -4;
        EACH_SUM(ROWS, vectors) bits[i][j] = (vec)sums[i][j];
        multiply_by_lanes(bits, x, 0, k, (const void *)weights, &next, 4 * ahead, ROWS, vectors, 1);
        EACH_SUM(ROWS, vectors) sums[i][j] = (ivec)bits[i][j];
        weights += k * vectors * LANES;
#endif
        for (; k < quads; k++, weights += vectors * LANES) {
            __builtin_prefetch((const void *)(next += ahead), 0, 2);
            UNROLL for (int half = 0; half < halves; half++) {
                UNROLL for (int j = 0; j < vectors; j++) {
                    w[j] = load_words(weights + j * LANES, LANES);
                    if (method == BY_WIDENING) w[j] = signed_half(w[j], half);
                }
                EACH_SUM(ROWS, vectors) {
                    ivec input = word_at(x[i] + k * halves + half);
                    sums[i][j] = add_products(sums[i][j], input, w[j], method);
                }
            }
        }
        EACH_SUM(ROWS, vectors) p->sums[first + i][j] = sums[i][j];
    }
    p->next_weights = next;
}

INLINE void multiply_by(byte_product *p, const int method, idx vectors) {
    if (vectors == VECTORS) multiply_strips(p, method, VECTORS);
    else if (vectors == 1 || VECTORS == 2) multiply_strips(p, method, 1);
    else if (vectors == 2) multiply_strips(p, method, 2);
    else multiply_strips(p, method, VECTORS - 1);
}

OUTLINE NB_MAY_DOT void multiply_bytes(byte_product *p, int method, idx vectors) {
    if (SMALL_WEIGHT < 0 || method == BY_WIDENING) multiply_by(p, BY_WIDENING, vectors);
    else if (method == BY_SHORTS) multiply_by(p, BY_SHORTS, vectors);
    else multiply_by(p, BY_DOT, vectors);
}

/* sum(x) for each pixel, as its product with a panel of ones. */
static void sum_inputs(pixel_block *b, const int32_t *ones) {
    byte_product p;
    p.weights = ones, p.quads = ceil_div(b->depth, 4), p.starts[0] = (ivec){0};
    p.next_weights = (uintptr_t)ones, p.next_weights_step = 0;
    for (idx first = 0; first < b->count; first += FINISHED_AT_ONCE) {
        p.rows = b->rows + first, p.count = min(FINISHED_AT_ONCE, b->count - first);
        multiply_bytes(&p, b->method, 1);
        for (idx i = 0; i < p.count; i++) b->sums[first + i] = p.sums[i][0][0];
    }
}

/* ---- Finishing ---- */

enum { OFFSETS = 3, SHORTCUT, SLOPES, STAGED, MULTIPLIERS, BIAS, ZERO_POINT }; /* operands */

/* Finishes a run of pixels in one line, for a result that is float or int32. */
OUTLINE void finish_unquantised(const nb_call *call, sum_rows s, position at, idx column) {
    const nb_int8_conv *p = call->parameters;
    const nb_conv c = p->conv;
    const bounds range = bounds_of(&c.activation);
    const float *bias = call->operands[BIAS], *residual = call->operands[SHORTCUT];
    const idx residual_at = pixel_at(&c.residual, at.n, at.y, at.x);
    const int is_whole = p->type == NB_INT32, adds = residual && !c.residual_last;
    float *y = (float *)call->operands[0] + pixel_at(&c.y, at.n, at.y, at.x);
    for (idx j = 0, k = column; j < s.columns; j += LANES, k += LANES) {
        const idx count = s.columns - j;
        const vec multiplier = load_some(s.multipliers + j, count);
        const vec offset = bias ? load_some(bias + k, count) : splat(0);
        for (idx i = 0; i < s.rows; i++) {
            vec sum = load(s.sums + i * s.step + j);
            vec v = mul_add(as_floats((ivec)sum), multiplier, offset);
            if (adds) v += load_some(residual + residual_at + i * c.residual.pixel_step + k, count);
            store_some(y + i * c.y.pixel_step + k, is_whole ? sum : clamp(v, range), count);
        }
    }
    const epilogue e = {&c.activation, call->operands[SLOPES], c.residual_last ? residual : NULL};
    if (has_more(&e))
        finish_rows(&e, y, c.y.pixel_step, residual_at, c.residual.pixel_step, s.rows,
                    (span){column, column + s.columns});
}

/* A block of pixels times one panel, which has `columns` outputs from `column` on. */
static void multiply_block(const nb_call *call, const pixel_block *b, const int32_t *panel,
                           idx column, idx columns) {
    const nb_int8_conv *c = b->c;
    const nb_image *y = &c->conv.y;
    const idx width = whole_vectors(columns), vectors = width / LANES;
    const int32_t *offsets = call->operands[OFFSETS];
    byte_product p;
    p.weights = panel + QUADS * width, p.quads = ceil_div(b->depth, 4);
    p.next_weights = (uintptr_t)(p.weights + p.quads * width);
    p.next_weights_step = min(64, ceil_div(width * sizeof *panel, ceil_div(b->count, ROWS)));
    for (idx j = 0; j < vectors; j++) {
        uvec start = (uvec)load_words(panel + TOTALS * width + j * LANES, LANES);
        start *= (uint32_t)(INPUT_SHIFT - b->zero_point);
        if (offsets) start += (uvec)load_words(offsets + column + j * LANES, columns - j * LANES);
        p.starts[j] = (ivec)start;
    }

    position at = b->first;
    for (idx first = 0; first < b->count; first += FINISHED_AT_ONCE) {
        p.rows = b->rows + first, p.count = min(FINISHED_AT_ONCE, b->count - first);
        multiply_bytes(&p, b->method, vectors);
        for (idx j = 0; c->has_shifts && j < vectors; j++) {
            uvec shifts = (uvec)load_words(panel + SHIFTS * width + j * LANES, LANES);
            for (idx i = 0; i < p.count; i++)
                p.sums[i][j] = (ivec)((uvec)p.sums[i][j] + shifts * (uint32_t)b->sums[first + i]);
        }
        sum_rows s = {NULL, (const float *)call->operands[MULTIPLIERS] + column, PANEL, 0, columns};
        for (idx i = 0; i < p.count; i += s.rows, advance(&at, y, s.rows)) {
            s.sums = (const void *)p.sums[i], s.rows = min(p.count - i, y->width - at.x);
            uint8_t *levels = (uint8_t *)call->operands[0] + pixel_at(y, at.n, at.y, at.x);
            if (c->type != NB_UINT8) finish_unquantised(call, s, at, column);
            else requantize_rows(levels + column, y->pixel_step, s, c->requantize, 0);
        }
    }
}

/* Operands: y, x, packed weights, int32 offsets, residual, slopes, scratch of a block of rows for
 * each part, multipliers, float bias, and x's zero point as a byte. Only y, x, the weights, the
 * scratch and the multipliers must be there. */
KERNEL(int8_conv) {
    const nb_int8_conv *p = call->parameters;
    const nb_conv *c = &p->conv;
    const uint8_t *x = call->operands[1], *zero_point = call->operands[ZERO_POINT];
    const uint8_t *end =
        x + pixel_at(&c->x, c->x.batch - 1, c->x.height - 1, c->x.width - 1) + c->x.channels;
    uint8_t *staged = (uint8_t *)call->operands[STAGED] + call->part * p->block * p->pitch;
    const idx outputs = c->y.channels / c->groups, group_panels = ceil_div(outputs, PANEL);

    pixel_block b;
    b.c = p, b.zero_point = zero_point ? *zero_point : (int)p->x_zero_point;
    b.method = call->has_dot ? BY_DOT : p->largest_weight <= SMALL_WEIGHT ? BY_SHORTS : BY_WIDENING;
    b.inputs = c->x.channels / c->groups, b.depth = c->window.height * c->window.width * b.inputs;

    /* Parts split the pixels or the weights, whichever is larger, and each reads all of the
     * other. */
    span pixels = {0, c->y.batch * c->y.height * c->y.width};
    span panels = {0, c->groups * group_panels};
    if (pixels.end * 4 >= c->y.channels || panels.end < call->parts)
        pixels = share(call, pixels.end);
    else panels = share(call, panels.end);

    for (idx pixel = pixels.begin; pixel < pixels.end; pixel += b.count) {
        idx left = pixels.end - pixel, even_share = ceil_div(left, ceil_div(left, p->block));
        b.count = min(min(left, p->block), ceil_div(even_share, ROWS) * ROWS);
        b.first = position_of(&c->y, pixel);
        for (idx panel = panels.begin; panel < panels.end; panel++) {
            idx group = panel / group_panels, first = panel % group_panels * PANEL;
            const int32_t *packed = call->operands[2];
            if (panel == panels.begin || first == 0) {
                gather_block(&b, x + group * b.inputs, end, staged);
                if (p->has_shifts)
                    sum_inputs(&b, packed + c->groups * whole_vectors(outputs) * panel_rows(b.depth));
            }
            packed += (group * whole_vectors(outputs) + first) * panel_rows(b.depth);
            multiply_block(call, &b, packed, group * outputs + first, min(PANEL, outputs - first));
        }
    }
}
