/* The indices of the largest or the smallest elements along an axis. */
#pragma once

#include "elements.h"

/* Reads elements as integer keys that sort in the same order. NaN gets the key `nan`. */
static void read_keys(int64_t *keys, const void *x, const nb_lines *l, idx at, idx count,
                      int64_t nan) {
    if (l->type != NB_FLOAT32) {
        read_integers(keys, x, l->type, at, l->step, count);
        return;
    }
    for (idx i = 0; i < count; i++) {
        int32_t bits;
        memcpy(&bits, (const float *)x + at + i * l->step, sizeof bits);
        int32_t size = bits & INT32_MAX;
        keys[i] = size > 0x7f800000 ? nan : bits < 0 ? -size : size;
    }
}

enum { KEYS = 128 };

/* The first NaN wins, as in numpy. Operands: int64 indices, x. */
KERNEL(arg_reduce) {
    const nb_lines *l = call->parameters;
    const int64_t flip = l->operation == NB_MIN ? -1 : 0;
    span mine = share(call, l->outer * l->inner);
    for (idx line = mine.begin; line < mine.end; line++) {
        idx at = line / l->inner * l->outer_step + line % l->inner, place = 0;
        int64_t keys[KEYS], best = INT64_MIN;
        for (idx first = 0; first < l->length; first += KEYS) {
            idx count = min(KEYS, l->length - first);
            read_keys(keys, call->operands[1], l, at + first * l->step, count, INT64_MAX ^ flip);
            for (idx i = 0; i < count; i++)
                if ((keys[i] ^ flip) > best) best = keys[i] ^ flip, place = first + i;
        }
        ((int64_t *)call->operands[0])[line] = place;
    }
}

/* A heap of the indices kept so far, with the worst at the root. Ties go to the lower index. */
typedef struct {
    const nb_lines *lines;
    const void *x;
    idx at;
    int64_t *places; /* `inner` apart */
} heap;

static int64_t key_in(const heap *h, idx slot) {
    int64_t key;
    read_keys(&key, h->x, h->lines, h->at + h->places[slot * h->lines->inner] * h->lines->step, 1,
              INT64_MAX);
    return key;
}

static int is_worse(const heap *h, idx a, idx b) {
    int64_t first = key_in(h, a), second = key_in(h, b);
    return first != second ? first < second
                           : h->places[a * h->lines->inner] > h->places[b * h->lines->inner];
}

static void exchange(const heap *h, idx a, idx b) {
    int64_t *first = h->places + a * h->lines->inner, *second = h->places + b * h->lines->inner,
            kept = *first;
    *first = *second, *second = kept;
}

static void sift_down(const heap *h, idx slot, idx size) {
    for (idx child; (child = 2 * slot + 1) < size; slot = child) {
        child += child + 1 < size && is_worse(h, child + 1, child);
        if (!is_worse(h, child, slot)) return;
        exchange(h, slot, child);
    }
}

/* NaN is the largest. Operands: int64 indices, x, the elements at those indices. */
KERNEL(top_k) {
    const nb_lines *l = call->parameters;
    const idx k = l->count, size = bytes_of(l->type);
    span mine = share(call, l->outer * l->inner);
    for (idx line = mine.begin; line < mine.end; line++) {
        idx outer = line / l->inner, inner = line % l->inner, to = outer * k * l->inner + inner;
        heap h = {l, call->operands[1], outer * l->outer_step + inner,
                  (int64_t *)call->operands[0] + to};
        for (idx i = 0; i < k; i++) h.places[i * l->inner] = i;
        for (idx i = k / 2; i-- > 0;) sift_down(&h, i, k);

        int64_t keys[KEYS], worst = key_in(&h, 0);
        for (idx first = k; first < l->length; first += KEYS) {
            idx count = min(KEYS, l->length - first);
            read_keys(keys, h.x, l, h.at + first * l->step, count, INT64_MAX);
            for (idx i = 0; i < count; i++) {
                if (keys[i] <= worst) continue;
                h.places[0] = first + i;
                sift_down(&h, 0, k);
                worst = key_in(&h, 0);
            }
        }
        for (idx last = k - 1; last > 0; last--) exchange(&h, 0, last), sift_down(&h, 0, last);
        for (idx i = 0; i < k; i++)
            memcpy((char *)call->operands[2] + (to + i * l->inner) * size,
                   (const char *)h.x + (h.at + h.places[i * l->inner] * l->step) * size, size);
    }
}
