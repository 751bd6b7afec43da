@if as_pillow@
/* Resizing that gives the same bytes as Pillow: across, then rounding, then down. The filter widens
 * as the photo shrinks, so the stack caches some weights and lines; the rest are recomputed. */

enum { STRIP = 64, KEPT_WEIGHTS = 4096, KEPT_LINES = 128, WEIGHT_BITS = 22 };

/* The source pixels of one resized pixel, along one axis. */
typedef struct {
    idx first, count;
    double centre, narrowing, total;
} taps;

/* Since version 13, Pillow goes down first if the photo loses over twice as many rows as columns. */
static inline int swaps_axes(const photo *p) {
    const idx rows = p->down.old - p->down.resized, columns = p->across.old - p->across.resized;
    return rows > 0 && rows > 2 * columns;
}

static inline double sinc(double x) {
    const double angle = x * 3.14159265358979323846;
    return x == 0 ? 1 : sin(angle) / angle;
}

static inline double raw_weight(const taps *t, idx k) {
    const double x = ((double)(t->first + k) - t->centre + 0.5) * t->narrowing;
    if (recipe.filter == NEAREST) return 1;
    if (recipe.filter == AREA) return x > -0.5 && x <= 0.5;
    if (recipe.filter == BILINEAR) return fabs(x) < 1 ? 1 - fabs(x) : 0;
    if (recipe.filter == BICUBIC) return cubic(x, -0.5);
    return x >= -3 && x < 3 ? sinc(x) * sinc(x / 3) : 0;
}

static int32_t weight(const taps *t, idx k) {
    const double share = raw_weight(t, k) / t->total;
    return (int32_t)(share * (1 << WEIGHT_BITS) + (share < 0 ? -0.5 : 0.5));
}

static taps taps_of(const photo_axis *axis, idx position) {
    const double scale = (double)axis->old / (double)axis->resized, width = scale < 1 ? 1 : scale;
    if (recipe.filter == NEAREST) {
        double centre = scale / 2; /* Pillow accumulates the step, which affects the rounding */
        while (position--) centre += scale;
        return (taps){clamp((idx)centre, 0, axis->old - 1), 1, 0, 0, 1};
    }
    static const double reaches[] = {[AREA] = 0.5, [BILINEAR] = 1, [BICUBIC] = 2, [LANCZOS] = 3};
    const double centre = ((double)position + 0.5) * scale, reach = reaches[recipe.filter] * width;
    const idx first = clamp((idx)(centre - reach + 0.5), 0, axis->old);
    taps t = {first, clamp((idx)(centre + reach + 0.5), 0, axis->old) - first, centre, 1 / width, 0};
    for (idx k = 0; k < t.count; k++) t.total += raw_weight(&t, k);
    if (t.total == 0) t.total = 1;
    return t;
}

static inline uint8_t rounded(int32_t sum) {
    return (uint8_t)clamp((sum + (1 << (WEIGHT_BITS - 1))) >> WEIGHT_BITS, 0, 255);
}

typedef struct {
    idx count;
    taps columns[STRIP];
    int32_t weights[KEPT_WEIGHTS]; /* each column's in turn */
} strip;

/* Fills a strip with as many columns as their weights fit, and at least one. */
static void lay_out_strip(strip *s, const photo_axis *axis, idx left, idx right) {
    idx used = 0;
    for (s->count = 0; s->count < STRIP && left + s->count < right; s->count++) {
        const taps t = s->columns[s->count] = taps_of(axis, left + s->count);
        if (used && used + t.count > KEPT_WEIGHTS) break;
        for (idx k = 0; k < t.count && used < KEPT_WEIGHTS; k++) s->weights[used++] = weight(&t, k);
    }
}

static void blend_across(uint8_t *line, const photo *p, const strip *s, idx y) {
    const int32_t *weights = s->weights;
    for (const taps *t = s->columns; t < s->columns + s->count; t++) {
        const idx kept = clamp(t->count, 0, KEPT_WEIGHTS);
        colour sum = {{0}};
        for (idx k = 0; k < kept; k++, weights++) {
            const colour old = old_pixel(p, y, t->first + k);
            EACH(c) sum.rgb[c] += old.rgb[c] * *weights;
        }
        for (idx k = kept; k < t->count; k++)
            for (int c = 0; c < 3; c++) sum.rgb[c] += old_pixel(p, y, t->first + k).rgb[c] * weight(t, k);
        EACH(c) *line++ = rounded(sum.rgb[c]);
    }
}

/* Resizes rows top..bottom for as many columns from `left` as fit a strip. Returns how many. */
static idx resize_strip(const photo *p, idx top, idx bottom, idx left, idx right) {
    strip s;
    lay_out_strip(&s, &p->across, left, right);
    uint8_t lines[KEPT_LINES][3 * STRIP] = {{0}};
    idx held[KEPT_LINES] = {0}; /* the source line in each slot, plus 1; 0 if empty */
    for (idx y = top; y < bottom; y++) {
        const taps row = taps_of(&p->down, y);
        int32_t sums[3 * STRIP] = {0};
        for (idx k = 0; k < row.count; k++) {
            const idx line = row.first + k, slot = line % KEPT_LINES;
            if (held[slot] != line + 1) blend_across(lines[slot], p, &s, line);
            held[slot] = line + 1;
            const int32_t w = weight(&row, k);
            for (int i = 0; i < 3 * STRIP; i++) sums[i] += lines[slot][i] * w;
        }
        for (idx x = 0; x < s.count; x++) {
            colour result;
            for (int c = 0; c < 3; c++) result.rgb[c] = rounded(sums[3 * x + c]);
            put_pixel(p, y, left + x, result);
        }
    }
    return s.count;
}
@end@
