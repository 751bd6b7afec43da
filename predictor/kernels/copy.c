/* Copies between any two layouts. Steps may be zero or negative, so that transposing, slicing,
 * filling, and every kind of padding are all copies. Operands: y, a. */
#include "loop.h"

INLINE void copy(const nb_call *call, const idx size) {
    const nb_loop *loop = call->numbers;
    idx y_step = loop->y[INNER] * size, a_step = loop->a[INNER] * size;
    for (walk w = walk_begin(call, loop); w.count; walk_next(&w, loop)) {
        char *y = (char *)call->operands[0] + w.y * size;
        const char *a = (const char *)call->operands[1] + w.a * size;
        idx count = w.count;
        if (y_step == size && a_step == size) {
            memcpy(y, a, count * size);
            continue;
        }
        idx i = 0;
        for (; i + 4 <= count; i += 4) {
            UNROLL for (int j = 0; j < 4; j++) memcpy(y + (i + j) * y_step, a + (i + j) * a_step, size);
        }
        for (; i < count; i++) memcpy(y + i * y_step, a + i * a_step, size);
    }
}

KERNEL copy_1(const nb_call *call) { copy(call, 1); }
KERNEL copy_4(const nb_call *call) { copy(call, 4); }

KERNEL byte_to_float(const nb_call *call) {
    const nb_loop *loop = call->numbers;
    for (walk w = walk_begin(call, loop); w.count; walk_next(&w, loop)) {
        float *y = (float *)call->operands[0] + w.y;
        const uint8_t *a = (const uint8_t *)call->operands[1] + w.a;
        for (idx i = 0; i < w.count; i++) y[i * loop->y[INNER]] = a[i * loop->a[INNER]];
    }
}

/* Drops the fraction, after clamping to a range within 0..255. NaN gives the low end. */
KERNEL float_to_byte(const nb_call *call) {
    const nb_loop loop = *(const nb_loop *)call->numbers;
    for (walk w = walk_begin(call, &loop); w.count; walk_next(&w, &loop)) {
        uint8_t *y = (uint8_t *)call->operands[0] + w.y;
        const float *a = (const float *)call->operands[1] + w.a;
        for (idx i = 0, count = w.count; i < count; i++) {
            float value = a[i * loop.a[INNER]];
            value = value > loop.range.low ? value : loop.range.low;
            y[i * loop.y[INNER]] = (uint8_t)(value < loop.range.high ? value : loop.range.high);
        }
    }
}
