/* Stacks of matrices. */
#ifndef NB_STACKS_H
#define NB_STACKS_H

#include "vector.h"

INLINE idx matrices_in(const idx *stack) { return stack[0] * stack[1] * stack[2]; }

/* The offset of one matrix, whose number is counted in C order. */
HELPER idx matrix_at(const nb_matrices *m, const idx *stack, idx number) {
    idx outer = number / stack[2];
    return outer / stack[1] * m->steps[0] + outer % stack[1] * m->steps[1] +
           number % stack[2] * m->steps[2];
}

#endif
