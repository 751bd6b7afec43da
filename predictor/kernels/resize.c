/* Resizes photos for netbrew.data, which chooses the taps. Exported models do without this file. */
#include <string.h>

#include "kernels.h"

/* Columns are done this many at a time, so that loops have a fixed length and vectorise. */
enum { STRIP = 256 };

/* Each new pixel of an axis blends two adjacent old ones. Weights have 11 fractional bits. */
typedef struct {
    const int32_t *first, *second, *first_weight, *second_weight;
} taps;

static taps taps_in(const int32_t *table, idx count) {
    return (taps){table, table + count, table + 2 * count, table + 3 * count};
}

static void blend_across(int16_t *blended, const uint8_t *line, taps across, idx count) {
    for (idx x = 0; x < count; x++)
        blended[x] = (int16_t)((line[across.first[x]] * across.first_weight[x] +
                                line[across.second[x]] * across.second_weight[x]) >> 4);
}

static void blend_down(uint8_t *restrict blended, const int16_t *above, int16_t above_weight,
                       const int16_t *below, int16_t below_weight) {
    for (idx x = 0; x < STRIP; x++)
        blended[x] = (uint8_t)(((above[x] * above_weight >> 16) +
                                (below[x] * below_weight >> 16) + 2) >> 2);
}

/* Channels are folded into the line, so widths count bytes. */
void NB_PUBLIC(resize_bytes)(uint8_t *result, const uint8_t *lines, idx old_width,
                             const int32_t *row_table, idx height, const int32_t *column_table,
                             idx width) {
    taps down = taps_in(row_table, height);
    for (idx start = 0; start < width; start += STRIP) {
        taps across = taps_in(column_table + start, width);
        idx count = width - start < STRIP ? width - start : STRIP;
        /* The last even line and the last odd one, since the next row often needs one again. */
        int16_t kept[2][STRIP] = {{0}};
        idx kept_line[2] = {-1, -1};
        for (idx y = 0; y < height; y++) {
            idx needed[2] = {down.first[y], down.second[y]};
            for (int tap = 0; tap < 2; tap++) {
                idx line = needed[tap];
                if (kept_line[line % 2] != line)
                    blend_across(kept[line % 2], lines + line * old_width, across, count);
                kept_line[line % 2] = line;
            }
            uint8_t row[STRIP];
            blend_down(row, kept[needed[0] % 2], (int16_t)down.first_weight[y],
                       kept[needed[1] % 2], (int16_t)down.second_weight[y]);
            memcpy(result + y * width + start, row, (size_t)count);
        }
    }
}
