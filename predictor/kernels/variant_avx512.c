/* The kernels for x86-64 with AVX-512. The pragmas spare the build any flags of its own. */
#include "kernels.h"

#ifdef __x86_64__
#include <immintrin.h>
#include <math.h>
#include <string.h>

#ifdef __clang__
#pragma clang attribute push(                                                                      \
    __attribute__((target("avx512f,avx512bw,avx512dq,avx512vl,avx2,fma"))), apply_to = function)
#else
#pragma GCC target("avx512f,avx512bw,avx512dq,avx512vl,avx2,fma")
#endif

#define NB_AVX512
#define LANES 16
#define VARIANT NB_PUBLIC(avx512)
#include "variant.h"

#ifdef __clang__
#pragma clang attribute pop
#endif
#endif
