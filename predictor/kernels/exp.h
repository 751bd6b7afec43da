/* Exponentials and logarithms of vectors, to within two or three units in the last place. */
#ifndef NB_EXP_H
#define NB_EXP_H

#include "vector.h"

/* By Horner's rule, from the highest power down. */
INLINE vec polynomial(vec x, const float *coefficients, const int count) {
    vec sum = splat(coefficients[0]);
    UNROLL for (int i = 1; i < count; i++) sum = mul_add(sum, x, splat(coefficients[i]));
    return sum;
}

#define POLYNOMIAL(x, ...) \
    polynomial(x, (const float[]){__VA_ARGS__}, sizeof((float[]){__VA_ARGS__}) / sizeof(float))

/* Adding this rounds a small float to an integer n, and leaves the biased exponent of 2^n in the
 * lowest bits. */
#define ROUNDER (0x1.8p23f + 127)
INLINE vec power_of_two(vec rounded) { return (vec)((uvec)rounded << 23); }

/* Returns r and sets `rounded` so that e^x = 2^n e^r, where n is rounded - ROUNDER. */
INLINE vec reduced_exponent(vec x, vec *rounded) {
    *rounded = mul_add(x, splat(1.44269504f), splat(ROUNDER));
    vec n = *rounded - ROUNDER; /* ln 2 comes in two pieces, so that the first product is exact */
    return mul_add(n, splat(-0x1.7f7d1cp-20f), mul_add(n, splat(-0x1.62e4p-1f), x));
}

/* e^x for x from -88, where it gives 0, to 89, where it gives infinity. */
INLINE vec bounded_exponential(vec x) {
    vec rounded, r = reduced_exponent(x, &rounded);
    return POLYNOMIAL(r, 0.0082903159f, 0.0418979293f, 0.166676362f, 0.499991495f, 0.999999707f,
                      1) *
           power_of_two(rounded);
}

/* e^x for x up to 0. A result too small for a normal float is 0. */
INLINE vec decay(vec x) { return bounded_exponential(at_least(x, splat(-88))); }

/* 2^x for x from -127, where it is 0, to 0. */
INLINE vec binary_decay(vec x) {
    vec rounded = x + ROUNDER, r = x - (rounded - ROUNDER);
    return POLYNOMIAL(r, 0.00132647291f, 0.00967151264f, 0.0555073374f, 0.240222421f, 0.693146978f,
                      1) *
           power_of_two(rounded);
}

INLINE vec series_minus_one(vec r) {
    vec series = POLYNOMIAL(r, 1 / 5040.f, 1 / 720.f, 1 / 120.f, 1 / 24.f, 1 / 6.f, 1 / 2.f);
    return mul_add(series * r, r, r);
}

/* e^x for any x. 2^n is applied as two factors, to reach the smallest and the largest floats. */
HELPER vec exponential(vec x) {
    vec rounded, r = reduced_exponent(clamp(x, (bounds){-104, 89}), &rounded);
    vec half = mul_add(rounded - ROUNDER, splat(0.5f), splat(ROUNDER));
    return (series_minus_one(r) + 1.0f) * power_of_two(half) *
           power_of_two(rounded - half + ROUNDER);
}

/* e^x - 1 for x up to 88, accurate near zero. */
HELPER vec exponential_minus_one(vec x) {
    vec rounded, r = reduced_exponent(clamp(x, (bounds){-87, 88}), &rounded);
    vec scale = power_of_two(rounded);
    return mul_add(series_minus_one(r), scale, scale - 1.0f);
}

/* ln x, as n ln 2 + ln m, where x = 2^n m with m near 1, and ln m = 2 atanh((m - 1) / (m + 1)). */
HELPER vec logarithm(vec x) {
    ivec tiny = x < 0x1p-126f;
    uvec bits = (uvec)choose(tiny, x * 0x1p24f, x);
    ivec n = (ivec)(bits - 0x3f3504f3) >> 23;
    vec m = (vec)(bits - ((uvec)n << 23)), s = (m - 1.0f) / (m + 1.0f);
    vec near = s * POLYNOMIAL(s * s, 2 / 9.f, 2 / 7.f, 2 / 5.f, 2 / 3.f, 2);
    vec y = mul_add(__builtin_convertvector(n - (tiny & 24), vec), splat(0.693147181f), near);
    vec odd = choose(x == 0, splat(-INFINITY), choose(x < 0, splat(NAN), x));
    return choose((x > 0) & (x < INFINITY), y, odd);
}

/* ln(1 + x), accurate near zero. */
HELPER vec logarithm_of_one_plus(vec x) {
    vec sum = x + 1.0f, lost = (x - (sum - 1.0f)) / sum;
    return logarithm(sum) + choose(lost == lost, lost, splat(0));
}

#endif
