/* Winograd's convolution at stride 1 (Lavin and Gray, 2015).
 *
 * A tile of input and the filter, taken as polynomials, are evaluated at a few points. There the
 * convolution is one matrix product per point, and interpolation gives a tile of output.
 *
 *   points  filter  output  multiplications saved
 *   6 x 6   3 x 3   4 x 4   4 times
 *   6 x 6   5 x 5   2 x 2   2.8 times
 *   4 x 4   3 x 3   2 x 2   2.25 times
 *
 * Four points are 0, 1, -1 and infinity. Six are 0, NEAR, -NEAR, FAR, -FAR and infinity: these
 * lose far fewer digits than the usual 1 and 2, and their powers are exact in a float. */
#pragma once

#include "functions.h"
#include "gemm.h"

#define NEAR 0.625f
#define FAR 1.5f
enum { MAX_POINTS = 6, MAX_TAPS = 5 };

/* ---- The three transforms, along one axis ---- */

static void filter_transform(float matrix[MAX_POINTS][MAX_TAPS], idx points, idx taps) {
    static const double four[] = {0, 1, -1}, six[] = {0, NEAR, -NEAR, FAR, -FAR};
    const double *at = points == 4 ? four : six;
    for (idx i = 0; i < points - 1; i++) {
        double term = 1;
        for (idx j = 0; j < points - 1; j++) term /= i == j ? 1 : at[i] - at[j];
        for (idx tap = 0; tap < taps; tap++, term *= at[i]) matrix[i][tap] = (float)term;
    }
    for (idx tap = 0; tap < taps; tap++) matrix[points - 1][tap] = tap == taps - 1;
}

INLINE void input_transform(vec *out, const vec *d, const int points) {
    if (points == 4) {
        out[0] = d[2] - d[0];
        out[1] = d[2] + d[1];
        out[2] = d[2] - d[1];
        out[3] = d[3] - d[1];
        return;
    }
    const vec near2 = splat(-NEAR * NEAR), far2 = splat(-FAR * FAR);
    vec near_even = mul_add(d[2], far2, d[4]), near_odd = mul_add(d[1], far2, d[3]);
    vec far_even = mul_add(d[2], near2, d[4]), far_odd = mul_add(d[1], near2, d[3]);
    out[0] = mul_add(mul_add(d[0], far2, d[2]), near2, near_even);
    out[1] = mul_add(near_odd, splat(NEAR), near_even);
    out[2] = mul_add(near_odd, splat(-NEAR), near_even);
    out[3] = mul_add(far_odd, splat(FAR), far_even);
    out[4] = mul_add(far_odd, splat(-FAR), far_even);
    out[5] = mul_add(near_odd, near2, mul_add(d[3], far2, d[5]));
}

INLINE void output_transform(vec *out, const vec *m, const int points, const int side) {
    if (points == 4) {
        out[0] = m[0] + m[1] + m[2];
        out[1] = m[1] - m[2] + m[3];
        return;
    }
    vec near_even = m[1] + m[2], near_odd = m[1] - m[2];
    vec far_even = m[3] + m[4], far_odd = m[3] - m[4];
    out[0] = m[0] + near_even + far_even;
    out[1] = mul_add(near_odd, splat(NEAR), far_odd * FAR);
    if (side == 4) {
        out[2] = mul_add(near_even, splat(NEAR * NEAR), far_even * (FAR * FAR));
        out[3] = mul_add(near_odd, splat(NEAR * NEAR * NEAR), far_odd * (FAR * FAR * FAR));
    }
    out[side - 1] += m[5];
}

/* ---- Weights ---- */

typedef float filter_block[MAX_TAPS][MAX_TAPS][PACKED_AT_ONCE * PANEL];

static void transform_filters(float *packed, idx point_step, filter_block taps, idx count,
                              const nb_filter *f, float matrix[MAX_POINTS][MAX_TAPS]) {
    for (idx i = 0; i < f->points; i++)
        for (idx lane = 0; lane < count; lane += LANES) {
            vec row[MAX_TAPS];
            for (idx x = 0; x < f->width; x++) {
                vec sum = {0};
                for (idx y = 0; y < f->height; y++)
                    sum = mul_add(splat(matrix[i][y]), load(&taps[y][x][lane]), sum);
                row[x] = sum;
            }
            for (idx j = 0; j < f->points; j++) {
                vec sum = {0};
                for (idx x = 0; x < f->width; x++) sum = mul_add(splat(matrix[j][x]), row[x], sum);
                store(packed + (i * f->points + j) * point_step + lane, sum);
            }
        }
}

