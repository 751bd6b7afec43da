/* Requantisation: how sums become the bytes of a result. It is the same on every processor: no
 * product of floats is added to anything, so none can be fused. */
#ifndef NB_LEVELS_H
#define NB_LEVELS_H

#include "integer.h"

/* x / 2^shift, with ties rounded away from zero. */
INLINE ivec shifted(ivec x, int shift) {
    return shift ? (((x + (x >> 31)) >> (shift - 1)) + 1) >> 1 : x;
}

/* Scales a sum as QNNPACK does: (sum * multiplier + 2^30) >> 31, and then the shift. Adding 2^31 to
 * the sum makes the product unsigned, and adds exactly the multiplier to the result. */
INLINE ivec fixed_point_steps(ivec sum, nb_requantize r) {
    uvec multiplier = (uvec){0} + (uint32_t)r.multiplier;
    longs raised = (longs)((uvec)sum + 0x80000000u);
    longs even = (low_products(raised, (longs)multiplier) + (1 << 30)) >> 31;
    longs odd = (low_products(raised >> 32, (longs)multiplier) + (1 << 30)) >> 31;
    return shifted((ivec)((uvec)((even & 0xffffffff) | odd << 32) - multiplier), (int)r.shift);
}

/* Rows of sums, which may be held as floats, and the multiplier of each column. */
typedef struct {
    const float *sums, *multipliers;
    idx step, rows, columns;
} sum_rows;

/* Requantises one vector of columns, or NARROWED whole vectors, from column j on. */
INLINE void requantize_columns(uint8_t *y, idx y_step, sum_rows s, idx j, nb_requantize r,
                               const int vectors, const int are_floats, const int is_fixed) {
    const idx count = vectors == 1 ? s.columns - j : LANES;
    vec multipliers[NARROWED], sums[NARROWED];
    ivec steps[NARROWED];
    UNROLL for (int v = 0; v < vectors; v++)
        multipliers[v] = load_some(s.multipliers + j + v * LANES, count);
    for (const float *row = s.sums + j; s.rows-- > 0; row += s.step, y += y_step) {
        UNROLL for (int v = 0; v < vectors; v++) {
            vec sum = load(row + v * LANES);
            if (is_fixed) {
                steps[v] = fixed_point_steps(
                    are_floats ? __builtin_convertvector(sum, ivec) : (ivec)sum, r);
                sums[v] = as_floats(steps[v]);
            } else {
                sums[v] = (are_floats ? sum : as_floats((ivec)sum)) * multipliers[v];
                steps[v] = nearest_step(sums[v]);
            }
        }
        if (vectors == 1) store_levels(y + j, nearest_level(sums[0], r), count);
        else store_steps(y + j, steps, r);
    }
}

INLINE void requantize_rows(uint8_t *y, idx y_step, const sum_rows s, const nb_requantize r,
                            const int are_floats) {
    idx j = 0;
    for (; j + NARROWED * LANES <= s.columns; j += NARROWED * LANES) {
        if (r.multiplier) requantize_columns(y, y_step, s, j, r, NARROWED, are_floats, 1);
        else requantize_columns(y, y_step, s, j, r, NARROWED, are_floats, 0);
    }
    for (; j < s.columns; j += LANES) {
        if (r.multiplier) requantize_columns(y, y_step, s, j, r, 1, are_floats, 1);
        else requantize_columns(y, y_step, s, j, r, 1, are_floats, 0);
    }
}

#endif
