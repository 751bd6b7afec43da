/* Resizes photos for netbrew.data, which chooses the taps. Exported models do without this file. */
#include <string.h>

#include "kernels.h"

/* A row is done this many bytes at a time, so that a loop has a fixed length and vectorises. */
enum { STRIP = 256 };

/* Each new pixel of an axis blends two adjacent old ones. Weights have 11 fractional bits. */
typedef struct {
    const int32_t *first, *second, *first_weight, *second_weight;
} taps;

static taps taps_in(const int32_t *table, idx count) {
    return (taps){table, table + count, table + 2 * count, table + 3 * count};
}

static inline void blend_across(int16_t *blended, const uint8_t *line, taps across, idx count,
                                idx channels) {
    for (idx x = 0; x < count; x++) {
        const uint8_t *left = line + across.first[x] * channels;
        const uint8_t *right = line + across.second[x] * channels;
#pragma GCC unroll 3
        for (idx c = 0; c < channels; c++)
            *blended++ = (int16_t)((left[c] * across.first_weight[x] +
                                    right[c] * across.second_weight[x]) >> 4);
    }
}

static void blend_down(uint8_t *restrict blended, const int16_t *above, int16_t above_weight,
                       const int16_t *below, int16_t below_weight) {
    for (idx x = 0; x < STRIP; x++)
        blended[x] = (uint8_t)(((above[x] * above_weight >> 16) +
                                (below[x] * below_weight >> 16) + 2) >> 2);
}

/* Both images are [height, width, channels], with at most STRIP channels. */
void NB_PUBLIC(resize_pixels)(uint8_t *result, const uint8_t *pixels, const int32_t *row_table,
                              const int32_t *column_table, idx height, idx width, idx old_width,
                              idx channels) {
    taps down = taps_in(row_table, height);
    idx most = STRIP / channels;
    for (idx start = 0; start < width; start += most) {
        taps across = taps_in(column_table + start, width);
        idx count = width - start < most ? width - start : most;
        /* The last even line and the last odd one, since the next row often needs one again. */
        int16_t kept[2][STRIP] = {{0}};
        idx kept_line[2] = {-1, -1};
        for (idx y = 0; y < height; y++) {
            idx needed[2] = {down.first[y], down.second[y]};
            for (int tap = 0; tap < 2; tap++) {
                idx line = needed[tap], slot = line % 2;
                if (kept_line[slot] == line) continue;
                kept_line[slot] = line;
                const uint8_t *old = pixels + line * old_width * channels;
                if (channels == 3) /* a constant lets the compiler drop the innermost loop */
                    blend_across(kept[slot], old, across, count, 3);
                else
                    blend_across(kept[slot], old, across, count, channels);
            }
            uint8_t row[STRIP];
            blend_down(row, kept[needed[0] % 2], (int16_t)down.first_weight[y],
                       kept[needed[1] % 2], (int16_t)down.second_weight[y]);
            memcpy(result + (y * width + start) * channels, row, (size_t)(count * channels));
        }
    }
}
