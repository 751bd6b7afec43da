/* Pooling an image over the bins of regions. Operands: y, x, regions, and scratch if it says so. */
#pragma once

#include "boxes.h"
#include "levels.h"

/* Never fused with a sum, so that a sample has the same pixels and weights on every processor. */
INLINE float rounded_product(float a, float b) {
    volatile float product = a * b;
    return product;
}

/* Where the samples lie along one axis of a region. */
typedef struct {
    float start, bin, step; /* from one bin to the next, and from one sample to the next */
    idx samples, size;      /* the samples in a bin, and the pixels in the image */
} sampling;

/* Fills in the axes, vertical first. Returns the region's image, or fails and returns -1. */
OUTLINE idx place_samples(sampling axes[2], const nb_call *call, idx region) {
    const nb_roi_pool *p = call->parameters;
    const float *box = box_of(&p->regions, call->operands[2], region), shift = p->aligned * 0.5f;
    idx image = owner_of(&p->regions, call->operands[2], region);
    for (int axis = 0; axis < 2; axis++) {
        const float start = rounded_product(box[1 - axis], p->scale) - shift;
        float size = rounded_product(box[3 - axis], p->scale) - shift - start;
        if (!isfinite(size) || (p->aligned && size < 0)) image = -1;
        size = p->aligned || size > 1 ? size : 1;
        const float bin = size / (float)(axis ? p->y.width : p->y.height);
        const float samples = p->samples ? (float)p->samples : bin > 1 ? ceilf(bin) : 1;
        if (image < 0 || samples > (float)p->most_samples) return *call->failed = 1, -1;
        axes[axis] = (sampling){start, bin, bin / samples, (idx)samples,
                                axis ? p->x.width : p->x.height};
    }
    return image;
}

typedef struct {
    int32_t pixel;
    float weight;
} tap;

/* The pixel on each side of a sample, with its weight. Far outside the image both weights are 0. */
OUTLINE int neighbours(tap pair[2], const sampling *s, idx bin, idx sample) {
    float at = s->start + rounded_product((float)bin, s->bin) +
               rounded_product((float)sample + 0.5f, s->step);
    const int is_inside = at >= -1 && at <= (float)s->size;
    const int32_t last = (int32_t)s->size - 1;
    const int32_t below = at >= (float)last ? last : at > 0 ? (int32_t)at : 0;
    const float part = below < last && at > 0 ? at - (float)below : 0;
    pair[0] = (tap){below, is_inside ? 1 - part : 0};
    pair[1] = (tap){below + (below < last), is_inside ? part : 0};
    return is_inside;
}

/* Lists each pixel's weight in the mean of a bin's samples: at most two taps per sample and one per
 * pixel, ended by a tap with a negative pixel. Returns the address after the list. */
OUTLINE tap *list_taps(tap *first, const sampling *s, idx bin) {
    tap *end = first, pair[2];
    for (idx sample = 0; sample < s->samples; sample++) {
        const int is_inside = neighbours(pair, s, bin, sample);
        for (int i = 0; is_inside && i < 2; i++) {
            tap *own = end; /* samples come in order, so it is one of the last two */
            while (own > first && own[-1].pixel >= pair[i].pixel) own--;
            if (own == end) *end++ = (tap){pair[i].pixel, 0};
            own->weight += pair[i].weight / (float)s->samples;
        }
    }
    end->pixel = -1;
    return end + 1;
}

/* Blends whole vectors of channels, or one with `count` lanes. Returns the end of `columns`. */
INLINE const tap *blend_taps(float *y, const float *x, const nb_image *image, const tap *rows,
                             const tap *columns, idx count, const int vectors) {
    vec sums[4] = {{0}};
    const tap *column = columns;
    for (; rows->pixel >= 0; rows++)
        for (column = columns; column->pixel >= 0; column++) {
            const float *pixel = x + pixel_at(image, 0, rows->pixel, column->pixel);
            const vec weight = splat(rows->weight * column->weight);
            UNROLL for (int v = 0; v < vectors; v++)
                sums[v] = mul_add(load_some(pixel + v * LANES, count), weight, sums[v]);
        }
    UNROLL for (int v = 0; v < vectors; v++) store_some(y + v * LANES, sums[v], count);
    while (column->pixel >= 0) column++;
    return column + 1;
}

