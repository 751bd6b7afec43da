/* Conversions, and arithmetic on integers and bools. It wraps around, as numpy's does. */
#pragma once

#include "elements.h"
#include "loop.h"

/* Rounds towards zero. A value out of range becomes the minimum integer, as on x86. */
INLINE int64_t truncated(double x, idx type) {
    if (type == NB_BOOL) return x != 0;
    if (type == NB_INT64) return x >= -0x1p63 && x < 0x1p63 ? (int64_t)x : INT64_MIN;
    return x > -0x1p31 && x < 0x1p31 ? (int32_t)x : INT32_MIN;
}

/* Rounds to nearest, ties to even. */
INLINE uint16_t to_half(float single) {
    uint32_t bits;
    memcpy(&bits, &single, sizeof bits);
    const uint32_t sign = bits >> 31 << 15, size = bits & 0x7fffffff;
    if (size >= (127 + 16) << 23) return sign | (size > 0x7f800000 ? 0x7e00 : 0x7c00);
    if (size >= (127 - 14) << 23)
        return sign | (size - ((127 - 15) << 23) + 0xfff + (size >> 13 & 1)) >> 13;
    /* Floats near 0.5 have the spacing of subnormal float16s, so the sum does the rounding. */
    memcpy(&bits, &(float){0.5f + (sign ? -single : single)}, sizeof bits);
    return sign | (bits & 0x7ff);
}

static void convert_floats(const nb_map *m, const nb_call *call, idx y, idx a, idx count) {
    double wide[CHUNK];
    int64_t whole[CHUNK];
    const void *x = call->operands[1];
    const idx step = m->loop.y[0];
    for (idx i = 0; i < count; i++, a += m->loop.a[0])
        wide[i] = m->x == NB_FLOAT32   ? ((const float *)x)[a]
                  : m->x == NB_FLOAT64 ? ((const double *)x)[a]
                                       : from_half(((const uint16_t *)x)[a]);
    for (idx i = 0; i < count; i++) {
        if (m->y == NB_FLOAT32) ((float *)call->operands[0])[y + i * step] = (float)wide[i];
        else if (m->y == NB_FLOAT64) ((double *)call->operands[0])[y + i * step] = wide[i];
        else if (m->y == NB_FLOAT16) ((uint16_t *)call->operands[0])[y + i * step] = to_half(wide[i]);
        else whole[i] = truncated(wide[i], m->y);
    }
    if (m->y < NB_FLOAT16) write_integers(call->operands[0], m->y, y, step, whole, count);
}

/* Operands: y, x. */
KERNEL(convert) {
    const nb_map *m = call->parameters;
    int64_t whole[CHUNK];
    EACH_PIECE(&m->loop, CHUNK) {
        if (m->x >= NB_FLOAT16) {
            convert_floats(m, call, y, a, count);
            continue;
        }
        read_integers(whole, call->operands[1], m->x, a, m->loop.a[0], count);
        write_integers(call->operands[0], m->y, y, m->loop.y[0], whole, count);
    }
}

/* -1 is a special case, since C's division traps on INT64_MIN / -1. */
static int64_t divided(idx operation, int64_t p, int64_t q) {
    if (q == -1) return operation == NB_DIV ? (int64_t)(0 - (uint64_t)p) : 0;
    if (operation == NB_DIV) return p / q;
    return p % q + (operation == NB_MOD && p % q && (p < 0) != (q < 0) ? q : 0);
}

#define INTEGER_OPERATION(name, formula)            \
    case name:                                      \
        for (idx i = 0; i < count; i++) {           \
            const int64_t p = ps[i], q = qs[i];     \
            ps[i] = (int64_t)(formula);             \
        }                                           \
        break;

/* Leaves the results in ps. Returns 0 if it would divide by zero. */
static int combine_integers(idx operation, int64_t *ps, const int64_t *qs, idx count) {
    switch (operation) {
        INTEGER_OPERATION(NB_ADD, (uint64_t)p + (uint64_t)q)
        INTEGER_OPERATION(NB_SUB, (uint64_t)p - (uint64_t)q)
        INTEGER_OPERATION(NB_MUL, (uint64_t)p * (uint64_t)q)
        INTEGER_OPERATION(NB_MAX, p > q ? p : q)
        INTEGER_OPERATION(NB_MIN, p < q ? p : q)
        INTEGER_OPERATION(NB_AND, p & q)
        INTEGER_OPERATION(NB_OR, p | q)
        INTEGER_OPERATION(NB_XOR, p ^ q)
        INTEGER_OPERATION(NB_EQUAL, p == q)
        INTEGER_OPERATION(NB_NOT_EQUAL, p != q)
        INTEGER_OPERATION(NB_LESS, p < q)
        INTEGER_OPERATION(NB_LESS_EQUAL, p <= q)
    default:
        for (idx i = 0; i < count; i++) {
            if (qs[i] == 0) return 0;
            ps[i] = divided(operation, ps[i], qs[i]);
        }
    }
    return 1;
}

/* Operands: y, a, b. */
KERNEL(integer_arithmetic) {
    const nb_map *m = call->parameters;
    int64_t ps[CHUNK], qs[CHUNK];
    EACH_PIECE(&m->loop, CHUNK) {
        read_integers(ps, call->operands[1], m->x, a, m->loop.a[0], count);
        read_integers(qs, call->operands[2], m->x, b, m->loop.b[0], count);
        if (!combine_integers(m->operation, ps, qs, count)) *call->failed = 1;
        write_integers(call->operands[0], m->y, y, m->loop.y[0], ps, count);
    }
}

/* Operands: y, x. */
KERNEL(reduce_integers) {
    const nb_lines *l = call->parameters;
    int64_t totals[CHUNK], terms[CHUNK];
    span mine = share(call, l->outer * l->inner);
    for (idx line = mine.begin; line < mine.end; line++) {
        idx at = line / l->inner * l->outer_step + line % l->inner, count = min(CHUNK, l->length);
        totals[0] = 0; /* the sum of nothing */
        read_integers(totals, call->operands[1], l->type, at, l->step, count);
        for (idx done = count; done < l->length; done += CHUNK) {
            idx more = min(CHUNK, l->length - done);
            read_integers(terms, call->operands[1], l->type, at + done * l->step, l->step, more);
            combine_integers(l->operation, totals, terms, more);
        }
        for (; count > 1; count -= count / 2)
            combine_integers(l->operation, totals, totals + (count - count / 2), count / 2);
        write_integers(call->operands[0], l->type, line, 1, totals, 1);
    }
}

/* Operands: y. */
KERNEL(range) {
    const nb_range *r = call->parameters;
    int64_t whole[CHUNK];
    span mine = share(call, r->count);
    for (idx first = mine.begin; first < mine.end; first += CHUNK) {
        idx count = min(CHUNK, mine.end - first);
        for (idx i = 0; i < count; i++)
            whole[i] = (int64_t)((uint64_t)(first + i) * r->step + r->start);
        write_integers(call->operands[0], r->type, first, 1, whole, count);
    }
}
