/* Functions of floats, element by element, with broadcasting. Operands: y, a[, b[, c]]. */
#pragma once

#include "functions.h"
#include "loop.h"

OUTLINE void copy_floats(float *y, idx y_step, const float *x, idx x_step, idx count) {
    for (idx i = 0; i < count; i++) y[i * y_step] = x[i * x_step];
}

KERNEL(unary) {
    const nb_map *m = call->parameters;
    const nb_loop *loop = &m->loop;
    float *results = call->operands[0], buffer[CHUNK];
    const float *x = call->operands[1];
    if (loop->y[0] == 1 && loop->a[0] == 1) {
        for (walk w = walk_begin(call, loop); w.count; walk_next(&w, loop))
            apply(&m->activation, results + w.y, loop->y[1], x + w.a, loop->a[1], w.rows, w.count);
        return;
    }
    EACH_PIECE(loop, CHUNK) {
        copy_floats(buffer, 1, x + a, loop->a[0], count);
        apply(&m->activation, buffer, 0, buffer, 0, 1, count);
        copy_floats(results + y, loop->y[0], buffer, 1, count);
    }
}

/* Rows of an operand. Its elements are adjacent, or one is broadcast with a step of 0. */
typedef struct {
    const float *first;
    idx step, row_step;
} stream;

INLINE vec next_of(stream s, idx i, idx count) {
    return s.step ? load_some(s.first + i, count - i) : splat(*s.first);
}

/* The remainder with the sign of a, or with that of the divisor if `follows_divisor`. */
OUTLINE vec remainders(vec a, vec b, int follows_divisor) {
    for (int i = 0; i < LANES; i++) a[i] = fmodf(a[i], b[i]);
    if (!follows_divisor) return a;
    return choose(a == 0, with_sign_of(splat(0), b), choose((a < 0) ^ (b < 0), a + b, a));
}

#define OPERATION(name, formula)                                                          \
    case name:                                                                            \
        for (; NB_OPERATIONS >> name & 1 && rows > 0; rows--, y += y_step) {              \
            for (idx i = 0; i < count; i += LANES) {                                      \
                vec a = next_of(first, i, count), b = next_of(second, i, count);          \
                store_some(y + i, clamp(formula, range), count - i);                      \
            }                                                                             \
            first.first += first.row_step, second.first += second.row_step;               \
            third.first += third.row_step;                                                \
        }                                                                                 \
        break;

OUTLINE void combine(const nb_map *m, float *y, idx y_step, const stream *in, idx rows, idx count) {
    const bounds range = bounds_of(&m->activation);
    stream first = in[0], second = in[1], third = in[2];
    switch (m->operation) {
        OPERATION(NB_ADD, a + b)
        OPERATION(NB_SUB, a - b)
        OPERATION(NB_MUL, a * b)
        OPERATION(NB_DIV, a / b)
        OPERATION(NB_MAX, larger(a, b))
        OPERATION(NB_MIN, smaller(a, b))
        OPERATION(NB_POW, power(a, b))
        OPERATION(NB_MOD, remainders(a, b, 1))
        OPERATION(NB_FMOD, remainders(a, b, 0))
        OPERATION(NB_PRELU, leaky(a, b))
        OPERATION(NB_MUL_ADD, mul_add(a, b, next_of(third, i, count)))
    }
}

KERNEL(arithmetic) {
    const nb_map *m = call->parameters;
    const nb_loop *loop = &m->loop;
    const idx *steps[] = {loop->a, loop->b, loop->c};
    const int has_more = m->activation.name > NB_CLAMP;
    int is_plain = loop->y[0] == 1;
    for (int k = 0; k < 3; k++) is_plain &= steps[k][0] == 0 || steps[k][0] == 1;

    /* An activation runs on pieces that stay in the cache. Strided operands go through buffers. */
    float buffers[4][CHUNK];
    const idx longest = !is_plain ? CHUNK : has_more ? 16 * CHUNK : PTRDIFF_MAX;
    for (walk w = walk_begin(call, loop); w.count; walk_next(&w, loop))
        for (idx row = 0, rows; row < w.rows; row += rows) {
            rows = is_plain ? min(w.rows - row, max(1, longest / w.count)) : 1;
            for (idx i = 0, count; i < w.count; i += count) {
                count = min(longest, w.count - i);
                const idx starts[] = {w.a, w.b, w.c};
                stream in[3];
                for (int k = 0; k < 3; k++) {
                    const float *x = call->operands[call->operands[k + 1] ? k + 1 : 1];
                    in[k] = (stream){x + starts[k] + row * steps[k][1] + i * steps[k][0],
                                     steps[k][0], steps[k][1]};
                    if (in[k].step == 0 || in[k].step == 1) continue;
                    copy_floats(buffers[k], 1, in[k].first, in[k].step, count);
                    in[k] = (stream){buffers[k], 1, 0};
                }
                float *y = (float *)call->operands[0] + w.y + row * loop->y[1] + i * loop->y[0];
                float *to = loop->y[0] == 1 ? y : buffers[3];
                idx step = loop->y[0] == 1 ? loop->y[1] : 0;
                combine(m, to, step, in, rows, count);
                if (has_more) apply(&m->activation, to, step, to, step, rows, count);
                if (to != y) copy_floats(y, loop->y[0], to, 1, count);
            }
        }
}

/* The result is bools. */
KERNEL(compare) {
    const nb_map *m = call->parameters;
    const nb_loop loop = m->loop;
    uint8_t *results = call->operands[0];
    const float *first = call->operands[1], *second = call->operands[2];
    const int if_less = m->operation == NB_LESS || m->operation == NB_LESS_EQUAL;
    const int if_equal = m->operation != NB_LESS, is_negated = m->operation == NB_NOT_EQUAL;
    EACH_PIECE(&loop, PTRDIFF_MAX) {
        for (idx i = 0; i < count; i++) {
            float p = first[a + i * loop.a[0]], q = second[b + i * loop.b[0]];
            results[y + i * loop.y[0]] = ((if_less & (p < q)) | (if_equal & (p == q))) ^ is_negated;
        }
    }
}
