/* How a kernel is called, and the numbers that each one takes.
 *
 * Kernels allocate nothing, keep no state and check nothing: predictor/plan does the checking.
 * Python reads the structures below to lay numbers out, so keep their declarations plain. */
#ifndef NB_KERNELS_H
#define NB_KERNELS_H

#include <stddef.h>
#include <stdint.h>

/* Define this to rename the few symbols that the linker sees. */
#ifndef NB_PUBLIC
#define NB_PUBLIC(name) nb_##name
#endif

/* Every size and step counts elements. */
typedef ptrdiff_t idx;

enum { NB_MAX_OPERANDS = 6, NB_MAX_RANK = 6 };

/* One part of a step. Parts write different elements, so they may run at once and in any order. */
typedef struct {
    const void *numbers;
    void *operands[NB_MAX_OPERANDS]; /* the result comes first; an absent one is NULL */
    idx part, parts;
} nb_call;

typedef void nb_kernel(const nb_call *call);

/* A variant is an array of these, compiled for one instruction set and ended by a NULL name. */
typedef struct {
    const char *name;
    nb_kernel *kernel;
} nb_entry;

/* Bytes from the start of one of a run's blocks of memory, or no operand if `block` is negative. */
typedef struct {
    idx block, offset;
} nb_operand;

typedef struct {
    idx kernel; /* its place in the variant */
    idx parts;  /* the most parts that it may be cut into; fewer are always right */
    const void *numbers;
    idx operand_count;
    nb_operand operands[NB_MAX_OPERANDS];
} nb_step;

static inline void nb_run_part(const nb_entry *variant, const nb_step *step, char *const *blocks,
                               idx part, idx parts) {
    nb_call call = {step->numbers, {NULL}, part, parts};
    for (idx i = 0; i < step->operand_count; i++) {
        nb_operand operand = step->operands[i];
        if (operand.block >= 0) call.operands[i] = blocks[operand.block] + operand.offset;
    }
    variant[step->kernel].kernel(&call);
}

/* The variants that this processor runs, from the fastest (rank 0) on; NULL after the last. */
const nb_entry *NB_PUBLIC(variant)(int rank, const char **name);

/* ---- Parts of numbers ---- */

/* NHWC. A pixel's channels are adjacent. */
typedef struct {
    idx batch, height, width, channels;
    idx batch_step, row_step, pixel_step;
} nb_image;

typedef struct {
    idx height, width;
    idx stride_y, stride_x;
    idx dilation_y, dilation_x;
    idx pad_top, pad_left;
} nb_window;

/* Results are clamped to this. NaN stays NaN. */
typedef struct {
    float low, high;
} nb_range;

/* How integer sums become bytes: times multiplier / 2^(31 + shift), plus zero_point, in low..255. */
typedef struct {
    idx multiplier, shift, zero_point, low;
} nb_requantize;

/* ---- Numbers ---- */

/* Unpacked weights, in any layout. `outputs` and `inputs` count one group's channels. */
typedef struct {
    idx groups, outputs, height, width, inputs;
    idx group_step, output_step, row_step, column_step, input_step;
    idx points;     /* Winograd only: the side of a transformed tile */
    idx zero_point; /* int8 only */
} nb_filter;

typedef struct {
    nb_image y, x, residual;
    nb_window window;
    idx groups;
    nb_range range;
} nb_conv;

typedef struct {
    nb_conv conv;
    idx points; /* the side of a tile of input: 4 or 6 */
    idx block;  /* how many tiles are transformed at a time */
    idx x_pitch, y_pitch; /* a transformed tile's channels, rounded up to whole vectors */
    idx x_plane, y_plane; /* from one point of a transformed block to the next */
} nb_winograd;

typedef struct {
    idx matrices, rows, outputs, inputs;
    idx y_step, x_step, weight_step;
    idx y_matrix_step, x_matrix_step, weight_matrix_step;
    nb_range range;
} nb_fc;

typedef struct {
    nb_image y, x;
    nb_window window;
    idx count_padding; /* whether an average divides by the size of the whole window */
} nb_pool;

typedef struct {
    idx rows, channels;
    idx y_step, x_step;
} nb_rows;

typedef struct {
    nb_rows rows;
    idx size, scratch_step;
    float scale, beta, bias;
} nb_lrn;

typedef struct {
    nb_rows rows;
    float epsilon;
} nb_standardise;

typedef struct {
    nb_image y, x;
    float epsilon;
} nb_instance_norm;

/* Nested loops over a result and up to three inputs, with the steps that each of them takes. */
typedef struct {
    idx shape[6];
    idx y[6], a[6], b[6], c[6];
    nb_range range;
} nb_loop;

typedef struct {
    nb_image y, x;
    nb_window window;
    idx groups, x_zero_point, scratch_step;
    nb_requantize requantize;
} nb_int8_conv;

typedef struct {
    idx size, a_multiplier, b_multiplier, offset;
    nb_requantize requantize; /* its multiplier is not used */
} nb_int8_sum;

#endif
