/* Reductions and softmax along an axis. Lanes run along that axis only if it is the last. */
#pragma once

#include "exp.h"
#include "sums.h"

enum { COLUMN_VECTORS = 4 };

/* The sums, or the largest of sign * x, of `vectors` vectors of adjacent lines. */
INLINE void reduce_columns(float *y, const float *x, const nb_lines *l, idx lanes,
                           const int vectors) {
    const int sums = !IS(l->operation, NB_MAX) && !IS(l->operation, NB_MIN);
    const float sign = l->operation == NB_MIN ? -1 : 1;
    vec totals[COLUMN_VECTORS], lost[COLUMN_VECTORS] = {{0}};
    UNROLL for (int v = 0; v < vectors; v++) totals[v] = splat(sums ? 0 : -INFINITY);
    for (idx i = 0; !sums && i < l->length; i++, x += l->step) {
        UNROLL for (int v = 0; v < vectors; v++)
            totals[v] = larger(totals[v], load_some(x + v * LANES, lanes) * sign);
    }
    for (idx i = 0; sums && i < l->length;) {
        for (idx end = min(i + SHORT_SUM, l->length); i < end; i++, x += l->step) {
            UNROLL for (int v = 0; v < vectors; v++) lost[v] += load_some(x + v * LANES, lanes);
        }
        UNROLL for (int v = 0; v < vectors;
                    v++) { /* the rounding error carries into the next sum */
            vec total = totals[v] + lost[v], rest = lost[v] - (total - totals[v]);
            lost[v] = choose(total - total == 0, rest, splat(0)), totals[v] = total;
        }
    }
    const float divisor = l->operation == NB_MEAN ? (float)l->length : sign;
    UNROLL for (int v = 0; v < vectors; v++) store_some(y + v * LANES, totals[v] / divisor, lanes);
}

/* Operands: y, x. */
KERNEL(reduce) {
    const nb_lines *l = call->parameters;
    const idx wide = COLUMN_VECTORS * LANES, blocks = ceil_div(l->inner, wide);
    span mine = share(call, l->outer * blocks);
    for (idx item = mine.begin; item < mine.end; item++) {
        idx outer = item / blocks, c = item % blocks * wide;
        float *y = (float *)call->operands[0] + outer * l->inner;
        const float *x = (const float *)call->operands[1] + outer * l->outer_step;
        if (l->inner == 1 && l->step == 1) {
            if (IS(l->operation, NB_MAX)) *y = row_peak(x, l->length, 1);
            else if (IS(l->operation, NB_MIN)) *y = -row_peak(x, l->length, -1);
            else
                *y = row_sum(x, l->length, 0, 0) / (l->operation == NB_MEAN ? (float)l->length : 1);
        } else if (c + wide <= l->inner) {
            reduce_columns(y + c, x + c, l, LANES, COLUMN_VECTORS);
        } else {
            for (; c < l->inner; c += LANES) reduce_columns(y + c, x + c, l, l->inner - c, 1);
        }
    }
}

static void softmax_of_row(float *y, const float *x, idx count) {
    float peak = row_peak(x, count, 1);
    for (idx c = 0; c < count; c += LANES)
        store_some(y + c, decay(at_most(load_some(x + c, count - c) - peak, splat(0))), count - c);
    float scale = 1 / row_sum(y, count, 0, 0);
    for (idx c = 0; c < count; c += LANES)
        store_some(y + c, load_some(y + c, count - c) * scale, count - c);
}

static void softmax_of_columns(float *y, const float *x, const nb_lines *l, idx lanes) {
    vec peak = splat(-INFINITY), total = {0};
    for (idx i = 0; i < l->length; i++) peak = larger(peak, load_some(x + i * l->step, lanes));
    for (idx i = 0; i < l->length; i++) {
        vec weight = decay(load_some(x + i * l->step, lanes) - peak);
        store_some(y + i * l->inner, weight, lanes);
        total += weight;
    }
    vec scale = 1.0f / total;
    for (idx i = 0; i < l->length; i++, y += l->inner)
        store_some(y, load_some(y, lanes) * scale, lanes);
}

/* Operands: y, x. */
KERNEL(softmax) {
    const nb_lines *l = call->parameters;
    const idx blocks = ceil_div(l->inner, LANES);
    span mine = share(call, l->outer * blocks);
    for (idx item = mine.begin; item < mine.end; item++) {
        idx outer = item / blocks, c = item % blocks * LANES;
        float *y = (float *)call->operands[0] + outer * l->length * l->inner + c;
        const float *x = (const float *)call->operands[1] + outer * l->outer_step + c;
        if (l->inner == 1 && l->step == 1) softmax_of_row(y, x, l->length);
        else softmax_of_columns(y, x, l, l->inner - c);
    }
}
