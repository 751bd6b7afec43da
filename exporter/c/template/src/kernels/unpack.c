/* From the forms that a weights file has, at any alignment, to those that kernels take. */
#include "elements.h"
#include "unpack.h"

/* Operands: y, bytes. */
KERNEL(unpack_bytes) {
    span mine = share(call, ((const nb_unpack *)call->parameters)->count);
    memcpy((char *)call->operands[0] + mine.begin, (const char *)call->operands[1] + mine.begin,
           mine.end - mine.begin);
}

/* Operands: y, float16 values. */
KERNEL(unpack_halves) {
    span mine = share(call, ((const nb_unpack *)call->parameters)->count);
    float *y = call->operands[0];
    const uint8_t *bytes = call->operands[1];
    for (idx i = mine.begin; i < mine.end; i++) y[i] = from_half(bytes[2 * i] | bytes[2 * i + 1] << 8);
}

/* Operands: y, int8 codes, float scales. */
KERNEL(unpack_codes) {
    const nb_unpack *u = call->parameters;
    float *y = call->operands[0], scale;
    const int8_t *codes = call->operands[1];
    span runs = share(call, u->count / u->run);
    for (idx run = runs.begin; run < runs.end; run++) {
        memcpy(&scale, (char *)call->operands[2] + run % u->channels * sizeof scale, sizeof scale);
        for (idx i = run * u->run, end = i + u->run; i < end; i++) y[i] = codes[i] * scale;
    }
}
