@if photos@
/* The model's preprocessing: how a photo's pixels are read, and what each becomes in the input. */

typedef enum { NEAREST, BILINEAR, BICUBIC, AREA, LANCZOS } filter_kind;

/* A step that the model lacks has sizes of 0. Pairs are height and width. */
typedef struct {
    int size[2], rounds_to_even;
} crop_step;

/* The preprocessing steps, in the order in which they run. */
static const struct {
    int grey_first;
    crop_step first_crop;
    int short_side, size[2];
    filter_kind filter;
    crop_step last_crop;
    int grey_last, reverses_channels, channels_first;
} recipe = @recipe@;

enum { CHANNELS = @channels@ };

/* For each input channel, a lookup table from a pixel's byte to its input value. */
static const model_input_0_type levels[CHANNELS][256] = {
@levels@
};

/* The length of an axis at each stage, and where each crop starts. One may start before 0. */
typedef struct {
    idx given, first_start, old, resized, last_start, kept;
    idx step, input_step; /* from one pixel to the next: in the photo's bytes, and in the input */
} photo_axis;

typedef struct {
    const uint8_t *pixels;
    idx red, blue;
    photo_axis down, across;
    model_input_0_type *input;
} photo;

typedef struct {
    int32_t rgb[3];
} colour;

#define EACH(c) _Pragma("GCC unroll 3") for (int c = 0; c < 3; c++)

static inline idx clamp(idx x, idx low, idx high) { return x < low ? low : x > high ? high : x; }

static inline double cubic(double x, double a) {
    x = fabs(x);
    return x < 1 ? ((a + 2) * x - (a + 3)) * x * x + 1 : x < 2 ? (((x - 5) * x + 8) * x - 4) * a : 0;
}

/* BT.601's luma, in 16 bits. */
static inline colour grey(colour c) {
    const int32_t luma = (19595 * c.rgb[0] + 38470 * c.rgb[1] + 7471 * c.rgb[2] + 0x8000) >> 16;
    return (colour){{luma, luma, luma}};
}

/* A pixel of the image to be resized, which is the photo after any first crop and greying. */
static inline colour old_pixel(const photo *p, idx y, idx x) {
    if (recipe.first_crop.size[0]) {
        y += p->down.first_start, x += p->across.first_start;
        if (y < 0 || y >= p->down.given || x < 0 || x >= p->across.given) return (colour){{0}};
    }
    const uint8_t *pixel = p->pixels + y * p->down.step + x * p->across.step;
    const colour c = {{pixel[p->red], pixel[1], pixel[p->blue]}};
    return recipe.grey_first ? grey(c) : c;
}

/* Writes a resized pixel, which must lie inside the last crop, to the input. */
static void put_pixel(const photo *p, idx y, idx x, colour c) {
    const idx pixel = (y - p->down.last_start) * p->down.input_step +
                      (x - p->across.last_start) * p->across.input_step;
    const idx plane = p->down.kept * p->across.kept;
    if (recipe.grey_last) c = grey(c);
    for (int k = 0; k < CHANNELS; k++) {
        const int source = k > 2 ? 0 : recipe.reverses_channels ? 2 - k : k;
        p->input[recipe.channels_first ? k * plane + pixel : pixel * CHANNELS + k] =
            levels[k][c.rgb[source]];
    }
}
@end@
