/* Copies between any two layouts. Steps may be zero or negative, so that transposing, slicing,
 * filling, and every kind of padding are all copies. */
#pragma once

#include "elements.h"
#include "loop.h"
#include "transpose.h"

INLINE void copy_block(char *y, const char *a, const nb_loop *loop, const walk *w, const idx size) {
    const idx y_step = loop->y[0] * size, a_step = loop->a[0] * size, count = w->count;
    for (idx row = 0; row < w->rows; row++, y += loop->y[1] * size, a += loop->a[1] * size) {
        if (y_step == size && a_step == size) memcpy(y, a, count * size);
        else
            for (idx i = 0; i < count; i++) memcpy(y + i * y_step, a + i * a_step, size);
    }
}

/* Operands: y, x. */
KERNEL(copy) {
    const nb_map *m = call->parameters;
    const nb_loop *loop = &m->loop;
    const idx size = bytes_of(m->y);
    for (walk w = walk_begin(call, loop); w.count; walk_next(&w, loop)) {
        void *y = (char *)call->operands[0] + w.y * size;
        const void *a = (const char *)call->operands[1] + w.a * size;
        if (size == 4 && loop->y[0] == 1 && loop->a[0] != 1 && loop->a[1] == 1)
            transpose(y, loop->y[1], a, loop->a[0], w.rows, w.count);
        else if (size == 4) copy_block(y, a, loop, &w, 4);
        else if (size == 1) copy_block(y, a, loop, &w, 1);
        else copy_block(y, a, loop, &w, size);
    }
}

/* Operands: y, the bool condition, the values where it is true, and those where it is false. */
KERNEL(select) {
    const nb_map *m = call->parameters;
    const nb_loop loop = m->loop;
    const idx size = bytes_of(m->y);
    char *results = call->operands[0];
    const char *conditions = call->operands[1], *yes = call->operands[2], *no = call->operands[3];
    EACH_PIECE(&loop, PTRDIFF_MAX) {
        for (idx i = 0; i < count; i++) {
            const char *either[] = {no + (c + i * loop.c[0]) * size,
                                    yes + (b + i * loop.b[0]) * size};
            const char *chosen = either[conditions[a + i * loop.a[0]] != 0];
            char *result = results + (y + i * loop.y[0]) * size;
            if (size == 4) memcpy(result, chosen, 4);
            else memcpy(result, chosen, size);
        }
    }
}
