/* Dense and grouped convolution as a matrix product. Taps that lie in the padding are skipped: the
 * output is cut into rectangles, in each of which the same taps meet the image. */
#pragma once

#include "functions.h"
#include "gemm.h"

/* In floats: weights that stay in the level 2 cache while pixels pass over them, and pixels that
 * stay in the next cache while all the weights pass. */
enum { WEIGHT_BLOCK = 32 * 1024, PIXEL_BLOCK = 128 * 1024 };
enum { SHORTEST_PIECE = 128 }; /* inputs that are worth a pass over the results */

/* Operands: packed [group][panel][row][column][input][output], weights, scale per output or NULL. */
KERNEL(pack_conv) {
    const nb_filter *f = call->parameters;
    const float *weights = call->operands[1], *scales = call->operands[2];
    idx panels = ceil_div(f->outputs, PANEL);
    span mine = share(call, f->groups * panels);
    idx taps = f->height * f->width;
    for (idx panel = mine.begin; panel < mine.end; panel++) {
        idx group = panel / panels, output = panel % panels * PANEL;
        idx outputs = min(PANEL, f->outputs - output);
        float *packed = call->operands[0];
        packed += (group * whole_vectors(f->outputs) + output) * taps * f->inputs;
        for (idx input = 0; input < f->inputs; input += PACKED_AT_ONCE)
            for (idx tap = 0; tap < taps; tap++) {
                idx from = group * f->group_step + output * f->output_step + tap / f->width * f->row_step +
                           tap % f->width * f->column_step + input * f->input_step;
                gather_panel(packed + (tap * f->inputs + input) * whole_vectors(outputs), weights + from,
                             f->output_step, f->input_step, outputs, min(PACKED_AT_ONCE, f->inputs - input),
                             scales ? scales + group * f->outputs + output : NULL);
            }
    }
}

/* One axis of a window on its image. */
typedef struct {
    idx size, outputs, taps, stride, dilation, pad;
} axis;

/* The outputs for which a tap lies inside the image. */
INLINE span outputs_meeting(const axis *a, idx tap) {
    span outputs = taps_inside(tap * a->dilation - a->pad, a->outputs, a->stride, a->size);
    return (span){min(outputs.begin, a->outputs), max(outputs.end, 0)};
}

/* Some outputs along an axis, and the taps that they are given. */
typedef struct {
    span outputs, taps;
} band;

/* From an output on, for as long as the same taps lie inside the image. */
static band band_from(const axis *a, idx output) {
    span taps = taps_inside(output * a->stride - a->pad, a->taps, a->dilation, a->size);
    taps = (span){min(taps.begin, a->taps), max(taps.end, 0)};
    idx gains = taps.begin ? outputs_meeting(a, taps.begin - 1).begin : a->outputs;
    idx loses = taps.end ? outputs_meeting(a, taps.end - 1).end : a->outputs;
    return (band){{output, max(output + 1, min(gains, loses))}, taps};
}

/* A block of pixels and a block of output channels. The pointers are those of the first image. */
typedef struct {
    const nb_conv *c;
    axis down, across;
    span pixels, columns;
    float *y, *scratch;
    const float *x, *weights, *bias, *residual, *gate;
    const nb_image *residual_image;
    epilogue epilogue;
    product product;
} pass;

static void gate_strip(const pass *a, strip *s, const idx *images) {
    const idx count = a->product.depth;
    for (idx i = 0; i < ROWS; i++) {
        float *row = a->scratch + min(i, s->count - 1) * a->c->x.channels;
        const float *gate = a->gate + images[i] * a->c->gate_step;
        for (idx k = 0; i < s->count && k < count; k += LANES)
            store_some(row + k, load_some(s->x[i] + k, count - k) * load_some(gate + k, count - k), count - k);
        s->x[i] = row;
    }
}

/* The columns of a band that the pass has in one line of output. */
INLINE span columns_in(const pass *a, idx line, span columns) {
    idx start = line * a->c->y.width;
    return (span){max(columns.begin, a->pixels.begin - start), min(columns.end, a->pixels.end - start)};
}

