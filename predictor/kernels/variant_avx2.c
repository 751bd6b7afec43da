/* The kernels for x86-64 with AVX2 and FMA. The pragmas spare the build any flags of its own. */
#include "kernels.h"

#ifdef __x86_64__
#include <immintrin.h>
#include <math.h>
#include <string.h>

#ifdef __clang__
#pragma clang attribute push(__attribute__((target("avx2,fma"))), apply_to = function)
#else
#pragma GCC target("avx2,fma")
#endif

#define NB_AVX2
#define LANES 8
#define VARIANT NB_PUBLIC(avx2)
#include "variant.h"

#ifdef __clang__
#pragma clang attribute pop
#endif
#endif
