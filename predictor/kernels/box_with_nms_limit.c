/* The detections of Caffe2's R-CNNs: NMS within each class, and then the best of all classes. */
#pragma once

#include "suppression.h"

typedef struct {
    float score;
    int32_t row, label;
} detection;

OUTLINE float overlap_of(const float *a, const float *b, float extra) {
    return overlaps(in_every_lane(a, extra), in_every_lane(b, extra), extra)[0];
}

/* Soft NMS: takes the best in turn, and lowers its neighbours' scores. Returns the new end. */
static detection *soften(const nb_box_with_nms_limit *p, const float *boxes, detection *next,
                         detection *end) {
    const nb_suppression *s = &p->suppression;
    for (; next < end; next++) {
        detection *best = next, *kept = next + 1;
        for (detection *d = next; d < end; d++) best = d->score > best->score ? d : best;
        const detection chosen = *best;
        *best = *next, *next = chosen;
        for (detection *d = kept; d < end; d++) {
            const float ratio = overlap_of(boxes + chosen.row * s->boxes.row_step,
                                           boxes + d->row * s->boxes.row_step, s->extra);
            if (p->softness == NB_GAUSSIAN) d->score *= expf(-ratio * ratio / p->sigma);
            else if (ratio > s->overlap) d->score *= 1 - ratio;
            if (d->score >= p->least_soft_score) *kept++ = *d;
        }
        end = kept;
    }
    return end;
}

/* Writes each class's survivors among `rows` regions from `first` on. Returns how many. */
static idx detect(const nb_call *call, idx first, idx rows, detection *found) {
    const nb_box_with_nms_limit *p = call->parameters;
    const nb_suppression *s = &p->suppression;
    detection *end = found;
    for (int32_t label = 0; rows && label < s->columns; label++) {
        const float *scores = (const float *)call->operands[4] + first * s->scores.row_step + label;
        const float *boxes =
            (const float *)call->operands[5] + first * s->boxes.row_step + label * p->class_step;
        ranking best = {call->operands[7], 0};
        add_scores(&best, scores, s->scores.row_step, rows, 0, &s->least_score);
        if (p->softness == NB_HARD) make_heap(&best);
        survivors kept = {call->operands[8], 0, s->overlap, s->extra, -1};
        detection *start = end;
        for (idx i = 0, likely = best.count; i < likely && kept.count < s->kept; i++) {
            const idx row = place_of(p->softness == NB_HARD ? take_best(&best) : best.keys[i]);
            if (p->softness != NB_HARD || survives(&kept, boxes + row * s->boxes.row_step))
                *end++ = (detection){scores[row * s->scores.row_step], (int32_t)row, label};
        }
        if (p->softness != NB_HARD) end = soften(p, boxes, start, end);
    }
    return end - found;
}

/* A result has a row for each detection: its score, its box, its class and its region.
 * Operands: the int64 count, those rows, how many each image has, how many each of its classes has;
 * scores and boxes without the background's, how many regions each image has or NULL;
 * room for keys, for the survivors of a class, and for the detections of an image. */
KERNEL(box_with_nms_limit) {
    const nb_box_with_nms_limit *p = call->parameters;
    const nb_suppression *s = &p->suppression;
    const float *splits = call->operands[6];
    float *totals = call->operands[2];
    int32_t *by_class = memset(call->operands[3], 0, s->images * (s->columns + 1) * sizeof(int32_t));
    detection *found = call->operands[9];
    idx count = 0, first = 0, image = 0;
    for (; image < s->images; image++, by_class += s->columns + 1) {
        if (splits && !(splits[image] >= 0 && splits[image] < 0x1p31f)) break;
        const idx rows = splits ? (idx)splits[image] : s->rows;
        if (rows > s->rows - first || (splits && (float)rows != splits[image])) break;

        const idx all = detect(call, first, rows, found), most = min(all, p->most);
        ranking best = {call->operands[7], all};
        for (idx i = 0; i < all; i++) best.keys[i] = key_of(found[i].score, i);
        make_heap(&best);
        uint64_t worst = UINT64_MAX;
        for (idx i = 0; i < most; i++) worst = take_best(&best);

        for (idx i = 0; i < all; i++) {
            const detection d = found[i];
            if (key_of(d.score, i) < worst) continue;
            float *y = (float *)call->operands[1] + 7 * count++;
            const idx box = (first + d.row) * s->boxes.row_step + d.label * p->class_step;
            memcpy(y + 1, (const float *)call->operands[5] + box, 4 * sizeof *y);
            y[0] = d.score, y[5] = (float)(d.label + p->first_label), y[6] = (float)d.row;
            by_class[d.label + 1]++;
        }
        totals[image] = (float)most;
        first += rows;
    }
    if (image < s->images || first < s->rows) *call->failed = 1;
    *(int64_t *)call->operands[0] = count;
}