/* The pass's pixels in a rectangle of each image. x is read from the rectangle's first taps on. */
static void conv_rectangle(pass *a, band down, band across, int is_last) {
    const nb_conv *c = a->c;
    const span lines = {a->pixels.begin / c->y.width, ceil_div(a->pixels.end, c->y.width)};
    idx n = lines.begin / c->y.height, row = lines.begin % c->y.height, left = 0;
    for (idx line = lines.begin, at = row; line < lines.end; line++, at = at + 1 < c->y.height ? at + 1 : 0) {
        span columns = columns_in(a, line, across.outputs);
        if (at >= down.outputs.begin && at < down.outputs.end) left += max(0, columns.end - columns.begin);
    }
    const int reads = a->product.depth > 0, has_epilogue = is_last && has_more(&a->epilogue);
    const idx x_step = reads * c->window.stride_x * c->x.pixel_step, y_step = c->y.pixel_step;
    const idx top = down.taps.begin * a->down.dilation - a->down.pad;
    const idx start = across.taps.begin * a->across.dilation - a->across.pad;
    const nb_image *residuals = is_last && a->epilogue.residual ? &c->residual : a->residual_image;
    a->product.range = is_last ? bounds_of(&c->activation) : UNBOUNDED;

    idx x = 0, y = 0, in_line = 0, line = lines.begin - 1, lasts[ROWS], images[ROWS];
    idx residual = 0, last = 0;
    row--;
    for (strip s; left > 0; left -= s.count) {
        s.count = strip_height(left);
        UNROLL for (int i = 0; i < ROWS; i++) {
            if (i >= s.count) {
            } else if (__builtin_expect(in_line-- > 0, 1)) {
                x += x_step, y += y_step;
                residual += a->residual_image->pixel_step, last += residuals->pixel_step;
            } else {
                span columns;
                do {
                    if (++row == c->y.height) row = 0, n++;
                    columns = columns_in(a, ++line, across.outputs);
                } while (row < down.outputs.begin || row >= down.outputs.end || columns.begin >= columns.end);
                x = reads * pixel_at(&c->x, n, row * a->down.stride + top, columns.begin * a->across.stride + start);
                y = pixel_at(&c->y, n, row, columns.begin);
                residual = pixel_at(a->residual_image, n, row, columns.begin);
                last = pixel_at(residuals, n, row, columns.begin);
                in_line = columns.end - columns.begin - 1;
            }
            s.x[i] = a->x + x;
            s.y[i] = a->y + y + a->columns.begin;
            s.residual[i] = a->residual ? a->residual + residual + a->columns.begin : NULL;
            lasts[i] = last, images[i] = n;
        }
        if (a->gate) gate_strip(a, &s, images);
        multiply(&a->product, &s, a->weights, a->bias ? a->bias + a->columns.begin : NULL,
                 a->columns.end - a->columns.begin);
        if (!has_epilogue) continue;
        idx together = s.y[s.count - 1] - s.y[0] == (s.count - 1) * y_step && !a->epilogue.residual ? s.count : 1;
        for (idx i = 0; i < s.count; i += together)
            finish_rows(&a->epilogue, s.y[i] - a->columns.begin, y_step, lasts[i], 0, together, a->columns);
    }
}

/* Every tap at once, so each sum is stored only once. */
static void conv_whole(pass *a, idx inputs) {
    const nb_conv *c = a->c;
    const idx tap_step = c->window.dilation_x * c->x.pixel_step;
    product *p = &a->product;
    for (band down = {0}; down.outputs.end < c->y.height;) {
        down = band_from(&a->down, down.outputs.end);
        for (band across = {0}; across.outputs.end < c->y.width;) {
            across = band_from(&a->across, across.outputs.end);
            idx rows = down.taps.end - down.taps.begin, columns = across.taps.end - across.taps.begin;
            int is_empty = rows <= 0 || columns <= 0;
            /* Where taps are adjacent a row of them is one run, which matters with few channels. */
            p->runs_per_row = is_empty || tap_step == inputs ? 1 : columns;
            p->depth = is_empty ? 0 : inputs * columns / p->runs_per_row;
            p->runs = is_empty ? 1 : rows * p->runs_per_row;
            p->gap = tap_step - inputs;
            p->row_gap = c->window.dilation_y * c->x.row_step - (columns - 1) * tap_step - inputs;
            p->first_weight = is_empty ? 0 : (down.taps.begin * c->window.width + across.taps.begin) * inputs;
            p->weight_gap = (c->window.width - columns) * inputs;
            conv_rectangle(a, down, across, 1);
        }
    }
}

