/* A depthwise convolution fused with the convolution before it, the 1 x 1 after it, or both, a row
 * at a time. The wide intermediate images are never stored whole: only the few rows in use are, and
 * those stay in the cache. */
#pragma once

#include "conv.c"
#include "depthwise.c"

/* Operands: y, x, scratch, the last layer's residual or NULL, then each layer's packed weights and
 * its bias or NULL. A part's scratch is one output row of the depthwise layer, and then a ring
 * buffer of its input rows. */
enum { RESIDUAL = 3, EXPAND = 4, DEPTHWISE = 6, PROJECT = 8 };

OUTLINE void bottleneck(const nb_call *call, line_kernel *kernel) {
    const nb_bottleneck *b = call->parameters;
    const nb_conv *d = &b->depthwise;
    void *const *operands = call->operands;
    float *y = operands[0], *x = operands[1], *residual = operands[RESIDUAL];
    float *middle = (float *)operands[2] + call->part * b->scratch_step;
    float *ring = middle + (b->project.groups ? d->y.row_step : 0);

    nb_conv expand = b->expand, project = b->project;
    expand.y.batch = expand.y.height = project.y.batch = project.y.height = project.x.height = 1;
    nb_call before = {&expand, {NULL, NULL, operands[EXPAND], operands[EXPAND + 1]}, .parts = 1};
    nb_call after = {
        &project, {NULL, middle, operands[PROJECT], operands[PROJECT + 1]}, .parts = 1};
    depthwise_line l = {.c = d, .weights = operands[DEPTHWISE], .bias = operands[DEPTHWISE + 1]};

    span lines = share(call, d->y.batch * d->y.height);
    for (idx line = lines.begin, made = 0; line < lines.end; line++) {
        idx n = line / d->y.height, row = line % d->y.height;
        if (!expand.groups) aim_at(&l, x + n * d->x.batch_step, row);
        if (row == 0) made = 0;
        for (idx i = 0; expand.groups && i < d->window.height; i++) {
            idx source = row * d->window.stride_y - d->window.pad_top + i;
            int is_inside = source >= 0 && source < d->x.height;
            float *slot = is_inside ? ring + source % d->window.height * d->x.row_step : NULL;
            l.rows[i] = slot, l.next_rows = (uintptr_t)ring;
            if (!slot || source < made) continue;
            expand.window.pad_top = b->expand.window.pad_top - source * expand.window.stride_y;
            before.operands[0] = slot, before.operands[1] = x + n * expand.x.batch_step;
            conv_kernel(&before);
            made = source + 1;
        }
        l.y = project.groups ? middle : y + pixel_at(&d->y, n, row, 0);
        kernel(&l);
        if (!project.groups) continue;
        after.operands[0] = y + pixel_at(&project.y, n, row, 0);
        after.operands[4] = residual ? residual + pixel_at(&project.residual, n, row, 0) : NULL;
        conv_kernel(&after);
    }
}

KERNEL(bottleneck_3_1) { bottleneck(call, line_3_1); }
KERNEL(bottleneck_3_2) { bottleneck(call, line_3_2); }
KERNEL(bottleneck_5_1) { bottleneck(call, line_5_1); }
KERNEL(bottleneck_5_2) { bottleneck(call, line_5_2); }
