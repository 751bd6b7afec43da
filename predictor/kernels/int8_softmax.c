/* Caffe2's softmax of bytes, in steps of 1 / 256. */
#pragma once

#include "vector.h"

/* Operands: y, x, and an int32 table of exponentials, indexed by the distance below a row's largest
 * byte. A row's exponentials add up to less than 2^32, and the first is below 2^23 and not zero. */
KERNEL(int8_softmax) {
    const nb_rows *r = call->parameters;
    const uint32_t *powers = call->operands[2];
    const span mine = share(call, r->rows);
    for (idx row = mine.begin; row < mine.end; row++) {
        const uint8_t *x = (const uint8_t *)call->operands[1] + row * r->x_step;
        uint8_t *y = (uint8_t *)call->operands[0] + row * r->y_step, peak = 0;
        uint64_t total = 0;
        for (idx i = 0; i < r->channels; i++) peak = x[i] > peak ? x[i] : peak;
        for (idx i = 0; i < r->channels; i++) total += powers[peak - x[i]];
        for (idx i = 0; i < r->channels; i++) {
            const uint64_t steps = (powers[peak - x[i]] * (uint64_t)256 + total / 2) / total;
            y[i] = (uint8_t)(steps < 255 ? steps : 255);
        }
    }
}
