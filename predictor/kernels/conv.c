/* Dense and grouped convolution as a matrix product. The plan pads the image beforehand. */
#include "gemm.h"

/* In floats: weights that stay in the level 2 cache while pixels pass over them, and pixels that
 * stay in the next cache while all the weights pass. */
enum { WEIGHT_BLOCK = 32 * 1024, PIXEL_BLOCK = 128 * 1024 };
enum { SHORTEST_PIECE = 128 }; /* inputs that are worth a pass over the results */

/* Operands: packed [group][panel][row][column][input][output], weights, scale per output or NULL. */
KERNEL pack_conv(const nb_call *call) {
    const nb_filter *f = call->numbers;
    const float *weights = call->operands[1], *scales = call->operands[2];
    idx panels = ceil_div(f->outputs, PANEL);
    span mine = share(call, f->groups * panels);
    idx taps = f->height * f->width;
    for (idx panel = mine.begin; panel < mine.end; panel++) {
        idx group = panel / panels, output = panel % panels * PANEL;
        float *packed = call->operands[0];
        packed += (group * whole_vectors(f->outputs) + output) * taps * f->inputs;
        for (idx input = 0; input < f->inputs; input += PACKED_AT_ONCE)
            for (idx tap = 0; tap < taps; tap++) {
                idx from = group * f->group_step + tap / f->width * f->row_step +
                           tap % f->width * f->column_step + input * f->input_step;
                idx to = (tap * f->inputs + input) * panel_width(f->outputs - output);
                gather_panel(packed + to, f, weights + from,
                             scales ? scales + group * f->outputs : NULL, output,
                             min(PACKED_AT_ONCE, f->inputs - input));
            }
    }
}

static product conv_product(const nb_conv *c) {
    const nb_window *window = &c->window;
    idx inputs = c->x.channels / c->groups, tap_step = window->dilation_x * c->x.pixel_step;
    /* Where taps are adjacent a row of them is one run, which matters with few channels. */
    idx runs_per_row = tap_step == inputs ? 1 : window->width;
    product p = {.depth = inputs * window->width / runs_per_row,
                 .runs = window->height * runs_per_row,
                 .gap = tap_step - inputs,
                 .runs_per_row = runs_per_row,
                 .row_gap = window->dilation_y * c->x.row_step - (window->width - 1) * tap_step - inputs,
                 .range = c->range,
                 .next_results = ROWS * c->y.pixel_step * sizeof(float)};
    return p;
}

/* Where one pass over some pixels reads and writes, from the first pixel of each image. */
typedef struct {
    float *y;
    const float *x, *weights, *bias, *residual;
    const nb_image *residual_image;
    idx columns;
} pass;

static void conv_pass(const nb_conv *c, product *p, span pixels, const pass *a) {
    const idx x_step = c->window.stride_x * c->x.pixel_step, y_step = c->y.pixel_step;
    const idx residual_step = a->residual_image->pixel_step;
    position at = position_of(&c->y, pixels.begin);
    idx x = 0, y = 0, residual = 0, in_row = 0;

    strip s;
    for (idx left = pixels.end - pixels.begin; left > 0; left -= s.count) {
        s.count = strip_height(left);
        UNROLL for (int i = 0; i < ROWS; i++) {
            if (i >= s.count) {
            } else if (__builtin_expect(in_row-- > 0, 1)) {
                x += x_step, y += y_step, residual += residual_step;
            } else {
                x = pixel_at(&c->x, at.n, at.y * c->window.stride_y, 0) + at.x * x_step;
                y = pixel_at(&c->y, at.n, at.y, at.x);
                residual = pixel_at(a->residual_image, at.n, at.y, at.x);
                in_row = c->y.width - at.x - 1;
                advance(&at, &c->y, c->y.width);
            }
            s.x[i] = a->x + x;
            s.y[i] = a->y + y;
            s.residual[i] = a->residual ? a->residual + residual : NULL;
        }
        multiply(p, &s, a->weights, a->bias, a->columns);
    }
}

/* One panel that is too deep for the cache, a piece of a run at a time. y holds the sums so far. */
static void conv_in_pieces(const nb_conv *c, const product *whole, span pixels, pass a) {
    idx piece = ceil_div(whole->depth, ceil_div(whole->depth * PANEL, WEIGHT_BLOCK));
    product p = {.runs = 1, .range = {-INFINITY, INFINITY}, .next_results = whole->next_results};
    const float *x = a.x;
    for (idx run = 1, k = 0; run <= whole->runs; run++) {
        for (idx left = whole->depth; left > 0; left -= p.depth, k += p.depth) {
            p.depth = min(left, piece);
            if (run == whole->runs && left == p.depth) p.range = whole->range;
            const float *next = a.weights + p.depth * panel_width(a.columns);
            fetch_ahead(&p, next, pixels.end - pixels.begin);
            a.x = x + k;
            conv_pass(c, &p, pixels, &a);
            a.weights = next, a.bias = NULL, a.residual = a.y, a.residual_image = &c->y;
        }
        k += run % whole->runs_per_row ? whole->gap : whole->row_gap;
    }
}

/* Operands: y, x, packed weights, bias or NULL, residual or NULL. */
KERNEL conv(const nb_call *call) {
    const nb_conv *c = call->numbers;
    float *y = call->operands[0];
    const float *x = call->operands[1], *weights = call->operands[2];
    const float *bias = call->operands[3], *residual = call->operands[4];
    product p = conv_product(c);
    idx depth = p.runs * p.depth, outputs = c->y.channels / c->groups;
    idx group_panels = ceil_div(outputs, PANEL);
    span pixels = {0, c->y.batch * c->y.height * c->y.width};
    span panels = {0, c->groups * group_panels};

    /* Parts divide whichever is larger, and all of them read the other. */
    if (pixels.end >= c->y.channels) pixels = share(call, pixels.end);
    else panels = share(call, panels.end);

    idx block_panels = max(1, WEIGHT_BLOCK / (depth * PANEL));
    idx block_pixels = max(64, PIXEL_BLOCK / c->x.channels / ROWS) * ROWS;
    for (idx pixel = pixels.begin; pixel < pixels.end; pixel += block_pixels) {
        span block = {pixel, min(pixel + block_pixels, pixels.end)};
        for (idx panel = panels.begin, count; panel < panels.end; panel += count) {
            idx group = panel / group_panels, first = panel % group_panels;
            count = min(block_panels, min(panels.end - panel, group_panels - first));
            idx output = group * outputs + first * PANEL;
            pass a = {.y = y + output,
                      .x = x + group * (c->x.channels / c->groups),
                      .weights = weights + (group * whole_vectors(outputs) + first * PANEL) * depth,
                      .bias = bias ? bias + output : NULL,
                      .residual = residual ? residual + output : NULL,
                      .residual_image = &c->residual,
                      .columns = min(count * PANEL, outputs - first * PANEL)};
            if (depth * PANEL > WEIGHT_BLOCK && p.depth >= SHORTEST_PIECE) {
                conv_in_pieces(c, &p, block, a);
            } else {
                fetch_ahead(&p, a.weights + count * depth * PANEL, block.end - block.begin);
                conv_pass(c, &p, block, &a);
            }
        }
    }
}