/* Operands: packed [point][panel][input][output], weights, scale per output or NULL. */
KERNEL(pack_winograd) {
    const nb_filter *f = call->parameters;
    const float *weights = call->operands[1], *scale = call->operands[2];
    float *packed = call->operands[0], matrix[MAX_POINTS][MAX_TAPS];
    filter_transform(matrix, f->points, f->width);

    idx panels = ceil_div(f->outputs, PANEL);
    span mine = share(call, panels);
    for (idx output = mine.begin * PANEL; output < mine.end * PANEL; output += PANEL)
        for (idx input = 0; input < f->inputs; input += PACKED_AT_ONCE) {
            idx inputs = min(PACKED_AT_ONCE, f->inputs - input);
            idx width = panel_width(f->outputs - output);
            filter_block taps;
            for (idx y = 0; y < f->height; y++)
                for (idx x = 0; x < f->width; x++) {
                    idx tap = y * f->row_step + x * f->column_step + input * f->input_step;
                    gather_panel(taps[y][x], weights + tap + output * f->output_step,
                                 f->output_step, f->input_step, min(PANEL, f->outputs - output),
                                 inputs, scale ? scale + output : NULL);
                }
            transform_filters(packed + output * f->inputs + input * width,
                              whole_vectors(f->outputs) * f->inputs, taps, inputs * width, f,
                              matrix);
        }
}

/* ---- Tiles ---- */

/* The first output pixel of a tile. */
INLINE position tile_corner(const nb_image *y, idx tile, idx side) {
    idx across = ceil_div(y->width, side), down = ceil_div(y->height, side);
    return (position){tile / across / down, tile / across % down * side, tile % across * side};
}

INLINE void transform_input(const nb_winograd *w, const float *x, position at, float *out,
                            const int points) {
    const nb_image image = w->conv.x;
    const idx plane = w->x_plane;
    idx top = at.y - w->conv.window.pad_top, left = at.x - w->conv.window.pad_left;
    span rows = taps_inside(top, points, 1, image.height);
    span columns = taps_inside(left, points, 1, image.width);
    idx first = pixel_at(&image, at.n, top, left);

    for (idx c = 0; c < image.channels; c += LANES) {
        int whole = columns.begin == 0 && columns.end == points && c + LANES <= image.channels;
        vec half[MAX_POINTS][MAX_POINTS], line[MAX_POINTS], result[MAX_POINTS];
        for (idx i = 0; i < points; i++) {
            idx row = first + i * image.row_step + c;
            UNROLL for (int j = 0; j < points; j++) line[j] = splat(0);
            if (i < rows.begin || i >= rows.end) {
            } else if (whole) {
                UNROLL for (int j = 0; j < points; j++)
                    line[j] = load(x + row + j * image.pixel_step);
            } else {
                vec some[MAX_POINTS];
                UNROLL for (int j = 0; j < points; j++) some[j] = splat(0);
                for (idx j = columns.begin; j < columns.end; j++)
                    some[j] = load_some(x + (row + j * image.pixel_step), image.channels - c);
                UNROLL for (int j = 0; j < points; j++) line[j] = some[j];
            }
            input_transform(half[i], line, points);
        }
        for (idx j = 0; j < points; j++) {
            UNROLL for (int i = 0; i < points; i++) line[i] = half[i][j];
            input_transform(result, line, points);
            UNROLL for (int i = 0; i < points; i++)
                store(out + (i * points + j) * plane + c, result[i]);
        }
    }
}

INLINE void transform_output(const nb_call *call, const float *in, position at, span outputs,
                             const int points, const int side) {
    const nb_winograd *w = call->parameters;
    const nb_conv conv = w->conv;
    const idx plane = w->y_plane;
    float *y = (float *)call->operands[0] + pixel_at(&conv.y, at.n, at.y, at.x);
    const float *bias = call->operands[3],
                *residual = conv.residual_last ? NULL : call->operands[4];
    const bounds range = bounds_of(&conv.activation);
    vec spread = {0}; /* becomes NaN if an input of the tile is not finite */
    idx rows = min(side, conv.y.height - at.y), columns = min(side, conv.y.width - at.x);

    for (idx c = outputs.begin; c < outputs.end; c += LANES) {
        idx count = outputs.end - c;
        vec half[MAX_POINTS][4], line[MAX_POINTS], result[4];
        for (idx j = 0; j < points; j++) {
            UNROLL for (int i = 0; i < points; i++)
                line[i] = load(in + (i * points + j) * plane + c);
            output_transform(half[j], line, points, side);
        }
        spread +=
            (half[0][0] + half[0][side - 1] + half[points - 1][0] + half[points - 1][side - 1]) *
            0.0f;
        vec offset = bias ? load_some(bias + c, count) : splat(0);
        for (idx i = 0; i < rows; i++) {
            UNROLL for (int j = 0; j < points; j++) line[j] = half[j][i];
            output_transform(result, line, points, side);
            UNROLL for (int j = 0; j < side; j++) {
                if (j >= columns) continue;
                vec sum = result[j] + offset;
                if (residual) {
                    idx pixel = pixel_at(&conv.residual, at.n, at.y + i, at.x + j);
                    sum += load_some(residual + pixel + c, count);
                }
                store_some(y + pixel_at(&conv.y, 0, i, j) + c, clamp(sum, range), count);
            }
        }
    }
    if (sum_lanes(spread) != 0) *call->failed = 1;

    const epilogue e = {&conv.activation, call->operands[5],
                        conv.residual_last ? call->operands[4] : NULL};
    for (idx i = 0; has_more(&e) && i < rows; i++)
        finish_rows(&e, y + i * conv.y.row_step, conv.y.pixel_step,
                    pixel_at(&conv.residual, at.n, at.y + i, at.x), conv.residual.pixel_step,
                    columns, outputs);
}

