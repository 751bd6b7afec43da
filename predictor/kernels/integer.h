/* Vectors of integers. As in vector.h, intrinsics only stand in for the portable forms. */
#ifndef NB_INTEGER_H
#define NB_INTEGER_H

#include "dot.h"
#include "vector.h"

typedef uint8_t bytes __attribute__((vector_size(4 * LANES)));
typedef int16_t shorts __attribute__((vector_size(4 * LANES)));
typedef unsigned long long longs __attribute__((vector_size(4 * LANES)));
typedef long long x86_bits __attribute__((vector_size(4 * LANES)));

/* ---- Memory. These read or write no more than `count` elements. ---- */

INLINE ivec load_words(const int32_t *p, idx count) {
    return (ivec)load_some((const float *)p, count);
}

INLINE void store_words(int32_t *p, ivec v, idx count) { store_some((float *)p, (vec)v, count); }

OUTLINE void copy_few(void *to, const void *from, idx count) { memcpy(to, from, count); }

/* Loads bytes, widening each to one lane. */
INLINE ivec load_levels(const uint8_t *p, idx count) {
#if defined(NB_AVX512)
    return (ivec)_mm512_cvtepu8_epi32(__builtin_expect(count >= LANES, 1)
                                          ? _mm_loadu_si128((const void *)p)
                                          : _mm_maskz_loadu_epi8(first_lanes(count), p));
#else
    uint8_t few[LANES];
    if (__builtin_expect(count < LANES, 0)) copy_few(memset(few, 0, LANES), p, count), p = few;
#if defined(NB_AVX2)
    return (ivec)_mm256_cvtepu8_epi32(_mm_loadl_epi64((const void *)p));
#elif defined(NB_NEON)
    uint32_t word;
    memcpy(&word, p, sizeof word);
    return (ivec)vmovl_u16(vget_low_u16(vmovl_u8(vcreate_u8(word))));
#else
    uint8_t __attribute__((vector_size(LANES))) narrow;
    memcpy(&narrow, p, LANES);
    return __builtin_convertvector(narrow, ivec);
#endif
#endif
}

/* Stores each lane as one byte. The lanes must be within 0..255. */
INLINE void store_levels(uint8_t *p, ivec v, idx count) {
#if defined(NB_AVX512)
    __m128i narrow = _mm512_cvtepi32_epi8((__m512i)v);
    if (count < LANES) _mm_mask_storeu_epi8(p, first_lanes(count), narrow);
#else
#if defined(NB_AVX2)
    __m128i high = _mm256_extracti128_si256((__m256i)v, 1);
    __m128i halves = _mm_packs_epi32(_mm256_castsi256_si128((__m256i)v), high);
    __m128i narrow = _mm_packus_epi16(halves, halves);
#elif defined(NB_NEON)
    uint8x16_t halves = vuzp1q_u8((uint8x16_t)v, (uint8x16_t)v), narrow = vuzp1q_u8(halves, halves);
#else
    typedef uint8_t one_each __attribute__((vector_size(LANES)));
    one_each narrow = __builtin_convertvector(v, one_each);
#endif
    uint8_t few[LANES];
    if (__builtin_expect(count < LANES, 0)) copy_few(p, memcpy(few, &narrow, LANES), count);
#endif
    else memcpy(p, &narrow, LANES);
}

/* Loads raw bytes, four to each lane. */
INLINE bytes load_bytes(const uint8_t *p, idx count) {
    bytes v = {0};
    if (__builtin_expect(count >= (idx)sizeof v, 1)) return (bytes)load((const void *)p);
#if defined(NB_AVX512)
    return (bytes)_mm512_maskz_loadu_epi8((1ull << count) - 1, p);
#endif
    copy_few(&v, p, count);
    return v;
}

INLINE void store_bytes(uint8_t *p, bytes v, idx count) {
    uint8_t few[sizeof v];
    if (__builtin_expect(count >= (idx)sizeof v, 1)) store((void *)p, (vec)v);
#if defined(NB_AVX512)
    else if (HAS_MASKS) _mm512_mask_storeu_epi8(p, (1ull << count) - 1, (__m512i)v);
#endif
    else copy_few(p, memcpy(few, &v, sizeof v), count);
}

