/* Vectors of integers. As in vector.h, intrinsics only stand in for the portable forms. */
#ifndef NB_INTEGER_H
#define NB_INTEGER_H

#include "vector.h"

typedef int16_t shorts __attribute__((vector_size(4 * LANES)));
typedef unsigned long long longs __attribute__((vector_size(4 * LANES)));
typedef long long x86_bits __attribute__((vector_size(4 * LANES)));

/* These read or write no more than `count` elements. */

INLINE uvec load_words(const uint32_t *p, idx count) {
    return (uvec)load_some((const float *)p, count);
}

INLINE uvec load_bytes(const uint8_t *p, idx count) {
    uint8_t __attribute__((vector_size(LANES))) bytes = {0};
    if (__builtin_expect(count < LANES, 0)) {
        uint8_t few[LANES] = {0};
        memcpy(&bytes, memcpy(few, p, count), LANES);
    } else {
#if defined(NB_AVX2)
        return (uvec)_mm256_cvtepu8_epi32(_mm_loadl_epi64((const void *)p));
#elif defined(NB_AVX512)
        return (uvec)_mm512_cvtepu8_epi32(_mm_loadu_si128((const void *)p));
#else
        memcpy(&bytes, p, LANES);
#endif
    }
    return __builtin_convertvector(bytes, uvec);
}

/* The lanes are within 0..255. */
INLINE void store_bytes(uint8_t *p, ivec v, idx count) {
#if defined(NB_AVX2)
    __m128i low = _mm256_castsi256_si128((__m256i)v),
            high = _mm256_extracti128_si256((__m256i)v, 1);
    __m128i halves = _mm_packs_epi32(low, high), bytes = _mm_packus_epi16(halves, halves);
#else
    typedef uint8_t narrow __attribute__((vector_size(LANES)));
    narrow bytes = __builtin_convertvector(v, narrow);
#endif
    if (__builtin_expect(count >= LANES, 1)) {
        memcpy(p, &bytes, LANES);
    } else {
        uint8_t few[LANES];
        memcpy(p, memcpy(few, &bytes, LANES), count);
    }
}

/* Reads 2 * LANES bytes. */
INLINE shorts bytes_as_shorts(const uint8_t *p) {
    uint8_t __attribute__((vector_size(2 * LANES))) bytes;
    memcpy(&bytes, p, sizeof bytes);
    return __builtin_convertvector(bytes, shorts);
}

/* Each lane holds two int16: their two products, added. */
INLINE ivec dot_pairs(ivec a, ivec b) {
#if defined(X86)
    return (ivec)X86(madd_epi16)((x86_bits)a, (x86_bits)b);
#elif defined(NB_NEON)
    int16x8_t x = (int16x8_t)a, y = (int16x8_t)b;
    return vpaddq_s32(vmull_s16(vget_low_s16(x), vget_low_s16(y)), vmull_high_s16(x, y));
#else
    return ((ivec)((uvec)a << 16) >> 16) * ((ivec)((uvec)b << 16) >> 16) + (a >> 16) * (b >> 16);
#endif
}

/* The full products of the low halves. */
INLINE longs low_products(longs a, longs b) {
#if defined(X86)
    return (longs)X86(mul_epu32)((x86_bits)a, (x86_bits)b);
#else
    return (a & 0xffffffff) * (b & 0xffffffff);
#endif
}

#endif
