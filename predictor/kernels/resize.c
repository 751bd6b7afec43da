/* Resizes photos for netbrew.data, which chooses the taps. Exported models do without this file. */
#include "kernels.h"

/* Each new pixel of an axis blends two old ones. Weights have 11 fractional bits, as in OpenCV. */
typedef struct {
    const int32_t *first, *second, *first_weight, *second_weight;
} taps;

static taps taps_in(const int32_t *table, idx count) {
    return (taps){table, table + count, table + 2 * count, table + 3 * count};
}

static int32_t blend_across(const uint8_t *line, taps across, idx x) {
    return (line[across.first[x]] * across.first_weight[x] +
            line[across.second[x]] * across.second_weight[x]) >> 4;
}

/* Channels are folded into the line, so widths count bytes. */
void NB_PUBLIC(resize_bytes)(uint8_t *restrict result, const uint8_t *lines, idx old_width,
                             const int32_t *row_table, idx height, const int32_t *column_table,
                             idx width) {
    taps down = taps_in(row_table, height), across = taps_in(column_table, width);
    for (idx y = 0; y < height; y++) {
        const uint8_t *above = lines + down.first[y] * old_width;
        const uint8_t *below = lines + down.second[y] * old_width;
        for (idx x = 0; x < width; x++) {
            int32_t total = (blend_across(above, across, x) * down.first_weight[y] >> 16) +
                            (blend_across(below, across, x) * down.second_weight[y] >> 16);
            *result++ = (uint8_t)((total + 2) >> 2);
        }
    }
}
