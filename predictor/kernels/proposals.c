/* A region proposal network's boxes: its best anchors, decoded with their deltas, after NMS. */
#pragma once

#include "boxes.h"
#include "suppression.h"

/* Operands: the int64 count, regions, their scores or NULL; scores, deltas, im_info, anchors;
 * room for a key for each score, and for the survivors. */
KERNEL(proposals) {
    const nb_proposals *p = call->parameters;
    const nb_suppression *s = &p->suppression;
    float *rois = call->operands[1], *roi_scores = call->operands[2];
    idx count = 0;
    for (idx image = 0; image < s->images; image++) {
        const float *scores = (const float *)call->operands[3] + image * s->scores.image_step;
        const float *deltas = (const float *)call->operands[4] + image * s->boxes.image_step;
        const float *info = (const float *)call->operands[5] + image * 3;
        ranking best = {call->operands[7], 0};
        for (idx anchor = 0; anchor < s->columns; anchor++)
            add_scores(&best, scores + anchor * s->scores.column_step, s->scores.row_step, s->rows,
                       anchor * s->rows, NULL);
        make_heap(&best);

        survivors kept = {call->operands[8], 0, s->overlap, s->extra, -1};
        for (idx tried = 0; tried < s->tried && kept.count < s->kept; tried++) {
            const idx place = place_of(take_best(&best));
            const idx anchor = place / s->rows, pixel = place % s->rows, step = s->boxes.column_step;
            const float *corners = (const float *)call->operands[6] + anchor * 4;
            const float *change = deltas + pixel * s->boxes.row_step + anchor * 4 * step;
            float box[4];
            int axis = 0;
            for (; axis < 2; axis++) {
                const float shift = (float)(axis ? pixel / p->width : pixel % p->width) * p->stride;
                vec ends[2] = {splat(change[axis * step]), splat(change[(axis + 2) * step])};
                move_side(ends, corners[axis] + shift, corners[axis + 2] + shift, s->extra,
                          truncf(info[1 - axis]));
                box[axis] = ends[0][0], box[axis + 2] = ends[1][0];
                const float size = box[axis + 2] - box[axis] + s->extra;
                if (!(size >= p->least_size * info[2] && box[axis] + size / 2 < info[1 - axis]))
                    break;
            }
            if (axis < 2 || !survives(&kept, box)) continue;
            rois[count * 5] = (float)image;
            memcpy(rois + count * 5 + 1, box, sizeof box);
            if (roi_scores)
                roi_scores[count] =
                    scores[pixel * s->scores.row_step + anchor * s->scores.column_step];
            count++;
        }
    }
    *(int64_t *)call->operands[0] = count;
}
