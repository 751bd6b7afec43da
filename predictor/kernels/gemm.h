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

/* A pixel's inputs are outer x inner runs of `depth` adjacent floats. */
typedef struct {
    idx outer, outer_step, inner, inner_step, depth;
    nb_range range;
    /* Weights that are needed next. Fetching a little at each step hides the wait for memory. */
    uintptr_t ahead, ahead_step;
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
    idx strips = ceil_div(rows, ROWS), bytes = PANEL * sizeof(float);
    p->ahead = (uintptr_t)next;
    p->ahead_step = strips > bytes ? 0 : ceil_div(bytes, strips);
}

/* The last panel of a layer may be partly empty. */
static __attribute__((noinline, unused)) void finish_ragged(const product *p, const strip *s,
                                                            vec sums[ROWS][VECTORS], idx column,
                                                            idx columns) {
    for (idx i = 0; i < s->count; i++)
        for (idx j = 0; j < columns; j += LANES) {
            vec sum = sums[i][j / LANES];
            if (s->residual[0]) sum += load_some(s->residual[i] + column + j, columns - j);
            store_some(s->y[i] + column + j, clamp(sum, p->range), columns - j);
        }
}

INLINE void multiply_tile(product *p, const strip *s, const float *w, const float *bias, idx column,
                          idx columns, const int rows, const int vectors) {
    vec sums[ROWS][VECTORS];
    UNROLL for (int j = 0; j < vectors; j++) {
        idx left = columns - j * LANES;
        vec start = bias && left > 0 ? load_some(bias + column + j * LANES, left) : splat(0);
        UNROLL for (int i = 0; i < rows; i++) sums[i][j] = start;
    }

    uintptr_t ahead = p->ahead;
    for (idx outer = 0; outer < p->outer; outer++)
        for (idx inner = 0; inner < p->inner; inner++) {
            idx k = outer * p->outer_step + inner * p->inner_step, end = k + p->depth;
            do {
                vec weights[VECTORS];
                UNROLL for (int j = 0; j < vectors; j++) weights[j] = load(w + j * LANES);
                UNROLL for (int i = 0; i < rows; i++) {
                    vec x = splat(s->x[i][k]);
                    UNROLL for (int j = 0; j < vectors; j++)
                        sums[i][j] = mul_add(x, weights[j], sums[i][j]);
                }
                __builtin_prefetch((const void *)ahead, 0, 2);
                ahead += p->ahead_step;
                w += PANEL;
            } while (++k != end);
        }
    p->ahead = ahead;

    if (columns < vectors * LANES) {
        vec spilled[ROWS][VECTORS];
        UNROLL for (int i = 0; i < rows; i++) {
            UNROLL for (int j = 0; j < vectors; j++) spilled[i][j] = sums[i][j];
        }
        finish_ragged(p, s, spilled, column, columns);
        return;
    }
    /* All of the residual is read before anything is written, since y may be the same memory. */
    if (s->residual[0]) {
        UNROLL for (int i = 0; i < rows; i++) {
            UNROLL for (int j = 0; j < vectors; j++)
                sums[i][j] += load(s->residual[i] + column + j * LANES);
        }
    }
    const nb_range range = p->range;
    UNROLL for (int i = 0; i < rows; i++) {
        float *y = s->y[i] + column;
        UNROLL for (int j = 0; j < vectors; j++) store(y + j * LANES, clamp(sums[i][j], range));
    }
}

/* One strip times the panels of `columns` output channels. */
static __attribute__((noinline, unused)) void multiply(product *p, const strip *s, const float *w,
                                                       const float *bias, idx columns) {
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
