/* Elements whose type is a parameter. Integers of every type are worked on as int64. */
#ifndef NB_ELEMENTS_H
#define NB_ELEMENTS_H

#include "vector.h"

INLINE idx bytes_of(idx type) {
    static const char bytes[] = {
        [NB_BOOL] = 1,    [NB_INT8] = 1,  [NB_UINT8] = 1,   [NB_INT16] = 2, [NB_UINT16] = 2,
        [NB_FLOAT16] = 2, [NB_INT32] = 4, [NB_FLOAT32] = 4, [NB_INT64] = 8, [NB_FLOAT64] = 8};
    return bytes[type];
}

#define READ_AS(name, type)                                                \
    case name:                                                             \
        for (idx i = 0; i < count; i++) to[i] = ((const type *)from)[at + i * step]; \
        break;

#define WRITE_AS(name, type, value)                                        \
    case name:                                                             \
        for (idx i = 0; i < count; i++) ((type *)to)[at + i * step] = (type)(value); \
        break;

OUTLINE void read_integers(int64_t *to, const void *from, idx type, idx at, idx step, idx count) {
    switch (type) {
    case NB_BOOL:
        READ_AS(NB_UINT8, uint8_t)
        READ_AS(NB_INT8, int8_t)
        READ_AS(NB_INT16, int16_t)
        READ_AS(NB_UINT16, uint16_t)
        READ_AS(NB_INT32, int32_t)
        READ_AS(NB_INT64, int64_t)
    }
}

/* A value that does not fit wraps around. */
OUTLINE void write_integers(void *to, idx type, idx at, idx step, const int64_t *from, idx count) {
    switch (type) {
        WRITE_AS(NB_BOOL, uint8_t, from[i] != 0)
    case NB_INT8:
        WRITE_AS(NB_UINT8, uint8_t, from[i])
    case NB_INT16:
        WRITE_AS(NB_UINT16, uint16_t, from[i])
        WRITE_AS(NB_INT32, uint32_t, from[i])
        WRITE_AS(NB_INT64, int64_t, from[i])
        WRITE_AS(NB_FLOAT32, float, from[i])
        WRITE_AS(NB_FLOAT64, double, from[i])
    }
}

INLINE int64_t index_at(const void *indices, idx type, idx i) {
    return type == NB_INT64 ? ((const int64_t *)indices)[i] : ((const int32_t *)indices)[i];
}

HELPER float from_half(uint32_t half) {
    uint32_t size = half & 0x7fff,
             bits = (size << 13) + ((size < 0x7c00 ? 127 - 15 : 255 - 31) << 23);
    if (size < 0x400) memcpy(&bits, &(float){size * 0x1p-24f}, sizeof bits);
    bits |= half >> 15 << 31;
    float single;
    memcpy(&single, &bits, sizeof single);
    return single;
}

#endif
