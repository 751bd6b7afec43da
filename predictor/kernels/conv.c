/* Dense and grouped convolution as a matrix product. Taps that lie in the padding are skipped: the
 * output is cut into rectangles, in each of which the same taps meet the image. */
#pragma once

#include "functions.h"
#include "gemm.h"

/* Block sizes in floats: weights that stay in the level 2 cache while pixels pass over them, and
 * pixels that stay in the next cache while all the weights pass. */
enum { WEIGHT_BLOCK = 32 * 1024, PIXEL_BLOCK = 128 * 1024 };
enum { SHORTEST_PIECE = 128 }; /* the fewest inputs that are worth a pass over the results */

/* Operands: packed [group][panel][row][column][input][output], weights, scale per output
 * or NULL. */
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
                idx from = group * f->group_step + output * f->output_step +
                           tap / f->width * f->row_step + tap % f->width * f->column_step +
                           input * f->input_step;
                gather_panel(packed + (tap * f->inputs + input) * whole_vectors(outputs),
                             weights + from, f->output_step, f->input_step, outputs,
                             min(PACKED_AT_ONCE, f->inputs - input),
                             scales ? scales + group * f->outputs + output : NULL);
            }
    }
}

/* One axis of a window on its image. */
typedef struct {
    idx size, outputs, taps, stride, dilation, pad;
} axis;

/* The outputs for which a tap lies inside the image. */
OUTLINE span outputs_meeting(const axis *a, idx tap) {
    span outputs = taps_inside(tap * a->dilation - a->pad, a->outputs, a->stride, a->size);
    return (span){min(outputs.begin, a->outputs), max(outputs.end, 0)};
}

/* A range of outputs along an axis, and the taps that lie inside the image for all of them. */
typedef struct {
    span outputs, taps;
} band;

