/* Finding a mask's true indices, and writing rows at indices. Each index is checked here. */
#pragma once

#include "elements.h"

/* Operands: the int64 count, int64 indices with room for `length`, that many bools. */
KERNEL(non_zero) {
    const nb_lines *l = call->parameters;
    const char *mask = call->operands[2];
    int64_t *places = call->operands[1];
    idx count = 0;
    for (idx i = 0; i < l->length; i++) places[count] = i, count += mask[i * l->step] != 0;
    *(int64_t *)call->operands[0] = count;
}

#define COMBINE(type, wrapping)                                                     \
    for (idx c = 0; c < l.inner; c++) {                                             \
        const type a = ((type *)y)[c], b = ((const type *)x)[c];                    \
        const int keeps = a != a || (l.operation == NB_MAX ? a > b : a < b);        \
        ((type *)y)[c] = l.operation == NB_ADD   ? (type)((wrapping)a + (wrapping)b) \
                         : l.operation == NB_MUL ? (type)((wrapping)a * (wrapping)b) \
                         : keeps                 ? a                                \
                                                 : b;                               \
    }

/* In turn, each of x's `count` rows replaces one of y's `length`, or is combined with it if there is
 * an operation: add, mul, max or min, on float32 or int64.
 * Operands: y, x, int64 indices. */
KERNEL(scatter) {
    const nb_scatter *s = call->parameters;
    const nb_lines l = s->lines;
    const idx size = bytes_of(l.type);
    for (idx i = 0; i < l.count; i++) {
        const int64_t index = ((const int64_t *)call->operands[2])[i];
        if (index < 0 || index >= l.length) {
            *call->failed = 1;
            return;
        }
        void *y = (char *)call->operands[0] + index * l.inner * size;
        const void *x = (const char *)call->operands[1] + i * l.step * size;
        if (!s->combines) memcpy(y, x, l.inner * size);
        else if (l.type == NB_FLOAT32) COMBINE(float, float)
        else COMBINE(int64_t, uint64_t)
    }
}