/* One panel that is too deep for the cache, a piece of a tap at a time. y holds the sums so far. */
static void conv_in_pieces(pass *a, idx inputs) {
    const nb_conv *c = a->c;
    const band all_down = {{0, c->y.height}, {0, 0}}, all_across = {{0, c->y.width}, {0, 0}};
    const idx piece = ceil_div(inputs, ceil_div(inputs * PANEL, WEIGHT_BLOCK));
    const idx taps = c->window.height * c->window.width, width = panel_width(a->columns.end - a->columns.begin);
    const float *x = a->x, *gate = a->gate;
    product *p = &a->product;
    for (idx tap = 0; tap < taps; tap++) {
        idx i = tap / c->window.width, j = tap % c->window.width;
        band down = {outputs_meeting(&a->down, i), {i, i + 1}}, across = {outputs_meeting(&a->across, j), {j, j + 1}};
        int is_everywhere = down.outputs.end - down.outputs.begin == c->y.height &&
                            across.outputs.end - across.outputs.begin == c->y.width;
        /* A piece of no inputs starts or ends the sums of the pixels that the tap does not reach. */
        idx first = tap == 0 && !is_everywhere ? -piece : 0;
        idx end = ceil_div(inputs, piece) * piece + (tap == taps - 1 && !is_everywhere ? piece : 0);
        for (idx k = first; k < end; k += piece) {
            p->depth = k < 0 ? 0 : max(0, min(piece, inputs - k));
            p->first_weight = p->depth ? tap * inputs + k : 0;
            a->x = x + (p->depth ? k : 0), a->gate = gate && p->depth ? gate + k : NULL;
            fetch_ahead(p, a->weights + (p->first_weight + p->depth) * width, a->pixels.end - a->pixels.begin);
            conv_rectangle(a, p->depth ? down : all_down, p->depth ? across : all_across,
                           tap == taps - 1 && k + piece == end);
            a->bias = NULL, a->residual = a->y, a->residual_image = &c->y;
        }
    }
}

/* Operands: y, x, packed weights, then bias, residual and slopes or NULL, and for a gate: scratch
 * of a strip of x for each part, and the gate. */
KERNEL(conv) {
    const nb_conv *c = call->parameters;
    const nb_window *window = &c->window;
    const idx inputs = c->x.channels / c->groups, outputs = c->y.channels / c->groups;
    const idx depth = window->height * window->width * inputs, group_panels = ceil_div(outputs, PANEL);
    span pixels = {0, c->y.batch * c->y.height * c->y.width};
    span panels = {0, c->groups * group_panels};

    /* Parts divide whichever is larger, and all of them read the other. */
    if (pixels.end >= c->y.channels || panels.end < call->parts) pixels = share(call, pixels.end);
    else panels = share(call, panels.end);

    idx block_panels = max(1, WEIGHT_BLOCK / (depth * PANEL));
    idx block_pixels = max(64, PIXEL_BLOCK / c->x.channels / ROWS) * ROWS;
    for (idx pixel = pixels.begin; pixel < pixels.end; pixel += block_pixels)
        for (idx panel = panels.begin, count; panel < panels.end; panel += count) {
            idx group = panel / group_panels, first = panel % group_panels;
            count = min(block_panels, min(panels.end - panel, group_panels - first));
            const float *weights = call->operands[2];
            pass a = {
                .c = c,
                .down = {c->x.height, c->y.height, window->height, window->stride_y, window->dilation_y, window->pad_top},
                .across = {c->x.width, c->y.width, window->width, window->stride_x, window->dilation_x, window->pad_left},
                .pixels = {pixel, min(pixel + block_pixels, pixels.end)},
                .columns = {group * outputs + first * PANEL, group * outputs + min((first + count) * PANEL, outputs)},
                .y = call->operands[0],
                .x = (const float *)call->operands[1] + group * inputs,
                .weights = weights + (group * whole_vectors(outputs) + first * PANEL) * depth,
                .bias = call->operands[3],
                .residual = c->residual_last ? NULL : call->operands[4],
                .residual_image = &c->residual,
                .gate = call->operands[7],
                .epilogue = {&c->activation, call->operands[5], c->residual_last ? call->operands[4] : NULL},
                .product = {.runs = 1, .panel_depth = depth, .next_results = ROWS * c->y.pixel_step * sizeof(float)},
            };
            if (a.gate) a.scratch = (float *)call->operands[6] + call->part * ROWS * c->x.channels;
            if (depth * PANEL > WEIGHT_BLOCK && inputs >= SHORTEST_PIECE) {
                conv_in_pieces(&a, inputs);
            } else {
                fetch_ahead(&a.product, a.weights + count * depth * PANEL, a.pixels.end - a.pixels.begin);
                conv_whole(&a, inputs);
            }
        }
}
