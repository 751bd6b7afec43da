/* The peak of each heat map, to sub-pixel accuracy. */
#pragma once

#include "exp.h"

/* A neighbouring pixel, reflected at the image's edges. */
static idx mirrored(idx pixel, idx size) { return pixel < 0 ? 1 : pixel < size ? pixel : size - 2; }

/* One step of Newton's method from a pixel of a map: dx, dy, and the value there. */
static void find_summit(float summit[3], const float *map, const nb_image *x, idx row, idx column) {
    float f[3][3];
    for (int i = 0; i < 9; i++)
        f[i / 3][i % 3] = map[pixel_at(x, 0, mirrored(row + i / 3 - 1, x->height),
                                       mirrored(column + i % 3 - 1, x->width))];
    const float fx = (f[1][2] - f[1][0]) / 2, fy = (f[2][1] - f[0][1]) / 2;
    const float fxx = f[1][0] - 2 * f[1][1] + f[1][2], fyy = f[0][1] - 2 * f[1][1] + f[2][1];
    const float fxy = (f[2][2] - f[2][0] - f[0][2] + f[0][0]) / 4;
    float determinant = fxx * fyy - fxy * fxy;
    if (fabsf(determinant) < 1e-4f) determinant = INFINITY; /* too flat to say: stay put */
    float dx = (fxy * fy - fyy * fx) / determinant, dy = (fxy * fx - fxx * fy) / determinant;
    const float excess = larger(splat(fabsf(dx)), splat(fabsf(dy)))[0] / 1.5f; /* of the patch */
    if (!(excess <= 1)) dx /= excess, dy /= excess;
    const float curvature = fxx * dx * dx + 2 * fxy * dx * dy + fyy * dy * dy;
    summit[0] = dx, summit[1] = dy, summit[2] = f[1][1] + fx * dx + fy * dy + curvature / 2;
}

/* The first NaN is the peak, as in numpy. The pixels of x are evenly spaced.
 * Operands: y [regions, 4, points] of x, y, score and probability; heat maps, boxes. */
KERNEL(keypoints) {
    const nb_keypoints *k = call->parameters;
    const nb_image *x = &k->x;
    const idx pixels = x->height * x->width, points = x->channels;
    const span mine = share(call, x->batch);
    for (idx region = mine.begin; region < mine.end; region++) {
        const float *box = (const float *)call->operands[2] + region * k->box_step;
        for (idx first = 0; first < points; first += LANES) {
            const float *maps = (const float *)call->operands[1] + region * x->batch_step + first;
            vec peaks = splat(-INFINITY), sums = {0};
            ivec places = {0};
            for (int32_t i = 0; i < pixels; i++) {
                const vec v = load_some(maps + i * x->pixel_step, points - first);
                const ivec wins = ~(v <= peaks) & (peaks == peaks);
                peaks = choose(wins, v, peaks), places = (wins & i) | (~wins & places);
            }
            for (idx i = 0; k->has_softmax && i < pixels; i++)
                sums += decay(load_some(maps + i * x->pixel_step, points - first) - peaks);

            for (idx lane = 0; lane < min(LANES, points - first); lane++) {
                float *y = (float *)call->operands[0] + region * 4 * points + first + lane;
                const idx at[] = {places[lane] % x->width, places[lane] / x->width};
                float summit[3];
                find_summit(summit, maps + lane, x, at[1], at[0]);
                for (int axis = 0; axis < 2; axis++) {
                    const double side = box[axis + 2] - box[axis], place = at[axis] + 0.5;
                    const double pitch = (side < 1 ? 1 : side) / (axis ? x->height : x->width);
                    y[axis * points] = (float)(box[axis] + (place + summit[axis]) * pitch);
                }
                y[2 * points] = summit[2], y[3 * points] = k->has_softmax ? 1 / sums[lane] : 0;
            }
        }
    }
}
