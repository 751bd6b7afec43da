/* Each region, moved by the deltas of each class. */
#pragma once

#include "boxes.h"

/* Operands: how many regions each image has, boxes; regions, deltas, im_info. */
KERNEL(box_transform) {
    const nb_box_transform *t = call->parameters;
    const float weights[] = {t->x_weight, t->y_weight, t->width_weight, t->height_weight};
    float *counts = memset(call->operands[0], 0, t->regions.images * sizeof(float));
    for (idx region = 0; region < t->regions.count; region++) {
        const idx image = owner_of(&t->regions, call->operands[2], region);
        if (image < 0) {
            *call->failed = 1;
            return;
        }
        counts[image]++;
        const float *box = box_of(&t->regions, call->operands[2], region);
        const float *info = (const float *)call->operands[4] + image * 3, scale = info[2];
        for (int axis = 0; axis < 2; axis++) {
            const float *deltas = (const float *)call->operands[3] + region * t->delta_step + axis;
            float *y = (float *)call->operands[1] + region * t->classes * 4 + axis;
            const float size = truncf(info[1 - axis] / scale + 0.5f);
            for (idx first = 0; first < t->classes; first += LANES) {
                const idx lanes = min(LANES, t->classes - first);
                vec ends[2] = {{0}, {0}};
                for (idx i = 0; i < lanes; i++)
                    ends[0][i] = deltas[(first + i) * 4], ends[1][i] = deltas[(first + i) * 4 + 2];
                ends[0] /= weights[axis], ends[1] /= weights[axis + 2];
                move_side(ends, box[axis] / scale, box[axis + 2] / scale, t->extra, size);
                if (t->rescales) ends[0] *= scale, ends[1] *= scale;
                for (idx i = 0; i < lanes; i++)
                    y[(first + i) * 4] = ends[0][i], y[(first + i) * 4 + 2] = ends[1][i];
            }
        }
    }
}
