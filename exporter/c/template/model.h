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
 *     model_run(packed, arena, inputs, outputs, NULL);
 *
 * model.json has any labels, and the steps that make an input of an image.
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

/* A tensor is an array of SIZE elements of its type, the last axis of its shape varying fastest. */
@ports@

typedef enum {
    MODEL_OK,
    MODEL_NOT_WEIGHTS,
    MODEL_OTHER_WEIGHTS,
    MODEL_DAMAGED_WEIGHTS,
    MODEL_NOT_INITIALISED,
    MODEL_BAD_INPUT
} model_status;

/* Your threads. `run` calls task(job, 0) ... task(job, parts - 1), in any order and on any
 * threads, and returns when they all have. `parts` is at most `count` and MODEL_MAX_THREADS. */
#define MODEL_MAX_THREADS @threads@
typedef struct {
    void (*run)(void *context, void (*task)(void *job, int part), void *job, int parts);
    void *context;
    int count;
} model_threads;

/* Checks the contents of model.weights, and lays them out in `packed` for this processor. They
 * are not needed afterwards. A failure leaves `packed` as it was. `threads` may be NULL. */
model_status model_init(void *packed, const void *weights, size_t weights_bytes,
                        const model_threads *threads);

/* Computes the outputs, which must not overlap the inputs. `packed` is only read, so calls may
 * run at once if each has its own arena. The arena holds nothing from one call to the next. */
model_status model_run(const void *packed, void *arena, const void *const inputs[],
                       void *const outputs[], const model_threads *threads);

/* A status as a sentence. */
const char *model_explain(model_status status);

/* The contents of model.weights. Only a library that was built with EMBED=1 has them. */
extern const unsigned char model_weights[];

#ifdef __cplusplus
}
#endif
#endif
