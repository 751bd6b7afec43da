/* ONNX's NonMaxSuppression: in each image and class, the boxes that overlap no better one. */
#pragma once

#include "suppression.h"

/* Operands: the int64 count, rows of int64 [image, class, box]; boxes, scores, the int64 limit per
 * class, the IoU threshold, the score threshold or NULL; room for a key per box, and for
 * survivors. */
KERNEL(non_max_suppression) {
    const nb_non_max_suppression *p = call->parameters;
    const nb_suppression *s = &p->suppression;
    const int64_t asked = *(const int64_t *)call->operands[4];
    const idx most = asked < 0 ? 0 : asked < s->kept ? (idx)asked : s->kept;
    int64_t *y = call->operands[1];
    idx count = 0;
    for (idx line = 0; most && line < s->images * s->columns; line++) {
        const idx image = line / s->columns, label = line % s->columns, end = count + most;
        const float *boxes = (const float *)call->operands[2] + image * s->boxes.image_step;
        const idx first = image * s->scores.image_step + label * s->scores.column_step;
        ranking best = {call->operands[7], 0};
        add_scores(&best, (const float *)call->operands[3] + first, s->scores.row_step, s->rows, 0,
                   call->operands[6]);
        make_heap(&best);

        survivors kept = {call->operands[8], 0, *(const float *)call->operands[5], 0, -1};
        while (best.count && count < end) {
            const idx row = place_of(take_best(&best));
            float box[4];
            for (int axis = 0; axis < 2; axis++) {
                const float *side = boxes + row * s->boxes.row_step + axis * s->boxes.column_step;
                const float u = side[0], v = side[2 * s->boxes.column_step];
                const float a = p->has_centres ? u - v / 2 : u, b = p->has_centres ? u + v / 2 : v;
                box[axis] = a < b ? a : b, box[axis + 2] = a < b ? b : a;
            }
            /* A box without an area overlaps nothing. */
            if (!((box[2] - box[0]) * (box[3] - box[1]) <= 0 || survives(&kept, box))) continue;
            *y++ = image, *y++ = label, *y++ = row, count++;
        }
    }
    *(int64_t *)call->operands[0] = count;
}
