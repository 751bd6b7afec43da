/* The functions of one float, and the epilogue of a product: an activation, a PRelu, a residual. */
#ifndef NB_FUNCTIONS_H
#define NB_FUNCTIONS_H

#include "exp.h"

INLINE vec magnitude(vec x) { return (vec)((uvec)x << 1 >> 1); }
INLINE vec with_sign_of(vec size, vec x) { return (vec)((uvec)size | (uvec)x >> 31 << 31); }
INLINE vec leaky(vec x, vec slope) { return choose(x < 0, x * slope, x); }
INLINE vec ramp(vec x, vec a, vec b) { return clamp(mul_add(x, a, b), (bounds){0, 1}); }

/* 1 + e^x, the reciprocal of the sigmoid of -x. */
INLINE vec odds(vec x) { return bounded_exponential(clamp(x, (bounds){-88, 89})) + 1.0f; }

INLINE vec hyperbolic_tangent(vec x) {
    vec e = exponential_minus_one(x + x);
    return e / (e + 2.0f);
}

/* The normal distribution's mass beyond x >= 0, within 2e-7: its logarithm is nearly
 * a polynomial. */
INLINE vec normal_tail(vec x) {
    return binary_decay(POLYNOMIAL(at_most(x, splat(13.23f)), 2.5356824e-5f, -7.01044371e-4f,
                                   7.85613029e-3f, -0.0530667349f, -0.459022648f, -1.15112447f,
                                   -1));
}

INLINE vec gelu(vec x) {
    vec tail = normal_tail(magnitude(x));
    return x * choose(x < 0, tail, 1.0f - tail);
}

INLINE vec error_function(vec x) {
    vec size = magnitude(x), far = 1.0f - 2.0f * normal_tail(size * 1.41421356f);
    vec near = POLYNOMIAL(x * x, -1 / 1320.f, 1 / 216.f, -1 / 42.f, 1 / 10.f, -1 / 3.f, 1);
    return with_sign_of(choose(size < 0.5f, near * size * 1.12837917f, far), x);
}

INLINE vec softplus(vec x) {
    return at_least(x, splat(0)) + logarithm_of_one_plus(exponential(-magnitude(x)));
}

INLINE vec mish(vec x) {
    vec e = bounded_exponential(clamp(x, (bounds){-88, 20})), n = e * (e + 2.0f);
    return x * (n / (n + 2.0f));
}

INLINE vec round_to_even(vec x) {
    vec size = magnitude(x);
    return choose(size < 0x1p23f, with_sign_of(size + 0x1p23f - 0x1p23f, x), x);
}

INLINE vec round_down(vec x) {
    vec nearest = round_to_even(x);
    return choose(nearest > x, nearest - 1.0f, nearest);
}

OUTLINE vec by_lanes(float (*function)(float), vec x) {
    for (int i = 0; i < LANES; i++) x[i] = function(x[i]);
    return x;
}

OUTLINE vec power(vec x, vec exponent) {
    for (int i = 0; i < LANES; i++) x[i] = powf(x[i], exponent[i]);
    return x;
}

#define FUNCTION(name, formula)                                               \
    case name:                                                                \
        for (; NB_FUNCTIONS >> name & 1 && rows > 0; rows--, y += y_step, xs += x_step) \
            for (idx i = 0; i < count; i += LANES) {                          \
                vec x = load_some(xs + i, count - i);                         \
                store_some(y + i, formula, count - i);                        \
            }                                                                 \
        break;