/* The band that starts at an output, and lasts while the same taps lie inside the image. */
OUTLINE band band_from(const axis *a, idx output) {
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

OUTLINE void gate_strip(const pass *a, strip *s, const idx *images) {
    const idx count = a->product.depth;
    for (idx i = 0; i < ROWS; i++) {
        float *row = a->scratch + min(i, s->count - 1) * a->c->x.channels;
        const float *gate = a->gate + images[min(i, s->count - 1)] * a->c->gate_step;
        for (idx k = 0; i < s->count && k < count; k += LANES)
            store_some(row + k, load_some(s->x[i] + k, count - k) * load_some(gate + k, count - k),
                       count - k);
        s->x[i] = row;
    }
}

/* The columns of a band that the pass has in one line of output. */
INLINE span columns_in(const pass *a, idx line, span columns) {
    idx start = line * a->c->y.width;
    return (span){max(columns.begin, a->pixels.begin - start),
                  min(columns.end, a->pixels.end - start)};
}

/* Walks the pass's pixels in a rectangle of each image. */
typedef struct {
    band down, across;
    idx line;
    position at;
    idx left_in_line; /* including the current pixel */
} cursor;

OUTLINE void next_line(const pass *a, cursor *c) {
    do {
        if (++c->at.y == a->c->y.height) c->at.y = 0, c->at.n++;
        span columns = columns_in(a, ++c->line, c->across.outputs);
        int is_inside = c->at.y >= c->down.outputs.begin && c->at.y < c->down.outputs.end;
        c->at.x = columns.begin, c->left_in_line = is_inside ? columns.end - columns.begin : 0;
    } while (c->left_in_line <= 0 && c->line * a->c->y.width < a->pixels.end);
}

INLINE idx offset_in(const nb_image *image, position at) {
    return pixel_at(image, at.n, at.y, at.x);
}

/* Convolves the pass's pixels in one rectangle. x is read from the rectangle's first taps on. */
OUTLINE void conv_rectangle(pass *a, band down, band across, int is_last) {
    const nb_conv *c = a->c;
    const idx line = a->pixels.begin / c->y.width;
    const cursor first = {
        down, across, line - 1, {line / c->y.height, line % c->y.height - 1, 0}, 0};
    idx left = 0;
    for (cursor all = first; next_line(a, &all), all.left_in_line > 0;) left += all.left_in_line;

    /* A view of x in which each pixel is the start of one output's window. */
    const idx reads = a->product.depth > 0;
    const nb_image windows = {.batch_step = reads * c->x.batch_step,
                              .row_step = reads * a->down.stride * c->x.row_step,
                              .pixel_step = reads * a->across.stride * c->x.pixel_step};
    const idx corner = reads * pixel_at(&c->x, 0, down.taps.begin * a->down.dilation - a->down.pad,
                                        across.taps.begin * a->across.dilation - a->across.pad);
    const idx y_step = c->y.pixel_step, residual_step = a->residual_image->pixel_step;
    a->product.range = is_last ? bounds_of(&c->activation) : UNBOUNDED;

    strip s = {.x_ahead = ROWS * windows.pixel_step,
               .y_ahead = ROWS * y_step,
               .residual_ahead = ROWS * residual_step};
    for (cursor now = first; left > 0; left -= s.count + s.more * ROWS) {
        struct {
            position at;
            idx count;
        } runs[ROWS], *run = runs; /* of adjacent pixels */
        idx images[ROWS];
        s.count = strip_height(left), s.more = 0;
        for (idx i = 0; i < s.count; run++) {
            if (!now.left_in_line) next_line(a, &now);
            run->at = now.at, run->count = min(now.left_in_line, s.count - i);
            idx x = corner + offset_in(&windows, now.at), y = offset_in(&c->y, now.at);
            idx residual = offset_in(a->residual_image, now.at);
            for (idx k = 0; k < run->count; k++, i++) {
                s.x[i] = a->x + (x + k * windows.pixel_step);
                s.y[i] = a->y + y + k * y_step + a->columns.begin;
                s.residual[i] = a->residual
                                    ? a->residual + residual + k * residual_step + a->columns.begin
                                    : NULL;
                images[i] = now.at.n;
            }
            if (run->count == ROWS && !a->gate)
                s.more = strips_to_follow(&a->product, left, now.left_in_line);
            run->count += s.more * ROWS;
            now.at.x += run->count, now.left_in_line -= run->count;
        }
        for (idx i = s.count; i < ROWS; i++)
            s.x[i] = s.x[i - 1], s.y[i] = s.y[i - 1], s.residual[i] = s.residual[i - 1];
        if (a->gate) gate_strip(a, &s, images);
        multiply(&a->product, &s, a->weights, a->bias ? a->bias + a->columns.begin : NULL,
                 a->columns.end - a->columns.begin);
        for (idx i = 0; is_last && has_more(&a->epilogue) && runs + i < run; i++)
            finish_rows(&a->epilogue, a->y + offset_in(&c->y, runs[i].at), y_step,
                        offset_in(&c->residual, runs[i].at), c->residual.pixel_step, runs[i].count,
                        a->columns);
    }
}

/* Takes all taps in one pass, so each sum is stored only once. */
static void conv_whole(pass *a, idx inputs) {
    const nb_conv *c = a->c;
    const idx tap_step = c->window.dilation_x * c->x.pixel_step;
    product *p = &a->product;
    for (band down = {0}; down.outputs.end < c->y.height;) {
        down = band_from(&a->down, down.outputs.end);
        for (band across = {0}; across.outputs.end < c->y.width;) {
            across = band_from(&a->across, across.outputs.end);
            idx rows = down.taps.end - down.taps.begin,
                columns = across.taps.end - across.taps.begin;
            int is_empty = rows <= 0 || columns <= 0;
            /* Where taps are adjacent a row of them is one run, which matters with few channels. */
            p->runs_per_row = is_empty || tap_step == inputs ? 1 : columns;
            p->depth = is_empty ? 0 : inputs * columns / p->runs_per_row;
            p->runs = is_empty ? 1 : rows * p->runs_per_row;
            p->gap = tap_step - inputs;
            p->row_gap = c->window.dilation_y * c->x.row_step - (columns - 1) * tap_step - inputs;
            p->first_weight =
                is_empty ? 0 : (down.taps.begin * c->window.width + across.taps.begin) * inputs;
            p->weight_gap = (c->window.width - columns) * inputs;
            conv_rectangle(a, down, across, 1);
        }
    }
}

/* For a panel too deep for the cache: takes a piece of a tap at a time, accumulating in y. */
static void conv_in_pieces(pass *a, idx inputs) {
    const nb_conv *c = a->c;
    const band all_down = {{0, c->y.height}, {0, 0}}, all_across = {{0, c->y.width}, {0, 0}};
    const idx piece = ceil_div(inputs, ceil_div(inputs * PANEL, WEIGHT_BLOCK));
    const idx taps = c->window.height * c->window.width,
              width = panel_width(a->columns.end - a->columns.begin);
    const float *x = a->x, *gate = a->gate;
    product *p = &a->product;
    for (idx tap = 0; tap < taps; tap++) {
        idx i = tap / c->window.width, j = tap % c->window.width;
        band down = {outputs_meeting(&a->down, i), {i, i + 1}},
             across = {outputs_meeting(&a->across, j), {j, j + 1}};
        int is_everywhere = down.outputs.end - down.outputs.begin == c->y.height &&
                            across.outputs.end - across.outputs.begin == c->y.width;
        /* An empty piece starts or finishes the sums of the pixels that the tap does not reach. */
        idx first = tap == 0 && !is_everywhere ? -piece : 0;
        idx end = ceil_div(inputs, piece) * piece + (tap == taps - 1 && !is_everywhere ? piece : 0);
        for (idx k = first; k < end; k += piece) {
            p->depth = k < 0 ? 0 : max(0, min(piece, inputs - k));
            p->first_weight = p->depth ? tap * inputs + k : 0;
            a->x = x + (p->depth ? k : 0), a->gate = gate && p->depth ? gate + k : NULL;
            fetch_ahead(p, a->weights + (p->first_weight + p->depth) * width,
                        a->pixels.end - a->pixels.begin);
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
    const idx depth = window->height * window->width * inputs,
              group_panels = ceil_div(outputs, PANEL);
    span pixels = {0, c->y.batch * c->y.height * c->y.width};
    span panels = {0, c->groups * group_panels};

    /* Parts split the pixels or the weights, whichever is larger, and each reads all of the
     * other. */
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
                .down = {c->x.height, c->y.height, window->height, window->stride_y,
                         window->dilation_y, window->pad_top},
                .across = {c->x.width, c->y.width, window->width, window->stride_x,
                           window->dilation_x, window->pad_left},
                .pixels = {pixel, min(pixel + block_pixels, pixels.end)},
                .columns = {group * outputs + first * PANEL,
                            group * outputs + min((first + count) * PANEL, outputs)},
                .y = call->operands[0],
                .x = (const float *)call->operands[1] + group * inputs,
                .weights = weights + (group * whole_vectors(outputs) + first * PANEL) * depth,
                .bias = call->operands[3],
                .residual = c->residual_last ? NULL : call->operands[4],
                .residual_image = &c->residual,
                .gate = call->operands[7],
                .epilogue = {&c->activation, call->operands[5],
                             c->residual_last ? call->operands[4] : NULL},
                .product = {.runs = 1,
                            .panel_depth = depth,
                            .next_results = ROWS * c->y.pixel_step * sizeof(float)},
            };
            if (a.gate) a.scratch = (float *)call->operands[6] + call->part * ROWS * c->x.channels;
            if (depth * PANEL > WEIGHT_BLOCK && inputs >= SHORTEST_PIECE) {
                conv_in_pieces(&a, inputs);
            } else {
                fetch_ahead(&a.product, a.weights + count * depth * PANEL,
                            a.pixels.end - a.pixels.begin);
                conv_whole(&a, inputs);
            }
        }
}
