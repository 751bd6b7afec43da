/* SSD's detections: priors decoded with their offsets, NMS within each class, and best first. */
#pragma once

#include "suppression.h"

static void decode_prior(const nb_call *call, idx image, idx row, idx label, float box[4]) {
    const nb_detection_output *p = call->parameters;
    const nb_tables *t = &p->suppression.boxes;
    const float *offsets = (const float *)call->operands[2] + image * t->image_step +
                           row * t->row_step + label * p->class_step;
    const float *prior = (const float *)call->operands[4] + row * 4, *variances = call->operands[5];
    for (int i = 0; i < 4; i++) box[i] = offsets[i] * (variances ? variances[row * 4 + i] : 1);
    for (int axis = 0; axis < 2; axis++) {
        const float size = p->code == NB_CORNER ? 1 : prior[axis + 2] - prior[axis];
        if (p->code == NB_CENTER_SIZE) {
            const float centre = prior[axis] + size / 2 + box[axis] * size;
            const float reach = expf(box[axis + 2]) * size / 2;
            box[axis] = centre - reach, box[axis + 2] = centre + reach;
        } else {
            for (int i = axis; i < 4; i += 2) box[i] = prior[i] + box[i] * size;
        }
    }
    for (int i = 0; p->clips && i < 4; i++) box[i] = box[i] < 0 ? 0 : box[i] > 1 ? 1 : box[i];
}

/* Operands: the int64 count, rows of [image, class, score, box]; offsets, scores, priors, their
 * variances or NULL; room for a key for each prior, for the survivors of a class, and for a key for
 * each survivor of an image. */
KERNEL(detection_output) {
    const nb_detection_output *p = call->parameters;
    const nb_suppression *s = &p->suppression;
    float *const rows = call->operands[1], box[4];
    idx count = 0;
    for (idx image = 0; image < s->images; image++) {
        const float *scores = (const float *)call->operands[3] + image * s->scores.image_step;
        ranking found = {call->operands[8], 0};
        for (idx label = 0; label < s->columns; label++) {
            if (label == p->background) continue;
            const float *own = scores + label * s->scores.column_step;
            ranking best = {call->operands[6], 0};
            add_scores(&best, own, s->scores.row_step, s->rows, 0, &s->least_score);
            make_heap(&best);
            survivors kept = {call->operands[7], 0, s->overlap, 0, 0};
            for (idx left = min(s->tried, best.count); left-- && kept.count < s->kept;) {
                const idx row = place_of(take_best(&best)), place = row * s->columns + label;
                decode_prior(call, image, row, label, box);
                if (survives(&kept, box))
                    found.keys[found.count++] = key_of(own[row * s->scores.row_step], place);
            }
        }
        make_heap(&found);
        for (idx left = min(p->most, found.count); left--;) {
            const idx place = place_of(take_best(&found));
            const idx row = place / s->columns, label = place % s->columns;
            float *y = rows + 7 * count++;
            y[0] = (float)image, y[1] = (float)label;
            y[2] = scores[row * s->scores.row_step + label * s->scores.column_step];
            decode_prior(call, image, row, label, y + 3);
        }
    }
    /* If there are none, each image has one row of -1. */
    for (idx i = 0; !count && i < 7 * s->images; i++) rows[i] = i % 7 ? -1 : (float)(i / 7);
    *(int64_t *)call->operands[0] = count ? count : s->images;
}
