/* Transposes a matrix of four-byte elements, a square of vectors at a time. */
#ifndef NB_TRANSPOSE_H
#define NB_TRANSPOSE_H

#include "vector.h"

#define ZIP_2(i) i, LANES + i, i + 1, LANES + i + 1
#if LANES == 4
#define ZIP(i) ZIP_2(i)
#elif LANES == 8
#define ZIP(i) ZIP_2(i), ZIP_2(i + 2)
#else
#define ZIP(i) ZIP_2(i), ZIP_2(i + 2), ZIP_2(i + 4), ZIP_2(i + 6)
#endif

/* Interleaves the lanes of a and b, from the lane `first` on. */
#ifdef __clang__
#define INTERLEAVE(a, b, first) __builtin_shufflevector(a, b, ZIP(first))
#else
#define INTERLEAVE(a, b, first) __builtin_shuffle(a, b, (ivec){ZIP(first)})
#endif

/* y[i * y_step + j] = x[j * x_step + i], for y's rows i and its columns j. */
OUTLINE void transpose(float *y, idx y_step, const float *x, idx x_step, idx rows, idx columns) {
    if (rows < 4 || columns < 4) {
        const idx few = min(rows, columns), many = max(rows, columns);
        const idx y_across = rows < columns ? y_step : 1, y_along = rows < columns ? 1 : y_step;
        const idx x_across = rows < columns ? 1 : x_step, x_along = rows < columns ? x_step : 1;
        for (idx k = 0; k < many; k++, y += y_along, x += x_along) {
            UNROLL for (int i = 0; i < 3; i++)
                if (i < few) memcpy(y + i * y_across, x + i * x_across, sizeof *y);
        }
        return;
    }
    for (idx j = 0; j < columns; j += LANES)
        for (idx i = 0; i < rows; i += LANES) {
            vec v[LANES], mixed[LANES];
            for (int k = 0; k < LANES; k++)
                v[k] = load_some(x + min(j + k, columns - 1) * x_step + i, rows - i);
            UNROLL for (int round = 1; round < LANES; round *= 2) {
                UNROLL for (int k = 0; k < LANES / 2; k++) {
                    mixed[2 * k] = INTERLEAVE(v[k], v[k + LANES / 2], 0);
                    mixed[2 * k + 1] = INTERLEAVE(v[k], v[k + LANES / 2], LANES / 2);
                }
                UNROLL for (int k = 0; k < LANES; k++) v[k] = mixed[k];
            }
            for (int k = 0; k < min(LANES, rows - i); k++)
                store_some(y + (i + k) * y_step + j, v[k], columns - j);
        }
}

#endif