/* At each point: the block's transformed tiles times that point's weights. */
static void multiply_points(const nb_winograd *w, const float *x, const float *weights, float *y,
                            idx tiles, span panels) {
    idx depth = w->conv.x.channels, panel_size = depth * PANEL, points = w->points * w->points;
    idx outputs = whole_vectors(w->conv.y.channels), point_size = outputs * depth;
    idx block_panels = max(1, 4096 / panel_size); /* what stays in the level 1 cache */
    product p = {.depth = depth, .runs = 1, .panel_depth = depth, .range = UNBOUNDED};
    strip s = {.x_ahead = ROWS * w->x_pitch, .y_ahead = ROWS * w->y_pitch};

    for (idx point = 0; point < points; point++)
        for (idx panel = panels.begin; panel < panels.end; panel += block_panels) {
            idx end = min(panel + block_panels, panels.end);
            int is_last = end == panels.end;
            idx next_point = (point + is_last) % points, next_panel = is_last ? panels.begin : end;
            fetch_ahead(&p, weights + next_point * point_size + next_panel * panel_size, tiles);
            p.next_results = (is_last * w->y_plane + (next_panel - panel) * PANEL) * sizeof(float);
            for (idx tile = 0; tile < tiles; tile += s.count + s.more * ROWS) {
                s.count = strip_height(tiles - tile);
                s.more = s.count == ROWS ? strips_to_follow(&p, tiles - tile, tiles - tile) : 0;
                UNROLL for (int i = 0; i < ROWS; i++) {
                    idx row = tile + min(i, s.count - 1);
                    s.x[i] = x + point * w->x_plane + row * w->x_pitch;
                    s.y[i] = y + point * w->y_plane + row * w->y_pitch + panel * PANEL;
                }
                multiply(&p, &s, weights + point * point_size + panel * panel_size, NULL,
                         min(end * PANEL, outputs) - panel * PANEL);
            }
        }
}

INLINE void winograd(const nb_call *call, const int points, const int side) {
    const nb_winograd *w = call->parameters;
    const nb_image *y = &w->conv.y;
    float *x_block = call->operands[6];
    x_block += call->part * points * points * (w->x_plane + w->y_plane);
    float *y_block = x_block + points * points * w->x_plane;

    /* With few tiles, parts divide the weights and each transforms all of the input. */
    span tiles = {0, y->batch * ceil_div(y->height, side) * ceil_div(y->width, side)};
    span panels = {0, ceil_div(y->channels, PANEL)};
    if (tiles.end * 8 >= y->channels * call->parts) tiles = share(call, tiles.end);
    else panels = share(call, panels.end);
    span outputs = {panels.begin * PANEL, min(panels.end * PANEL, y->channels)};

    for (idx first = tiles.begin; first < tiles.end; first += w->block) {
        idx count = min(w->block, tiles.end - first);
        for (idx i = 0; i < count; i++)
            transform_input(w, call->operands[1], tile_corner(y, first + i, side),
                            x_block + i * w->x_pitch, points);
        multiply_points(w, x_block, call->operands[2], y_block, count, panels);
        for (idx i = 0; i < count; i++)
            transform_output(call, y_block + i * w->y_pitch, tile_corner(y, first + i, side),
                             outputs, points, side);
    }
}

/* Named for the sides of the output tile and the filter.
 * Operands: y, x, packed weights, then bias, residual and slopes or NULL, and scratch.
 * They fail if an input is not finite, since that would spread over its whole tile. */
KERNEL(winograd_4_3) { winograd(call, 6, 4); }
KERNEL(winograd_2_5) { winograd(call, 6, 2); }
KERNEL(winograd_2_3) { winograd(call, 4, 2); }
