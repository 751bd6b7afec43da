/* Depthwise convolution of bytes. Each input row is widened once, into a ring buffer of floats, and
 * the float kernels slide along those. The sums are integers under 2^24, and so are exact. */
#pragma once

#include "depthwise.c"
#include "levels.h"

OUTLINE void widen_row(float *row, idx pitch, const uint8_t *x, const nb_image *image, float zero) {
    idx pixels = image->width, channels = image->channels;
    const idx step = image->pixel_step;
    if (step == pitch) channels = (pixels - 1) * pitch + channels, pixels = 1;
    for (; pixels > 0; pixels--, row += pitch, x += step)
        for (idx k = 0; k < channels; k += LANES)
            store(row + k, as_floats(load_levels(x + k, channels - k)) - zero);
}

/* Operands: y, x, packed float weights, float offsets, multipliers, and scratch. A part's scratch
 * is a row of sums and then the ring. A pixel has `pitch` floats in both. */
OUTLINE void int8_depthwise(const nb_call *call, line_kernel *kernel) {
    const nb_int8_conv *p = call->parameters;
    const nb_image *x = &p->conv.x, *y = &p->conv.y;
    nb_conv c = p->conv;
    c.x.pixel_step = c.y.pixel_step = p->pitch;
    const idx slots = (c.window.height - 1) * c.window.dilation_y + 1, slot = x->width * p->pitch;
    float *sums = (float *)call->operands[5] + call->part * (y->width * p->pitch + slots * slot);
    float *ring = sums + y->width * p->pitch;
    depthwise_line l = {&c,   {NULL}, call->operands[2], call->operands[3],
                        NULL, sums,   (uintptr_t)ring};

    span lines = share(call, y->batch * y->height);
    for (idx line = lines.begin, made = 0; line < lines.end; line++) {
        idx n = line / y->height, row = line % y->height;
        idx top = row * c.window.stride_y - c.window.pad_top;
        for (made = max(row ? made : 0, max(top, 0)); made < min(top + slots, x->height); made++)
            widen_row(ring + made % slots * slot, p->pitch,
                      (const uint8_t *)call->operands[1] + pixel_at(x, n, made, 0), x,
                      (float)p->x_zero_point);
        for (idx i = 0, source = top; i < c.window.height; i++, source += c.window.dilation_y)
            l.rows[i] = source >= 0 && source < x->height ? ring + source % slots * slot : NULL;
        kernel(&l);
        requantize_rows((uint8_t *)call->operands[0] + pixel_at(y, n, row, 0), y->pixel_step,
                        (sum_rows){sums, call->operands[4], p->pitch, y->width, y->channels},
                        p->requantize, 1);
    }
}

KERNEL(int8_depthwise_3_1) { int8_depthwise(call, line_3_1); }
KERNEL(int8_depthwise_3_2) { int8_depthwise(call, line_3_2); }
KERNEL(int8_depthwise_5_1) { int8_depthwise(call, line_5_1); }
KERNEL(int8_depthwise_5_2) { int8_depthwise(call, line_5_2); }
KERNEL(int8_depthwise_7_1) { int8_depthwise(call, line_7_1); }
KERNEL(int8_depthwise_7_2) { int8_depthwise(call, line_7_2); }
