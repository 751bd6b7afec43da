/* The matrix product under every dense convolution.
 *
 * A strip of ROWS pixels meets a panel of PANEL output channels, and the tile of results stays in
 * registers. Pixels are read in place; weights are packed in the order that they are used. */
#ifndef NB_GEMM_H
#define NB_GEMM_H

#include "lanes.h"
#include "transpose.h"

/* A tile fills 12 of 16 registers, or 24 of 32. */
#if defined(NB_NEON) || LANES == 16
enum { ROWS = NB_STRIP, VECTORS = 4 };
#else
enum { ROWS = NB_STRIP, VECTORS = 2 };
#endif
enum { PANEL = VECTORS * LANES };
enum { CACHE_LINE = 16 };    /* floats */
enum { PACKED_AT_ONCE = 16 }; /* inputs */

/* Unrolling pays where a step is a few instructions, and elsewhere only adds code. */
#if defined(NB_AVX2) || defined(NB_AVX512) || defined(NB_NEON)
enum { STEPS = 4 };
#else
enum { STEPS = 1 };
#endif

INLINE idx whole_vectors(idx floats) { return ceil_div(floats, LANES) * LANES; }

/* The last panel of a layer is only as wide as its outputs need. */
INLINE idx panel_width(idx outputs_left) { return min(PANEL, whole_vectors(outputs_left)); }

#define EACH_SUM(rows, vectors) \
    UNROLL for (int i = 0; i < (rows); i++) UNROLL for (int j = 0; j < (vectors); j++)

/* A pixel's inputs are `runs` runs of `depth` adjacent floats. From the end of one to the start of
 * the next is `gap`, or `row_gap` after every `runs_per_row`. */
typedef struct {
    idx depth, runs, gap, runs_per_row, row_gap;
    /* In rows of a panel: how many it has, the first to use, and those to skip at each row gap. */
    idx panel_depth, first_weight, weight_gap;
    bounds range;
    /* What to prefetch. Fetching a little at each step hides the memory latency. */
    uintptr_t next_weights, next_weights_step;
    uintptr_t next_results; /* as an offset in bytes from the current results */
} product;

/* Rows past `count` repeat the last one. `more` strips like it follow, each `ahead` of the last. */
typedef struct {
    idx count, more, x_ahead, y_ahead, residual_ahead;
    const float *x[ROWS], *residual[ROWS];
    float *y[ROWS];
} strip;

/* Strips are 1, 4 or ROWS high, so 7 or 8 rows waste least as two strips of 4. */
INLINE idx strip_height(idx rows_left) {
    return rows_left == 7 || rows_left == 8 ? 4 : min(rows_left, ROWS);
}

/* How many more strips to run with a full one. That saves setup, which dominates a shallow product,
 * and their inputs all stay in the level 1 cache. 7 or 8 rows are left for two strips of 4. */
INLINE idx strips_to_follow(const product *p, idx rows_left, idx evenly_spaced) {
    idx most = p->panel_depth <= 32 ? 15 : p->panel_depth <= 128 ? 3 : 0;
    idx spared = rows_left % ROWS == 1 || rows_left % ROWS == 2 ? ROWS : 0;
    return min(most, min(evenly_spaced, rows_left - spared) / ROWS - 1);
}

/* Prefetches the next block of weights, from `next` on, while `rows` pixels pass over this one. */
INLINE void fetch_ahead(product *p, const float *next, idx rows) {
    idx strips = ceil_div(rows, ROWS), bytes = STEPS * PANEL * sizeof(float);
    p->next_weights = (uintptr_t)next;
    p->next_weights_step = strips > bytes ? 0 : ceil_div(bytes, strips);
}

INLINE void multiply_step(vec sums[ROWS][VECTORS], const strip *s, idx k, const float *w,
                          const int rows, const int vectors) {
    vec weights[VECTORS];
    UNROLL for (int j = 0; j < vectors; j++) weights[j] = load(w + j * LANES);
    EACH_SUM(rows, vectors) sums[i][j] = add_product(sums[i][j], splat(s->x[i][k]), weights[j]);
}

INLINE void multiply_runs(vec sums[ROWS][VECTORS], product *p, const strip *s, idx k,
                          const float *w, const int rows, const int vectors) {
    const idx width = vectors * LANES;
    uintptr_t next = p->next_weights;
    for (idx runs = p->runs, in_row = p->runs_per_row;;) {
#ifdef NB_NEON
        const idx whole = p->depth & -STEPS;
        multiply_by_lanes(sums, s->x, k, whole, w, &next, p->next_weights_step, rows, vectors, 0);
        k += whole, w += whole * width;
#else
        for (idx end = k + (p->depth & -STEPS); k != end; k += STEPS, w += STEPS * width) {
            uintptr_t line = next;
            next += p->next_weights_step;
            do __builtin_prefetch((const void *)line, 0, 2);
            while (__builtin_expect((line += 128) < next, 0)); /* lines come in pairs */
            UNROLL for (int step = 0; step < STEPS; step++)
                multiply_step(sums, s, k + step, w + step * width, rows, vectors);
        }
#endif
        for (idx end = k + (p->depth & (STEPS - 1)); k != end; k++, w += width)
            multiply_step(sums, s, k, w, rows, vectors);

        if (--runs == 0) break;
        k += --in_row ? p->gap : p->row_gap;
        if (in_row == 0) in_row = p->runs_per_row, w += p->weight_gap * width;
    }
    p->next_weights = next;
}

