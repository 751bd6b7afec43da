/* How sums become the bytes of a quantised result. It is the same on every processor: no result of
 * a multiplication is added to anything, so none can be fused. */
#ifndef NB_LEVELS_H
#define NB_LEVELS_H

#include "integer.h"

/* The nearest level to some steps from the zero point. Halves go to the even step. */
INLINE ivec nearest_level(vec steps, nb_requantize r) {
    const bounds range = {(float)(r.low - r.zero_point), (float)(r.high - r.zero_point)};
    const float rounder = 0x1.8p23f; /* adding it leaves a whole number in the lowest bits */
    return (ivec)(clamp(steps, range) + rounder) - (int32_t)(0x4b400000 - r.zero_point);
}

/* The level of x / 2^shift. Halves go away from zero. */
INLINE ivec shifted_level(ivec x, nb_requantize r) {
    int32_t mask = (int32_t)((1u << r.shift) - 1);
    return nearest_level(as_floats((x >> (int)r.shift) - ((x & mask) + (x >> 31) > mask >> 1)), r);
}

/* QNNPACK's way, in which (sum * multiplier + 2^30) >> 31 comes first. Adding 2^31 to the sum makes
 * the product unsigned, and adds exactly the multiplier to the result. */
INLINE ivec fixed_point_level(ivec sum, nb_requantize r) {
    uvec multiplier = (uvec){0} + (uint32_t)r.multiplier;
    longs raised = (longs)((uvec)sum + 0x80000000u);
    longs even = (low_products(raised, (longs)multiplier) + (1 << 30)) >> 31;
    longs odd = (low_products(raised >> 32, (longs)multiplier) + (1 << 30)) >> 31;
    return shifted_level((ivec)((uvec)((even & 0xffffffff) | odd << 32) - multiplier), r);
}

/* Rows of sums, which may be held as floats, and the multiplier of each column. */
typedef struct {
    const float *sums, *multipliers;
    idx step, rows, columns;
} sum_rows;

INLINE void requantize_rows(uint8_t *y, idx y_step, const sum_rows s, const nb_requantize r,
                            const int are_floats) {
    for (idx j = 0; j < s.columns; j += LANES) {
        const idx count = s.columns - j;
        const vec multiplier = load_some(s.multipliers + j, count);
        const float *from = s.sums + j, *end = from + s.rows * s.step;
        uint8_t *to = y + j;
        for (; r.multiplier && from != end; from += s.step, to += y_step) {
            ivec sum = are_floats ? __builtin_convertvector(load(from), ivec) : (ivec)load(from);
            store_levels(to, fixed_point_level(sum, r), count);
        }
        for (; from != end; from += s.step, to += y_step) {
            vec sum = are_floats ? load(from) : as_floats((ivec)load(from));
            store_levels(to, nearest_level(sum * multiplier, r), count);
        }
    }
}

#endif
