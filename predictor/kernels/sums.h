/* Sums and extremes of a row of adjacent floats. */
#ifndef NB_SUMS_H
#define NB_SUMS_H

#include "vector.h"

enum { SHORT_SUM = 64 }; /* terms that a lane adds up, before a wider sum takes over */

/* The sum over a row of x - centre, or of its square. */
INLINE float row_sum(const float *x, idx count, float centre, const int squared) {
    double total = 0;
    for (idx c = 0; c < count;) {
        vec sums[2] = {{0}};
        idx end = min(c + 2 * SHORT_SUM * LANES, count);
        for (; c + 2 * LANES <= end; c += 2 * LANES) {
            UNROLL for (int k = 0; k < 2; k++) {
                vec offset = load(x + c + k * LANES) - centre;
                sums[k] = squared ? mul_add(offset, offset, sums[k]) : sums[k] + offset;
            }
        }
        for (; c < end; c += LANES) {
            vec offset = choose(lanes_below(end - c), load_some(x + c, end - c) - centre, splat(0));
            sums[0] = squared ? mul_add(offset, offset, sums[0]) : sums[0] + offset;
        }
        total += sum_lanes(sums[0] + sums[1]);
    }
    return (float)total;
}

/* The largest of sign * x, or NaN if there is one. */
HELPER float row_peak(const float *x, idx count, float sign) {
    vec peaks = splat(-INFINITY);
    for (idx c = 0; c < count; c += LANES)
        peaks = choose(lanes_below(count - c), larger(peaks, load_some(x + c, count - c) * sign),
                       peaks);
    float peak = peaks[0];
    for (int lane = 1; lane < LANES; lane++)
        if (peaks[lane] > peak || peaks[lane] != peaks[lane]) peak = peaks[lane];
    return peak;
}

#endif
