/* Moving boxes, and finding the image in which one lies. A box is [left, top, right, bottom]. */
#ifndef NB_BOXES_H
#define NB_BOXES_H

#include "exp.h"

/* The index of a region's image, or -1 if that is not in the batch. */
OUTLINE idx owner_of(const nb_regions *r, const float *rois, idx region) {
    const float owner = r->columns > 4 ? rois[region * r->columns] : 0;
    return owner >= 0 && owner < (float)r->images ? (idx)owner : -1;
}

INLINE const float *box_of(const nb_regions *r, const float *rois, idx region) {
    return rois + (region + 1) * r->columns - 4;
}

/* Decodes one axis of a box. Each lane's shift and log scale in `ends` become its two edges,
 * clipped to the image. */
OUTLINE void move_side(vec ends[2], float start, float end, float extra, float image_size) {
    const float size = end - start + extra;
    const vec centre = ends[0] * size + (start + size / 2);
    const vec largest_growth = splat(4.13516656f); /* the logarithm of 1000 / 16 */
    const vec reach = exponential(at_most(ends[1], largest_growth)) * size / 2;
    const vec last = splat(image_size - extra);
    ends[0] = at_least(smaller(centre - reach, last), splat(0));
    ends[1] = at_least(smaller(centre + reach - extra, last), splat(0));
}

#endif
