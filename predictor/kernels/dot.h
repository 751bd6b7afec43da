/* The instructions that add four products of bytes to each lane of `sums`.
 *
 * They are written as assembly, so that a variant can hold them and still run on a processor
 * without them: a call says whether they may be used. */
#ifndef NB_DOT_H
#define NB_DOT_H

#if defined(__x86_64__)
#define NB_AVX512_VNNI(sums, x, w) __asm__("vpdpbusd %2, %1, %0" : "+v"(sums) : "v"(x), "v"(w))
#if __has_include(<avxvnniintrin.h>) /* older tools do not know it */
#define NB_AVX_VNNI(sums, x, w) \
    __asm__("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sums) : "x"(x), "x"(w))
#endif

#elif defined(__aarch64__)
#if defined(__clang__)
#define NB_MAY_DOT __attribute__((target("dotprod")))
#elif !defined(__ARM_FEATURE_DOTPROD)
#define NB_MAY_DOT __attribute__((target("arch=armv8.2-a+dotprod")))
#endif
/* Uses the four bytes in one lane of x. */
#define NB_SDOT(sums, x, lane, w) \
    __asm__ volatile("sdot %0.4s, %2.16b, %1.4b[" #lane "]" : "+w"(sums) : "w"(x), "w"(w))
#endif

/* The attribute for a function that uses these instructions. */
#ifndef NB_MAY_DOT
#define NB_MAY_DOT
#endif

#endif
