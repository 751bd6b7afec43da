/* What every kind of non-maximum suppression needs: boxes from the best down, and their overlaps. */
#ifndef NB_SUPPRESSION_H
#define NB_SUPPRESSION_H

#include "vector.h"

/* ---- Ranking. A heap sorts only as much as is taken from it. ---- */

/* A sort key: higher for a higher score, or for an equal one at a lower index. NaN is lowest. */
OUTLINE uint64_t key_of(float score, idx place) {
    uint32_t bits;
    memcpy(&bits, &score, sizeof bits);
    const uint32_t order = score != score ? 0 : bits >> 31 ? 0 - bits : bits | 1u << 31;
    return (uint64_t)order << 32 | (uint32_t)~place;
}

INLINE idx place_of(uint64_t key) { return (uint32_t)~key; }

typedef struct {
    uint64_t *keys;
    idx count;
} ranking;

/* Adds scores, with indices from `first` on. If `least` is not NULL, only those above it. */
OUTLINE void add_scores(ranking *r, const float *scores, idx step, idx count, idx first,
                        const float *least) {
    uint64_t *next = r->keys + r->count;
    for (idx i = 0; i < count; i++)
        if (!least || scores[i * step] > *least) *next++ = key_of(scores[i * step], first + i);
    r->count = next - r->keys;
}

OUTLINE void sink(uint64_t *keys, idx count, idx slot, uint64_t key) {
    for (idx child; slot < count / 2; slot = child) {
        child = 2 * slot + 1;
        child += child + 1 < count && keys[child + 1] > keys[child];
        if (keys[child] <= key) break;
        keys[slot] = keys[child];
    }
    keys[slot] = key;
}

OUTLINE void make_heap(ranking *r) {
    for (idx slot = r->count / 2; slot-- > 0;) sink(r->keys, r->count, slot, r->keys[slot]);
}

OUTLINE uint64_t take_best(ranking *r) {
    const uint64_t best = r->keys[0];
    r->count--;
    sink(r->keys, r->count, 0, r->keys[r->count]);
    return best;
}

/* ---- Overlaps ---- */

/* A box in each lane, and its area. */
typedef struct {
    vec left, top, right, bottom, area;
} lanes_of_boxes;

enum { BOX_FLOATS = 5 }; /* floats for each survivor */

INLINE lanes_of_boxes in_every_lane(const float box[4], float extra) {
    const float area = (box[2] - box[0] + extra) * (box[3] - box[1] + extra);
    return (lanes_of_boxes){splat(box[0]), splat(box[1]), splat(box[2]), splat(box[3]), splat(area)};
}

/* Intersection over union. */
INLINE vec overlaps(lanes_of_boxes a, lanes_of_boxes b, float extra) {
    const vec width = at_most(a.right, b.right) - at_least(a.left, b.left) + extra;
    const vec height = at_most(a.bottom, b.bottom) - at_least(a.top, b.top) + extra;
    const vec shared = at_least(width, splat(0)) * at_least(height, splat(0));
    return shared / (a.area + b.area - shared);
}

typedef struct {
    float *blocks; /* each a lanes_of_boxes, with room for `count` rounded up to whole vectors */
    idx count;
    float overlap, extra;
    int32_t nan_clashes; /* -1 if an overlap of NaN suppresses a box, and otherwise 0 */
} survivors;

/* Whether a box overlaps no survivor too much. If so, it is added to them. */
OUTLINE int survives(survivors *s, const float box[4]) {
    const lanes_of_boxes own = in_every_lane(box, s->extra);
    ivec clashes = {0};
    for (idx first = 0; first < s->count; first += LANES) {
        const float *p = s->blocks + first * BOX_FLOATS;
        const lanes_of_boxes others = {load(p), load(p + LANES), load(p + 2 * LANES),
                                       load(p + 3 * LANES), load(p + 4 * LANES)};
        const vec ratios = overlaps(others, own, s->extra);
        clashes |= (ratios > s->overlap) | ((ratios != ratios) & s->nan_clashes);
    }
    int32_t any = 0;
    for (int lane = 0; lane < LANES; lane++) any |= clashes[lane];
    if (any) return 0;

    /* A block starts with its first box in every lane, so that none needs a mask. */
    const idx lane = s->count % LANES;
    float *p = s->blocks + (s->count++ - lane) * BOX_FLOATS;
    if (!lane) memcpy(p, &own, sizeof own);
    for (int i = 0; i < BOX_FLOATS; i++) p[i * LANES + lane] = i < 4 ? box[i] : own.area[0];
    return 1;
}

#endif
