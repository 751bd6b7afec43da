/* Packs weights that are stored nearly as `conv` reads them, which is quick enough for each run. */
#pragma once

#include "elements.h"
#include "gemm.h"
#include "unpack.c"

INLINE void unpack_rows(float *panel, const char *from, idx step, idx rows, idx outputs,
                        const float *scales, const int type) {
    vec factors[VECTORS];
    for (int j = 0; j < VECTORS; j++)
        factors[j] = scales ? load_some(scales + j * LANES, max(outputs - j * LANES, 0)) : splat(1);
    for (idx row = 0; row < rows; row++, from += step * bytes_of(type))
        for (idx j = 0; j < outputs; j += LANES, panel += LANES) {
            const char *next = from + j * bytes_of(type);
            __builtin_prefetch((const void *)((uintptr_t)next + 2048));
            vec w = type == NB_FLOAT16 ? load_halves(next, outputs - j)
                    : type == NB_INT8  ? load_codes(next, outputs - j)
                                       : load_some((const float *)next, outputs - j);
            store(panel, type == NB_INT32 ? w : w * factors[j / LANES]);
        }
}

/* Operands: packed [group][panel][row][output], the source in that layout for the widest panels and
 * with no padding, and a scale per output or NULL. int32 words are copied unchanged. */
KERNEL(unpack_panels) {
    const nb_panels *p = call->parameters;
    const idx panels = ceil_div(p->outputs, PANEL);
    span mine = share(call, p->groups * panels);
    for (idx panel = mine.begin; panel < mine.end; panel++) {
        const idx group = panel / panels, output = panel % panels * PANEL;
        const idx within = output % NB_WIDEST_PANEL, outputs = min(PANEL, p->outputs - output);
        const idx step = min(NB_WIDEST_PANEL, p->outputs - (output - within));
        const char *from = call->operands[1];
        const float *scales = call->operands[2];
        float *packed = call->operands[0];
        from += ((group * p->outputs + output - within) * p->rows + within) * bytes_of(p->type);
        packed += (group * whole_vectors(p->outputs) + output) * p->rows;
        if (scales) scales += group * p->outputs + output;
        if (p->type == NB_FLOAT16)
            unpack_rows(packed, from, step, p->rows, outputs, scales, NB_FLOAT16);
        if (p->type == NB_INT8) unpack_rows(packed, from, step, p->rows, outputs, scales, NB_INT8);
        if (p->type == NB_INT32) unpack_rows(packed, from, step, p->rows, outputs, NULL, NB_INT32);
        if (p->type == NB_FLOAT32)
            unpack_rows(packed, from, step, p->rows, outputs, scales, NB_FLOAT32);
    }
}
