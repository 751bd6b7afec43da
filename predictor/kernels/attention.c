/* Attention for a panel of queries and a block of keys at a time, so that the scores stay in the
 * cache.
 *
 * Lanes are queries. Keys and values are then read in place, and the softmax needs no sum
 * across lanes. It is an online softmax: relative to the largest score so far, with earlier sums
 * scaled down when a larger one appears. */
#pragma once

#include <float.h>

#include "exp.h"
#include "gemm.h"
#include "stacks.h"

/* A matrix with any strides, times a panel. */
typedef struct {
    float *y;             /* rows of the panel's width */
    const vec *factors;   /* rescale the sums already in y; NULL to start from zero */
    const float *a, *panel;
    idx row_step, step, depth;
} panel_product;

INLINE void product_tile(const panel_product *p, idx first, idx count, const int rows,
                         const int vectors) {
    const idx width = vectors * LANES;
    const float *a[ROWS], *w = p->panel;
    float *y[ROWS];
    vec sums[ROWS][VECTORS], weights[VECTORS];
    UNROLL for (int i = 0; i < rows; i++) {
        a[i] = p->a + (first + min(i, count - 1)) * p->row_step;
        y[i] = p->y + (first + min(i, count - 1)) * width;
    }
    if (p->factors) {
        EACH_SUM(rows, vectors) sums[i][j] = load(y[i] + j * LANES) * p->factors[j];
    } else {
        EACH_SUM(rows, vectors) sums[i][j] = splat(0);
    }
    for (idx k = 0, left = p->depth, step = p->step; left > 0; left--, k += step, w += width) {
        UNROLL for (int j = 0; j < vectors; j++) weights[j] = load(w + j * LANES);
        EACH_SUM(rows, vectors) sums[i][j] = add_product(sums[i][j], splat(a[i][k]), weights[j]);
    }
    EACH_SUM(rows, vectors) store(y[i] + j * LANES, sums[i][j]);
}

OUTLINE void multiply_panel(const panel_product *p, idx rows, idx vectors) {
    for (idx first = 0, count; first < rows; first += count) {
        count = strip_height(rows - first);
        if (vectors == VECTORS && count <= 4) product_tile(p, first, count, 4, VECTORS);
        else if (vectors == VECTORS) product_tile(p, first, count, ROWS, VECTORS);
        else if (vectors == 1) product_tile(p, first, count, ROWS, 1);
        else if (vectors == 2) product_tile(p, first, count, ROWS, 2);
        else product_tile(p, first, count, ROWS, VECTORS - 1);
    }
}

static void mask_scores(const nb_attention *a, float *scores, const uint8_t *mask, idx keys,
                        idx queries) {
    const idx width = whole_vectors(queries);
    for (idx k = 0; k < keys; k++, scores += width, mask += a->mask.column_step) {
        if (!a->mask.row_step && (*mask != 0) == a->mask_keeps) continue;
        for (idx q = 0; q < queries; q++)
            scores[q] = (mask[q * a->mask.row_step] != 0) == a->mask_keeps ? scores[q] : a->fill;
    }
}

static void add_bias(const nb_attention *a, float *scores, const float *bias, idx keys, idx queries,
                     float *spare) {
    const idx width = whole_vectors(queries);
    if (a->bias.row_step)
        gather_panel(spare, bias, a->bias.row_step, a->bias.column_step, queries, keys, NULL);
    for (idx k = 0; k < keys; k++)
        for (idx at = k * width; at < (k + 1) * width; at += LANES) {
            vec term = a->bias.row_step ? load(spare + at) : splat(bias[k * a->bias.column_step]);
            store(scores + at, load(scores + at) + term);
        }
}

