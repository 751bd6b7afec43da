/* Layer, group and local response normalisation. */
#pragma once

#include "functions.h"
#include "sums.h"

/* Operands: y, x, scale or NULL, bias or NULL. */
KERNEL(layer_norm) {
    const nb_layer_norm *n = call->parameters;
    const idx count = n->rows.channels;
    const float *scales = call->operands[2], *biases = call->operands[3];
    span rows = share(call, n->rows.rows);
    for (idx row = rows.begin; row < rows.end; row++) {
        float *y = (float *)call->operands[0] + row * n->rows.y_step;
        const float *x = (const float *)call->operands[1] + row * n->rows.x_step;
        /* Offsets from the first element lose fewer digits in a sum. */
        float mean = n->centred ? x[0] + row_sum(x, count, x[0], 0) / (float)count : 0;
        float factor = 1 / sqrtf(row_sum(x, count, mean, 1) / (float)count + n->epsilon);
        for (idx c = 0; c < count; c += LANES) {
            vec v = (load_some(x + c, count - c) - mean) * factor;
            if (scales) v *= load_some(scales + c, count - c);
            store_some(y + c, biases ? v + load_some(biases + c, count - c) : v, count - c);
        }
        if (n->activation.name) apply(&n->activation, y, 0, y, 0, 1, count);
    }
}

/* For some channels: the mean over the pixels of x - centres, or of its square, averaged
 * by group. */
INLINE void group_means(float *means, const float *x, const nb_group_norm *n, span channels,
                        const float *centres, const int squared) {
    const idx pixels = n->x.width, size = n->x.channels / n->groups;
    memset(means + channels.begin, 0, (channels.end - channels.begin) * sizeof *means);
    for (idx first = 0; first < pixels; first += 2 * SHORT_SUM)
        for (idx c = channels.begin; c < channels.end; c += LANES) {
            idx lanes = channels.end - c;
            vec sum = {0}, centre = load_some(centres + c, lanes);
            for (idx i = first; i < min(first + 2 * SHORT_SUM, pixels); i++) {
                vec offset = load_some(x + i * n->x.pixel_step + c, lanes) - centre;
                sum += squared ? offset * offset : offset;
            }
            store_some(means + c, load_some(means + c, lanes) + sum, lanes);
        }
    for (idx first = channels.begin; first < channels.end; first += size) {
        float mean = row_sum(means + first, size, 0, 0) / (float)(size * pixels);
        for (idx c = first; c < first + size; c++) means[c] = mean;
    }
}

/* Operands: y, x, scale, bias, scratch of three floats for each channel and part. */
KERNEL(group_norm) {
    const nb_group_norm *n = call->parameters;
    const idx all = n->x.channels, size = all / n->groups;
    const float *scales = call->operands[2], *biases = call->operands[3];
    float *centres = (float *)call->operands[4] + call->part * 3 * all;
    float *means = centres + all, *factors = means + all;
    span mine = share(call, n->x.batch * n->groups);
    for (idx group = mine.begin, end; group < mine.end; group = end) {
        idx image = group / n->groups;
        end = min(mine.end, (image + 1) * n->groups);
        span channels = {group * size - image * all, end * size - image * all};
        float *y = (float *)call->operands[0] + image * n->y.batch_step;
        const float *x = (const float *)call->operands[1] + image * n->x.batch_step;

        for (idx c = channels.begin; c < channels.end; c++) centres[c] = x[c - c % size];
        group_means(means, x, n, channels, centres, 0);
        for (idx c = channels.begin; c < channels.end; c++) means[c] += centres[c];
        group_means(factors, x, n, channels, means, 1);
        for (idx c = channels.begin; c < channels.end; c++)
            factors[c] = scales[c] / sqrtf(factors[c] + n->epsilon);

        for (idx first = 0; first < n->x.width; first += SHORT_SUM) {
            idx pixels = min(SHORT_SUM, n->x.width - first);
            for (idx i = first; i < first + pixels; i++)
                for (idx c = channels.begin; c < channels.end; c += LANES) {
                    idx lanes = channels.end - c;
                    vec offset =
                        load_some(x + i * n->x.pixel_step + c, lanes) - load_some(means + c, lanes);
                    vec v = mul_add(offset, load_some(factors + c, lanes),
                                    load_some(biases + c, lanes));
                    store_some(y + i * n->y.pixel_step + c, v, lanes);
                }
            float *done = y + first * n->y.pixel_step + channels.begin;
            if (n->activation.name)
                apply(&n->activation, done, n->y.pixel_step, done, n->y.pixel_step, pixels,
                      channels.end - channels.begin);
        }
    }
}

HELPER vec lrn_power(vec x, float beta) {
    if (beta == 0.75f) return square_root(x * square_root(x)); /* what nearly every net uses */
    return power(x, splat(beta));
}

/* Operands: y, x, scratch of at least channels + size floats for each part. */
KERNEL(lrn) {
    const nb_lrn *l = call->parameters;
    idx channels = l->rows.channels;
    float *squares = (float *)call->operands[2] + call->part * l->scratch_step;
    memset(squares, 0, (channels + l->size) * sizeof(float));

    span rows = share(call, l->rows.rows);
    for (idx row = rows.begin; row < rows.end; row++) {
        float *y = (float *)call->operands[0] + row * l->rows.y_step;
        const float *x = (const float *)call->operands[1] + row * l->rows.x_step;
        for (idx c = 0; c < channels; c += LANES) {
            vec input = load_some(x + c, channels - c);
            store_some(squares + (l->size - 1) / 2 + c, input * input, channels - c);
        }
        for (idx c = 0; c < channels; c += LANES) {
            vec sum = {0};
            for (idx k = 0; k < l->size; k++) sum += load_some(squares + c + k, channels - c);
            vec divisor = lrn_power(sum * l->scale + l->bias, l->beta);
            store_some(y + c, load_some(x + c, channels - c) / divisor, channels - c);
        }
    }
}