/* The mean of bilinear samples. Scratch has room for the taps of one row and of every column. */
KERNEL(roi_align) {
    const nb_roi_pool *p = call->parameters;
    const span mine = share(call, p->y.batch);
    tap *columns = (tap *)call->operands[3] + call->part * p->scratch_step;
    for (idx region = mine.begin; region < mine.end; region++) {
        sampling axes[2];
        const idx image = place_samples(axes, call, region);
        if (image < 0) return;
        const float *x = (const float *)call->operands[1] + image * p->x.batch_step;
        tap *rows = columns;
        for (idx j = 0; j < p->y.width; j++) rows = list_taps(rows, &axes[1], j);
        for (idx i = 0; i < p->y.height; i++) {
            list_taps(rows, &axes[0], i);
            const tap *own = columns, *next = own;
            for (idx j = 0; j < p->y.width; j++, own = next) {
                float *y = (float *)call->operands[0] + pixel_at(&p->y, region, i, j);
                idx c = 0;
                for (; c + 4 * LANES <= p->y.channels; c += 4 * LANES)
                    next = blend_taps(y + c, x + c, &p->x, rows, own, LANES, 4);
                for (; c < p->y.channels; c += LANES)
                    next = blend_taps(y + c, x + c, &p->x, rows, own, p->y.channels - c, 1);
            }
        }
    }
}

/* The four pixels around a sample of a bin, as offsets in their image, and their weights. */
typedef struct {
    idx offsets[4];
    float weights[4];
} corners;

OUTLINE corners corners_of(const sampling axes[2], const nb_image *x, position bin, idx sample) {
    tap rows[2], columns[2];
    corners found;
    neighbours(rows, &axes[0], bin.y, sample / axes[1].samples);
    neighbours(columns, &axes[1], bin.x, sample % axes[1].samples);
    for (int k = 0; k < 4; k++) {
        found.offsets[k] = pixel_at(x, 0, rows[k / 2].pixel, columns[k % 2].pixel);
        found.weights[k] = rows[k / 2].weight * columns[k % 2].weight;
    }
    return found;
}

/* The largest of the weighted pixels that roi_align adds, which is ONNX's "max". */
KERNEL(roi_align_max) {
    const nb_roi_pool *p = call->parameters;
    const span mine = share(call, p->y.batch * p->y.height * p->y.width);
    for (idx pixel = mine.begin; pixel < mine.end; pixel++) {
        const position bin = position_of(&p->y, pixel);
        sampling axes[2];
        const idx image = place_samples(axes, call, bin.n), channels = p->y.channels;
        if (image < 0) return;
        const float *x = (const float *)call->operands[1] + image * p->x.batch_step;
        float *y = (float *)call->operands[0] + pixel_at(&p->y, bin.n, bin.y, bin.x);
        for (idx sample = 0; sample < axes[0].samples * axes[1].samples; sample++) {
            const corners around = corners_of(axes, &p->x, bin, sample);
            for (idx c = 0; c < channels; c += LANES) {
                vec most = sample ? load_some(y + c, channels - c) : splat(-INFINITY);
                for (int k = 0; k < 4; k++)
                    most = larger(most, load_some(x + around.offsets[k] + c, channels - c) *
                                            around.weights[k]);
                store_some(y + c, most, channels - c);
            }
        }
    }
}

