/* The exponential of a vector, to within two units in the last place. */
#ifndef NB_EXP_H
#define NB_EXP_H

#include "vector.h"

/* Returns f and sets n so that e^x = 2^n (1 + f). */
INLINE vec split_exp(vec x, ivec *n) {
    const vec rounder = splat(0x1.8p23f); /* adding it leaves an integer in the lowest bits */
    vec shifted = mul_add(x, splat(1.44269504f), rounder), whole = shifted - rounder;
    *n = (ivec)((uvec)shifted - (uvec)rounder);

    /* ln 2 comes in two pieces, so that the first product is exact. */
    vec r = mul_add(whole, splat(-0x1.62e4p-1f), x);
    r = mul_add(whole, splat(-0x1.7f7d1cp-20f), r);

    static const float taylor[] = {1 / 720.f, 1 / 120.f, 1 / 24.f, 1 / 6.f, 1 / 2.f};
    vec series = splat(1 / 5040.f);
    UNROLL for (int i = 0; i < 5; i++) series = mul_add(series, r, splat(taylor[i]));
    return mul_add(series * r, r, r);
}

INLINE vec power_of_two(ivec n) { return (vec)(((uvec)n + 127) << 23); }

HELPER vec exponential(vec x) {
    ivec n;
    vec f = split_exp(clamp(x, (nb_range){-104, 89}), &n);
    /* Two factors reach zero and infinity, where one would leave the range of exponents. */
    return (f + 1.0f) * power_of_two(n >> 1) * power_of_two(n - (n >> 1));
}

/* e^x - 1 for x up to 88, which keeps its digits near zero. */
HELPER vec exponential_minus_one(vec x) {
    ivec n;
    vec f = split_exp(clamp(x, (nb_range){-87, 88}), &n), scale = power_of_two(n);
    return mul_add(f, scale, scale - 1.0f);
}

#endif
