/* What this processor can do. Asking is slow in a virtual machine: keep the answer. */
#ifndef NB_PROCESSOR_H
#define NB_PROCESSOR_H

#include <stdint.h>

#include "dot.h"

/* `level` is 0 for the baseline, 1 for AVX2 and 2 for AVX-512. Its bit in `dots` says whether that
 * variant may use the instruction of dot.h. */
typedef struct {
    int level, dots;
} nb_processor;

static inline int has(unsigned bits, unsigned wanted) { return (bits & wanted) == wanted; }

/* On Windows, gcc does not align the stack for wider vectors. */
#if defined(_WIN32) && !defined(__clang__)
#define NB_BASELINE_ONLY
#endif

#if defined(__x86_64__) && !defined(NB_BASELINE_ONLY)
#define NB_X86_VARIANTS
#include <cpuid.h>

/* AVX-VNNI has never been run in the tests, so it is checked against plain sums before use. */
__attribute__((target("avx2"))) static inline int avx_vnni_is_right(void) {
#ifdef NB_AVX_VNNI
    uint8_t __attribute__((vector_size(32))) x = {0};
    int8_t __attribute__((vector_size(32))) w = {0};
    int32_t __attribute__((vector_size(32))) sums = {0}, plain = {0};
    for (int i = 0; i < 32; i++) {
        x[i] = (uint8_t)(255 - i), w[i] = (int8_t)(i * 8 - 128);
        plain[i / 4] += x[i] * w[i];
    }
    NB_AVX_VNNI(sums, x, w);
    return !__builtin_memcmp(&sums, &plain, sizeof sums);
#else
    return 0;
#endif
}

/* A feature counts only if the operating system also saves the wide registers. */
static inline nb_processor this_processor(void) {
    unsigned a, b, c, d, saved;
    nb_processor found = {0, 0};
    if (!__get_cpuid(1, &a, &b, &c, &d) || !has(c, bit_OSXSAVE | bit_AVX | bit_FMA)) return found;
    __asm__ volatile("xgetbv" : "=a"(saved), "=d"(d) : "c"(0));
    if (!has(saved, 0x06) || !__get_cpuid_count(7, 0, &a, &b, &c, &d) || !has(b, bit_AVX2))
        return found;
    const unsigned avx512 = bit_AVX512F | bit_AVX512BW | bit_AVX512DQ | bit_AVX512VL;
    const unsigned avx512_vnni = 1 << 11, avx_vnni = 1 << 4;
    found.level = has(saved, 0xe0) && has(b, avx512) ? 2 : 1;
    if (found.level == 2 && has(c, avx512_vnni)) found.dots |= 1 << 2;
    if (a && __get_cpuid_count(7, 1, &a, &b, &c, &d) && has(a, avx_vnni) && avx_vnni_is_right())
        found.dots |= 1 << 1;
    return found;
}

#elif defined(__ARM_FEATURE_DOTPROD)
static inline nb_processor this_processor(void) { return (nb_processor){0, 1}; }

#elif defined(__aarch64__) && defined(__linux__)
#include <sys/auxv.h>

static inline nb_processor this_processor(void) {
    const unsigned sdot = 1 << 20;
    return (nb_processor){0, has((unsigned)getauxval(AT_HWCAP), sdot)};
}

#else
static inline nb_processor this_processor(void) { return (nb_processor){0, 0}; }
#endif

#endif