/* Applies a function to rows of `count` adjacent floats. y may be xs. */
OUTLINE void apply(const nb_function *f, float *y, idx y_step, const float *xs, idx x_step,
                   idx rows, idx count) {
    const vec a = splat(f->a), b = splat(f->b);
    if (y_step == count && x_step == count) count *= rows, rows = 1;
    switch (f->name) {
        FUNCTION(NB_IDENTITY, x)
        FUNCTION(NB_CLAMP, at_most(at_least(x, a), b))
        FUNCTION(NB_LEAKY_RELU, leaky(x, a))
        FUNCTION(NB_ELU, choose(x < 0, exponential_minus_one(x) * a, x) * b)
        FUNCTION(NB_THRESHOLD, choose(x > a, x, splat(0)))
        FUNCTION(NB_HARD_SIGMOID, ramp(x, a, b))
        FUNCTION(NB_HARD_SWISH, x * ramp(x, a, b))
        FUNCTION(NB_SIGMOID, 1.0f / odds(-x))
        FUNCTION(NB_TANH, hyperbolic_tangent(x))
        FUNCTION(NB_SILU, x / odds(x * -a))
        FUNCTION(NB_GELU, gelu(x))
        FUNCTION(NB_GELU_TANH, x / odds(x * POLYNOMIAL(x * x, -0.0713548163f, -1.59576912f)))
        FUNCTION(NB_SOFTPLUS, softplus(x))
        FUNCTION(NB_SOFTSIGN, x / (magnitude(x) + 1.0f))
        FUNCTION(NB_MISH, mish(x))
        FUNCTION(NB_ABS, magnitude(x))
        FUNCTION(NB_NEGATIVE, -x)
        FUNCTION(NB_SIGN, __builtin_convertvector((x < 0) - (x > 0), vec))
        FUNCTION(NB_FLOOR, round_down(x))
        FUNCTION(NB_ROUND, round_to_even(x))
        FUNCTION(NB_CEIL, -round_down(-x))
        FUNCTION(NB_REPLACE_NAN, choose(x == x, x, a))
        FUNCTION(NB_SQUARE, x * x)
        FUNCTION(NB_SQRT, square_root(x))
        FUNCTION(NB_RSQRT, 1.0f / square_root(x))
        FUNCTION(NB_RECIPROCAL, 1.0f / x)
        FUNCTION(NB_CBRT, by_lanes(cbrtf, x))
        FUNCTION(NB_POWER, a[0] == 3 ? x * x * x : power(x, a))
        FUNCTION(NB_EXP, exponential(x))
        FUNCTION(NB_LOG, logarithm(x))
        FUNCTION(NB_LOG1P, logarithm_of_one_plus(x))
        FUNCTION(NB_ERF, error_function(x))
        FUNCTION(NB_SIN, by_lanes(sinf, x))
        FUNCTION(NB_COS, by_lanes(cosf, x))
        FUNCTION(NB_TAN, by_lanes(tanf, x))
        FUNCTION(NB_ASIN, by_lanes(asinf, x))
        FUNCTION(NB_ACOS, by_lanes(acosf, x))
        FUNCTION(NB_ATAN, by_lanes(atanf, x))
        FUNCTION(NB_SINH, by_lanes(sinhf, x))
        FUNCTION(NB_COSH, by_lanes(coshf, x))
        FUNCTION(NB_EXPM1, by_lanes(expm1f, x))
        FUNCTION(NB_ASINH, by_lanes(asinhf, x))
        FUNCTION(NB_ACOSH, by_lanes(acoshf, x))
        FUNCTION(NB_ATANH, by_lanes(atanhf, x))
    }
}

/* What follows a product. A clamp is applied while the sums are in registers, and the rest while
 * they are in the cache. */
typedef struct {
    const nb_function *activation;
    const float *slopes;   /* in the activation's place, or NULL */
    const float *residual; /* to add last, or NULL */
} epilogue;

INLINE bounds bounds_of(const nb_function *f) {
    return f->name == NB_CLAMP ? (bounds){f->a, f->b} : UNBOUNDED;
}

INLINE int has_more(const epilogue *e) {
    return e->activation->name > NB_CLAMP || e->slopes || e->residual;
}

/* Applies an epilogue to the channels in `columns` of some rows. y and the residual point at the
 * first row's channel 0. */
OUTLINE void finish_rows(const epilogue *e, float *y, idx y_step, idx residual_at,
                         idx residual_step, idx rows, span columns) {
    if (e->activation->name > NB_CLAMP)
        apply(e->activation, y + columns.begin, y_step, y + columns.begin, y_step, rows,
              columns.end - columns.begin);
    for (; (e->slopes || e->residual) && rows > 0;
         rows--, y += y_step, residual_at += residual_step)
        for (idx c = columns.begin; c < columns.end; c += LANES) {
            vec v = load_some(y + c, columns.end - c);
            if (e->slopes) v = leaky(v, load_some(e->slopes + c, columns.end - c));
            if (e->residual) v += load_some(e->residual + residual_at + c, columns.end - c);
            store_some(y + c, v, columns.end - c);
        }
}

#endif
