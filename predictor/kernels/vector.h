/* Vectors of LANES floats, and the little else that every kernel needs.
 *
 * Intrinsics live almost only here and in integer.h. Each operation has a portable form; an
 * intrinsic stands in where compilers would not find the instruction by themselves. */
#ifndef NB_VECTOR_H
#define NB_VECTOR_H

#include <math.h>
#include <string.h>

#include "kernels.h"

#if defined(NB_AVX512)
#define X86(name) _mm512_##name
#elif defined(NB_AVX2)
#define X86(name) _mm256_##name
#elif defined(__SSE2__)
#include <emmintrin.h>
#define X86(name) _mm_##name
#elif defined(__aarch64__)
#include <arm_neon.h>
#define NB_NEON
#endif

/* Tests compile the portable forms, at every width, on any processor. */
#ifdef NB_PORTABLE
#undef X86
#undef NB_NEON
#endif

#ifndef LANES
#define LANES 4
#endif

/* A bit for each function and operation to compile. An exported model has only its own. */
#ifndef NB_FUNCTIONS
#define NB_FUNCTIONS (~0ull)
#define NB_OPERATIONS (~0ull)
#endif
#define IS(operation, name) (NB_OPERATIONS >> name & 1 && (operation) == name)

/* INLINE functions are templates: each caller's constant arguments make a version of its own. */
#define INLINE static inline __attribute__((always_inline, unused))
#define HELPER static inline __attribute__((unused))
#define OUTLINE static __attribute__((noinline, unused))
#define KERNEL(name) static __attribute__((unused)) void name##_kernel(const nb_call *call)

/* Arrays of vectors stay in registers only if the loops over them are unrolled. Without "full",
 * Clang would unroll a template by some guess before it knows the count, and be three
 * times slower. */
#ifdef __clang__
#define UNROLL _Pragma("clang loop unroll(full)")
#else
#define UNROLL _Pragma("GCC unroll 32")
#endif

typedef float vec __attribute__((vector_size(4 * LANES)));
typedef int32_t ivec __attribute__((vector_size(4 * LANES)));
typedef uint32_t uvec __attribute__((vector_size(4 * LANES)));

INLINE idx min(idx a, idx b) { return a < b ? a : b; }
INLINE idx max(idx a, idx b) { return a > b ? a : b; }
INLINE idx ceil_div(idx a, idx b) { return (a + b - 1) / b; }

typedef struct {
    idx begin, end;
} span;

/* This part's share of `count` items. */
HELPER span share(const nb_call *call, idx count) {
    idx each = count / call->parts, extra = count % call->parts;
    idx begin = call->part * each + min(call->part, extra);
    return (span){begin, begin + each + (call->part < extra)};
}

INLINE idx pixel_at(const nb_image *image, idx n, idx y, idx x) {
    return n * image->batch_step + y * image->row_step + x * image->pixel_step;
}

typedef struct {
    idx n, y, x;
} position;

HELPER position position_of(const nb_image *image, idx pixel) {
    idx row = pixel / image->width;
    return (position){row / image->height, row % image->height, pixel % image->width};
}

/* Advances by some pixels, but no further than to the start of the next row. */
INLINE void advance(position *at, const nb_image *image, idx pixels) {
    if ((at->x += pixels) < image->width) return;
    at->x = 0;
    if (++at->y == image->height) at->y = 0, at->n++;
}

/* The taps of a window that fall inside 0..size, when its first one is at `start`. */
INLINE span taps_inside(idx start, idx taps, idx dilation, idx size) {
    if (dilation == 1) return (span){max(0, -start), min(taps, size - start)};
    return (span){ceil_div(max(0, -start), dilation),
                  min(taps, ceil_div(max(0, size - start), dilation))};
}

/* ---- Memory ---- */

INLINE vec splat(float x) { return x - (vec){0}; }

INLINE vec load(const float *p) {
    vec v;
    memcpy(&v, p, sizeof v);
    return v;
}

INLINE void store(float *p, vec v) { memcpy(p, &v, sizeof v); }

/* Access to the first `count` lanes, where masks are free. Elsewhere `count` has to be LANES. */
#ifdef NB_AVX512
enum { HAS_MASKS = 1 };
INLINE __mmask16 first_lanes(idx count) { return (__mmask16)((1 << count) - 1); }
INLINE vec load_masked(const float *p, idx count) {
    return _mm512_maskz_loadu_ps(first_lanes(count), p);
}
INLINE void store_masked(float *p, vec v, idx count) {
    _mm512_mask_storeu_ps(p, first_lanes(count), v);
}
#else
enum { HAS_MASKS = 0 };
INLINE vec load_masked(const float *p, idx count) { return (void)count, load(p); }
INLINE void store_masked(float *p, vec v, idx count) { (void)count, store(p, v); }
#endif

