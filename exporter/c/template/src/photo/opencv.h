@if as_opencv@
/* Resizing that gives the same bytes as OpenCV, and as netbrew.data does for an array. */

enum { STRIP = 256, WEIGHT_ONE = 2048 };

/* The source pixels of one resized pixel, along one axis. They may reach past the edges. */
typedef struct {
    idx first, count;
    double start, scale; /* for AREA: the interval that it covers */
    float weights[4];    /* for other filters, in units of 1 / WEIGHT_ONE */
} taps;

static inline int swaps_axes(const photo *p) { return (void)p, 0; }

/* AREA blends two pixels, as BILINEAR does, if either axis grows. */
static inline int blends_two(const photo *p) {
    const int grows = p->down.resized > p->down.old || p->across.resized > p->across.old;
    return recipe.filter == BILINEAR || (recipe.filter == AREA && grows);
}

static taps taps_of(const photo *p, const photo_axis *axis, idx position) {
    const double scale = 1 / ((double)axis->resized / (double)axis->old);
    const double start = (double)position * scale;
    taps t = {(idx)start, 1, start, scale, {0}};
    if (recipe.filter == NEAREST) return t;
    if (recipe.filter == AREA && !blends_two(p)) return t.count += (idx)ceil(scale), t;

    float fraction;
    if (recipe.filter == AREA) {
        fraction = fmaxf((float)((double)position + 1 - (double)(t.first + 1) / scale), 0);
        fraction -= floorf(fraction);
    } else {
        const float centre = (float)(((double)position + 0.5) * scale - 0.5);
        t.first = (idx)floorf(centre), fraction = centre - (float)t.first;
    }
    if (recipe.filter == BICUBIC) {
        t.first--, t.count = 4;
        for (int k = 0; k < 4; k++)
            t.weights[k] = (float)rint(cubic(k - 1 - (double)fraction, -0.75) * WEIGHT_ONE);
    } else {
        t.weights[0] = rintf((1 - fraction) * WEIGHT_ONE);
        t.weights[1] = rintf(fraction * WEIGHT_ONE);
    }
    return t;
}

static inline float weight(const taps *t, idx k) {
    if (recipe.filter == BICUBIC) return t->weights[k] / WEIGHT_ONE;
    const double position = (double)(t->first + k), end = t->start + t->scale;
    const double overlap = (position + 1 < end ? position + 1 : end) - (k ? position : t->start);
    return overlap > 0 ? (float)(overlap / t->scale) : 0;
}

static inline colour tapped(const photo *p, idx y, idx x) {
    return old_pixel(p, clamp(y, 0, p->down.old - 1), clamp(x, 0, p->across.old - 1));
}

/* Bilinear blending in fixed point, to match OpenCV's rounding. */
static inline colour blend_two(const photo *p, const taps *row, const taps *column) {
    const int32_t left_weight = (int32_t)column->weights[0], right_weight = (int32_t)column->weights[1];
    colour sum = {{2, 2, 2}};
    for (int k = 0; k < 2; k++) {
        const colour left = tapped(p, row->first + k, column->first);
        const colour right = tapped(p, row->first + k, column->first + 1);
        EACH(c) {
            const int32_t blended = (left.rgb[c] * left_weight + right.rgb[c] * right_weight) >> 4;
            sum.rgb[c] += blended * (int32_t)row->weights[k] >> 16;
        }
    }
    EACH(c) sum.rgb[c] >>= 2;
    return sum;
}

static inline colour blend_many(const photo *p, const taps *row, const taps *column) {
    float sum[3] = {0};
    for (idx j = 0; j < column->count; j++) {
        float down[3] = {0};
        for (idx i = 0; i < row->count; i++) {
            const colour old = tapped(p, row->first + i, column->first + j);
            EACH(c) down[c] += (float)old.rgb[c] * weight(row, i);
        }
        EACH(c) sum[c] += down[c] * weight(column, j);
    }
    colour result;
    EACH(c) result.rgb[c] = (int32_t)clamp((idx)rintf(sum[c]), 0, 255);
    return result;
}

/* Resizes rows top..bottom for as many columns from `left` as fit a strip. Returns how many. */
static idx resize_strip(const photo *p, idx top, idx bottom, idx left, idx right) {
    taps columns[STRIP];
    const idx count = clamp(right - left, 1, STRIP);
    for (idx x = 0; x < count; x++) columns[x] = taps_of(p, &p->across, left + x);
    for (idx y = top; y < bottom; y++) {
        const taps row = taps_of(p, &p->down, y);
        for (idx x = 0; x < count; x++)
            put_pixel(p, y, left + x,
                      recipe.filter == NEAREST ? tapped(p, row.first, columns[x].first)
                      : blends_two(p)          ? blend_two(p, &row, columns + x)
                                               : blend_many(p, &row, columns + x));
    }
    return count;
}
@end@
