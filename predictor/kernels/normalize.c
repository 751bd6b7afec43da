/* Softmax, and layer, local response and instance normalisation. */
#include "exp.h"

enum { SHORT_SUM = 32 * LANES }; /* terms that are added in float, before a double takes over */

/* The sum over a row of x - centre, or of its square. */
INLINE float row_sum(const float *x, idx count, float centre, const int squared) {
    double total = 0;
    for (idx c = 0; c < count;) {
        vec sums = {0};
        for (idx end = min(c + SHORT_SUM, count); c < end; c += LANES) {
            vec offset = load_some(x + c, end - c) - centre;
            for (idx lane = end - c; lane < LANES; lane++) offset[lane] = 0;
            sums += squared ? offset * offset : offset;
        }
        total += sum_lanes(sums);
    }
    return (float)total;
}

HELPER float row_peak(const float *x, idx count) {
    vec peaks = splat(x[0]);
    idx c = 0;
    for (; c + LANES <= count; c += LANES) peaks = at_least(load(x + c), peaks);
    float peak = x[0];
    for (int lane = 0; c && lane < LANES; lane++) peak = peaks[lane] > peak ? peaks[lane] : peak;
    for (; c < count; c++) peak = x[c] > peak ? x[c] : peak;
    return peak;
}

/* Operands: y, x. */
KERNEL softmax(const nb_call *call) {
    const nb_rows r = *(const nb_rows *)call->numbers;
    span rows = share(call, r.rows);
    for (idx row = rows.begin; row < rows.end; row++) {
        float *y = (float *)call->operands[0] + row * r.y_step;
        const float *x = (const float *)call->operands[1] + row * r.x_step;
        float peak = row_peak(x, r.channels);
        for (idx c = 0; c < r.channels; c += LANES)
            store_some(y + c, exponential(load_some(x + c, r.channels - c) - peak), r.channels - c);
        float scale = 1 / row_sum(y, r.channels, 0, 0);
        for (idx c = 0; c < r.channels; c += LANES)
            store_some(y + c, load_some(y + c, r.channels - c) * scale, r.channels - c);
    }
}

/* Operands: y, x. */
KERNEL standardise(const nb_call *call) {
    const nb_standardise *s = call->numbers;
    const idx count = s->rows.channels;
    span rows = share(call, s->rows.rows);
    for (idx row = rows.begin; row < rows.end; row++) {
        float *y = (float *)call->operands[0] + row * s->rows.y_step;
        const float *x = (const float *)call->operands[1] + row * s->rows.x_step;
        float mean = x[0] + row_sum(x, count, x[0], 0) / (float)count;
        float scale = 1 / sqrtf(row_sum(x, count, mean, 1) / (float)count + s->epsilon);
        for (idx c = 0; c < count; c += LANES)
            store_some(y + c, (load_some(x + c, count - c) - mean) * scale, count - c);
    }
}

HELPER vec lrn_power(vec x, float beta) {
    if (beta == 0.75f) return square_root(x * square_root(x)); /* what nearly every net uses */
    for (int i = 0; i < LANES; i++) x[i] = powf(x[i], beta);
    return x;
}

/* Operands: y, x, scratch of at least channels + size floats for each part. */
KERNEL lrn(const nb_call *call) {
    const nb_lrn *l = call->numbers;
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

/* The mean over an image of x - centre, or of its square. */
INLINE vec image_mean(const float *x, const nb_image *image, idx lanes, vec centre,
                      const int squared) {
    vec total = {0};
    for (idx i = 0; i < image->height; i++) {
        vec row = {0};
        for (idx j = 0; j < image->width; j++) {
            vec offset = load_some(x + pixel_at(image, 0, i, j), lanes) - centre;
            row += squared ? offset * offset : offset;
        }
        total += row;
    }
    return total / (float)(image->height * image->width);
}

/* Operands: y, x, scale, bias. */
KERNEL instance_norm(const nb_call *call) {
    const nb_instance_norm p = *(const nb_instance_norm *)call->numbers;
    const float *scales = call->operands[2], *biases = call->operands[3];
    idx vectors = ceil_div(p.x.channels, LANES);
    span mine = share(call, p.x.batch * vectors);
    for (idx item = mine.begin; item < mine.end; item++) {
        idx n = item / vectors, c = item % vectors * LANES, lanes = p.x.channels - c;
        float *y = (float *)call->operands[0] + n * p.y.batch_step + c;
        const float *x = (const float *)call->operands[1] + n * p.x.batch_step + c;

        vec first = load_some(x, lanes); /* sums of offsets from it lose fewer digits */
        vec mean = first + image_mean(x, &p.x, lanes, first, 0);
        vec variance = image_mean(x, &p.x, lanes, mean, 1);
        vec scale = load_some(scales + c, lanes) / square_root(variance + p.epsilon);
        vec bias = load_some(biases + c, lanes);
        for (idx i = 0; i < p.x.height; i++)
            for (idx j = 0; j < p.x.width; j++) {
                vec offset = load_some(x + pixel_at(&p.x, 0, i, j), lanes) - mean;
                store_some(y + pixel_at(&p.y, 0, i, j), mul_add(offset, scale, bias), lanes);
            }
    }
}
