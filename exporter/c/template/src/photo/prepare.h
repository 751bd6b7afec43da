@if photos@
/* From a camera's buffer to the first input. */

/* A fused multiply-add would round differently from Python. */
#ifdef __clang__
#pragma STDC FP_CONTRACT OFF
#else
#pragma GCC optimize("fp-contract=off")
#endif

#include "pixels.h"
#include "@resizer@.h"

/* Past this, a float cannot tell adjacent pixel coordinates apart. */
enum { LONGEST_SIDE = 1 << 24 };

static idx crop_start(idx length, idx kept, int rounds_to_even) {
    const idx spare = length - kept, half = spare >> 1;
    return half + (rounds_to_even & spare & half);
}

/* Works out the sizes at each stage. Returns whether the final ones suit the input. */
static int frame(photo *p) {
    static const idx least[] = @least_photo@, most[] = @most_photo@;
    photo_axis *const axes[] = {&p->down, &p->across};
    for (int k = 0; k < 2; k++) {
        photo_axis *a = axes[k];
        if (a->given > LONGEST_SIDE) return 0;
        a->old = recipe.first_crop.size[k] ? recipe.first_crop.size[k] : a->given;
        a->first_start = crop_start(a->given, a->old, recipe.first_crop.rounds_to_even);
    }
    const idx shorter = clamp(p->down.old, 0, p->across.old);
    for (int k = 0; k < 2; k++) {
        photo_axis *a = axes[k];
        const int64_t resized = recipe.size[k]      ? recipe.size[k]
                                : recipe.short_side ? (int64_t)recipe.short_side * a->old / shorter
                                                    : a->old;
        if (resized > LONGEST_SIDE) return 0;
        a->resized = (idx)resized;
        a->kept = recipe.last_crop.size[k] ? recipe.last_crop.size[k] : a->resized;
        a->last_start = crop_start(a->resized, a->kept, recipe.last_crop.rounds_to_even);
        if (a->kept < least[k] || a->kept > most[k]) return 0;
    }
    return 1;
}

static void put_pixels(photo p) {
    p.down.input_step = p.across.kept, p.across.input_step = 1;
    if (swaps_axes(&p)) {
        const photo_axis down = p.down;
        p.down = p.across, p.across = down;
    }
    const idx top = p.down.last_start, bottom = top + p.down.kept;
    const idx left = p.across.last_start, right = left + p.across.kept;
    if (p.down.kept > p.down.resized || p.across.kept > p.across.resized) /* a black border */
        for (idx y = top; y < bottom; y++)
            for (idx x = left; x < right; x++) put_pixel(&p, y, x, (colour){{0}});
    const idx end = clamp(right, 0, p.across.resized);
    for (idx x = clamp(left, 0, end); x < end;)
        x += resize_strip(&p, clamp(top, 0, bottom), clamp(bottom, 0, p.down.resized), x, end);
}

static model_status fill_input(photo *p, model_input_0_type *input, const model_photo *given) {
    const model_pixel_format format = given->format;
    const int is_blue_first = format == MODEL_BGR || format == MODEL_BGRA;
    const int has_alpha = format == MODEL_RGBA || format == MODEL_BGRA;
    *p = (photo){.pixels = given->pixels,
                 .red = is_blue_first ? 2 : 0,
                 .blue = is_blue_first ? 0 : 2,
                 .down = {.given = given->height, .step = given->stride},
                 .across = {.given = given->width, .step = has_alpha ? 4 : 3},
                 .input = input};
    const int64_t row_bytes = (int64_t)given->width * p->across.step;
    if (!p->pixels || given->width < 1 || given->height < 1 || (unsigned)format > MODEL_BGRA ||
        (given->stride < row_bytes && given->stride > -row_bytes))
        return MODEL_BAD_PHOTO;
    if (!frame(p)) return MODEL_BAD_SIZE;
    put_pixels(*p);
    return MODEL_OK;
}

@if photos_fixed@
model_status model_prepare(model_input_0_type *input, const model_photo *given) {
    photo p;
    return fill_input(&p, input, given);
}
@if photos_vary@
model_status model_prepare_with_shape(model_input_0_type *input, model_shape *shape,
                                      const model_photo *given) {
    photo p;
    const model_status status = fill_input(&p, input, given);
    if (status != MODEL_OK) return status;
    *shape = least_shapes[0];
    if (!shape->sizes[0]) shape->sizes[0] = 1;
    shape->sizes[recipe.channels_first ? 1 : 3] = CHANNELS;
    shape->sizes[1 + recipe.channels_first] = p.down.kept;
    shape->sizes[2 + recipe.channels_first] = p.across.kept;
    return MODEL_OK;
}
@end@
