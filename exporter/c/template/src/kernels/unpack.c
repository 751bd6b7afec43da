/* From the forms that a weights file has, at any alignment, to those that kernels take. */
#include "unpack.h"
#include "vector.h"

/* Operands: y, bytes. */
KERNEL unpack_bytes(const nb_call *call) {
    span mine = share(call, ((const nb_unpack *)call->numbers)->count);
    memcpy((char *)call->operands[0] + mine.begin, (const char *)call->operands[1] + mine.begin,
           mine.end - mine.begin);
}

/* Operands: y, float16 values. */
KERNEL unpack_halves(const nb_call *call) {
    span mine = share(call, ((const nb_unpack *)call->numbers)->count);
    float *y = call->operands[0];
    const uint8_t *bytes = call->operands[1];
    for (idx i = mine.begin; i < mine.end; i++) {
        uint32_t half = bytes[2 * i] | bytes[2 * i + 1] << 8, magnitude = half & 0x7fff;
        uint32_t bits = (magnitude << 13) + ((magnitude < 0x7c00 ? 127 - 15 : 255 - 31) << 23);
        if (magnitude < 0x400) memcpy(&bits, &(float){magnitude * 0x1p-24f}, sizeof bits);
        bits |= half >> 15 << 31;
        memcpy(y + i, &bits, sizeof bits);
    }
}

/* Operands: y, int8 codes, float scales. */
KERNEL unpack_codes(const nb_call *call) {
    const nb_unpack *u = call->numbers;
    float *y = call->operands[0], scale;
    const int8_t *codes = call->operands[1];
    span runs = share(call, u->count / u->run);
    for (idx run = runs.begin; run < runs.end; run++) {
        memcpy(&scale, (char *)call->operands[2] + run % u->channels * sizeof scale, sizeof scale);
        for (idx i = run * u->run, end = i + u->run; i < end; i++) y[i] = codes[i] * scale;
    }
}
