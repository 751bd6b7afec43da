/* The net @name@, exported by netbrew. It needs libc and libm, allocates nothing, and keeps no
 * state of its own. Exporting again replaces this file.
 *
 *     static char packed[MODEL_PACKED_BYTES], arena[MODEL_ARENA_BYTES];  // or from malloc
 *
 *     model_status status = model_init(packed, weights, weights_bytes, NULL);
 *     if (status != MODEL_OK) puts(model_explain(status));
 *
 *     const void *inputs[] = {x};
 *     void *outputs[] = {y};
@if fixed@
 *     model_run(packed, arena, inputs, outputs, NULL);
@if varies@
 *     model_shape x_shapes[] = {{2, {1, 37}}}, y_shapes[MODEL_OUTPUT_COUNT];
 *     model_run_with_shapes(packed, arena, inputs, x_shapes, outputs, y_shapes, NULL);
@end@
 *
 * The SHA-256 of the weights is @identity@. */
#ifndef MODEL_H_INCLUDED
#define MODEL_H_INCLUDED

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* The size of model.weights, and of the two blocks of memory that you give. None needs aligning. */
#define MODEL_WEIGHTS_BYTES @weights_bytes@u
#define MODEL_PACKED_BYTES @packed_bytes@u
#define MODEL_ARENA_BYTES @arena_bytes@u

@if fixed@
/* A tensor is an array of SIZE elements of its type, the last axis of its shape varying fastest. */
@if varies@
/* A tensor has any shape from MIN_SHAPE to SHAPE, and so at most SIZE elements of its type. They lie
 * with no gaps, the last axis varying fastest. */
@end@
@ports@
@if varies@

#define MODEL_MAX_RANK @rank@
typedef struct {
    int rank;
    int64_t sizes[MODEL_MAX_RANK];
} model_shape;
@end@

typedef enum {
    MODEL_OK,
    MODEL_NOT_WEIGHTS,
    MODEL_OTHER_WEIGHTS,
    MODEL_DAMAGED_WEIGHTS,
    MODEL_NOT_INITIALISED,
    MODEL_BAD_INPUT,
    MODEL_BAD_SIZE,
    MODEL_MISALIGNED_WEIGHTS,
    MODEL_BAD_PHOTO
} model_status;

/* Your threads. `run` calls task(job, 0) ... task(job, parts - 1), in any order and on any
 * threads, and returns when they all have. `parts` is at most `count` and MODEL_MAX_THREADS. */
#define MODEL_MAX_THREADS @threads@
typedef struct {
    void (*run)(void *context, void (*task)(void *job, int part), void *job, int parts);
    void *context;
    int count;
} model_threads;

/* A built-in thread pool, in a library built with POOL=1. `count` includes the caller's thread.
 * Only these two allocate or free memory. A call that finds the pool busy runs on its own
 * thread. */
model_threads model_pool_start(int count);
void model_pool_stop(model_threads *pool);

@if packs@
/* Checks the contents of model.weights, and lays them out in `packed` for this processor. They
 * are not needed afterwards. A failure leaves `packed` as it was. `threads` may be NULL. */
@if in_place@
/* Checks the contents of model.weights. Each run reads them in place, mapped or in flash, so keep
 * them there, aligned to 8 bytes (64 is faster). A failure leaves `packed` as it was. */
#define MODEL_WEIGHTS_IN_PLACE 1
@end@
model_status model_init(void *packed, const void *weights, size_t weights_bytes,
                        const model_threads *threads);

/* Computes the outputs, which must not overlap the inputs. `packed` is only read, so calls may
 * run at once if each has its own arena. The arena holds nothing from one call to the next. */
@if fixed@
model_status model_run(const void *packed, void *arena, const void *const inputs[],
                       void *const outputs[], const model_threads *threads);
@if varies@
model_status model_run_with_shapes(const void *packed, void *arena, const void *const inputs[],
                                   const model_shape input_shapes[], void *const outputs[],
                                   model_shape output_shapes[], const model_threads *threads);
@end@

@if photos@
/* An upright photo with a byte for each colour. Alpha is ignored. `stride` is the bytes from the
 * start of one row to the start of the next, and is negative if rows are stored bottom up. */
typedef enum { MODEL_RGB, MODEL_RGBA, MODEL_BGR, MODEL_BGRA } model_pixel_format;
typedef struct {
    const void *pixels; /* the top left one */
    int width, height;
    ptrdiff_t stride;
    model_pixel_format format;
} model_photo;

/* Makes one image of the first input, by the model's preprocessing. A failure writes nothing. */
@if photos_fixed@
model_status model_prepare(model_input_0_type *input, const model_photo *photo);

@if photos_vary@
model_status model_prepare_with_shape(model_input_0_type *input, model_shape *shape,
                                      const model_photo *photo);

@if has_labels@
/* The name of a class in UTF-8, or NULL if there is no such class. */
#define MODEL_LABEL_COUNT @label_count@
const char *model_label(int64_t number);

@end@
/* A status as a sentence. */
const char *model_explain(model_status status);

/* The contents of model.weights, aligned to 64 bytes, in a library built with EMBED=1. */
extern const unsigned char model_weights[];

#ifdef __cplusplus
}
#endif
#endif
