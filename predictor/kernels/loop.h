/* Walks an nb_loop in blocks: `rows` runs of its innermost axis, of `count` elements each.
 *
 *     for (walk w = walk_begin(call, loop); w.count; walk_next(&w, loop)) ... */
#ifndef NB_LOOP_H
#define NB_LOOP_H

#include "vector.h"

enum { CHUNK = 256 }; /* elements that are worked on in a buffer at a time */

typedef struct {
    idx y, a, b, c; /* where the block starts in each operand */
    idx rows, count;
    idx next, end; /* the range of elements that remain after this block */
} walk;

OUTLINE void walk_next(walk *w, const nb_loop *loop) {
    idx left = w->end - w->next, place = w->next, run = loop->shape[0];
    *w = (walk){.rows = 1, .next = w->next, .end = w->end};
    for (int axis = 0; axis < loop->rank; axis++) {
        idx index = place % loop->shape[axis];
        place /= loop->shape[axis];
        w->y += index * loop->y[axis], w->a += index * loop->a[axis];
        w->b += index * loop->b[axis], w->c += index * loop->c[axis];
        if (axis == 0) w->count = min(left, run - index);
        if (axis == 1 && w->count == run) w->rows = min(left / run, loop->shape[1] - index);
    }
    w->next += w->rows * w->count;
}

HELPER walk walk_begin(const nb_call *call, const nb_loop *loop) {
    idx size = 1;
    for (int axis = 0; axis < loop->rank; axis++) size *= loop->shape[axis];
    /* Parts take whole runs if there are enough to go round. */
    idx unit = size / loop->shape[0] >= 4 * call->parts ? loop->shape[0] : 1;
    span mine = share(call, size / unit);
    walk w = {.next = mine.begin * unit, .end = mine.end * unit};
    walk_next(&w, loop);
    return w;
}

/* Goes through a loop in pieces of at most `most` elements of one run: y, a, b and c are their
 * offsets, and `count` their length. */
#define EACH_PIECE(loop, most)                                                                     \
    for (walk w = walk_begin(call, loop); w.count; walk_next(&w, loop))                            \
        for (idx row = 0; row < w.rows; row++)                                                     \
            for (idx done = 0, y = w.y + row * (loop)->y[1], a = w.a + row * (loop)->a[1],         \
                     b = w.b + row * (loop)->b[1], c = w.c + row * (loop)->c[1], count;            \
                 (count = min(most, w.count - done)) > 0;                                          \
                 done += count, y += count * (loop)->y[0], a += count * (loop)->a[0],              \
                     b += count * (loop)->b[0], c += count * (loop)->c[0])

#endif