/* Turns a vector's scores into weights, and returns the factor that rescales the earlier sums. */
static vec weigh(float *scores, idx keys, idx width, vec *peak, vec *total) {
    vec peaks[4] = {*peak, *peak, *peak, *peak}, sum = {0};
    idx k = 0;
    for (; k + 4 <= keys; k += 4) {
        UNROLL for (int i = 0; i < 4; i++)
            peaks[i] = at_least(peaks[i], load(scores + (k + i) * width));
    }
    for (; k < keys; k++) peaks[0] = at_least(peaks[0], load(scores + k * width));
    vec largest = at_least(at_least(peaks[0], peaks[1]), at_least(peaks[2], peaks[3]));
    for (k = 0; k < keys; k++) {
        vec weight = decay(load(scores + k * width) - largest);
        store(scores + k * width, weight);
        sum += weight;
    }
    vec factor = decay(*peak - largest);
    *peak = largest, *total = mul_add(*total, factor, sum);
    return factor;
}

/* Operands: y, queries, keys, values, bool mask or NULL, bias or NULL, and as scratch for each part
 * depth + width + 2 * NB_KEY_BLOCK rows of a panel. */
KERNEL(attention) {
    const nb_attention *a = call->parameters;
    float *panel = call->operands[6];
    panel += call->part * (a->depth + a->width + 2 * NB_KEY_BLOCK) * NB_WIDEST_PANEL;
    float *sums = panel + a->depth * PANEL, *scores = sums + a->width * PANEL;
    const idx vectors_across = ceil_div(a->rows, LANES);
    span mine = share(call, matrices_in(a->stack) * vectors_across);

    for (idx item = mine.begin, vectors; item < mine.end; item += vectors) {
        const idx number = item / vectors_across, first = item % vectors_across * LANES;
        idx left = min(mine.end - item, vectors_across - item % vectors_across);
        vectors = ceil_div(left, ceil_div(left, VECTORS)); /* a last panel of one vector is slow */
        const idx width = vectors * LANES, queries = min(width, a->rows - first);
#define OPERAND(type, position, name) \
    ((type *)call->operands[position] + matrix_at(&a->name, a->stack, number))
        const float *keys = OPERAND(float, 2, keys), *values = OPERAND(float, 3, values);
        gather_panel(panel, OPERAND(float, 1, queries) + first * a->queries.row_step,
                     a->queries.row_step, a->queries.column_step, queries, a->depth, NULL);
        for (idx i = 0; i < a->depth * width; i += LANES)
            store(panel + i, load(panel + i) * a->scale);

        vec peaks[VECTORS], totals[VECTORS] = {{0}}, factors[VECTORS];
        for (int v = 0; v < VECTORS; v++) peaks[v] = splat(-FLT_MAX);
        for (idx key = 0, count; key < a->length; key += count) {
            count = min(NB_KEY_BLOCK, a->length - key);
            multiply_panel(&(panel_product){scores, NULL, keys + key * a->keys.column_step, panel,
                                            a->keys.column_step, a->keys.row_step, a->depth},
                           count, vectors);
            if (call->operands[4])
                mask_scores(a, scores,
                            OPERAND(uint8_t, 4, mask) + first * a->mask.row_step +
                                key * a->mask.column_step,
                            count, queries);
            if (call->operands[5])
                add_bias(a, scores,
                         OPERAND(float, 5, bias) + first * a->bias.row_step +
                             key * a->bias.column_step,
                         count, queries, scores + NB_KEY_BLOCK * PANEL);
            for (idx v = 0; v < vectors; v++)
                factors[v] = weigh(scores + v * LANES, count, width, peaks + v, totals + v);
            multiply_panel(&(panel_product){sums, key ? factors : NULL,
                                            values + key * a->values.row_step, scores,
                                            a->values.column_step, a->values.row_step, count},
                           a->width, vectors);
        }

        for (idx v = 0; v < vectors; v++) {
            vec scale = 1.0f / totals[v];
            ivec is_kept = (totals[v] > 0) | (a->zeroes_nan ? 0 : -1);
            for (idx at = v * LANES; at < a->width * width; at += width)
                store(sums + at, choose(is_kept, load(sums + at) * scale, splat(0)));
        }
        transpose(OPERAND(float, 0, y) + first * a->y.row_step, a->y.row_step, sums, width, queries,
                  a->width);
#undef OPERAND
    }
}
