/* The matrix product under every dense convolution.
 *
 * A strip of ROWS pixels meets a panel of PANEL output channels, and the tile of results stays in
 * registers. Pixels are read where they lie; weights are packed in the order that they are used. */
#ifndef NB_GEMM_H
#define NB_GEMM_H

#include "vector.h"

/* A tile fills 12 of 16 registers, or 24 of NEON's 32. */
#ifdef NB_NEON
enum { ROWS = 6, VECTORS = 4 };
#else
enum { ROWS = 6, VECTORS = 2 };
#endif
enum { PANEL = VECTORS * LANES };

/* Unrolling pays where a step is a few instructions, and elsewhere only adds code. */
#ifdef NB_AVX2
enum { STEPS = 4 };
#else
enum { STEPS = 1 };
#endif

#define EACH_SUM(rows, vectors) \
    UNROLL for (int i = 0; i < (rows); i++) UNROLL for (int j = 0; j < (vectors); j++)

/* A pixel's inputs are outer x inner runs of `depth` adjacent floats. */
typedef struct {
    idx outer, outer_step, inner, inner_step, depth;
    nb_range range;
    /* What is needed next. Fetching a little at each step hides the wait for memory. */
    uintptr_t next_weights, next_weights_step;
    uintptr_t next_strip; /* in bytes from this strip's results */
} product;

/* Rows past `count` repeat the last one. */
typedef struct {
    idx count;
    const float *x[ROWS], *residual[ROWS];
    float *y[ROWS];
} strip;

/* Strips come in two heights, and 7 or 8 rows waste least as two low ones. */
INLINE idx strip_height(idx rows_left) {
    return rows_left == 7 || rows_left == 8 ? 4 : min(rows_left, ROWS);
}

/* While `rows` pixels pass over some weights, fetch as many weights again from `next` on. */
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

INLINE void multiply_runs(vec sums[ROWS][VECTORS], product *p, const strip *s, const float *w,
                          const int rows, const int vectors) {
    uintptr_t next = p->next_weights;
    for (idx outer = 0; outer < p->outer; outer++)
        for (idx inner = 0; inner < p->inner; inner++) {
            idx k = outer * p->outer_step + inner * p->inner_step, end = k + p->depth;
            for (; k + STEPS <= end; k += STEPS, w += STEPS * PANEL) {
                __builtin_prefetch((const void *)next, 0, 2);
                next += p->next_weights_step;
                UNROLL for (int step = 0; step < STEPS; step++)
                    multiply_step(sums, s, k + step, w + step * PANEL, rows, vectors);
            }
            for (; STEPS > 1 && k < end; k++, w += PANEL) multiply_step(sums, s, k, w, rows, vectors);
        }
    p->next_weights = next;
}

/* The last panel of a layer may be partly empty. */
OUTLINE void finish_ragged(vec sums[ROWS][VECTORS], const product *p, const strip *s, idx column,
                           idx columns) {
    for (idx i = 0; i < s->count; i++)
        for (idx j = 0; j < columns; j += LANES) {
            vec sum = sums[i][j / LANES];
            if (s->residual[0]) sum += load_some(s->residual[i] + column + j, columns - j);
            store_some(s->y[i] + column + j, clamp(sum, p->range), columns - j);
        }
}

INLINE void finish_whole(vec sums[ROWS][VECTORS], const product *p, const strip *s, idx column,
                         const int rows, const int vectors) {
    /* All of the residual is read before anything is written, since y may be the same memory. */
    if (s->residual[0]) {
        EACH_SUM(rows, vectors) sums[i][j] += load(s->residual[i] + column + j * LANES);
    }
    if (p->range.low != -INFINITY) {
        EACH_SUM(rows, vectors) sums[i][j] = at_least(sums[i][j], splat(p->range.low));
    }
    if (p->range.high != INFINITY) {
        EACH_SUM(rows, vectors) sums[i][j] = at_most(sums[i][j], splat(p->range.high));
    }
    UNROLL for (int i = 0; i < rows; i++) {
        float *y = s->y[i] + column;
        UNROLL for (int j = 0; j < vectors; j++) store(y + j * LANES, sums[i][j]);
    }
}

INLINE void multiply_tile(product *p, const strip *s, const float *w, const float *bias, idx column,
                          idx columns, const int rows, const int vectors) {
    vec sums[ROWS][VECTORS], spilled[ROWS][VECTORS];
    UNROLL for (int j = 0; j < vectors; j++) {
        idx left = columns - j * LANES;
        vec start = bias && left > 0 ? load_some(bias + column + j * LANES, left) : splat(0);
        UNROLL for (int i = 0; i < rows; i++) sums[i][j] = start;
    }
    UNROLL for (int i = 0; i < rows; i++)
        __builtin_prefetch((const void *)((uintptr_t)(s->y[i] + column) + p->next_strip), 1, 3);

    multiply_runs(sums, p, s, w, rows, vectors);

    if (columns >= vectors * LANES) {
        finish_whole(sums, p, s, column, rows, vectors);
    } else {
        EACH_SUM(rows, vectors) spilled[i][j] = sums[i][j];
        finish_ragged(spilled, p, s, column, columns);
    }
}

/* One strip times the panels of `columns` output channels. */
OUTLINE void multiply(product *p, const strip *s, const float *w, const float *bias, idx columns) {
    idx panel_size = p->outer * p->inner * p->depth * PANEL;
    for (idx column = 0; column < columns; column += PANEL, w += panel_size) {
        idx left = columns - column;
        if (left <= PANEL / 2) multiply_tile(p, s, w, bias, column, left, ROWS, VECTORS / 2);
        else if (s->count <= 4) multiply_tile(p, s, w, bias, column, left, 4, VECTORS);
        else multiply_tile(p, s, w, bias, column, left, ROWS, VECTORS);
    }
}

/* One tap of `count` adjacent output channels, each times its scale; zeros fill the panel. */
HELPER void gather_panel(float *panel, const float *w, idx output_step, const float *scale,
                         idx count) {
    for (idx j = 0; j < min(count, PANEL); j++)
        panel[j] = w[j * output_step] * (scale ? scale[j] : 1);
    for (idx j = count; j < PANEL; j++) panel[j] = 0;
}

#endif
