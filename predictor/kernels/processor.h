/* What this processor can do. Asking is slow in a virtual machine: keep the answer. */
#ifndef NB_PROCESSOR_H
#define NB_PROCESSOR_H

#if defined(__x86_64__) && !defined(NB_BASELINE_ONLY)
#define NB_X86_VARIANTS
#include <cpuid.h>

static inline int has(unsigned bits, unsigned wanted) { return (bits & wanted) == wanted; }

/* 0 for neither, 1 for AVX2, 2 for AVX-512 too. The system must also save the wide registers. */
static inline int x86_level(void) {
    unsigned a, b, c, d, saved;
    if (!__get_cpuid(1, &a, &b, &c, &d) || !has(c, bit_OSXSAVE | bit_AVX | bit_FMA)) return 0;
    __asm__ volatile("xgetbv" : "=a"(saved), "=d"(d) : "c"(0));
    if (!has(saved, 0x06) || !__get_cpuid_count(7, 0, &a, &b, &c, &d) || !has(b, bit_AVX2))
        return 0;
    return 1 +
           (has(saved, 0xe0) && has(b, bit_AVX512F | bit_AVX512BW | bit_AVX512DQ | bit_AVX512VL));
}
#endif

#endif
