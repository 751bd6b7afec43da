/* Element-wise operators with broadcasting, each followed by a clamp. Operands: y, a[, b[, c]]. */
#include "exp.h"
#include "loop.h"

OUTLINE vec gather(const float *p, idx step, idx count) {
    if (step == 1) return load_some(p, count);
    vec v = splat(*p);
    for (idx i = 1; i < min(count, LANES); i++) v[i] = p[i * step];
    return v;
}

OUTLINE void scatter(float *p, idx step, vec v, idx count) {
    if (step == 1) store_some(p, v, count);
    else
        for (idx i = 0; i < min(count, LANES); i++) p[i * step] = v[i];
}

INLINE void map(const nb_call *call, vec (*function)(const vec *), const int arity) {
    const nb_loop *loop = call->numbers;
    const nb_range range = loop->range;
    const idx steps[] = {loop->a[INNER], loop->b[INNER], loop->c[INNER]}, y_step = loop->y[INNER];
    int simple = y_step == 1;
    UNROLL for (int k = 0; k < arity; k++) simple &= steps[k] == 0 || steps[k] == 1;

    for (walk w = walk_begin(call, loop); w.count; walk_next(&w, loop)) {
        const idx starts[] = {w.a, w.b, w.c}, count = w.count;
        float *y = (float *)call->operands[0] + w.y;
        const float *x[3];
        UNROLL for (int k = 0; k < arity; k++) x[k] = (float *)call->operands[k + 1] + starts[k];

        vec in[3];
        idx i = 0;
        for (; simple && i + LANES <= count; i += LANES) {
            UNROLL for (int k = 0; k < arity; k++) in[k] = steps[k] ? load(x[k] + i) : splat(*x[k]);
            store(y + i, clamp(function(in), range));
        }
        for (; i < count; i += LANES) {
            UNROLL for (int k = 0; k < arity; k++)
                in[k] = gather(x[k] + i * steps[k], steps[k], count - i);
            scatter(y + i * y_step, y_step, clamp(function(in), range), count - i);
        }
    }
}

INLINE vec magnitude(vec x) { return (vec)((uvec)x << 1 >> 1); }

HELPER vec hyperbolic_tangent(vec x) {
    vec e = exponential_minus_one(x + x);
    return e / (e + 2.0f);
}

/* Near zero its series, and elsewhere formula 7.1.26 of Abramowitz and Stegun. */
HELPER vec error_function(vec x) {
    static const float terms[] = {-1.453152027f, 1.421413741f, -0.284496736f, 0.254829592f};
    vec size = magnitude(x), square = x * x, t = 1.0f / (size * 0.3275911f + 1.0f);
    vec sum = splat(1.061405429f);
    UNROLL for (int i = 0; i < 4; i++) sum = mul_add(sum, t, splat(terms[i]));
    vec far = 1.0f - sum * t * exponential(-square);
    vec near = (((square * (-1 / 42.f) + 1 / 10.f) * square - 1 / 3.f) * square + 1.0f) * 1.12837917f;
    return choose(size < 0.25f, near * x, choose(x < 0, -far, far));
}

/* The kernel map_NAME: `formula` of the inputs x[0], x[1], ... */
#define MAP(name, arity, formula)                                  \
    HELPER vec name##_formula(const vec *x) { return formula; }    \
    KERNEL map_##name(const nb_call *call) { map(call, name##_formula, arity); }

MAP(clamp, 1, x[0])
MAP(abs, 1, magnitude(x[0]))
MAP(sqrt, 1, square_root(x[0]))
MAP(exp, 1, exponential(x[0]))
MAP(sigmoid, 1, 1.0f / (1.0f + exponential(-x[0])))
MAP(tanh, 1, hyperbolic_tangent(x[0]))
MAP(erf, 1, error_function(x[0]))
MAP(gelu, 1, x[0] * 0.5f * (error_function(x[0] * 0.707106781f) + 1.0f))
MAP(add, 2, x[0] + x[1])
MAP(sub, 2, x[0] - x[1])
MAP(mul, 2, x[0] * x[1])
MAP(div, 2, x[0] / x[1])
MAP(max, 2, larger(x[0], x[1]))
MAP(min, 2, smaller(x[0], x[1]))
MAP(prelu, 2, choose(x[0] < 0, x[0] * x[1], x[0]))
MAP(elu, 2, choose(x[0] < 0, exponential_minus_one(x[0]) * x[1], x[0]))
MAP(select, 3, choose(x[0] > 0, x[1], x[2]))
MAP(affine, 3, mul_add(x[0], x[1], x[2]))
