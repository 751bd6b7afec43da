/* How a kernel is called, and the parameters that each one takes.
 *
 * Kernels allocate nothing, keep no state and check no size: predictor/plan does the checking.
 * Python reads the constants and structures below, so keep their declarations plain. */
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

enum { NB_MAX_OPERANDS = 10, NB_MAX_RANK = 8, NB_STACK_RANK = 3 };

/* Packed weights and scratch memory are sized by these, and so suit every variant. */
enum { NB_WIDEST_VECTOR = 16, NB_WIDEST_PANEL = 64, NB_STRIP = 6, NB_KEY_BLOCK = 96 };
enum { NB_INT8_BLOCK = 96 };

/* One part of a step. Parts write different elements, so they may run at once and in any order. */
typedef struct {
    const void *parameters;
    void *operands[NB_MAX_OPERANDS]; /* the result comes first; an absent one is NULL */
    idx part, parts;
    volatile int *failed; /* set by a kernel that meets data it cannot take, such as a bad index */
    int has_dot;          /* whether the processor has the variant's instruction in dot.h */
} nb_call;

typedef void nb_kernel(const nb_call *call);

/* A variant is an array of these, compiled for one instruction set and ended by a NULL name. */
typedef struct {
    const char *name;
    nb_kernel *kernel;
} nb_entry;

/* The variants that this processor runs, from the fastest (rank 0) on; NULL after the last. */
const nb_entry *NB_PUBLIC(variant)(int rank, const char **name, int *has_dot);

/* ---- Parts of parameters ---- */

/* Types of element. */
enum {
    NB_BOOL, NB_INT8, NB_UINT8, NB_INT16, NB_UINT16, NB_INT32, NB_INT64,
    NB_FLOAT16, NB_FLOAT32, NB_FLOAT64
};

/* Functions of one float. predictor/ir/functions.py says what each means. */
enum {
    NB_IDENTITY, NB_CLAMP, NB_LEAKY_RELU, NB_ELU, NB_THRESHOLD, NB_HARD_SIGMOID, NB_HARD_SWISH,
    NB_SIGMOID, NB_TANH, NB_SILU, NB_GELU, NB_GELU_TANH, NB_SOFTPLUS, NB_SOFTSIGN, NB_MISH, NB_ABS,
    NB_NEGATIVE, NB_SIGN, NB_FLOOR, NB_CEIL, NB_REPLACE_NAN, NB_SQUARE, NB_SQRT, NB_RSQRT,
    NB_RECIPROCAL, NB_CBRT, NB_POWER, NB_EXP, NB_LOG, NB_LOG1P, NB_ERF, NB_SIN, NB_COS, NB_TAN,
    NB_ASIN, NB_ACOS, NB_ATAN, NB_SINH, NB_COSH, NB_ROUND, NB_EXPM1, NB_ASINH, NB_ACOSH, NB_ATANH
};

/* Operations on several numbers. */
enum {
    NB_ADD, NB_SUB, NB_MUL, NB_DIV, NB_MAX, NB_MIN, NB_POW, NB_PRELU, NB_MUL_ADD, NB_MEAN,
    NB_MOD, NB_FMOD, NB_AND, NB_OR, NB_XOR, NB_EQUAL, NB_NOT_EQUAL, NB_LESS, NB_LESS_EQUAL
};

typedef struct {
    idx name;
    float a, b;
} nb_function;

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

/* The strides of a stack of matrices. */
typedef struct {
    idx steps[NB_STACK_RANK];
    idx row_step, column_step;
} nb_matrices;

typedef struct {
    idx rows, channels;
    idx y_step, x_step;
} nb_rows;

/* Nested loops, the innermost first, over a result and up to three inputs, with their steps. */
typedef struct {
    idx rank, shape[NB_MAX_RANK];
    idx y[NB_MAX_RANK], a[NB_MAX_RANK], b[NB_MAX_RANK], c[NB_MAX_RANK];
} nb_loop;

/* How a result is quantised: its zero point and its range. In fixed point, a sum is scaled by
 * multiplier / 2^(31 + shift). */
typedef struct {
    idx multiplier, shift, zero_point, low, high;
} nb_requantize;

/* ---- Parameters ---- */

/* Unpacked weights, in any layout. `outputs` and `inputs` count one group's channels. */
typedef struct {
    idx groups, outputs, height, width, inputs;
    idx group_step, output_step, row_step, column_step, input_step;
    idx points;     /* Winograd only: the side of a transformed tile */
} nb_filter;

/* `count` elements. The scale of the i-th is number i / run % channels. */
typedef struct {
    idx count, run, channels;
} nb_unpack;

/* `outputs` counts one group's output channels. */
typedef struct {
    idx groups, outputs, rows, type;
} nb_panels;

typedef struct {
    nb_image y, x, residual;
    nb_window window;
    idx groups, gate_step;
    idx residual_last; /* whether it is added after the activation */
    nb_function activation;
} nb_conv;

/* A layer that is absent has `groups` of 0. */
typedef struct {
    nb_conv expand, depthwise, project;
    idx scratch_step;
} nb_bottleneck;

