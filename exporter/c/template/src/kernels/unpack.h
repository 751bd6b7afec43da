#ifndef NB_UNPACK_H
#define NB_UNPACK_H

#include "kernels.h"

/* `count` elements. The scale of the i-th is number i / run % channels. */
typedef struct {
    idx count, run, channels;
} nb_unpack;

#endif