INLINE vec as_floats(ivec x) { return __builtin_convertvector(x, vec); }

/* Adding this to a small float leaves the nearest whole number in the lowest bits. */
#define ROUNDING 0x1.8p23f
enum { ROUNDING_BITS = 0x4b400000 };

/* Rounds (ties to even), adds the zero point, and clamps to the result's range. */
INLINE ivec nearest_level(vec steps, nb_requantize r) {
    const bounds range = {(float)(r.low - r.zero_point), (float)(r.high - r.zero_point)};
    return (ivec)(clamp(steps, range) + ROUNDING) - (int32_t)(ROUNDING_BITS - r.zero_point);
}

/* As many vectors as fill one store of bytes. */
enum { NARROWED = LANES == 8 ? 2 : 4 };

/* Adds the zero point to rounded values, clamps them, and stores them as bytes. */
INLINE void store_steps(uint8_t *p, const ivec v[NARROWED], nb_requantize r) {
#if defined(X86)
    const shorts zero = (shorts){0} + (int16_t)r.zero_point;
    x86_bits first = X86(packs_epi32)((x86_bits)v[0], (x86_bits)v[1]);
    x86_bits last = X86(packs_epi32)((x86_bits)v[NARROWED - 2], (x86_bits)v[NARROWED - 1]);
    x86_bits all = X86(packus_epi16)(X86(adds_epi16)(first, (x86_bits)zero),
                                     X86(adds_epi16)(last, (x86_bits)zero));
    all = X86(max_epu8)(all, (x86_bits)((bytes){0} + (uint8_t)r.low));
    all = X86(min_epu8)(all, (x86_bits)((bytes){0} + (uint8_t)r.high));
#if defined(NB_AVX512) /* packing works within each 16 bytes */
    const ivec order = {0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15};
    all = _mm512_permutexvar_epi32((x86_bits)order, all);
#elif defined(NB_AVX2)
    all = _mm256_permutevar8x32_epi32(all, (x86_bits)(ivec){0, 4, 1, 5});
#endif
    memcpy(p, &all, NARROWED * LANES);
#elif defined(NB_NEON)
    const int16x8_t zero = vdupq_n_s16((int16_t)r.zero_point);
    int16x8_t first = vqaddq_s16(vqmovn_high_s32(vqmovn_s32(v[0]), v[1]), zero);
    int16x8_t last = vqaddq_s16(vqmovn_high_s32(vqmovn_s32(v[2]), v[3]), zero);
    uint8x16_t all = vqmovun_high_s16(vqmovun_s16(first), last);
    vst1q_u8(p, vminq_u8(vmaxq_u8(all, vdupq_n_u8((uint8_t)r.low)), vdupq_n_u8((uint8_t)r.high)));
#else
    UNROLL for (int j = 0; j < NARROWED; j++)
        store_levels(p + j * LANES, nearest_level(as_floats(v[j]), r), LANES);
#endif
}

/* ---- Arithmetic ---- */

/* Rounds to nearest, ties to even. A value beyond 2^15 is only guaranteed to stay beyond it. */
INLINE ivec nearest_step(vec x) {
#if defined(X86)
    return (ivec)X86(cvtps_epi32)(at_most(x, splat(0x1p16f)));
#elif defined(NB_NEON)
    return vcvtnq_s32_f32(x);
#else
    return (ivec)(clamp(x, (bounds){-0x1p16f, 0x1p16f}) + ROUNDING) - ROUNDING_BITS;
#endif
}

INLINE bytes larger_bytes(bytes a, bytes b) {
#if defined(X86)
    return (bytes)X86(max_epu8)((x86_bits)a, (x86_bits)b);
#elif defined(NB_NEON)
    return vmaxq_u8(a, b);
#else
    return b ^ ((a ^ b) & (bytes)(a > b));
#endif
}