/* Weights are in steps of 1 / 255. Scratch has room for a pixel's int32 sums, in whole vectors. */
KERNEL(int8_roi_align) {
    const nb_roi_pool *p = call->parameters;
    const float weight_step = (float)(1.0 / 255);
    const span mine = share(call, p->y.batch * p->y.height * p->y.width);
    int32_t *sums = (int32_t *)call->operands[3] + call->part * p->scratch_step;
    for (idx pixel = mine.begin; pixel < mine.end; pixel++) {
        const position bin = position_of(&p->y, pixel);
        sampling axes[2];
        const idx image = place_samples(axes, call, bin.n), channels = p->y.channels;
        if (image < 0) return;
        const uint8_t *x = (const uint8_t *)call->operands[1] + image * p->x.batch_step;
        const idx samples = axes[0].samples * axes[1].samples;
        /* The zero point's share, assuming that each sample's weights add up to 255. */
        const ivec start = (ivec){0} - (int32_t)(255 * samples * p->x_zero_point);
        for (idx sample = 0; sample < samples; sample++) {
            const corners around = corners_of(axes, &p->x, bin, sample);
            int32_t weights[4];
            for (int k = 0; k < 4; k++) weights[k] = (int32_t)rintf(around.weights[k] / weight_step);
            for (idx c = 0; c < channels; c += LANES) {
                ivec sum = sample ? load_words(sums + c, LANES) : start;
                for (int k = 0; k < 4; k++)
                    sum += load_levels(x + around.offsets[k] + c, channels - c) * weights[k];
                store_words(sums + c, sum, LANES);
            }
        }
        int exponent;
        const float ratio = p->x_scale * weight_step / (p->y_scale * (float)samples);
        nb_requantize r = p->requantize;
        r.multiplier = (idx)(frexpf(ratio, &exponent) * 0x1p31f), r.shift = -exponent;
        uint8_t *y = (uint8_t *)call->operands[0] + pixel_at(&p->y, bin.n, bin.y, bin.x);
        for (idx c = 0; c < channels; c += LANES) {
            const vec steps = as_floats(fixed_point_steps(load_words(sums + c, LANES), r));
            store_levels(y + c, nearest_level(steps, r), channels - c);
        }
    }
}

/* The whole pixels of a bin, along one axis of a box. */
OUTLINE span bin_pixels(const float *side, float scale, idx bin, idx bins, idx size) {
    const float first = roundf(side[0] * scale), length = roundf(side[2] * scale) - first + 1;
    const float step = (length > 1 ? length : 1) / (float)bins;
    const float ends[] = {floorf((float)bin * step) + first, ceilf((float)(bin + 1) * step) + first};
    idx inside[2];
    for (int i = 0; i < 2; i++)
        inside[i] = ends[i] >= (float)size ? size : ends[i] > 0 ? (idx)ends[i] : 0;
    return (span){inside[0], inside[1]};
}

/* The largest pixel in each bin, or zero in an empty one. */
KERNEL(roi_pool) {
    const nb_roi_pool *p = call->parameters;
    const span mine = share(call, p->y.batch * p->y.height * p->y.width);
    for (idx pixel = mine.begin; pixel < mine.end; pixel++) {
        const position bin = position_of(&p->y, pixel);
        const idx image = owner_of(&p->regions, call->operands[2], bin.n), channels = p->y.channels;
        const float *box = box_of(&p->regions, call->operands[2], bin.n);
        if (image < 0 || !isfinite(box[0] + box[1] + box[2] + box[3])) {
            *call->failed = 1;
            return;
        }
        const span rows = bin_pixels(box + 1, p->scale, bin.y, p->y.height, p->x.height);
        const span columns = bin_pixels(box, p->scale, bin.x, p->y.width, p->x.width);
        const float *x = call->operands[1];
        float *y = (float *)call->operands[0] + pixel_at(&p->y, bin.n, bin.y, bin.x);
        for (idx c = 0; c < channels; c += LANES) {
            vec most = splat(rows.begin < rows.end && columns.begin < columns.end ? -INFINITY : 0);
            for (idx i = rows.begin; i < rows.end; i++)
                for (idx j = columns.begin; j < columns.end; j++)
                    most = larger(most, load_some(x + pixel_at(&p->x, image, i, j) + c, channels - c));
            store_some(y + c, most, channels - c);
        }
    }
}