/* The last vector of a layer may be partly empty. */
OUTLINE void finish_ragged(vec sums[ROWS][VECTORS], const product *p, const strip *s, idx y_at,
                           idx residual_at, idx columns) {
    for (idx i = 0; i < s->count; i++)
        for (idx j = 0; j < columns; j += LANES) {
            vec sum = sums[i][j / LANES];
            if (s->residual[0]) sum += load_some(s->residual[i] + residual_at + j, columns - j);
            store_some(s->y[i] + y_at + j, clamp(sum, p->range), columns - j);
        }
}

INLINE void finish(vec sums[ROWS][VECTORS], const product *p, const strip *s, idx y_at,
                   idx residual_at, idx columns, const int rows, const int vectors) {
    /* All of the residual is read before anything is written, since y may be the same memory. */
    if (s->residual[0]) {
        EACH_SUM(rows, vectors) {
            const float *residual = s->residual[i] + residual_at + j * LANES;
            sums[i][j] += load_masked(residual, j + 1 < vectors ? LANES : columns - j * LANES);
        }
    }
    if (p->range.low != -INFINITY) {
        EACH_SUM(rows, vectors) sums[i][j] = at_least(sums[i][j], splat(p->range.low));
    }
    if (p->range.high != INFINITY) {
        EACH_SUM(rows, vectors) sums[i][j] = at_most(sums[i][j], splat(p->range.high));
    }
    UNROLL for (int i = 0; i < rows; i++) {
        float *y = s->y[i] + y_at;
        UNROLL for (int j = 0; j < vectors; j++)
            store_masked(y + j * LANES, sums[i][j], j + 1 < vectors ? LANES : columns - j * LANES);
        UNROLL for (int j = 0; j < vectors * LANES; j += CACHE_LINE)
            __builtin_prefetch((const void *)((uintptr_t)(y + j) + p->next_results), 1, 3);
    }
}

INLINE void multiply_tile(product *p, const strip *s, const float *w, const float *bias, idx column,
                          idx columns, const int rows, const int vectors) {
    vec sums[ROWS][VECTORS], spilled[ROWS][VECTORS], starts[VECTORS];
    for (int j = 0; j < vectors; j++)
        starts[j] = bias ? load_some(bias + column + j * LANES, columns - j * LANES) : splat(0);
    for (idx n = 0; n <= (rows == ROWS ? s->more : 0); n++) {
        EACH_SUM(rows, vectors) sums[i][j] = starts[j];
        multiply_runs(sums, p, s, n * s->x_ahead, w + p->first_weight * vectors * LANES, rows,
                      vectors);

        idx y_at = column + n * s->y_ahead, residual_at = column + n * s->residual_ahead;
        if (HAS_MASKS || columns >= vectors * LANES) {
            finish(sums, p, s, y_at, residual_at, min(columns, vectors * LANES), rows, vectors);
        } else {
            EACH_SUM(rows, vectors) spilled[i][j] = sums[i][j];
            finish_ragged(spilled, p, s, y_at, residual_at, columns);
        }
    }
}

/* One strip times the panels of `columns` output channels. */
OUTLINE void multiply(product *p, const strip *s, const float *w, const float *bias, idx columns) {
    for (idx column = 0; column < columns; column += PANEL, w += p->panel_depth * PANEL) {
        idx left = columns - column, vectors = panel_width(left) / LANES;
        if (vectors == VECTORS && s->count == 1)
            multiply_tile(p, s, w, bias, column, left, 1, VECTORS);
        else if (vectors == VECTORS && s->count <= 4)
            multiply_tile(p, s, w, bias, column, left, 4, VECTORS);
        else if (vectors == VECTORS) multiply_tile(p, s, w, bias, column, left, ROWS, VECTORS);
        else if (vectors == 1) multiply_tile(p, s, w, bias, column, left, ROWS, 1);
        else if (vectors == 2) multiply_tile(p, s, w, bias, column, left, ROWS, 2);
        else multiply_tile(p, s, w, bias, column, left, ROWS, VECTORS - 1);
    }
}

/* Packs `inputs` rows of a panel from a matrix with any strides. Each output is multiplied by its
 * scale, if there are scales, and zeros fill the last vector. */
OUTLINE void gather_panel(float *panel, const float *w, idx output_step, idx input_step,
                          idx outputs, idx inputs, const float *scales) {
    const idx width = whole_vectors(outputs);
    for (idx i = 0; outputs < width && i < inputs; i++)
        store(panel + (i + 1) * width - LANES, splat(0));
    if (input_step == 1) {
        transpose(panel, width, w, output_step, inputs, outputs);
    } else if (output_step == 1) {
        for (idx i = 0; i < inputs; i++)
            for (idx j = 0; j < outputs; j += LANES)
                store(panel + i * width + j, load_some(w + i * input_step + j, outputs - j));
    } else {
        for (idx j = 0; j < outputs; j++)
            for (idx i = 0; i < inputs; i++)
                panel[i * width + j] = w[j * output_step + i * input_step];
    }
    for (idx j = 0; scales && j < outputs; j += LANES) {
        const vec scale = load_some(scales + j, outputs - j);
        for (float *p = panel + j; p < panel + inputs * width; p += width)
            store(p, load(p) * scale);
    }
}

#endif