typedef struct {
    nb_conv conv;
    idx points; /* the side of a tile of input: 4 or 6 */
    idx block;  /* how many tiles are transformed at a time */
    idx x_pitch, y_pitch; /* a transformed tile's channels, rounded up to whole vectors */
    idx x_plane, y_plane; /* from one point of a transformed block to the next */
} nb_winograd;

/* y [rows, columns] = a [rows, depth] times b [depth, columns]. The rest is for dense layers. */
typedef struct {
    idx stack[NB_STACK_RANK], rows, depth, columns;
    nb_matrices y, a, b;
    idx residual_step, residual_last;
    nb_function activation;
} nb_matmul;

/* Queries [rows, depth], keys [depth, length], values [length, width]. */
typedef struct {
    idx stack[NB_STACK_RANK], rows, depth, length, width;
    nb_matrices y, queries, keys, values, mask, bias;
    idx mask_keeps, zeroes_nan;
    float scale, fill;
} nb_attention;

typedef struct {
    nb_image y, x;
    nb_window window;
    idx count_padding; /* whether a mean divides by the size of the whole window */
} nb_pool;

typedef struct {
    nb_image y, x;
    idx row_taps, column_taps; /* with no row taps, the rows stay as they are */
} nb_resize;

/* x as [outer, length, inner], whose inner elements are adjacent. y is [outer, count, inner]. */
typedef struct {
    idx outer, length, inner, count;
    idx outer_step, step;
    idx type, operation;
} nb_lines;

typedef struct {
    nb_lines lines;
    idx exclusive, reverse;
} nb_cum_sum;

typedef struct {
    nb_lines lines;
    idx index_type, wraps;
} nb_gather;

typedef struct {
    nb_lines lines;
    idx combines;
} nb_scatter;

typedef struct {
    idx bags, rows, width, row_step, count;
    idx index_type, length_type, mean;
} nb_bags;

typedef struct {
    nb_rows rows;
    idx centred;
    nb_function activation;
    float epsilon;
} nb_layer_norm;

typedef struct {
    nb_image y, x; /* of one row */
    idx groups;
    nb_function activation;
    float epsilon;
} nb_group_norm;

typedef struct {
    nb_rows rows;
    idx size, scratch_step;
    float scale, beta, bias;
} nb_lrn;

/* `y` and `x` are the types of the result and of the inputs, for kernels that take several. */
typedef struct {
    nb_loop loop;
    idx operation, y, x;
    nb_function activation;
} nb_map;

typedef struct {
    idx count, start, step, type;
} nb_range;

typedef struct {
    nb_conv conv;
    nb_requantize requantize;
    idx type; /* of the result */
    idx x_zero_point, largest_weight;
    idx has_shifts;   /* whether some weights' zero point is not their centre */
    idx is_pointwise; /* whether each window is one pixel of the image */
    idx block, pitch; /* how many pixels are gathered at a time, and the step between them */
} nb_int8_conv;

typedef struct {
    nb_loop loop;
    nb_requantize requantize;
    idx a_zero_point, b_zero_point, a_multiplier, b_multiplier;
    float scale;
} nb_int8_map;

typedef struct {
    nb_pool pool;
    nb_requantize requantize;
    idx x_zero_point, halves_away;
    float x_scale, y_scale;
} nb_int8_pool;

/* The strides of a stack of tables that each have a row for every box. */
typedef struct {
    idx image_step, row_step, column_step;
} nb_tables;

/* Which boxes survive: of the `tried` best of a class, the first `kept` that overlap no better one
 * by more than `overlap`. `extra` is 1 where both ends of a side count towards its length. */
typedef struct {
    idx images, rows, columns; /* of the scores */
    nb_tables scores, boxes;
    idx tried, kept;
    float least_score, overlap, extra;
} nb_suppression;

/* A row is a pixel, a column is an anchor, and the boxes are deltas. */
typedef struct {
    nb_suppression suppression;
    idx width;
    float stride, least_size;
} nb_proposals;

/* Ways to decode SSD's offsets, and to lower the scores of a survivor's neighbours. */
enum { NB_CORNER, NB_CENTER_SIZE, NB_CORNER_SIZE };
enum { NB_HARD, NB_LINEAR, NB_GAUSSIAN };

typedef struct {
    nb_suppression suppression;
    idx most;       /* detections in an image */
    idx class_step; /* from one class's box to the next */
    idx first_label, softness;
    float sigma, least_soft_score;
} nb_box_with_nms_limit;

typedef struct {
    nb_suppression suppression;
    idx most, class_step;
    idx background, code, clips;
} nb_detection_output;

typedef struct {
    nb_suppression suppression;
    idx has_centres;
} nb_non_max_suppression;

/* Rows of four numbers that make a box. With five, the first says in which image it lies. */
typedef struct {
    idx count, columns, images;
} nb_regions;

typedef struct {
    nb_regions regions;
    idx classes, delta_step, rescales;
    float x_weight, y_weight, width_weight, height_weight, extra;
} nb_box_transform;

typedef struct {
    nb_regions regions;
    nb_image y, x;
    idx samples, most_samples; /* along a side of a bin; 0 means about one for each pixel */
    idx aligned, scratch_step;
    float scale;
    nb_requantize requantize;
    idx x_zero_point;
    float x_scale, y_scale;
} nb_roi_pool;

typedef struct {
    nb_image x;
    idx box_step, has_softmax;
} nb_keypoints;

#endif