/* The 64-bit products of the low 32 bits of each pair of lanes. */
INLINE longs low_products(longs a, longs b) {
#if defined(X86)
    return (longs)X86(mul_epu32)((x86_bits)a, (x86_bits)b);
#else
    return (a & 0xffffffff) * (b & 0xffffffff);
#endif
}

/* ---- Products of bytes. Each method gives the exact sums. ---- */

enum {
    BY_DOT,     /* four products in one instruction: VNNI or sdot */
    BY_SHORTS,  /* two products summed in 16 bits, which is exact only for small weights */
    BY_WIDENING /* bytes become int16 first */
};

/* What is subtracted from an input to give the signedness that is multiplied, and the largest
 * weight that BY_SHORTS takes. Weights are always signed. */
#if defined(NB_NEON)
enum { INPUT_SHIFT = 128, SMALL_WEIGHT = 127 };
#elif defined(NB_AVX2) || defined(NB_AVX512)
enum { INPUT_SHIFT = 0, SMALL_WEIGHT = 64 };
#else
enum { INPUT_SHIFT = 0, SMALL_WEIGHT = -1 };
#endif

/* Each lane's even or odd bytes as two int16. */
INLINE ivec signed_half(ivec quads, const int odd) {
    typedef uint16_t unsigned_shorts __attribute__((vector_size(4 * LANES)));
    return (ivec)((shorts)((unsigned_shorts)quads << (odd ? 0 : 8)) >> 8);
}

INLINE ivec input_half(ivec quads, const int odd) {
    return INPUT_SHIFT ? signed_half(quads, odd) : (quads >> (odd ? 8 : 0)) & 0x00ff00ff;
}

/* Each lane holds two int16: their two products, added. */
INLINE ivec dot_pairs(ivec a, ivec b) {
#if defined(X86)
    return (ivec)X86(madd_epi16)((x86_bits)a, (x86_bits)b);
#elif defined(NB_NEON)
    int16x8_t x = (int16x8_t)a, y = (int16x8_t)b;
    return vpaddq_s32(vmull_s16(vget_low_s16(x), vget_low_s16(y)), vmull_high_s16(x, y));
#elif defined(__wasm_simd128__)
    return __builtin_wasm_dot_s_i32x4_i16x8((shorts)a, (shorts)b);
#else
    return ((ivec)((uvec)a << 16) >> 16) * ((ivec)((uvec)b << 16) >> 16) + (a >> 16) * (b >> 16);
#endif
}

/* Adds the products within each lane: of four bytes, or BY_WIDENING of two int16. */
INLINE ivec add_products(ivec sums, ivec x, ivec w, const int method) {
#if defined(NB_AVX512)
    if (method == BY_DOT) NB_AVX512_VNNI(sums, x, w);
#elif defined(NB_AVX2) && defined(NB_AVX_VNNI)
    if (method == BY_DOT) NB_AVX_VNNI(sums, x, w);
#elif defined(NB_NEON)
    if (method == BY_DOT) NB_SDOT(sums, x, 0, w);
    if (method == BY_SHORTS) {
        int8x16_t a = (int8x16_t)x, b = (int8x16_t)w;
        int16x8_t low = vmull_s8(vget_low_s8(a), vget_low_s8(b));
        return vpadalq_s16(sums, vpaddq_s16(low, vmull_high_s8(a, b)));
    }
#endif
#if defined(NB_AVX2) || defined(NB_AVX512)
    if (method == BY_SHORTS)
        x = (ivec)X86(maddubs_epi16)((x86_bits)x, (x86_bits)w), w = (ivec){0} + 0x00010001;
    /* Left to itself, a compiler gathers the products first, and runs out of registers. */
    if (method != BY_DOT) __asm__("vpaddd %1, %0, %0" : "+v"(sums) : "v"(dot_pairs(x, w)));
    return sums;
#else
    return method == BY_DOT ? sums : (ivec)((uvec)sums + (uvec)dot_pairs(x, w));
#endif
}

#endif
