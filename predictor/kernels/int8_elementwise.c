/* Quantised values, element by element. Along the innermost axis, y's elements are adjacent, and
 * each input's are adjacent or all the same one. */
#pragma once

#include "levels.h"
#include "loop.h"

/* Operands: y, x, the scale, and the zero point as a byte. NaN becomes the lowest level. */
KERNEL(quantize) {
    const nb_loop loop = ((const nb_int8_map *)call->parameters)->loop;
    uint8_t *levels = call->operands[0];
    const float *x = call->operands[1], scale = *(const float *)call->operands[2];
    const nb_requantize r = {.zero_point = *(const uint8_t *)call->operands[3], .high = 255};
    EACH_PIECE(&loop, PTRDIFF_MAX) {
        for (idx i = 0; i < count; i += LANES) {
            vec steps = (loop.a[0] ? load_some(x + a + i, count - i) : splat(x[a])) / scale;
            steps = choose(steps == steps, steps, splat(-INFINITY));
            store_levels(levels + y + i, nearest_level(steps, r), count - i);
        }
    }
}

INLINE ivec levels_at(const uint8_t *x, idx step, idx i, idx count) {
    return step ? load_levels(x + i, count - i) : (ivec){0} + *x;
}

/* Operands: y, x. */
KERNEL(dequantize) {
    const nb_int8_map m = *(const nb_int8_map *)call->parameters;
    float *reals = call->operands[0];
    const uint8_t *x = call->operands[1];
    EACH_PIECE(&m.loop, PTRDIFF_MAX) {
        for (idx i = 0; i < count; i += LANES) {
            ivec steps = levels_at(x + a, m.loop.a[0], i, count) - (int32_t)m.a_zero_point;
            store_some(reals + y + i, as_floats(steps) * m.scale, count - i);
        }
    }
}

/* Operands: y, x, and a table of 256 bytes. */
KERNEL(look_up) {
    const nb_loop loop = ((const nb_int8_map *)call->parameters)->loop;
    uint8_t *results = call->operands[0];
    const uint8_t *x = call->operands[1], *table = call->operands[2];
    EACH_PIECE(&loop, PTRDIFF_MAX) {
        for (idx i = 0; i < count; i++) results[y + i] = table[x[a + i * loop.a[0]]];
    }
}

INLINE void int8_arithmetic(const nb_call *call, const int multiplies) {
    const nb_int8_map m = *(const nb_int8_map *)call->parameters;
    uint8_t *results = call->operands[0];
    const uint8_t *left = call->operands[1], *right = call->operands[2];
    EACH_PIECE(&m.loop, PTRDIFF_MAX) {
        for (idx i = 0; i < count; i += LANES) {
            ivec u = levels_at(left + a, m.loop.a[0], i, count) - (int32_t)m.a_zero_point;
            ivec v = levels_at(right + b, m.loop.b[0], i, count) - (int32_t)m.b_zero_point;
            ivec level = multiplies ? nearest_level(as_floats(u * v) * m.scale, m.requantize)
                                    : shifted_level(u * (int32_t)m.a_multiplier +
                                                        v * (int32_t)m.b_multiplier,
                                                    m.requantize);
            store_levels(results + y + i, level, count - i);
        }
    }
}

/* Operands: y, a, b. */
KERNEL(int8_add) { int8_arithmetic(call, 0); }
KERNEL(int8_mul) { int8_arithmetic(call, 1); }
