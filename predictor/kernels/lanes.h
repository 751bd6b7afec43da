/* Arm's products can take a factor from one lane, so one load of a row serves for four steps.
 *
 * A small core runs its instructions in order, and waits for any load whose result is not there
 * yet. So each load comes a few products early, and `volatile` keeps compilers from moving it. */
#include "dot.h"
#include "vector.h"

#if defined(NB_NEON) && !defined(NB_LANES_H)
#define NB_LANES_H

#define BY_LANE(lane)                                                                    \
    case lane:                                                                           \
        if (of_bytes) NB_SDOT(sum, x, lane, w);                                          \
        else __asm__ volatile("fmla %0.4s, %2.4s, %1.s[" #lane "]" : "+w"(sum) : "w"(x), "w"(w)); \
        break;

INLINE vec add_lane_product(vec sum, vec x, const int lane, vec w, const int of_bytes) {
    switch (lane) { BY_LANE(0) BY_LANE(1) BY_LANE(2) BY_LANE(3) }
    return sum;
}

INLINE vec load_here(const float *p) {
    typedef vec anywhere __attribute__((aligned(1), may_alias));
    return *(const volatile anywhere *)p;
}

/* Accumulates the products of `count` words of each row from k on, four at a time. A word is a
 * float, or four bytes. */
INLINE void multiply_by_lanes(vec sums[][4], const float *const *x, idx k, idx count,
                              const float *w, uintptr_t *next, idx ahead, const int rows,
                              const int vectors, const int of_bytes) {
    vec inputs[NB_STRIP];
    if (count == 0) return;
    UNROLL for (int i = 0; i < rows; i++) inputs[i] = load_here(x[i] + k);
    for (const idx last = k + count - 4; count > 0; count -= 4) {
        vec weights = load_here(w), following = weights;
        __builtin_prefetch((const void *)(*next += ahead), 0, 2);
        k = min(k + 4, last);
        UNROLL for (int step = 0; step < 4 * vectors; step++, weights = following) {
            const int is_last = step == 4 * vectors - 1, j = step % vectors;
            w += 4;
            if (!is_last) following = load_here(w);
            UNROLL for (int i = 0; i < rows; i++) {
                sums[i][j] =
                    add_lane_product(sums[i][j], inputs[i], step / vectors, weights, of_bytes);
                if (is_last) inputs[i] = load_here(x[i] + k);
            }
        }
    }
}

#endif
