/* Converts arrays from an exported weights file, at any alignment, to the forms that kernels
 * take. */
#pragma once

#include "vector.h"

/* Up to a vector of float16 values or of int8 codes, as floats. */
INLINE vec load_halves(const char *from, idx count) {
    uint16_t __attribute__((vector_size(2 * LANES))) halves = {0};
    if (count >= LANES) memcpy(&halves, from, sizeof halves);
    else memcpy(&halves, from, 2 * count);
    const uvec bits = __builtin_convertvector(halves, uvec);
    const ivec size = (ivec)(bits & 0x7fff), rebias = (ivec){0} + ((127 - 15) << 23);
    const vec normal = (vec)((size << 13) + rebias + ((size >= 0x7c00) & rebias));
    const vec subnormal = __builtin_convertvector(size, vec) * 0x1p-24f;
    return (vec)((uvec)choose(size < 0x400, subnormal, normal) | bits >> 15 << 31);
}

INLINE vec load_codes(const char *from, idx count) {
    int8_t __attribute__((vector_size(LANES))) codes = {0};
    if (count >= LANES) memcpy(&codes, from, sizeof codes);
    else memcpy(&codes, from, count);
#if defined(NB_AVX512) /* gcc would convert them one at a time */
    return _mm512_cvtepi32_ps(_mm512_cvtepi8_epi32((__m128i)codes));
#elif defined(NB_AVX2)
    return _mm256_cvtepi32_ps(_mm256_cvtepi8_epi32(_mm_set1_epi64x((int64_t)codes)));
#else
    return __builtin_convertvector(__builtin_convertvector(codes, ivec), vec);
#endif
}

/* Operands: y, bytes. */
KERNEL(unpack_bytes) {
    span mine = share(call, ((const nb_unpack *)call->parameters)->count);
    memcpy((char *)call->operands[0] + mine.begin, (const char *)call->operands[1] + mine.begin,
           mine.end - mine.begin);
}

/* Operands: y, float16 values. */
KERNEL(unpack_halves) {
    span mine = share(call, ((const nb_unpack *)call->parameters)->count);
    float *y = call->operands[0];
    const char *halves = call->operands[1];
    for (idx i = mine.begin; i < mine.end; i += LANES)
        store_some(y + i, load_halves(halves + 2 * i, mine.end - i), mine.end - i);
}

/* Operands: y, int8 codes, float scales. */
KERNEL(unpack_codes) {
    const nb_unpack *u = call->parameters;
    float *y = call->operands[0], scale;
    const char *codes = call->operands[1];
    span runs = share(call, u->count / u->run);
    for (idx run = runs.begin; run < runs.end; run++) {
        memcpy(&scale, (char *)call->operands[2] + run % u->channels * sizeof scale, sizeof scale);
        for (idx i = run * u->run, end = i + u->run; i < end; i += LANES)
            store_some(y + i, load_codes(codes + i, end - i) * scale, end - i);
    }
}
