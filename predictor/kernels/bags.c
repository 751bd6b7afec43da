/* Embedding bags, for Python. They are not steps of a plan, because the number of indices changes
 * from call to call. Exported models do without this file. */
#include <string.h>

#include "kernels.h"

/* The sum or the mean of each bag of a table's rows; `weights` may be NULL.
 * Returns 0 if an index or a length is wrong: unlike a plan's numbers, these come from the user. */
int nb_sum_bags(float *restrict y, const float *restrict table, idx rows, idx width,
                const void *indices, idx count, int wide_indices, const int32_t *lengths, idx bags,
                const float *weights, int mean) {
    idx next = 0;
    for (idx bag = 0; bag < bags; bag++, y += width) {
        idx length = lengths[bag];
        if (length < 0 || length > count - next) return 0;
        memset(y, 0, width * sizeof *y);
        for (idx end = next + length; next < end; next++) {
            int64_t row = wide_indices ? ((const int64_t *)indices)[next]
                                       : ((const int32_t *)indices)[next];
            if (row < 0 || row >= rows) return 0;
            const float *x = table + row * width, weight = weights ? weights[next] : 1;
            idx i = 0;
            for (; i + 4 <= width; i += 4) /* compilers make one vector operation of these */
                for (int lane = 0; lane < 4; lane++) y[i + lane] += x[i + lane] * weight;
            for (; i < width; i++) y[i] += x[i] * weight;
        }
        if (mean && length)
            for (idx i = 0; i < width; i++) y[i] /= (float)length;
    }
    return next == count;
}