OUTLINE vec load_few(const float *p, idx count) {
    vec v = {0};
    UNROLL for (int i = 0; i < LANES - 1; i++)
        if (i < count) v[i] = p[i];
    return v;
}

/* Reads no more than `count` floats; the other lanes are zero. */
INLINE vec load_some(const float *p, idx count) {
    if (__builtin_expect(count >= LANES, 1)) return load(p);
#if defined(NB_AVX512)
    return load_masked(p, count);
#elif defined(NB_AVX2)
    return _mm256_maskload_ps(p, (__m256i)((ivec){0, 1, 2, 3, 4, 5, 6, 7} < (int32_t)count));
#else
    return load_few(p, count);
#endif
}

/* Stores in halves, quarters and so on, since masked stores are very slow on AMD's processors. */
OUTLINE void store_few(float *p, vec v, idx count) {
    const float *lanes = (const float *)&v;
    UNROLL for (int piece = LANES / 2; piece > 0; piece /= 2) {
        if (!(count & piece)) continue;
        memcpy(p, lanes, piece * sizeof(float));
        p += piece;
        lanes += piece;
    }
}

INLINE void store_some(float *p, vec v, idx count) {
    if (__builtin_expect(count >= LANES, 1)) store(p, v);
    else if (HAS_MASKS) store_masked(p, v, count);
    else store_few(p, v, count);
}

/* ---- Arithmetic ---- */

/* Results are clamped to these. NaN stays NaN. */
typedef struct {
    float low, high;
} bounds;

#define UNBOUNDED ((bounds){-INFINITY, INFINITY})

INLINE ivec lanes_below(idx count) {
    ivec lanes;
    UNROLL for (int i = 0; i < LANES; i++) lanes[i] = i;
    return lanes < (int32_t)min(count, LANES);
}

INLINE vec choose(ivec mask, vec yes, vec no) {
    return (vec)((mask & (ivec)yes) | (~mask & (ivec)no));
}

INLINE vec mul_add(vec a, vec b, vec c) {
#if defined(NB_AVX2) || defined(NB_AVX512)
    return X86(fmadd_ps)(a, b, c);
#elif defined(NB_NEON)
    return vfmaq_f32(c, a, b);
#else
    return a * b + c;
#endif
}

/* mul_add for sums that fill the registers, where GCC would pick forms that move and spill them. */
INLINE vec add_product(vec sum, vec a, vec b) {
#if defined(NB_AVX2) && !defined(__clang__)
    __asm__("vfmadd231ps %2, %1, %0" : "+x"(sum) : "x"(a), "x"(b));
    return sum;
#else
    return mul_add(a, b, sum);
#endif
}

/* These two propagate a NaN in x. */
INLINE vec at_least(vec x, vec low) {
#if defined(X86)
    return X86(max_ps)(low, x);
#elif defined(NB_NEON)
    return vmaxq_f32(low, x);
#else
    return choose(x < low, low, x);
#endif
}

INLINE vec at_most(vec x, vec high) {
#if defined(X86)
    return X86(min_ps)(high, x);
#elif defined(NB_NEON)
    return vminq_f32(high, x);
#else
    return choose(x > high, high, x);
#endif
}

INLINE vec clamp(vec x, bounds range) {
    return at_most(at_least(x, splat(range.low)), splat(range.high));
}

/* These two propagate a NaN in either operand: a lane with every bit set is a NaN. */
INLINE vec larger(vec a, vec b) { return (vec)((ivec)at_least(a, b) | (b != b)); }
INLINE vec smaller(vec a, vec b) { return (vec)((ivec)at_most(a, b) | (b != b)); }

INLINE vec square_root(vec x) {
#if defined(X86)
    return X86(sqrt_ps)(x);
#elif defined(NB_NEON)
    return vsqrtq_f32(x);
#else
    for (int i = 0; i < LANES; i++) x[i] = sqrtf(x[i]);
    return x;
#endif
}

INLINE float sum_lanes(vec v) {
    UNROLL for (int half = LANES / 2; half > 0; half /= 2) {
        UNROLL for (int i = 0; i < half; i++) v[i] += v[i + half];
    }
    return v[0];
}

#endif
