/* Walks an nb_loop one run of its innermost axis at a time:
 *
 *     for (walk w = walk_begin(call, loop); w.count; walk_next(&w, loop)) ... */
#ifndef NB_LOOP_H
#define NB_LOOP_H

#include "vector.h"

enum { INNER = NB_MAX_RANK - 1 };

typedef struct {
    idx y, a, b, c; /* where the run starts in each operand */
    idx count, left;
    idx index[NB_MAX_RANK];
} walk;

INLINE void walk_move(walk *w, const nb_loop *loop, int axis, idx distance) {
    w->index[axis] += distance;
    w->y += distance * loop->y[axis];
    w->a += distance * loop->a[axis];
    w->b += distance * loop->b[axis];
    w->c += distance * loop->c[axis];
}

OUTLINE walk walk_begin(const nb_call *call, const nb_loop *loop) {
    idx size = 1;
    for (int axis = 0; axis <= INNER; axis++) size *= loop->shape[axis];
    span mine = share(call, size);
    walk w = {.left = mine.end - mine.begin};
    for (int axis = INNER; axis >= 0; axis--) {
        walk_move(&w, loop, axis, mine.begin % loop->shape[axis]);
        mine.begin /= loop->shape[axis];
    }
    w.count = min(w.left, loop->shape[INNER] - w.index[INNER]);
    return w;
}

HELPER void walk_next(walk *w, const nb_loop *loop) {
    w->left -= w->count;
    w->count = min(w->left, loop->shape[INNER]);
    if (w->index[INNER]) walk_move(w, loop, INNER, -w->index[INNER]);
    int axis = INNER - 1;
    for (; axis > 0 && w->index[axis] + 1 == loop->shape[axis]; axis--)
        walk_move(w, loop, axis, -w->index[axis]);
    walk_move(w, loop, axis, 1);
}

#endif
