/* Which variants this processor runs. Asking is slow in a virtual machine: keep the answer. */
#include "kernels.h"

extern const nb_entry NB_PUBLIC(baseline)[];

#if defined(__x86_64__) && !defined(NB_BASELINE_ONLY)
#include <cpuid.h>

extern const nb_entry NB_PUBLIC(avx2)[], NB_PUBLIC(avx512)[];

static int has(unsigned bits, unsigned wanted) { return (bits & wanted) == wanted; }

/* 0 for neither, 1 for AVX2, 2 for AVX-512 too. The system must also save the wide registers. */
static int x86_level(void) {
    unsigned a, b, c, d, saved;
    if (!__get_cpuid(1, &a, &b, &c, &d) || !has(c, bit_OSXSAVE | bit_AVX | bit_FMA)) return 0;
    __asm__ volatile("xgetbv" : "=a"(saved), "=d"(d) : "c"(0));
    if (!has(saved, 0x06) || !__get_cpuid_count(7, 0, &a, &b, &c, &d) || !has(b, bit_AVX2)) return 0;
    return 1 + (has(saved, 0xe0) && has(b, bit_AVX512F | bit_AVX512BW | bit_AVX512DQ | bit_AVX512VL));
}
#endif

const nb_entry *NB_PUBLIC(variant)(int rank, const char **name) {
    int level = -rank;
#if defined(__x86_64__) && !defined(NB_BASELINE_ONLY)
    level += x86_level();
    if (level > 0) {
        *name = level == 2 ? "avx512" : "avx2";
        return level == 2 ? NB_PUBLIC(avx512) : NB_PUBLIC(avx2);
    }
#endif
    *name = "baseline";
    return level == 0 ? NB_PUBLIC(baseline) : NULL;
}
