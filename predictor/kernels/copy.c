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

/* The kernel NAME, which converts each element to another type. */
#define CAST(name, from, to, convert)                                                   \
    KERNEL name(const nb_call *call) {                                                  \
        const nb_loop *loop = call->numbers;                                            \
        const idx y_step = loop->y[INNER], a_step = loop->a[INNER];                     \
        for (walk w = walk_begin(call, loop); w.count; walk_next(&w, loop)) {           \
            to *y = (to *)call->operands[0] + w.y;                                      \
            const from *a = (const from *)call->operands[1] + w.a;                      \
            for (idx i = 0, count = w.count; i < count; i++)                            \
                y[i * y_step] = convert(a[i * a_step]);                                 \
        }                                                                               \
    }

/* The value is within 0..255 already, unless it is NaN. */
INLINE uint8_t truncated(float x) { return x >= 0 ? (uint8_t)(int32_t)x : 0; }

CAST(byte_to_float, uint8_t, float, (float))
CAST(int_to_float, int32_t, float, (float))
CAST(float_to_byte, float, uint8_t, truncated)
