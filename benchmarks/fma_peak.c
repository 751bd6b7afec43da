/* Nothing but independent multiply-adds on the widest vectors: the most that a core can do. */
#if defined(__AVX512F__)
#define LANES 16
#elif defined(__AVX__)
#define LANES 8
#else
#define LANES 4
#endif
#define CHAINS 12

typedef float vec __attribute__((vector_size(4 * LANES)));

/* Returns how many floating-point operations it did. */
double multiply_add(long rounds, float *sink) {
    vec sums[CHAINS], factor = *sink - (vec){0};
    for (int i = 0; i < CHAINS; i++) sums[i] = factor + (float)i;
    for (long round = 0; round < rounds; round++)
#pragma GCC unroll 12
        for (int i = 0; i < CHAINS; i++) sums[i] = sums[i] * factor + factor;
    for (int i = 0; i < CHAINS; i++)
        for (int lane = 0; lane < LANES; lane++) *sink += sums[i][lane];
    return 2.0 * rounds * CHAINS * LANES;
}
