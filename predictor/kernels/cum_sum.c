/* Running sums along an axis. */
#pragma once

#include "elements.h"

#define RUNNING_SUM(type)                                                                  \
    do {                                                                                   \
        type *y = (type *)call->operands[0] + outer * l->length * l->inner + inner;        \
        const type *x = (const type *)call->operands[1] + outer * l->outer_step + inner;   \
        type total = 0;                                                                    \
        for (idx i = 0; i < l->length; i++) {                                              \
            idx at = r->reverse ? l->length - 1 - i : i;                                   \
            type before = total;                                                           \
            total += x[at * l->step];                                                      \
            y[at * l->inner] = r->exclusive ? before : total;                              \
        }                                                                                  \
    } while (0)

/* Integers wrap around. Operands: y, x. */
KERNEL(cum_sum) {
    const nb_cum_sum *r = call->parameters;
    const nb_lines *l = &r->lines;
    span mine = share(call, l->outer * l->inner);
    for (idx line = mine.begin; line < mine.end; line++) {
        idx outer = line / l->inner, inner = line % l->inner;
        if (l->type == NB_FLOAT32) RUNNING_SUM(float);
        else if (l->type == NB_INT32) RUNNING_SUM(uint32_t);
        else RUNNING_SUM(uint64_t);
    }
}
