/* Looking rows up by index. Indices are data, unlike a plan's sizes, so each is checked here. */
#pragma once

#include "elements.h"

/* Operands: y, x, indices. */
KERNEL(gather) {
    const nb_gather *g = call->parameters;
    const nb_lines l = g->lines;
    const idx size = bytes_of(l.type), bytes = l.inner * size;
    span mine = share(call, l.outer * l.count);
    char *y = (char *)call->operands[0] + mine.begin * bytes;
    for (idx left = mine.end - mine.begin, outer = mine.begin / l.count, i = mine.begin % l.count;
         left > 0; left--, y += bytes) {
        int64_t index = index_at(call->operands[2], g->index_type, i);
        if (index < 0 && g->wraps) index += l.length;
        if (index < 0 || index >= l.length) {
            *call->failed = 1;
            return;
        }
        const char *x =
            (const char *)call->operands[1] + (outer * l.outer_step + index * l.step) * size;
        if (bytes == 4) memcpy(y, x, 4);
        else memcpy(y, x, bytes);
        if (++i == l.count) i = 0, outer++;
    }
}

/* The sum or the mean of each bag of a table's rows.
 * Operands: y, table, indices, lengths, a weight for each index or NULL. */
KERNEL(bags) {
    const nb_bags b = *(const nb_bags *)call->parameters;
    const float *table = call->operands[1], *weights = call->operands[4];
    span mine = share(call, b.bags);
    idx next = 0, bag = 0;
    for (int64_t length; bag < b.bags; next += (idx)length, bag++) {
        length = index_at(call->operands[3], b.length_type, bag);
        if (length < 0 || length > b.count - next) break;
        if (bag < mine.begin || bag >= mine.end) continue;
        float *y = (float *)call->operands[0] + bag * b.width;
        memset(y, 0, b.width * sizeof *y);
        for (idx i = next; i < next + length; i++) {
            int64_t row = index_at(call->operands[2], b.index_type, i);
            if (row < 0 || row >= b.rows) {
                *call->failed = 1;
                return;
            }
            vec weight = splat(weights ? weights[i] : 1);
            for (idx c = 0; c < b.width; c += LANES) {
                vec x = load_some(table + row * b.row_step + c, b.width - c);
                store_some(y + c, mul_add(x, weight, load_some(y + c, b.width - c)), b.width - c);
            }
        }
        for (idx c = 0; b.mean && length && c < b.width; c += LANES)
            store_some(y + c, load_some(y + c, b.width - c) / (float)length, b.width - c);
    }
    if (bag < b.bags || next < b.count) *call->failed = 1;
}
