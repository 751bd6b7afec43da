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

INLINE ivec combined(ivec a, ivec b, nb_int8_map m, const int multiplies) {
    if (multiplies)
        return nearest_step(
            as_floats((a - (int32_t)m.a_zero_point) * (b - (int32_t)m.b_zero_point)) * m.scale);
    const idx offset = m.a_zero_point * m.a_multiplier + m.b_zero_point * m.b_multiplier;
    ivec sum = a * (int32_t)m.a_multiplier + b * (int32_t)m.b_multiplier - (int32_t)offset;
    return shifted(sum, (int)max(m.requantize.shift, 1));
}

INLINE void int8_arithmetic(const nb_call *call, const int multiplies) {
    const nb_int8_map m = *(const nb_int8_map *)call->parameters;
    uint8_t *results = call->operands[0];
    const uint8_t *left = call->operands[1], *right = call->operands[2];
    const nb_loop *loop = &((const nb_int8_map *)call->parameters)->loop;
    const idx a_step = loop->a[0], b_step = loop->b[0], wide = NARROWED * LANES;
    EACH_PIECE(loop, PTRDIFF_MAX) {
        idx i = 0;
        for (ivec steps[NARROWED]; a_step && b_step && i + wide <= count; i += wide) {
            UNROLL for (int v = 0; v < NARROWED; v++)
                steps[v] = combined(load_levels(left + a + i + v * LANES, LANES),
                                    load_levels(right + b + i + v * LANES, LANES), m, multiplies);
            store_steps(results + y + i, steps, m.requantize);
        }
        for (; i < count; i += LANES) {
            ivec steps = combined(levels_at(left + a, a_step, i, count),
                                  levels_at(right + b, b_step, i, count), m, multiplies);
            store_levels(results + y + i, nearest_level(as_floats(steps), m.requantize), count - i);
        }
    }
}

/* Operands: y, a, b. */
KERNEL(int8_add) { int8_arithmetic(call, 0); }
KERNEL(int8_mul) { int8_arithmetic(call, 1); }
